"""The docs against the product. `python -m tests.test_docs` writes docs/configuration.md anew."""

import json
import re
import shlex
import shutil
import time
import types
from pathlib import Path
from typing import Annotated, Literal, Union, get_args, get_origin

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml
from pydantic import BaseModel

from monitors.signals import SIGNALS
from monitors.strict import UNIT_MS, duration_ms
from stream.cli.main import COMMANDS, main
from stream.cluster.reader import TopicReader
from stream.config.deployment import Config
from stream.config.kafka import KafkaConfig
from stream.config.load import load_config
from stream.config.mistakes import models_in
from tests.live import create_topic, driftwire, eventually, produce, worker, write_config
from tests.live import values as values_of
from tests.monitors.traffic import Draw, alerts, events, story
from tests.worker.deployment import FASHION

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CONFIGURATION = ROOT / "docs" / "configuration.md"
GENERATED = "<!-- The rest is generated from the models by `python -m tests.test_docs`. -->\n"


def blocks(language, stem=None):
    return [
        pytest.param(block, id=f"{page.stem}-{number}")
        for page in PAGES
        if stem in (None, page.stem)
        for number, block in enumerate(re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL))
    ]


def reference(model=Config, path=""):
    """A table of a model's keys, then those of the models under it."""
    rows, below = [], []
    for key, field in model.model_fields.items():
        inner = list(models_in(field.annotation))
        where = f"{path}.{key}{'[]' * (inner != [] and get_origin(field.annotation) is list)}".lstrip(".")
        choices = (
            ""
            if inner or key == "kind" or "`" in (field.description or "")
            else ", ".join(literals(field.annotation))
        )
        meaning = " ".join(
            filter(None, [field.description, choices and f"One of {choices}.", "See below." * bool(inner)])
        )
        if key == "kind" and get_origin(field.annotation) is Literal:
            meaning = " ".join(
                filter(None, [", ".join(literals(field.annotation)) + ".", (model.__doc__ or "").strip()])
            )
        assert meaning, f"{model.__name__}.{key} has no description"
        rows.append(f"| `{key}` | {default(field)} | {' '.join(meaning.split())} |\n")
        if inner:
            below.append(f"\n## `{where}`\n" + "".join(reference(each, where) for each in inner))
    return "\n| key | default | meaning |\n|---|---|---|\n" + "".join(rows + below)


def literals(annotation):
    if get_origin(annotation) is Literal:
        return [f"`{value}`" for value in get_args(annotation)]
    wrapped = get_origin(annotation) in (Union, types.UnionType, Annotated, list)
    return [value for inner in get_args(annotation) for value in literals(inner)] if wrapped else []


def default(field):
    value = field.default
    if field.is_required():
        return "required"
    if value is None or value in ([], {}) or isinstance(value, BaseModel):
        return ""
    if any(getattr(rule, "func", None) is duration_ms for rule in field.metadata):
        value = next(
            f"{value // UNIT_MS[unit]}{unit}"
            for unit in ("d", "h", "m", "s", "ms")
            if value % UNIT_MS[unit] == 0
        )
    text = str(value[0] if isinstance(value, list) else value)
    return f"`{text.lower() if isinstance(value, bool) else text}`"


def test_the_configuration_page_matches_the_models():
    assert CONFIGURATION.read_text().partition(GENERATED)[2] == reference()


@pytest.mark.parametrize("block", blocks("yaml"))
def test_each_config_in_the_docs_loads(block, tmp_path, monkeypatch):
    for variable in re.findall(r"\$\{(\w+)\}", block):
        monkeypatch.setenv(variable, "https://example.com/x")
    written, monitor = yaml.safe_load(block), {"name": "m", "topic": "t"}
    if isinstance(written, list):
        written = {"monitors": written}
    elif not written.keys() <= Config.model_fields.keys():
        written = {"monitors": [written]}
    written["monitors"] = [monitor | each for each in written.get("monitors", [{}])]
    (tmp_path / "config.yaml").write_text(yaml.safe_dump({"schema_registry": {"url": "http://r"}} | written))
    assert load_config(tmp_path / "config.yaml").monitors


def commands():
    shell = "\n".join(block.values[0] for block in blocks("sh"))
    lines = re.findall(r"^driftwire ([^|>\n]*)", shell, re.MULTILINE)
    return list(dict.fromkeys(tuple(shlex.split(line, comments=True)) for line in lines))


def test_each_command_is_in_the_docs():
    assert {command[0] for command in commands()} == set(COMMANDS)


def test_each_command_in_the_docs_runs(broker, name, tmp_path, monkeypatch):
    """Beside a worker, on ten days of a topic. Those that never end have their own tests, and are parsed."""
    monkeypatch.chdir(tmp_path)
    normal, outliers, now_ms = (
        FASHION["id_logits"][:12_000],
        FASHION["blur_logits"][:500] / 2,  # far enough out for the precision that the docs ask of `calibrate`
        int(time.time() * 1000),
    )
    values = [json.dumps({"logits": row, "locale": "de"}).encode() for row in normal.tolist()]
    np.save("normal.npy", normal)
    np.save("outliers.npy", outliers)
    blurred = [json.dumps({"logits": row, "locale": "de"}).encode() for row in outliers.tolist()]
    Path("outputs.jsonl").write_bytes(b"\n".join(values + blurred))
    columns = {"id": range(len(normal)), "logits": normal.tolist(), "locale": ["de"] * len(normal)}
    pq.write_table(pa.table(columns), "outputs.parquet")
    rows = [f'"{row}",de,{ood}\n' for ood, part in enumerate([normal, outliers]) for row in part.tolist()]
    Path("dev.csv").write_text("logits,locale,is_ood\n" + "".join(rows))
    create_topic(broker, name, retention_ms=-1)
    produce(
        broker,
        name,
        [{"value": v, "timestamp_ms": now_ms - 72_000 * (len(values) - i)} for i, v in enumerate(values)],
    )
    monitor = {"name": "classifier", "topic": name, "segment_by": ["locale"]}
    config = write_config(
        tmp_path, name=name, kafka={"bootstrap_servers": broker, "start": "earliest"}, monitors=[monitor]
    )
    shutil.copy(config, "deployed.yaml")
    actuals = [f"{at},{winner}\n" for at, winner in enumerate(normal.argmax(axis=1).tolist())]
    Path("labels.csv").write_text("id,label\n" + "".join(actuals[::10]))
    with worker(config):
        eventually(lambda: TopicReader(KafkaConfig(bootstrap_servers=broker), f"{name}.windows").total)
        produce(broker, name, blurred)
        published = eventually(lambda: values_of(broker, f"{name}.alerts"))
        incidents = {
            False: json.loads(published[0])["incident"],
            True: json.loads(driftwire("replay", "outputs.jsonl", "--json").stdout.splitlines()[0])[
                "incident"
            ],
        }
        for command in sorted(commands(), key=lambda command: command[0] == "rebaseline"):
            real = {"localhost:9092": broker, "classifier-outputs": name}
            real["41409496"] = incidents["outputs.jsonl" in command]
            arguments = [real.get(word, word) for word in command]
            if command[0] in ("run", "forward", "demo") or "--follow" in command:
                main.get_command(None, command[0]).make_context(command[0], arguments[1:])
            else:
                result = driftwire(*arguments, *["--config", "new.yaml"] * (command[0] == "init"))
                assert result.returncode == 3 * ("--fail-on" in command), (command, result.stderr)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_and_named_tests_exist(page):
    text = page.read_text()
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
    tests = "".join(path.read_text() for path in (ROOT / "tests").rglob("test_*.py"))
    assert [name for name in re.findall(r"`(test_\w+)`", text) if f"def {name}(" not in tests] == []


@pytest.mark.parametrize("block", blocks("python", "python"))
def test_the_python_pages_examples_find_their_drift(block, capsys):
    exec(block, {})
    assert capsys.readouterr().out.startswith("drift ")


@pytest.mark.parametrize("block", blocks("python", "architecture"))
def test_the_signal_on_the_architecture_page_works(block, monkeypatch):
    exec(block, scope := {})
    monkeypatch.setattr("monitors.monitor.SIGNALS", (*SIGNALS, scope["Late"]))
    raised = alerts(events(Draw()(9000), late=np.arange(9000) // 100 == 10))
    assert story(raised) == ["late firing", "late resolved"]


def test_the_readmes_python_finds_its_drift(monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    (code,) = re.findall(r"```python\n(.*?)```", PAGES[0].read_text(), re.DOTALL)
    exec(code, {})
    assert capsys.readouterr().out.startswith("drift firing ")


if __name__ == "__main__":
    CONFIGURATION.write_text(CONFIGURATION.read_text().partition(GENERATED)[0] + GENERATED + reference())

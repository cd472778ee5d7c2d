"""The docs against the product. `python -m tests.test_docs` writes docs/configuration.md anew."""

import re
import shlex
import types
from pathlib import Path
from typing import Annotated, Literal, Union, get_args, get_origin

import click
import pytest
import yaml
from pydantic import BaseModel

from monitors.strict import UNIT_MS, duration_ms
from stream.cli.main import COMMANDS, main
from stream.config.deployment import Config
from stream.config.load import load_config
from stream.config.mistakes import models_in

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CONFIGURATION = ROOT / "docs" / "configuration.md"
GENERATED = "<!-- The rest is generated from the models by `python -m tests.test_docs`. -->\n"


def blocks(language):
    return [
        pytest.param(block, id=f"{page.stem}-{number}")
        for page in PAGES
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


def test_each_command_in_the_docs_parses_and_each_command_is_in_the_docs():
    shell = "\n".join(block.values[0] for block in blocks("sh")).replace("\\\n", " ")
    lines = [shlex.split(line, comments=True) for line in re.findall(r"\bdriftwire ([a-z][^|>\n]*)", shell)]
    for name, *arguments in lines:
        command = main.get_command(None, name)
        _, extra, _ = command.make_parser(click.Context(command)).parse_args(arguments)
        assert not extra
    assert {line[0] for line in lines} == set(COMMANDS)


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


def test_the_readmes_python_finds_its_drift(monkeypatch):
    monkeypatch.chdir(ROOT)
    (code,) = re.findall(r"```python\n(.*?)```", PAGES[0].read_text(), re.DOTALL)
    exec(code, scope := {})
    assert (scope["alerts"][0].kind, scope["alerts"][0].state) == ("drift", "firing")


if __name__ == "__main__":
    CONFIGURATION.write_text(CONFIGURATION.read_text().partition(GENERATED)[0] + GENERATED + reference())

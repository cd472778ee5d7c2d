"""A config, worked out once from the samples of a topic or a file."""

import re
from pathlib import Path

import numpy as np

from monitors.strict import UNIT_MS
from monitors.words import counted
from stream.basics.clock import now_ms
from stream.basics.errors import BadUsage, Failure
from stream.basics.messages import Messages
from stream.config.deployment import Config
from stream.config.kafka import KafkaConfig
from stream.config.load import load_config
from stream.config.monitor import MonitorConfig
from stream.config.registry import RegistryConfig
from stream.init.actuals import add_actuals
from stream.init.connection import Connection
from stream.init.template import SECRETS, config_text, with_monitors
from stream.pipeline.scoring.scorer import Scored, Scorer
from stream.sources.files.chunks import Chunks
from stream.sources.files.head import Head
from stream.sources.files.source import FileSource
from stream.sources.guessing.guess import MOST_LABELS, Guess, Hints, guess
from stream.sources.guessing.sample import latest_messages, sample_of
from stream.sources.guessing.settings import Settings, valid
from stream.views.text import printable


def init(
    file: str | None, topic: str | None, actuals: str | None, connection: Connection, *,
    config_path: Path, hints: Hints,
) -> None:  # fmt: skip
    """Write a new config, or add to the one that is there."""
    topic = topic or _topic_for(Path(file or ""))
    name = re.sub(r"^[._-]+|[^\w.-]", "", topic)[:100] or "model"
    valid(MonitorConfig, {"name": name, "topic": topic})
    kafka, registry = connection.settings()
    cluster, schemas = valid(KafkaConfig, kafka), valid(RegistryConfig, registry) if registry else None
    if old := _existing(
        config_path, topic, connects=not connection.names_cluster and bool(actuals or not file)
    ):
        cluster, schemas = cluster if connection.names_cluster else old.kafka, schemas or old.schema_registry
    if file:
        head = Head(Chunks(file, named=[]), schemas, hints)
        guessed, monitors = head.guessed, _named(head.guessed, name, topic)
        trial = [FileSource(head, valid(MonitorConfig, monitors[0]), schemas).first_scored()]
    else:
        batches = latest_messages(cluster, topic)
        guessed = _guessed(topic, batches, schemas, hints)
        monitors = _named(guessed, name, topic)
        trial = _tried(monitors, batches, schemas)
    outcome = _outcome(trial, guessed)
    if actuals:
        sample = head.sample(hints.format) if file else sample_of(batches, hints.format, schemas, topic)
        outcome += add_actuals(monitors, sample, trial, actuals, cluster, schemas)
    formats = [part["format"] for part in (monitors[0], monitors[0].get("actuals")) if part]
    registry = registry if "schema_registry" in formats and not (old and old.schema_registry) else {}
    if old:
        text = _add(config_path, registry, monitors)
        print(f"Added {', '.join(each['name'] for each in monitors)} to {config_path}. {outcome}")
    else:
        _save(config_path, text := config_text(kafka, registry, *monitors), "x")
        print(f"Wrote {config_path}. {outcome}")
    if secrets := [name for name in SECRETS.values() if f" ${{{name}}}" in text]:
        print(f"It holds no secret: set {' and '.join(secrets)} in the environment.")
    option = "" if config_path == Path("config.yaml") else f" --config {config_path}"
    if file and (old or monitors[1:]):  # a file is for one monitor
        option += f" --monitor {monitors[0]['name']}"
    print(f"Next: driftwire {f'replay {file}' if file else 'check'}{option}")


def _existing(path: Path, topic: str, *, connects: bool) -> Config | None:
    if not path.exists():
        return None
    try:
        config = load_config(path, unused=("forward",) if connects else ("forward", "kafka"))
    except BadUsage as failure:
        raise BadUsage(f"{path} exists already, and no monitor can be added to it: {failure}") from None
    if name := next((monitor.name for monitor in config.monitors if monitor.topic == topic), None):
        raise BadUsage(
            f"{path} exists already, and its monitor {name} watches topic {topic}; name another topic with "
            "--topic, or another file with --config"
        )
    return config


def _add(path: Path, registry: Settings, monitors: list[Settings]) -> str:
    """The new monitors inherit the config's `defaults`, so the whole is checked before it is written."""
    url = {"url": registry["url"]} if registry else {}  # its secrets are not in the environment yet
    try:
        before = path.read_bytes().decode()
        text = with_monitors(before, registry, *monitors)
        load_config(path, unused=("forward", "kafka"), text=with_monitors(before, url, *monitors))
    except (BadUsage, UnicodeDecodeError) as failure:
        raise BadUsage(
            f"cannot add monitor {monitors[0]['name']}, so nothing was written: {failure}"
        ) from None
    _save(path, text, "r+")  # the text only grows, so nothing need be cut off first
    return text


def _topic_for(file: Path) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "-", file.name.split(".")[0]).strip("-") or "outputs"


def _guessed(topic: str, batches: list[Messages], registry: RegistryConfig | None, hints: Hints) -> Guess:
    try:
        return guess(sample_of(batches, hints.format, registry, topic), hints)
    except Failure as failure:
        raise type(failure)(f"topic {topic}: {failure}") from None


def _named(guessed: Guess, name: str, topic: str) -> list[Settings]:
    if len(guessed.monitors) > MOST_LABELS:
        guessed.only()  # asks which
    monitors: dict[str, Settings] = {}
    for at, (label, settings) in enumerate(guessed.monitors.items()):
        own = f"{name[:60]}-{re.sub(r'[^A-Za-z0-9_]+', '-', label)[:30].strip('-') or at}" if label else name
        own += f"-{at}" * (own in monitors)
        monitors[own] = settings | {"name": own, "topic": topic}
    return list(monitors.values())


def _tried(
    monitors: list[Settings], batches: list[Messages], registry: RegistryConfig | None
) -> list[Scored]:
    """Drops a time field that is mostly unusable, or only gives the day: a record's timestamp is better."""
    scorer = Scorer([valid(MonitorConfig, monitors[0])], registry)
    trial = [scorer.score(messages, now_ms=now_ms()) for messages in batches]
    blocks, count = [scored.block for scored in trial], sum(len(messages.values) for messages in batches)
    if sum(b.untimed for b in blocks) > 0.6 * count or all(b.watermark % UNIT_MS["d"] == 0 for b in blocks):
        for settings in monitors:
            settings["fields"].pop("time", None)
    return trial


def _outcome(trial: list[Scored], guessed: Guess) -> str:
    runs = [events for scored in trial for events in scored.block.events.values()]
    count = sum(int(np.isfinite(events.score).sum()) for events in runs)
    rejects = [reject for scored in trial for reject in scored.rejects]
    if not count:
        raise Failure(f"no sample can be scored: {rejects[0].detail if rejects else 'all are skipped'}")
    refused = f", and refuses {len(rejects):,} ({rejects[0].detail})" if rejects else ""
    labels = f" Each of {len(guessed.monitors)} independent labels has a monitor." * (
        len(guessed.monitors) > 1
    )
    notes = "".join(f"\n{printable(note)}." for note in guessed.notes)
    return f"It scores {counted(count, 'sampled event')}{refused}.{labels}{notes}"


def _save(path: Path, text: str, mode: str) -> None:
    try:
        with path.open(mode, encoding="utf-8", newline="") as file:
            file.write(text)
    except OSError as error:
        raise BadUsage(f"cannot write {path}: {error.strerror}") from None

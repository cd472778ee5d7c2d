"""A config, worked out once from the samples of a topic or a file."""

import re
from pathlib import Path

import numpy as np

from monitors.strict import UNIT_MS
from monitors.words import counted
from stream.basics.clock import now_ms
from stream.basics.errors import BadUsage, Failure
from stream.basics.messages import Messages
from stream.config.kafka import KafkaConfig
from stream.config.monitor import MonitorConfig
from stream.config.registry import RegistryConfig
from stream.init.properties import kafka_settings, read_properties, registry_settings
from stream.init.template import SECRETS, config_text
from stream.pipeline.scoring.scorer import Scored, Scorer
from stream.sources.files.chunks import Chunks
from stream.sources.files.head import Head
from stream.sources.files.source import FileSource
from stream.sources.guessing.guess import MOST_LABELS, Guess, Hints, guess
from stream.sources.guessing.sample import latest_messages, sample_of
from stream.sources.guessing.settings import Settings, valid
from stream.views.text import printable


def init(
    file: str | None,
    topic: str | None,
    kafka: Settings,
    registry: Settings,
    *,
    config_path: Path,
    hints: Hints,
) -> None:
    if config_path.exists():
        raise BadUsage(f"{config_path} exists already; name another file with --config")
    cluster, schemas = valid(KafkaConfig, kafka), valid(RegistryConfig, registry) if registry else None
    topic = topic or _topic_for(Path(file or ""))
    name = re.sub(r"^[._-]+|[^\w.-]", "", topic)[:100] or "model"
    valid(MonitorConfig, {"name": name, "topic": topic})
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
    text = config_text(kafka, registry if monitors[0]["format"] == "schema_registry" else {}, *monitors)
    _create(config_path, text)
    print(f"Wrote {config_path}. {outcome}")
    if secrets := [name for name in SECRETS.values() if f" ${{{name}}}" in text]:
        print(f"It holds no secret: set {' and '.join(secrets)} in the environment.")
    option = "" if config_path == Path("config.yaml") else f" --config {config_path}"
    option += f" --monitor {monitors[0]['name']}" * bool(file and monitors[1:])  # a file is for one monitor
    print(f"Next: driftwire {f'replay {file}' if file else 'check'}{option}")


def connection_settings(path: Path | None, servers: str | None, url: str | None) -> tuple[Settings, Settings]:
    """The `kafka` and `schema_registry` sections. An option outranks the properties file."""
    properties = {"bootstrap.servers": "localhost:9092", **(read_properties(path) if path else {})}
    options = {"bootstrap.servers": servers, "schema.registry.url": url}
    properties |= {key: value for key, value in options.items() if value}
    registry = registry_settings(properties) if "schema.registry.url" in properties else {}
    return kafka_settings(properties), registry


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


def _create(path: Path, text: str) -> None:
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise BadUsage(f"cannot write {path}: {error.strerror}") from None

"""A config, worked out once from the samples of a topic or a file."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from monitors.strict import UNIT_MS
from stream.basics.clock import now_ms
from stream.basics.errors import BadUsage, Failure
from stream.config.kafka import KafkaConfig
from stream.config.monitor import MonitorConfig
from stream.config.registry import RegistryConfig
from stream.init.properties import kafka_settings, read_properties, registry_settings
from stream.init.template import SECRETS, config_text
from stream.pipeline.scoring.scorer import Scored, Scorer
from stream.sources.files.source import FileSource
from stream.sources.guessing.guess import Hints, guess, valid
from stream.sources.guessing.sample import latest_messages, sample_of

Settings = dict[str, Any]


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
    names = {"name": re.sub(r"^[._-]+|[^\w.-]", "", topic)[:100] or "model", "topic": topic}
    valid(MonitorConfig, names)
    if file:
        opened = FileSource(file, None, schemas, hints=hints)
        settings, trial = opened.head.settings, [opened.first_scored()]
    else:
        settings, trial = _from_topic(cluster, topic, schemas, hints)
    outcome = _outcome(trial)
    text = config_text(kafka, registry if settings["format"] == "schema_registry" else {}, settings | names)
    _create(config_path, text)
    print(f"Wrote {config_path}. {outcome}")
    if secrets := [name for name in SECRETS.values() if f" ${{{name}}}" in text]:
        print(f"It holds no secret: set {' and '.join(secrets)} in the environment.")
    option = "" if config_path == Path("config.yaml") else f" --config {config_path}"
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


def _from_topic(
    kafka: KafkaConfig, topic: str, registry: RegistryConfig | None, hints: Hints
) -> tuple[Settings, list[Scored]]:
    batches = latest_messages(kafka, topic)
    try:
        settings = guess(sample_of(batches, hints.format, registry), hints)
    except Failure as failure:
        raise type(failure)(f"topic {topic}: {failure}") from None
    scorer = Scorer([valid(MonitorConfig, {"name": "trial", "topic": topic, **settings})], registry)
    trial = [scorer.score(messages, now_ms=now_ms()) for messages in batches]
    # The record's timestamp is better than a field that is mostly unusable, or that only gives the day.
    blocks, count = [scored.block for scored in trial], sum(len(messages.values) for messages in batches)
    if sum(b.untimed for b in blocks) > 0.6 * count or all(b.watermark % UNIT_MS["d"] == 0 for b in blocks):
        settings["fields"].pop("time", None)
    return settings, trial


def _outcome(trial: list[Scored]) -> str:
    runs = [events for scored in trial for events in scored.block.events.values()]
    count = sum(int(np.isfinite(events.score).sum()) for events in runs)
    rejects = [reject for scored in trial for reject in scored.rejects]
    if not count:
        raise Failure(f"no sample can be scored: {rejects[0].detail if rejects else 'all are skipped'}")
    refused = f", and refuses {len(rejects):,} ({rejects[0].detail})" if rejects else ""
    return f"It scores {count:,} sampled event{'s' * (count != 1)}{refused}."


def _create(path: Path, text: str) -> None:
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise BadUsage(f"cannot write {path}: {error.strerror}") from None

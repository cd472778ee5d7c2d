"""Read a source's last committed checkpoint."""

import time
from collections.abc import Iterator
from typing import Any

from monitors.monitor import Monitor
from stream.basics.errors import Failure, Unavailable
from stream.cluster.admin import Admin
from stream.cluster.reader import TopicReader
from stream.config.deployment import Config, Source
from stream.config.kafka import KafkaConfig
from stream.pipeline.checkpoint import MANIFEST, Manifest, UnusableCheckpoint, state_of
from stream.pipeline.references import build_monitor

OPEN_TRANSACTION_S = 15


def take_over(kafka: KafkaConfig, source: Source) -> tuple[Manifest | None, Any]:
    """The checkpoint to go on from. Call it after fencing the last judge."""
    await_commits(kafka, source.checkpoint_topic, OPEN_TRANSACTION_S)
    return latest(kafka, source)


def await_commits(kafka: KafkaConfig, topic: str, timeout_s: float) -> None:
    """A commit is hidden until its marker arrives, and for as long as an earlier transaction is open."""
    deadline = time.monotonic() + timeout_s
    with Admin(kafka) as admin:
        high_watermarks = admin.ends(topic, committed=False)
        while any(end < high_watermarks.get(partition, 0) for partition, end in admin.ends(topic).items()):
            if time.monotonic() > deadline:
                raise Unavailable(f"a transaction on {topic} is still open")
            time.sleep(0.05)


def latest(kafka: KafkaConfig, source: Source) -> tuple[Manifest | None, Any]:
    """The last manifest and its state, found from the end of the topic. Both are None where there is none."""
    try:
        for count in (8, 512, None):
            with TopicReader(kafka, source.checkpoint_topic, last=count) as reader:
                if manifests := [value for key, value in _records(reader) if key == MANIFEST]:
                    manifest = Manifest.parse(manifests[-1])
                    reader.select({0: range(manifest.first_offset, reader.partitions[0].stop)})
                    return manifest, state_of(manifest, _records(reader))
    except UnusableCheckpoint as error:
        raise Failure(
            f"cannot use the checkpoint in topic {source.checkpoint_topic}: {error}. If a newer release "
            "wrote it, run that one. Otherwise stop the workers and delete that topic: the judge then works "
            f"through {source.scores_topic} again, and may repeat old alerts"
        ) from None
    return None, None


def live_monitors(config: Config, source: Source) -> dict[str, Monitor]:
    """The running deployment's monitors, as of its last checkpoint, but for any whose scoring differs."""
    _, state = latest(config.kafka, source)
    if state is None:
        raise Failure(f"deployment {config.name} has no checkpoint for topic {source.topic} yet")
    monitors = {}
    for settings in source.monitors:
        if state["fingerprints"].get(settings.name) == settings.fingerprint:
            monitors[settings.name] = build_monitor(settings, config.name)
            monitors[settings.name].restore(state["monitors"][settings.name])
    return monitors


def _records(reader: TopicReader) -> Iterator[tuple[bytes | None, bytes | None]]:
    while 0 in reader.unread:
        for messages in reader.read([0]):
            yield from zip(messages.keys, messages.values, strict=True)

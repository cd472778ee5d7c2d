"""Read a source's last committed checkpoint."""

import time
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from kafka import KafkaConsumer, TopicPartition

from monitors.monitor import Monitor
from stream.basics.errors import Failure
from stream.cluster import clients
from stream.cluster.failures import Unavailable, explained
from stream.cluster.history import Bound, History
from stream.config.deployment import Config, Source
from stream.config.kafka import KafkaConfig
from stream.pipeline.checkpoint import MANIFEST, Manifest, Unreadable, state_of
from stream.pipeline.references import build_monitor


def take_over(kafka: KafkaConfig, source: Source) -> tuple[Manifest | None, Any]:
    """The checkpoint to go on from. Call it after fencing the last judge."""
    partition = TopicPartition(source.checkpoint_topic, 0)
    with (
        closing(clients.consumer(kafka, isolation_level="read_uncommitted")) as consumer,
        explained(consumer),
    ):
        high_watermark = _end(consumer, partition)
    # The last judge's commit is decided by now, but its marker may be on its way. Until then it is hidden.
    deadline = time.monotonic() + clients.TIMEOUT_S
    with closing(clients.consumer(kafka)) as consumer, explained(consumer):
        while _end(consumer, partition) < high_watermark:
            if time.monotonic() > deadline:
                raise Unavailable(f"a transaction on {source.checkpoint_topic} is still open")
            time.sleep(0.05)
    return latest(kafka, source)


def latest(kafka: KafkaConfig, source: Source) -> tuple[Manifest | None, Any]:
    """The last manifest and its state, found from the end of the topic. Both are None where there is none."""
    try:
        for count in (8, 512, None):
            with History(kafka, source.checkpoint_topic, last=count) as history:
                manifests = [value for key, value in _records(history) if key == MANIFEST]
            if manifests:
                manifest = Manifest.parse(manifests[-1])
                start, end = Bound(offset=manifest.first_offset), Bound(offset=history.partitions[0].stop)
                with History(kafka, source.checkpoint_topic, start=start, end=end) as history:
                    return manifest, state_of(manifest, _records(history))
    except Unreadable as error:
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
        if state["memory"]["fingerprints"].get(settings.name) == settings.fingerprint:
            monitors[settings.name] = build_monitor(settings, config.name)
            monitors[settings.name].restore(state["monitors"][settings.name])
    return monitors


def _end(consumer: KafkaConsumer, partition: TopicPartition) -> int:
    return int(consumer.end_offsets([partition])[partition])


def _records(history: History) -> Iterator[tuple[bytes | None, bytes | None]]:
    while 0 in history.unread:
        for messages in history.read([0]):
            yield from zip(messages.keys, messages.values, strict=True)

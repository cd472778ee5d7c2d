"""Read sources' last committed checkpoints."""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from itertools import islice
from typing import Any

from monitors.monitor import Monitor
from stream.basics.errors import Failure, Unavailable
from stream.cluster.admin import Admin
from stream.cluster.consumer import SharedConsumer
from stream.cluster.producer import CheckedProducer
from stream.cluster.reader import STALLED_S, NoSuchTopic
from stream.config.deployment import Config, Source
from stream.config.kafka import KafkaConfig
from stream.pipeline.checkpoint import MANIFEST, Manifest, UnusableCheckpoint, state_of
from stream.pipeline.references import build_monitor

OPEN_TRANSACTION_S = 15


Checkpoint = tuple[Manifest | None, Any]  # with its state; both are None where there is no checkpoint


class Checkpoints(AbstractContextManager["Checkpoints"]):
    """Those of any number of sources, over the same connections."""

    def __init__(self, kafka: KafkaConfig) -> None:
        self._kafka = kafka
        with ExitStack() as stack:
            self.admin = stack.enter_context(Admin(kafka))
            self._consumer = stack.enter_context(SharedConsumer(kafka))
            self._clients = stack.pop_all()

    def __exit__(self, *_: object) -> None:
        self._clients.close()

    def take_over(self, source: Source, judge_id: str) -> Checkpoint | None:
        """The checkpoint to go on from. Call it after fencing `judge_id`.

        A source that starts or stops sharing a judge changes its id. None while workers still judge it
        under the last one.
        """
        last = self._manifest(source)
        last_id = last and (last.judge_id or source.judge_id)
        if last_id and last_id != judge_id:
            if self.admin.has_members(last_id):
                return None
            with CheckedProducer(self._kafka, transactional_id=last_id) as producer:
                producer.fence()
        await_commits(self.admin, source.checkpoint_topic, OPEN_TRANSACTION_S)
        return self.latest(source)

    def latest(self, source: Source) -> Checkpoint:
        if not (manifest := self._manifest(source)):
            return None, None
        with _explained(source):
            end = self.admin.ends(source.checkpoint_topic)[0]
            return manifest, state_of(
                manifest, self._records(source.checkpoint_topic, manifest.first_offset, end)
            )

    def _manifest(self, source: Source) -> Manifest | None:
        """The last, found from the end of the topic."""
        topic = source.checkpoint_topic
        if not self.admin.partition_count(topic, needs={"READ"}):
            raise NoSuchTopic(f"topic {topic} does not exist")
        end = self.admin.ends(topic)[0]
        for start in dict.fromkeys(max(0, end - count) for count in (2, 512, end)):
            if manifests := [value for key, value in self._records(topic, start, end) if key == MANIFEST]:
                with _explained(source):
                    return Manifest.parse(manifests[-1])
        return None

    def _records(self, topic: str, offset: int, end: int) -> Iterator[tuple[bytes | None, bytes | None]]:
        view, deadline = self._consumer.topic(topic), time.monotonic() + STALLED_S
        view.assign({0: offset} if offset < end else {})
        while offset < end:
            groups = self._consumer.groups(timeout_ms=1000, idle_ms=1).get(topic, [])
            for messages in (messages for group in groups for messages in group.partitions):
                count = int(messages.offsets.searchsorted(end))
                yield from islice(zip(messages.keys, messages.values, strict=True), count)
            offset = groups[-1].partitions[-1].next if groups else view.position(0)
            if time.monotonic() > deadline:
                raise Unavailable(f"Kafka stopped sending topic {topic} before its end")
        view.assign({})


@contextmanager
def _explained(source: Source) -> Iterator[None]:
    try:
        yield
    except UnusableCheckpoint as error:
        raise Failure(
            f"cannot use the checkpoint in topic {source.checkpoint_topic}: {error}. If a newer release "
            "wrote it, run that one. Otherwise stop the workers and delete that topic: the judge then works "
            f"through {source.scores_topic} again, and may repeat old alerts"
        ) from None


def await_commits(admin: Admin, topic: str, timeout_s: float) -> None:
    """A commit is hidden until its marker arrives, and for as long as an earlier transaction is open."""
    deadline, high_watermarks = time.monotonic() + timeout_s, admin.ends(topic, committed=False)
    while any(end < high_watermarks.get(partition, 0) for partition, end in admin.ends(topic).items()):
        if time.monotonic() > deadline:
            raise Unavailable(f"a transaction on {topic} is still open")
        time.sleep(0.05)


def latest(kafka: KafkaConfig, source: Source) -> Checkpoint:
    with Checkpoints(kafka) as checkpoints:
        return checkpoints.latest(source)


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

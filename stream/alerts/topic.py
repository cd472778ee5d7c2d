"""Reading a topic of few records, with no group: what it holds now, and what comes next. Committed only."""

import heapq
import time
from collections.abc import Iterator, Mapping
from typing import Any

from kafka import TopicPartition

from stream.alerts.published import Record
from stream.cluster import client_patches, clients
from stream.cluster.failures import Unavailable, explained
from stream.cluster.history import History
from stream.config.kafka import KafkaConfig

POLL_MS = 500
PROBE_S = 5


def held(history: History) -> Iterator[Record]:
    """Each partition in its own order, and the partitions merged by time."""
    partitions: dict[int, list[Record]] = {partition: [] for partition in history.partitions}
    for messages in history:
        rows = zip(messages.offsets.tolist(), messages.times.tolist(), messages.values, strict=True)
        partitions[messages.partition] += (Record(messages.partition, *row) for row in rows)
    return heapq.merge(*partitions.values(), key=lambda record: record.time_ms)


def ends(history: History) -> dict[int, int]:
    return {partition: span.stop for partition, span in history.partitions.items()}


class Tail:
    """The records from some offsets on. A partition that has none is read from its beginning.

    It connects when it is first used, and again after `close`.
    """

    def __init__(self, kafka: KafkaConfig, topic: str, offsets: Mapping[int, int]) -> None:
        self.offsets = dict(offsets)  # the next to read
        self.ends: dict[int, int] = {}  # as of the last probe
        self._kafka, self._topic, self._topic_id = kafka, topic, ""
        self._consumer: Any = None
        self._probe_s = 0.0  # when the next is due; 0 also has it seek

    def close(self) -> None:
        if self._consumer:
            self._consumer.close(timeout_ms=1000)
        self._consumer, self._probe_s = None, 0.0

    def seek(self, offsets: Mapping[int, int]) -> None:
        self.offsets, self._topic_id, self._probe_s = dict(offsets), "", 0.0

    def poll(self) -> list[Record]:
        self.probe()
        with explained(self._consumer):
            fetched = self._consumer.poll(timeout_ms=POLL_MS)
            positions = {p: self._consumer.position(p, timeout_ms=1000) for p in self._consumer.assignment()}
        self.offsets |= {p.partition: offset for p, offset in positions.items() if offset is not None}
        return [Record(r.partition, r.offset, r.timestamp, r.value) for run in fetched.values() for r in run]

    def probe(self) -> None:
        """Every few seconds, keep up with the topic, and raise if Kafka is away, which no poll does."""
        if time.monotonic() < self._probe_s:
            return
        self._consumer = self._consumer or clients.consumer(self._kafka)
        with explained(self._consumer):
            try:
                found = self._consumer.end_offsets(self._assign(), timeout_ms=PROBE_S * 1000)
            except KeyError:  # how the client says that a partition has gone
                raise Unavailable(f"topic {self._topic!r} has been deleted") from None
        self.ends = {partition.partition: end for partition, end in found.items()}
        self._probe_s = time.monotonic() + PROBE_S

    def _assign(self) -> list[TopicPartition]:
        partitions = [
            TopicPartition(self._topic, n) for n in self._consumer.partitions_for_topic(self._topic)
        ]
        if not partitions:
            raise Unavailable(f"topic {self._topic!r} does not exist yet; `driftwire run` creates it")
        topic_id, _ = client_patches.incarnation(self._consumer, self._topic)
        if topic_id and self._topic_id not in ("", topic_id):  # made anew
            self.seek({})
        if not self._probe_s or set(partitions) != self._consumer.assignment():
            self._consumer.assign(partitions)
            for partition in partitions:
                self._consumer.seek(partition, self.offsets.get(partition.partition, 0))
        self._topic_id = topic_id or self._topic_id
        return partitions

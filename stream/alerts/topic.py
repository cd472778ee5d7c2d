"""Reading a topic of few records, with no group: what it holds now, and what comes next. Committed only."""

import heapq
import time
from collections.abc import Iterator, Mapping

from kafka import TopicPartition

from stream.alerts.published import Record
from stream.cluster import clients
from stream.cluster.failures import Unavailable, explained
from stream.cluster.history import History
from stream.config.kafka import KafkaConfig

PROBE_S = 5


def held(history: History) -> Iterator[Record]:
    """Each partition in its own order, and the partitions merged by time."""
    partitions: dict[int, list[Record]] = {partition: [] for partition in history.lanes}
    for messages in history:
        rows = zip(messages.offsets.tolist(), messages.times.tolist(), messages.values, strict=True)
        partitions[messages.partition] += (Record(messages.partition, *row) for row in rows)
    return heapq.merge(*partitions.values(), key=lambda record: record.time_ms)


def ends(history: History) -> dict[int, int]:
    return {partition: span.stop for partition, span in history.lanes.items()}


class Tail:
    """The records from some offsets on. A partition that has none is read from its beginning."""

    def __init__(self, kafka: KafkaConfig, topic: str, offsets: Mapping[int, int]) -> None:
        self.offsets = dict(offsets)  # the next to read
        self.ends: dict[int, int] = {}  # as of the last probe
        self._topic = topic
        self._consumer = clients.consumer(kafka)
        self._probe_s = 0.0

    def close(self) -> None:
        self._consumer.close(timeout_ms=1000)

    def seek(self, offsets: Mapping[int, int]) -> None:
        self.offsets, self._probe_s = dict(offsets), 0.0
        self._consumer.unsubscribe()

    def poll(self) -> list[Record]:
        self.probe()
        with explained(self._consumer):
            fetched = self._consumer.poll(timeout_ms=500)
            for partition in self._consumer.assignment():
                if (position := self._consumer.position(partition, timeout_ms=1000)) is not None:
                    self.offsets[partition.partition] = position
        return [Record(r.partition, r.offset, r.timestamp, r.value) for run in fetched.values() for r in run]

    def probe(self) -> None:
        """Every few seconds, look for new partitions, and raise if Kafka is away, which no poll does."""
        if time.monotonic() < self._probe_s:
            return
        with explained(self._consumer):
            numbers = self.offsets.keys() | self._consumer.partitions_for_topic(self._topic)
            if not numbers:
                raise Unavailable(f"topic {self._topic!r} does not exist yet; `driftwire run` creates it")
            partitions = [TopicPartition(self._topic, number) for number in numbers]
            if set(partitions) != self._consumer.assignment():
                self._consumer.assign(partitions)
                for partition in partitions:
                    self._consumer.seek(partition, self.offsets.get(partition.partition, 0))
            found = self._consumer.end_offsets(partitions, timeout_ms=PROBE_S * 1000)
        self.ends = {partition.partition: end for partition, end in found.items()}
        self._probe_s = time.monotonic() + PROBE_S

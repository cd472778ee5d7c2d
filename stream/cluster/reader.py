"""Reads a topic's committed messages with no group and no commits: a span of it, and then what follows."""

import heapq
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from stream.basics.errors import Failure, Unavailable
from stream.basics.messages import Messages
from stream.cluster import clients
from stream.cluster.admin import Admin
from stream.cluster.bounds import Bound
from stream.cluster.consumer import Consumer
from stream.config.kafka import KafkaConfig

FOLLOW_MS = 500
PROBE_S = 5
STALLED_S = 60


class NoSuchTopic(Failure):
    pass


class StoredRecord(NamedTuple):
    partition: int
    offset: int
    time_ms: int
    key: bytes | None
    value: bytes | None


class TopicReader(clients.Closing):
    """Its span is from `start` (inclusive) to `end` (exclusive), or about the `last` so many messages.

    With no `end` the span stops at what the topic held when it was opened. Iterate, `read` chosen partitions
    or take the `records`. Then `follow` gives later ones, and connects again if the reader has been closed.
    """

    def __init__(
        self, kafka: KafkaConfig, topic: str, *, start: Bound | None = None, end: Bound | None = None,
        last: int | None = None,
    ) -> None:  # fmt: skip
        self.topic, self._kafka = topic, kafka
        with Admin(kafka) as admin:
            self._count = admin.partition_count(topic, needs={"READ"})
        if not self._count:
            raise NoSuchTopic(f"topic {topic!r} does not exist on {','.join(kafka.bootstrap_servers)}")
        try:
            self.ends = self._consumer.ends(range(self._count))  # as of the last probe
            self.partitions = self._spans(start, end, last)  # the span's offsets, by partition
        except Failure:
            self.close()
            raise
        self.total = sum(len(span) for span in self.partitions.values())
        self.lost = 0  # offsets that were deleted before they could be read
        self.offsets = {p: span.stop for p, span in self.partitions.items()}  # where `follow` goes on
        self._topic_id, _ = self._consumer.incarnation()
        self._probe_at, self._following = 0.0, False
        self.select(self.partitions)

    @cached_property
    def _consumer(self) -> Consumer:
        return Consumer(self._kafka, self.topic, holders=self._count)

    def close(self) -> None:
        if consumer := vars(self).pop("_consumer", None):
            consumer.close()
        self._probe_at, self._following = 0.0, False

    def __iter__(self) -> Iterator[Messages]:
        with self:
            yield from self._rest()

    def select(self, spans: Mapping[int, range]) -> None:
        """Read these offsets next."""
        self.unread = {p: span for p, span in spans.items() if span}  # a finished partition is absent
        self._consumer.assign({partition: span.start for partition, span in spans.items()})
        self._following = False

    def read(self, partitions: Collection[int]) -> list[Messages]:
        """The next messages of some of these partitions; none only if all of them are finished."""
        wanted = self.unread.keys() & partitions
        self._consumer.read_only(wanted)
        deadline = time.monotonic() + STALLED_S
        while wanted:
            if fetched := self._consumer.fetch(timeout_ms=1000, idle_ms=50) or self._deleted(wanted):
                return [self._within_span(messages) for messages in fetched]
            if time.monotonic() > deadline:
                raise Unavailable(f"Kafka stopped sending topic {self.topic!r} before its end")
        return []

    def take(self, spans: Mapping[int, range]) -> list[Messages]:
        """The messages in these short spans, with little else fetched. The reader stays open for more."""
        self._consumer.ask_for(max(map(len, spans.values()), default=0))
        self.select(spans)
        return list(self._rest())

    def offsets_at(self, bound: Bound) -> dict[int, int]:
        """Where a bound falls in each partition, between its beginning and its end."""
        if bound.time_ms is None:
            found = dict.fromkeys(self.ends, bound.offset or 0)
        else:
            found = self.ends | self._consumer.offsets_at(self.ends, bound.time_ms)
        beginnings = self._consumer.beginnings(self.ends)
        return {p: min(max(found[p], beginnings[p]), end) for p, end in self.ends.items()}

    def records(self) -> Iterator[StoredRecord]:
        """All that is unread, for topics of few records: each partition in order, and merged by time."""
        partitions: dict[int, list[StoredRecord]] = {partition: [] for partition in self.unread}
        for record in records_of(self._rest()):
            partitions[record.partition].append(record)
        return heapq.merge(*partitions.values(), key=lambda record: record.time_ms)

    def seek(self, offsets: Mapping[int, int]) -> None:
        """Follow from these offsets. A partition that has none is read from its beginning."""
        self.offsets, self._following = dict(offsets), False

    def follow(self) -> list[StoredRecord]:
        """The next records, if some come soon. A topic that is made anew is read from its start."""
        self.probe()
        if not self._following:
            self._consumer.assign({partition: self.offsets.get(partition, 0) for partition in self.ends})
            self._consumer.read_only(self.ends)
            self._following = True
        fetched = self._consumer.fetch(timeout_ms=FOLLOW_MS, idle_ms=FOLLOW_MS)
        self.offsets |= {messages.partition: messages.next for messages in fetched}
        return list(records_of(fetched))

    def probe(self, *, now: bool = False) -> None:
        """Every few seconds, bring `ends` up to date. Raises if Kafka is away, which no fetch does."""
        if not now and time.monotonic() < self._probe_at:
            return
        if not (count := self._consumer.partition_count()):
            raise Unavailable(f"topic {self.topic} was deleted")
        topic_id, _ = self._consumer.incarnation()
        if topic_id and self._topic_id not in ("", topic_id):
            self.seek({})
        self._topic_id = topic_id or self._topic_id
        self._following &= count == len(self.ends)
        self.ends = self._consumer.ends(range(count))
        self._probe_at = time.monotonic() + PROBE_S

    def _rest(self) -> Iterator[Messages]:
        while self.unread:
            yield from self.read(self.unread)

    def _deleted(self, partitions: Iterable[int]) -> list[Messages]:
        """No messages, up to the span's end, for each partition where retention took the rest."""
        stops, none = {p: self.unread[p].stop for p in partitions}, np.empty(0, np.int64)
        passed = [p for p, stop in stops.items() if self._consumer.position(p) >= stop]
        return [Messages(p, stops[p], stops[p], none, none, [], [], []) for p in passed]

    def _within_span(self, messages: Messages) -> Messages:
        partition, stop = messages.partition, self.unread[messages.partition].stop
        first = min(messages.first, stop)
        self.lost += first - self.unread[partition].start
        if messages.next < stop:
            self.unread[partition] = range(messages.next, stop)
            return messages
        del self.unread[partition]
        count = int(np.searchsorted(messages.offsets, stop))
        return replace(messages.between(0, count), first=first, next=stop)

    def _spans(self, start: Bound | None, end: Bound | None, last: int | None) -> dict[int, range]:
        partitions = range(self._count)
        starts, stops = self.offsets_at(start or Bound(offset=0)), self.offsets_at(end) if end else self.ends
        if last is not None:
            each = -(-last // max(1, sum(stops[p] > starts[p] for p in partitions)))
            starts = {p: max(starts[p], stops[p] - each) for p in partitions}
        return {p: range(starts[p], stops[p]) for p in partitions}


def records_of(fetched: Iterable[Messages]) -> Iterator[StoredRecord]:
    for messages in fetched:
        columns = messages.offsets.tolist(), messages.times.tolist(), messages.keys, messages.values
        yield from (StoredRecord(messages.partition, *row) for row in zip(*columns, strict=True))

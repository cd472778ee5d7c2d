"""A span of a topic, read to its end with no group and no commits."""

import re
import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from kafka import TopicPartition

from monitors.strict import duration_ms
from stream.basics.clock import now_ms
from stream.basics.errors import BadUsage, Failure
from stream.basics.headers import HeaderTable
from stream.basics.messages import Messages
from stream.cluster import clients
from stream.cluster.columns import column_consumer
from stream.cluster.failures import Unavailable, explained
from stream.cluster.topics import partition_count
from stream.config.kafka import KafkaConfig

EPOCH_SECONDS_FROM = 10**9


@dataclass(frozen=True)
class Bound:
    """One end of a span: a record timestamp, or an offset that applies to every partition."""

    time_ms: int | None = None
    offset: int | None = None


def parse_bound(text: str) -> Bound:
    """An ISO 8601 time, an age such as `7d`, an offset such as `1200`, or epoch time after an `@`.

    >>> parse_bound("2026-01-01T00:00:00Z") == parse_bound("@1767225600")
    True
    >>> parse_bound("1200")
    Bound(time_ms=None, offset=1200)
    """
    from stream.basics.times import parse_time

    if match := re.fullmatch(r"(offset:)?([0-9]{1,18})", text):
        if not match[1] and int(text) >= EPOCH_SECONDS_FROM:
            raise BadUsage(f"{text} could be an offset or an epoch time; write offset:{text} or @{text}")
        return Bound(offset=int(match[2]))
    try:
        if re.fullmatch(r"[\d.]+ ?[a-z]+", text):
            return Bound(time_ms=now_ms() - duration_ms(text))
        return Bound(time_ms=parse_time(text.removeprefix("@")))
    except ValueError as error:
        raise BadUsage(f"{text!r} is not a time, an age such as 7d or an offset: {error}") from None


class History:
    """The committed messages from `start` (inclusive) to `end` (exclusive), or about the `last` so many.

    With no `end` it stops at what the topic held when it was opened. Iterate, or `read` chosen partitions.
    """

    def __init__(
        self, kafka: KafkaConfig, topic: str, *, start: Bound | None = None, end: Bound | None = None,
        last: int | None = None,
    ) -> None:  # fmt: skip
        self.topic = topic
        with clients.admin(kafka) as admin, explained(admin):
            count = partition_count(admin, topic, needs={"READ"})
        if not count:
            raise Failure(f"topic {topic!r} does not exist on {','.join(kafka.bootstrap_servers)}")
        self._consumer = column_consumer(kafka, holders=count)
        with explained(self._consumer):
            self._consumer.assign([TopicPartition(topic, lane) for lane in range(count)])
            self.partitions = self._spans(start, end, last)  # the offsets to read, by partition
        self.lost = 0  # offsets that were deleted before they could be read
        self.total = sum(len(span) for span in self.partitions.values())
        self.unread = {
            lane: span for lane, span in self.partitions.items() if span
        }  # a finished lane is absent
        for lane, span in self.partitions.items():
            self._consumer.seek(TopicPartition(topic, lane), span.start)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._consumer.close()

    def __iter__(self) -> Iterator[Messages]:
        try:
            while self.unread:
                yield from self.read(self.unread)
        finally:
            self.close()

    def read(self, partitions: Collection[int]) -> list[Messages]:
        """The next messages of some of these partitions; none only if all of them are finished."""
        wanted = self.unread.keys() & partitions
        self._consumer.read_only(wanted)
        deadline = time.monotonic() + 4 * clients.TIMEOUT_S
        with explained(self._consumer):
            while wanted:
                if fetched := self._consumer.fetch(timeout_ms=1000):
                    return [self._within_span(messages) for messages in fetched]
                if lost := [lane for lane in wanted if self._position(lane) >= self.unread[lane].stop]:
                    return [
                        self._within_span(self._nothing(lane)) for lane in lost
                    ]  # retention took the rest
                if time.monotonic() > deadline:
                    raise Unavailable(f"Kafka stopped sending topic {self.topic!r} before its end")
        return []

    def _position(self, lane: int) -> int:
        return self._consumer.position(TopicPartition(self.topic, lane), timeout_ms=1000) or 0

    def _nothing(self, lane: int) -> Messages:
        stop, none = self.unread[lane].stop, np.empty(0, np.int64)
        return Messages(lane, stop, stop, none, none, [], [], [])

    def _within_span(self, messages: Messages) -> Messages:
        lane, stop = messages.partition, self.unread[messages.partition].stop
        self.lost += min(messages.first, stop) - self.unread[lane].start
        if messages.next < stop:
            self.unread[lane] = range(messages.next, stop)
            return messages
        del self.unread[lane]
        n = int(np.searchsorted(messages.offsets, stop))
        headers = HeaderTable.of(messages.headers).first(n)
        first, offsets, times = min(messages.first, stop), messages.offsets[:n], messages.times[:n]
        return Messages(lane, first, stop, offsets, times, messages.values[:n], messages.keys[:n], headers)

    def _spans(self, start: Bound | None, end: Bound | None, last: int | None) -> dict[int, range]:
        partitions = sorted(self._consumer.assignment())
        lows, highs = self._consumer.beginning_offsets(partitions), self._consumer.end_offsets(partitions)

        def offsets(bound: Bound) -> dict[TopicPartition, int]:
            if bound.time_ms is None:
                found = dict.fromkeys(partitions, bound.offset or 0)
            else:
                records = self._consumer.offsets_for_times(dict.fromkeys(partitions, max(bound.time_ms, 0)))
                found = {tp: record.offset if record else highs[tp] for tp, record in records.items()}
            return {tp: min(max(found[tp], lows[tp]), highs[tp]) for tp in partitions}

        starts, stops = offsets(start) if start else lows, offsets(end) if end else highs
        if last is not None:
            share = -(-last // max(1, sum(stops[tp] > starts[tp] for tp in partitions)))
            starts = {tp: max(starts[tp], stops[tp] - share) for tp in partitions}
        return {tp.partition: range(starts[tp], stops[tp]) for tp in partitions}

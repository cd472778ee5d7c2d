"""Reads the windows and alerts topics: committed records only, and it commits nothing.

Alerts are read from the beginning, since an incident may stay open for weeks. Windows are read backwards from
the end, until every monitor has enough or a budget is spent, so that the size of the topic does not matter.
"""

import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager
from typing import Any

from kafka import TopicPartition

from stream.basics.errors import Failure
from stream.cluster import clients
from stream.cluster.failures import Unavailable, explained
from stream.config.deployment import Config
from stream.views.board import Board

BUDGET_BYTES = 200 << 20  # of older windows
RECORD_BYTES = 4096  # the least that a record counts for
STRIDE_BYTES = 8 << 20


class Feed:
    """Writes to its board under `lock`."""

    def __init__(
        self, config: Config, board: Board, consumer: Any, lock: AbstractContextManager[Any]
    ) -> None:
        self._config = config
        self._board = board
        self._lock = lock
        self._consumer = consumer
        self._windows = TopicPartition(config.windows_topic, 0)
        self._next: dict[TopicPartition, int] = {}
        self._older = range(0)  # the offsets of the windows topic that are left to read
        self._stride = 32
        self._budget = BUDGET_BYTES

    def read_new(self) -> None:
        partitions = [
            *self._partitions(self._config.alerts_topic),
            *self._partitions(self._config.windows_topic),
        ]
        if set(partitions) != self._consumer.assignment():
            self._consumer.assign(partitions)
        firsts = self._consumer.beginning_offsets(partitions)
        ends = self._consumer.end_offsets(partitions)
        if self._windows not in self._next:
            self._older = range(firsts[self._windows], ends[self._windows])
            self._next[self._windows] = ends[self._windows]
        if any(ends[partition] < offset for partition, offset in self._next.items()):
            raise Unavailable("a topic was made anew, and is being read again")
        self._read({p: range(max(firsts[p], self._next.get(p, 0)), ends[p]) for p in partitions})
        self._next = ends

    def read_older(self) -> bool:
        """Read one stride further back, and say whether another is wanted."""
        span, self._older = self._older[-self._stride :], self._older[: -self._stride]
        cost = max(self._read({self._windows: span}), len(span) * RECORD_BYTES)
        self._stride = self._stride * 2 if cost < STRIDE_BYTES / 2 else max(self._stride // 2, 1)
        self._budget -= cost
        if self._board.full or self._budget <= 0:
            self._older = range(0)
        return bool(self._older)

    def _partitions(self, topic: str) -> list[TopicPartition]:
        if not (numbers := self._consumer.partitions_for_topic(topic)):
            raise Failure(f"topic {topic!r} does not exist or may not be read. `driftwire run` creates it.")
        return [TopicPartition(topic, number) for number in numbers]

    def _read(self, spans: Mapping[TopicPartition, range]) -> int:
        """Put the records in these spans on the board, and return their size in bytes."""
        size = 0
        for partition, records in self._fetches({p: span for p, span in spans.items() if span}):
            size += sum(len(record.value) for record in records)
            with self._lock:
                if partition == self._windows:
                    # An open window is published many times, and only its last record counts.
                    for record in {record.key: record for record in records}.values():
                        self._board.add_window(record.value, record.offset, record.timestamp)
                else:
                    for record in records:
                        self._board.add_alert(record.value)
        return size

    def _fetches(self, spans: Mapping[TopicPartition, range]) -> Iterator[tuple[TopicPartition, list[Any]]]:
        consumer, progress_s = self._consumer, time.monotonic()
        for partition, span in spans.items():
            consumer.seek(partition, span.start)
        consumer.resume(*spans)
        while spans:
            consumer.pause(*consumer.assignment() - spans.keys())
            for partition, records in consumer.poll(timeout_ms=50).items():
                yield partition, [r for r in records if r.value and r.offset in spans[partition]]
            left = {p: range(consumer.position(p), span.stop) for p, span in spans.items()}
            if left != spans:
                progress_s = time.monotonic()
            elif time.monotonic() - progress_s > clients.TIMEOUT_S:
                raise Unavailable("Kafka stopped sending the windows and alerts")
            spans = {partition: span for partition, span in left.items() if span}


@contextmanager
def open_feed(config: Config, board: Board, lock: AbstractContextManager[Any]) -> Iterator[Feed]:
    with closing(clients.consumer(config.kafka, fetch_max_wait_ms=50)) as consumer, explained(consumer):
        yield Feed(config, board, consumer, lock)

"""Fills a board from the windows and alerts topics.

Alerts are read from the beginning, since an incident may stay open for weeks. Windows are read backwards from
the end, until every monitor has enough or a budget is spent, so that the size of the topic does not matter.
"""

from contextlib import AbstractContextManager, ExitStack
from typing import Any

from stream.basics.errors import Failure, Unavailable
from stream.cluster.clients import Closing
from stream.cluster.reader import NoSuchTopic, TopicReader, records_of
from stream.config.deployment import Config
from stream.views.board import Board

BUDGET_BYTES = 200 << 20  # of older windows
RECORD_BYTES = 4096  # the least that a record counts for
STRIDE_BYTES = 8 << 20


class BoardReader(Closing):
    """Writes to its board under `lock`."""

    def __init__(self, config: Config, board: Board, lock: AbstractContextManager[Any]) -> None:
        self._board, self._lock = board, lock
        with ExitStack() as readers:
            try:
                self._alerts = readers.enter_context(TopicReader(config.kafka, config.alerts_topic))
                self._windows = readers.enter_context(TopicReader(config.kafka, config.windows_topic))
            except NoSuchTopic as absent:
                raise Failure(f"{absent}. `driftwire run` creates it.") from None
            self._readers = readers.pop_all()
        self._alerts.seek({partition: span.start for partition, span in self._alerts.partitions.items()})
        self._older = self._windows.partitions[0]  # the offsets that are left to read
        self._stride = 32
        self._budget = BUDGET_BYTES

    def close(self) -> None:
        self._readers.close()

    def read_new(self) -> None:
        _select_new(self._alerts)
        for record in self._alerts.records():
            with self._lock:
                self._board.add_alert(record.value or b"")
        _select_new(self._windows)
        self._read_windows()

    def read_older(self) -> bool:
        """Read one stride further back, and say whether another is wanted."""
        span, self._older = self._older[-self._stride :], self._older[: -self._stride]
        self._windows.select({0: span})
        cost = max(self._read_windows(), len(span) * RECORD_BYTES)
        self._stride = self._stride * 2 if cost < STRIDE_BYTES / 2 else max(self._stride // 2, 1)
        self._budget -= cost
        if self._board.full or self._budget <= 0:
            self._older = range(0)
        return bool(self._older)

    def _read_windows(self) -> int:
        """Put the selected windows on the board, and return their size in bytes."""
        size = 0
        while fetched := self._windows.read([0]):
            records = list(records_of(fetched))
            size += sum(len(record.value or b"") for record in records)
            # An open window is published many times, and only its last record counts.
            with self._lock:
                for record in {record.key: record for record in records}.values():
                    self._board.add_window(record.value or b"", record.offset, record.time_ms)
        return size


def _select_new(reader: TopicReader) -> None:
    offsets = reader.offsets
    reader.probe(now=True)
    if reader.offsets != offsets or any(reader.ends.get(p, 0) < offset for p, offset in offsets.items()):
        raise Unavailable(f"topic {reader.topic} was made anew, and is being read again")
    reader.select(
        {partition: range(offsets.get(partition, 0), end) for partition, end in reader.ends.items()}
    )
    reader.seek(reader.ends)

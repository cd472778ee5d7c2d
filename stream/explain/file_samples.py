"""Samples of a file's incidents. A replay notes where each event was, and a few are read again."""

import zlib
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from monitors.alert import Alert
from monitors.statistics.rows import Ints
from stream.basics.spans import Spans
from stream.explain.sample import BYTES, LEAST_BEFORE, Piece, messages_to_read, runs, stretch_of
from stream.sources.files.chunks import Chunk
from stream.sources.files.table import Column, Table

CELL_BYTES = 20
MOST_EVENTS_EACH = 20  # of larger messages, fewer are read


class PackedColumn:
    """A number for each of a monitor's events. Offsets and times rise steadily, and so pack well."""

    def __init__(self) -> None:
        self._starts, self._lasts, self._packed = [0], list[int](), list[bytes]()

    def __len__(self) -> int:
        return self._starts[-1]

    def add(self, numbers: Ints) -> None:
        if len(numbers):
            self._starts.append(len(self) + len(numbers))
            self._lasts.append(int(numbers[-1]))
            self._packed.append(zlib.compress(np.diff(numbers, prepend=0).tobytes(), 1))

    def at(self, positions: Ints) -> Ints:
        runs, found = np.searchsorted(self._starts, positions, "right") - 1, np.empty_like(positions)
        for run in np.unique(runs).tolist():
            found[runs == run] = self._unpacked(run)[positions[runs == run] - self._starts[run]]
        return found

    def first_above(self, number: int) -> int:
        """For a column that never falls."""
        if (run := bisect_right(self._lasts, number)) == len(self._lasts):
            return len(self)
        return self._starts[run] + int(self._unpacked(run).searchsorted(number, "right"))

    def _unpacked(self, run: int) -> Ints:
        return np.frombuffer(zlib.decompress(self._packed[run]), np.int64).cumsum()


@dataclass
class _Period:
    during: bool
    offsets: Ints  # rising
    stretch: Ints

    @classmethod
    def of(cls, span: range, during: bool, offsets: PackedColumn, messages: int) -> "_Period":
        first = offsets.at(np.array(span[:10_000]))
        events_each = min(len(first) / len(np.unique(first)), MOST_EVENTS_EACH)
        share = min(messages * events_each / len(span), 1)
        positions = np.concatenate([np.arange(run.start, run.stop) for run in runs(span, share)])
        rows, at = np.unique(offsets.at(positions), return_index=True)
        return cls(during, rows, stretch_of(positions[at], span, share))

    def piece(self, chunk: Chunk) -> Piece | None:
        first, last = self.offsets.searchsorted([chunk.offsets[0], chunk.offsets[-1] + 1])
        if first == last:
            return None
        step = int(len(self.offsets) * _bytes_each(chunk) / BYTES) + 1
        wanted = slice(first + -first % step, last, step)
        if not len(offsets := self.offsets[wanted]):
            return None
        return Piece(_rows(chunk, chunk.offsets.searchsorted(offsets)), self.during, self.stretch[wanted])


@dataclass
class FileRequest:
    """The rows to read for one incident."""

    alert: Alert
    periods: list[_Period]
    pieces: list[Piece] = field(default_factory=list)

    @classmethod
    def of(cls, alert: Alert, during: range, offsets: PackedColumn, events: int) -> "FileRequest":
        """`during` counts the monitor's events."""
        before = range(max(during.start - max(len(during), LEAST_BEFORE), 0), during.start)
        count = messages_to_read(alert, events, 0)
        return cls(
            alert, [_Period.of(span, span is during, offsets, count) for span in (before, during) if span]
        )

    @property
    def last(self) -> int:
        return max((int(period.offsets[-1]) for period in self.periods), default=0)


def filled(requests: Sequence[FileRequest], chunks: Iterator[Chunk]) -> Iterator[tuple[Alert, list[Piece]]]:
    """Each incident with its pieces, as soon as the file has given them all."""
    waiting = sorted(requests, key=lambda request: -request.last)
    while waiting:
        chunk = next(chunks, None)
        if chunk:
            for request in waiting:
                request.pieces += filter(None, (period.piece(chunk) for period in request.periods))
        while waiting and (chunk is None or waiting[-1].last <= chunk.offsets[-1]):
            done = waiting.pop()
            pieces, done.pieces = done.pieces, []
            yield done.alert, pieces


def _bytes_each(chunk: Chunk) -> float:
    if not isinstance(chunk, Table):
        return float(Spans.of(chunk.values).sizes.mean())
    arrays = chunk.columns.values() if isinstance(chunk.columns, dict) else ()  # a grid holds none
    return CELL_BYTES * (len(chunk.columns) + sum(np.size(a[0]) for a in arrays if isinstance(a, np.ndarray)))


def _rows(chunk: Chunk, at: Ints) -> Chunk:
    """A copy of some rows, which does not keep the others in memory."""
    rows = at.tolist()
    if isinstance(chunk, Table):
        columns = {name: _cells(column, rows) for name, column in chunk.columns.items()}
        faults = {index: chunk.faults[row] for index, row in enumerate(rows) if row in chunk.faults}
        return replace(chunk, offsets=chunk.offsets[at], columns=columns, faults=faults)
    lists = {name: [getattr(chunk, name)[row] for row in rows] for name in ("values", "keys", "headers")}
    return replace(chunk, offsets=chunk.offsets[at], times=chunk.times[at], **lists)  # type: ignore[arg-type]


def _cells(column: Column, rows: list[int]) -> Column:
    return column[rows] if isinstance(column, np.ndarray) else type(column)(map(column.__getitem__, rows))

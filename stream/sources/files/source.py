"""A file of model outputs, read by a monitor. It is one partition; offsets are line or row numbers."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from monitors.events import NO_TIME
from monitors.scoring.settings import Score
from stream.basics.clock import now_ms
from stream.basics.errors import BadUsage, Failure
from stream.basics.paths import parse_path, spell
from stream.basics.times import DayOrMonthFirst, parse_time
from stream.config.monitor import MonitorConfig
from stream.config.registry import RegistryConfig
from stream.pipeline.block import Block
from stream.pipeline.scoring.batch import Batch
from stream.pipeline.scoring.scorer import Scored, Scorer
from stream.sources.files.chunks import Chunk, Chunks
from stream.sources.files.head import Head
from stream.sources.files.order import Order
from stream.sources.files.table import Table
from stream.sources.guessing.guess import NO_HINTS, Hints
from stream.sources.source import Batches, EventSource, Partitions
from stream.sources.span import WHOLE, Span


class FileSource(EventSource):
    def __init__(
        self, path: str, monitor: MonitorConfig | None = None, registry: RegistryConfig | None = None, *,
        span: Span = WHOLE, by_time: bool = False, hints: Hints = NO_HINTS, score: Score | None = None,
    ) -> None:  # fmt: skip
        """Open a path, `FILE.npz:ARRAY` or `-`.

        With no monitor, one is worked out from the first rows; it takes `score` if that is given.
        With `by_time`, a file that is far from the order of its times is `unsorted`.
        """
        self._chunks = Chunks(path, named=list(map(spell, monitor.reading.arrays)) if monitor else [])
        self._rest = iter(self._chunks)
        if (first := next(self._rest, None)) is None:
            raise Failure(f"{self._chunks.name} holds no rows")
        self.head = Head(self._chunks.name, self._chunks.kind, first, registry, hints)
        self.monitor = self.head.fitted_monitor(monitor) if monitor else self.head.guessed_monitor(score)
        super().__init__(self.head.name, [self.monitor], [0], span)
        self.unit = "line" if self.head.kind in ("JSON Lines", "kcat dump", "CSV") else "row"
        self._scorer = Scorer([self.monitor], registry, also=[hints.ignored] if hints.ignored else [])
        self._by_time, self._order = by_time or span.timed, Order()

    @property
    def progress(self) -> float | None:
        return self._chunks.progress

    def first_scored(self) -> Scored:
        """The first rows, to try the monitor on."""
        return next(self._scored(list))[1]

    def remarks(self) -> list[str]:
        notes = [*self.head.notes]
        if self._by_time and self._order.lost:
            notes.append(
                "its rows were taken in the order of their times"
                if self.unsorted
                else f"{self._order.behind:,} rows are over a minute older than one above them, and count as "
                "of that one's time; to judge them at their own, sort the file"
            )
        return [note if self.name in note else f"{self.name}: {note}" for note in notes] + super().remarks()

    def _scored(self, wanted: Partitions) -> Iterator[tuple[Batches, Scored]]:
        for chunk in chain([self.head.chunk], self._rest):
            batch, is_first = self._decoded(chunk), chunk is self.head.chunk
            self._check_times(batch, is_first=is_first)
            own_times = self._order.add(batch.times(self.monitor.fields.time))
            if is_first:  # a dump has one partition's records after another's
                self.unsorted = self._by_time and (self._order.lost or self.head.kind == "kcat dump")
            times = own_times if self.unsorted else np.maximum.accumulate(own_times)
            selection = batch.select(self.monitor)
            events = {self.monitor.name: replace(selection.events, time=times[selection.message])}
            block = Block(0, batch.offsets.item(0), batch.offsets.item(-1) + 1, int(times.max()), events)
            yield {self.monitor.format: batch}, Scored(block, selection.rejects)
            if self.has_ended(0):
                return

    def _decoded(self, chunk: Chunk) -> Batch:
        if isinstance(chunk, Table):
            return Batch(chunk.offsets, chunk.decode(self._scorer.wanted["json"]), now_ms())
        return self._scorer.decode(chunk, now_ms=now_ms())[self.monitor.format]

    def _check_times(self, batch: Batch, *, is_first: bool) -> None:
        """A stray bad time is only counted. An ambiguous spelling is refused, as is one that never works."""
        field = self.monitor.fields.time
        untimed = np.flatnonzero(batch.times(field) == NO_TIME)
        hopeless = is_first and len(untimed) == len(batch.offsets)
        values = batch.values(parse_path(field)) if field else []
        for at in untimed.tolist() if field else ():
            try:
                if values[at] is not None and str(values[at]):
                    parse_time(values[at])
            except ValueError as error:
                if hopeless or isinstance(error, DayOrMonthFirst):
                    raise Failure(f"{self.name}, {self.unit} {batch.offsets[at]}: {field}: {error}") from None
        if hopeless and self.span.timed:
            raise BadUsage(f"{self.name} has no times; give {self.unit} numbers, or set fields.time")

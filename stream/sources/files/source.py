"""A file of model outputs, read by a monitor. It is one partition; offsets are line or row numbers."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from monitors.events import NO_TIME
from monitors.scoring.settings import Score
from monitors.words import counted
from stream.basics.clock import now_ms
from stream.basics.dates import DayOrMonthFirst
from stream.basics.errors import BadUsage, Failure
from stream.basics.paths import spell
from stream.config.monitor import MonitorConfig
from stream.config.registry import RegistryConfig
from stream.pipeline.block import Block, MessageTimes
from stream.pipeline.merge import FOREVER
from stream.pipeline.scoring.batch import Batch
from stream.pipeline.scoring.scorer import Scored, Scorer
from stream.sources.files.chunks import Chunk, Chunks
from stream.sources.files.head import Head, output_paths
from stream.sources.files.kinds import DUMPS
from stream.sources.files.order import Order
from stream.sources.files.table import Table
from stream.sources.guessing.guess import NO_HINTS, Hints
from stream.sources.source import Batches, EventSource, Partitions
from stream.sources.span import WHOLE, Span
from stream.sources.untimed import Untimed, untimed


class FileSource(EventSource):
    def __init__(
        self, path: str | Head, monitor: MonitorConfig | None = None, registry: RegistryConfig | None = None,
        *, span: Span = WHOLE, by_time: bool = False, hints: Hints = NO_HINTS, score: Score | None = None,
    ) -> None:  # fmt: skip
        """Open a path, `FILE.npz:ARRAY` or `-`.

        With no monitor, one is worked out from the first rows; it takes `score` if that is given.
        With `by_time`, a file that is far from the order of its times is `unsorted`.
        """
        named = list(map(spell, output_paths(monitor))) if monitor else []
        self.head = path if isinstance(path, Head) else Head(Chunks(path, named=named), registry, hints)
        self.monitor = self.head.fitted_monitor(monitor) if monitor else self.head.guessed_monitor(score)
        super().__init__(self.head.name, [self.monitor], [0], span)
        self.unit = self.head.chunks.unit
        self._scorer = Scorer([self.monitor], registry, also=[hints.ignored] if hints.ignored else [])
        self._by_time, self._order = by_time or span.timed, Order()
        self._now_ms: int | None = None  # in place of the clock
        self._untimed, self._first_untimed = 0, list[Untimed]()

    @property
    def progress(self) -> float | None:
        return self.head.chunks.progress

    def first_scored(self) -> Scored:
        """The first rows, to try the monitor on."""
        return next(self._scored(list))[1]

    def remarks(self) -> list[str]:
        notes = [*self.head.notes]
        for offset, cause, _ in self._first_untimed:
            rows, field = counted(self._untimed, "row"), self.monitor.fields.time
            notes.append(f"no usable {field} in {rows}, such as {self.unit} {offset}: {cause}")
        if self._by_time and self._order.lost:
            notes.append(
                "its rows were taken in the order of their times"
                if self.unsorted
                else f"{self._order.behind:,} rows are over a minute older than one above them, and count as "
                "of that one's time; to judge them at their own, sort the file"
            )
        return [note if self.name in note else f"{self.name}: {note}" for note in notes] + super().remarks()

    def _scored(self, wanted: Partitions) -> Iterator[tuple[Batches, Scored]]:
        self._order, self._untimed = Order(), 0  # `first_scored` may have counted the first rows already
        for chunk in chain([self.head.chunk], self.head.rest):
            batch, is_first = self._decoded(chunk), chunk is self.head.chunk
            if is_first and self.monitor.fields.time and self._has_no_times(batch):
                self._now_ms = FOREVER  # a whole file may lie in the future; a few of its rows may not
                batch = self._decoded(chunk)
            self._check_times(batch, is_first=is_first)
            own_times = self._order.add(batch.times(self.monitor.fields.time))
            if is_first:  # a dump has one partition's records after another's
                self.unsorted = self._by_time and (self._order.lost or self.head.kind in DUMPS)
            yield {self.monitor.format: batch}, self._block(batch, own_times)
            if self.has_ended(0):
                return

    def _block(self, batch: Batch, own_times: NDArray[np.int64]) -> Scored:
        selection, offsets, name = batch.select(self.monitor), batch.offsets, self.monitor.name
        times = own_times if self.unsorted else np.fmax.accumulate(own_times)
        events = {name: replace(selection.events, time=times[selection.message])}
        block = Block(0, offsets.item(0), offsets.item(-1) + 1, int(times.max()), events)
        if not self.unsorted:  # from these the merge finds the stray ones
            block = replace(block, times=MessageTimes(offsets, batch.times(self.monitor.fields.time)))
        return Scored(block, selection.rejects, Counter({name: len(selection.skipped)}))

    def _decoded(self, chunk: Chunk) -> Batch:
        if isinstance(chunk, Table):
            decoded = chunk.decode(self._scorer.wanted["json"])
            return Batch(chunk.offsets, decoded, self._now_ms or now_ms(), date_order=self.monitor.date_order)
        return self._scorer.decode(chunk, now_ms=self._now_ms or now_ms())[self.monitor.format]

    def _has_no_times(self, batch: Batch) -> bool:
        return bool((batch.times(self.monitor.fields.time) == NO_TIME).all())

    def _check_times(self, batch: Batch, *, is_first: bool) -> None:
        """Bad times are counted. If times matter, a spelling that is ambiguous or never works is refused."""
        field = self.monitor.fields.time
        has_none = is_first and self._has_no_times(batch)
        bad = untimed(batch, self.monitor) if field else []
        self._untimed, self._first_untimed = self._untimed + len(bad), self._first_untimed or bad[:1]
        for offset, cause, is_missing in bad if self._by_time else ():
            if isinstance(cause, DayOrMonthFirst) or (has_none and not is_missing):
                raise Failure(f"{self.name}, {self.unit} {offset}: {field}: {cause}")
        if has_none and self.span.timed:
            raise BadUsage(f"{self.name} has no times; give {self.unit} numbers, or set fields.time")

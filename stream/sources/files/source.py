"""A file of model outputs, read by a monitor. Offsets are its line or row numbers, from 1."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from monitors.events import NO_TIME, Events
from monitors.scoring.settings import Score
from stream.basics.clock import now_ms
from stream.basics.errors import Failure
from stream.basics.paths import parse_path, spell
from stream.basics.times import DayOrMonthFirst, parse_time
from stream.config.monitor import MonitorConfig
from stream.config.registry import RegistryConfig
from stream.pipeline.scoring.batch import Batch
from stream.pipeline.scoring.raw import RawRows, raw_rows
from stream.pipeline.scoring.scorer import Reject, Scored, Scorer
from stream.sources.files.chunks import Chunks
from stream.sources.files.head import Head
from stream.sources.files.order import Order
from stream.sources.files.table import Table
from stream.sources.guessing.guess import Hints


class EventFile:
    """Read it once, by `scored` or by `raw_rows`. Both fail at the end if no row could be scored."""

    def __init__(
        self, source: str, monitor: MonitorConfig | None, registry: RegistryConfig | None, hints: Hints,
        score: Score | None = None,
    ) -> None:  # fmt: skip
        self._chunks = Chunks(source, named=list(map(spell, monitor.reading.arrays)) if monitor else [])
        self.name, self._rest = self._chunks.name, iter(self._chunks)
        if (first := next(self._rest, None)) is None:
            raise Failure(f"{self.name} holds no rows")
        self.head = Head(self.name, self._chunks.kind, first, registry, hints)
        self.unit = "line" if self.head.kind in ("JSON Lines", "kcat dump", "CSV") else "row"
        self.monitor = self.head.fitted_monitor(monitor) if monitor else self.head.guessed_monitor(score)
        self.notes = self.head.notes  # what was worked out or left out, for stderr
        self._label = hints.ignored
        self._scorer = Scorer([self.monitor], registry, also=[self._label] if self._label else [])
        self._events, self._rejects = 0, list[Reject]()
        self.order = Order()
        self.unsorted: bool | None = None  # settled by the first rows

    @property
    def progress(self) -> float | None:
        """From 0 to 1; None for a pipe."""
        return self._chunks.progress

    def scored(self, *, own_times: bool = False) -> Iterator[Scored]:
        """With `own_times`, the events of an `unsorted` file have those in place of stamps."""
        name = self.monitor.name
        for batch in self._batches():
            [scored] = self._scorer.scored({self.monitor.format: batch})
            self._count(len(events := scored.block.events[name]) - len(scored.rejects), scored.rejects)
            if own_times:
                scored.block.events[name] = self._timing(batch)(events)
            yield scored

    def raw_rows(self, *, own_times: bool = False) -> Iterator[RawRows]:
        for batch in self._batches():
            timed = self._timing(batch)
            for rows in raw_rows(batch, self.monitor, label=self._label):
                self._count(len(rows.events), rows.rejects)
                yield replace(rows, events=timed(rows.events)) if own_times else rows

    def _timing(self, batch: Batch) -> Callable[[Events], Events]:
        times, offsets = self.order.add(batch.times(self.monitor.fields.time)), batch.messages.offsets
        if self.unsorted is None:  # a dump has one partition's records after another's
            self.unsorted = self.order.lost or self.head.kind == "kcat dump"
        if not self.unsorted:
            return lambda events: events
        return lambda events: replace(events, time=times[np.searchsorted(offsets, events.offset)])

    def _batches(self) -> Iterator[Batch]:
        format = self.monitor.format
        for chunk in chain([self.head.chunk], self._rest):
            if isinstance(chunk, Table):
                batch = Batch(chunk.messages(), chunk.decode(self._scorer.wanted[format]), now_ms())
            else:
                batch = self._scorer.decode(chunk, now_ms=now_ms())[format]
            if self.monitor.fields.time:
                self._check_times(batch, self.monitor.fields.time)
            yield batch
        if not self._events:
            whys = [f"{self.unit} {reject.offset}: {reject.detail}" for reject in self._rejects]
            raise Failure(f"no row of {self.name} can be scored; {[*whys, '`where` skips them all'][0]}")

    def _count(self, events: int, rejects: list[Reject]) -> None:
        self._events += events
        self._rejects = self._rejects or rejects[:1]

    def _check_times(self, batch: Batch, field: str) -> None:
        """A stray bad time is only counted. An ambiguous spelling is refused, as is one that never works."""
        untimed = np.flatnonzero(batch.times(field) == NO_TIME).tolist()
        hopeless = not self._events and len(untimed) == len(batch.messages.values)
        for at in untimed:
            if (value := batch.values(parse_path(field))[at]) is None or str(value) == "":
                continue
            try:
                parse_time(value)
            except ValueError as error:
                if hopeless or isinstance(error, DayOrMonthFirst):
                    place = f"{self.name}, {self.unit} {batch.messages.offsets[at]}"
                    raise Failure(f"{place}: {field}: {error}") from None


def open_file(
    source: str,
    monitor: MonitorConfig | None = None,
    registry: RegistryConfig | None = None,
    *,
    label: str | None = None,
    score: Score | None = None,
) -> EventFile:
    """Open a path, `FILE.npz:ARRAY` or `-`.

    With no monitor, one is worked out from the first rows; it takes `score` if that is given.
    """
    return EventFile(source, monitor, registry, Hints(ignored=label), score)

"""What a command reads: a span of a file or of a topic, with its bad rows counted."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from monitors.events import NO_TIME, OTHER_WIDTH, Events, Rows
from stream.basics.errors import BadUsage, Failure
from stream.config.monitor import MonitorConfig
from stream.pipeline.block import Block
from stream.pipeline.judge import Judge
from stream.pipeline.scoring.raw import RawRows
from stream.pipeline.scoring.scorer import Reject, Scored
from stream.sources.files.source import EventFile
from stream.sources.span import WHOLE, Span, reaches, rows_before
from stream.views.words import counted, place

EXAMPLES = 5
SORTED_BLOCK = 2**16  # events


class Feed:
    """Read it once, by `blocks` or by `raw_rows`."""

    unit: str | None = None  # what a file's offsets count

    def __init__(self, name: str, monitors: list[MonitorConfig], partitions: list[int], span: Span) -> None:
        self.name, self.monitors, self.partitions, self.span = name, monitors, partitions, span
        self.bad: Counter[str] = Counter()  # by reason
        self._examples: list[str] = []
        self._begun: set[int] = set()  # the partitions that have reached the span's start
        self._ended: set[int] = set()

    @property
    def progress(self) -> float | None:
        """From 0 to 1; None for a pipe."""
        raise NotImplementedError

    def blocks(self, judge: Judge | None = None) -> Iterator[Block]:
        """With a judge, only the partitions that it is wanted for are read, and it is told when one ends."""
        raise NotImplementedError

    def raw_rows(self) -> Iterator[RawRows]:
        """The first monitor's events, with their logits."""
        raise NotImplementedError

    def count_other_widths(self, monitor: str, events: Events) -> None:
        """Events that were scored, but whose K is not that of the rest."""
        self.bad += Counter({OTHER_WIDTH: len(events)})
        first = events[:EXAMPLES]
        for lane, offset, k in zip(first.partition, first.offset, np.asarray(first.width), strict=True):
            self._quote(monitor, lane, offset, f"K = {k}, unlike the rest")

    def remarks(self) -> list[str]:
        """What the user should know of how it was read."""
        if not self.bad:
            return []
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in self.bad.most_common())
        more = [f"and {rest:,} more"] if (rest := self.bad.total() - len(self._examples)) else []
        head = f"{self.name}: {counted(self.bad.total(), 'row')} could not be scored ({reasons})"
        return [head, *(f"  {example}" for example in self._examples + more)]

    def nothing_scored(self) -> Failure:
        where = f"{'that span of ' if self.span != WHOLE else ''}{self.name}"
        if self._examples:
            return Failure(f"no row of {where} can be scored; {self._examples[0]}")
        filtered = " that pass `where`" if any(monitor.where for monitor in self.monitors) else ""
        return Failure(f"{where} holds no events{filtered}")

    def _count_bad(self, lane: int, rejects: list[Reject]) -> None:
        self.bad.update(reject.reason for reject in rejects)
        for reject in rejects[:EXAMPLES]:
            self._quote(reject.monitor, lane, reject.offset, reject.detail)

    def _quote(self, monitor: str, lane: int, offset: int, detail: str) -> None:
        if len(self._examples) < EXAMPLES:
            whose = f" ({monitor})" if len(self.monitors) > 1 else ""
            self._examples.append(f"{place(self.unit, lane, offset)}{whose}: {detail}")

    def _inside(self, lane: int, events: Events) -> Rows:
        start, end = self.span.start, self.span.end
        first = rows_before(start, events) if start and lane not in self._begun else 0
        return slice(first, rows_before(end, events) if end else None)

    def _move(self, lane: int, time_ms: int, offset: int) -> None:
        """The lane has been read up to here."""
        for bound, partitions in (self.span.start, self._begun), (self.span.end, self._ended):
            if reaches(bound, time_ms, offset):
                partitions.add(lane)

    def _block_within(self, scored: Scored) -> Block:
        block, lane = scored.block, scored.block.partition
        events = {name: whole[self._inside(lane, whole)] for name, whole in block.events.items()}
        self._count_bad(lane, _among(scored.rejects, events.values()))
        self._move(lane, block.watermark, block.next)
        return replace(block, events=events)

    def _rows_within(self, lane: int, raw: RawRows) -> RawRows:
        rows = self._inside(lane, raw.events)
        events = raw.events[rows]
        self._count_bad(lane, _among(raw.rejects, [events]) if self.span != WHOLE else raw.rejects)
        if len(raw.events):
            self._move(lane, int(raw.events.time[-1]), int(raw.events.offset[-1]))
        return RawRows(
            events, None if raw.logits is None else raw.logits[rows], raw.label and raw.label[rows], []
        )


def _among(rejects: list[Reject], runs: Iterable[Events]) -> list[Reject]:
    ends = [int(events.offset[end]) for events in runs if len(events) for end in (0, -1)]
    offsets = range(min(ends, default=0), max(ends, default=-1) + 1)
    return [reject for reject in rejects if reject.offset in offsets]


class FileFeed(Feed):
    def __init__(self, file: EventFile, span: Span, *, in_order: bool) -> None:
        """With `in_order`, a file that is far from the order of its times is sorted."""
        super().__init__(file.name, [file.monitor], [0], span)
        self._file, self._in_order, self._timed = file, in_order or span.timed, False
        self.unit = file.unit

    @property
    def progress(self) -> float | None:
        return self._file.progress

    def blocks(self, judge: Judge | None = None) -> Iterator[Block]:
        held: list[Events] = []
        for scored in self._file.scored(own_times=self._in_order):
            self._need_times(scored.block.watermark)
            block = self._block_within(scored)
            if self._file.unsorted:
                held += block.events.values()
                block = Block(0, 0, 0)  # a turn for the progress bar
            yield block
            if self._ended:
                break
        if held:
            yield from self._sorted(Events.join(held))

    def raw_rows(self) -> Iterator[RawRows]:
        for raw in self._file.raw_rows(own_times=self._in_order):
            if len(raw.events):
                self._need_times(int(raw.events.time[-1]))
            yield self._rows_within(0, raw)
            if self._ended:
                return

    def remarks(self) -> list[str]:
        notes, order = [*self._file.notes], self._file.order
        if self._in_order and order.lost:
            notes.append(
                "its rows were taken in the order of their times"
                if self._file.unsorted
                else f"{order.behind:,} rows are over a minute older than one above them, and count as of "
                "that one's time; to judge them at their own, sort the file"
            )
        return [note if self.name in note else f"{self.name}: {note}" for note in notes] + super().remarks()

    def _sorted(self, events: Events) -> Iterator[Block]:
        order = np.argsort(events.time, kind="stable")
        for start in range(0, len(order), SORTED_BLOCK):
            run = events[order[start : start + SORTED_BLOCK]]
            yield Block(0, 0, 0, int(run.time[-1]), {self.monitors[0].name: run})

    def _inside(self, lane: int, events: Events) -> Rows:
        return self.span.holds(events) if self._file.unsorted else super()._inside(lane, events)

    def _move(self, lane: int, time_ms: int, offset: int) -> None:
        if not self._file.unsorted:
            super()._move(lane, time_ms, offset)

    def _need_times(self, watermark: int) -> None:
        self._timed |= watermark != NO_TIME
        if self.span.timed and not self._timed:
            raise BadUsage(f"{self.name} has no times; give {self._file.unit} numbers, or set fields.time")

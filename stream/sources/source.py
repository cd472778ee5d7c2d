"""What a command reads: a span of a file or of a topic, scored, with its bad rows counted."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from monitors.events import OTHER_WIDTH, Events, Rows
from monitors.words import counted
from stream.basics.errors import Failure
from stream.config.monitor import Format, MonitorConfig
from stream.pipeline.block import Block
from stream.pipeline.clock import timed_alone
from stream.pipeline.scoring.batch import Batch, Reject
from stream.pipeline.scoring.scorer import Scored
from stream.sources.span import WHOLE, Span, SpanCursor

EXAMPLES = 5
Batches = Mapping[Format, Batch]
Partitions = Callable[[], Collection[int]]


@dataclass(frozen=True)
class Portion:
    """What one read of one partition gave."""

    block: Block  # with only the events inside the span
    batches: Batches  # the decoded messages, for what a block leaves out: logits, and other fields
    rows: dict[str, Rows]  # by monitor, which of the events that it selects from its batch are in the block


class EventSource(ABC):
    """It can be read once."""

    unit: str | None = None  # what a file's offsets count
    unsorted = False  # true if events come with their own times, and the reader has to sort them

    def __init__(self, name: str, monitors: list[MonitorConfig], partitions: list[int], span: Span) -> None:
        self.name, self.monitors, self.partitions, self.span = name, monitors, partitions, span
        self.bad: Counter[str] = Counter()  # by reason
        self._skipped = 0
        self._examples: list[str] = []
        self._cursor = SpanCursor(span)

    @property
    @abstractmethod
    def progress(self) -> float | None:
        """From 0 to 1; None for a pipe."""

    @abstractmethod
    def _scored(self, wanted: Partitions) -> Iterator[tuple[Batches, Scored]]:
        """Each read of a partition that is wanted and has not ended."""

    def read(self, wanted: Partitions | None = None) -> Generator[Portion, None, None]:
        """`wanted` is asked before each read, so that a reader can pause the partitions that are ahead."""
        for batches, scored in self._scored(wanted or self.partitions.copy):
            # A stray time must not end the span.
            block = timed_alone(scored.block) if self.span.timed else scored.block
            if self.unsorted:
                rows: dict[str, Rows] = {name: self.span.holds(whole) for name, whole in block.events.items()}
            else:
                rows = self._cursor.take(block)
            events = {name: whole[rows[name]] for name, whole in block.events.items()}
            self._count_bad(block.partition, _among(scored.rejects, events.values()))
            self._skipped += max(scored.skipped.values(), default=0)
            yield Portion(replace(block, events=events), batches, rows)

    def has_ended(self, partition: int) -> bool:
        """Whether it is already known that no more will come from it."""
        return partition in self._cursor.ended

    def count_other_widths(self, monitor: str, events: Events) -> None:
        """Events that were scored, but whose K is not that of the rest."""
        self.bad += Counter({OTHER_WIDTH: len(events)})
        first = events[:EXAMPLES]
        for partition, offset, k in zip(first.partition, first.offset, np.asarray(first.width), strict=True):
            self._quote(monitor, partition, offset, f"K = {k}, unlike the rest")

    def remarks(self) -> list[str]:
        """What the user should know of how it was read."""
        skipped = f"{self.name}: skipped {self._skipped:,} tool calls or refusals, which have no logprobs"
        return [skipped] * bool(self._skipped) + (self._bad_rows() if self.bad else [])

    def _bad_rows(self) -> list[str]:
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

    def _count_bad(self, partition: int, rejects: list[Reject]) -> None:
        self.bad.update(reject.reason for reject in rejects)
        for reject in rejects[:EXAMPLES]:
            self._quote(reject.monitor, partition, reject.offset, reject.detail)

    def _quote(self, monitor: str, partition: int, offset: int, detail: str) -> None:
        if len(self._examples) < EXAMPLES:
            place = f"{self.unit} {offset}" if self.unit else f"partition {partition}, offset {offset}"
            whose = f" ({monitor})" if len(self.monitors) > 1 else ""
            self._examples.append(f"{place}{whose}: {detail}")


def _among(rejects: list[Reject], runs: Iterable[Events]) -> list[Reject]:
    ends = [int(events.offset[end]) for events in runs if len(events) for end in (0, -1)]
    offsets = range(min(ends, default=0), max(ends, default=-1) + 1)
    return [reject for reject in rejects if reject.offset in offsets]

"""`--from` and `--to`, applied to events as they are read."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from monitors.events import Events, Rows
from stream.basics.errors import BadUsage
from stream.cluster.bounds import Bound, parse_bound
from stream.pipeline.block import Block


@dataclass(frozen=True)
class Span:
    start: Bound | None = None
    end: Bound | None = None

    @classmethod
    def parse(cls, start: str | None, end: str | None) -> Self:
        first, last = (None if text is None else parse_bound(text) for text in (start, end))
        if first and _reaches(last, first.time_ms, first.offset):
            raise BadUsage(f"the span from {start} to {end} is empty: it must start before it ends")
        return cls(first, last)

    @property
    def timed(self) -> bool:
        return any(bound and bound.time_ms is not None for bound in (self.start, self.end))

    def holds(self, events: Events) -> NDArray[np.bool_]:
        """For events in any order."""
        begun = _reached(self.start, events) if self.start else np.ones(len(events), np.bool_)
        return begun & ~_reached(self.end, events) if self.end else begun


WHOLE = Span()


class SpanCursor:
    """Takes a partition from the first event that reaches the start, to the first that reaches the end."""

    def __init__(self, span: Span) -> None:
        self._span, self._begun = span, set[int]()
        self.ended = set[int]()

    def take(self, block: Block) -> dict[str, Rows]:
        """By monitor, the rows of a partition's next block that lie inside."""
        start, end = None if block.partition in self._begun else self._span.start, self._span.end
        for bound, partitions in (start, self._begun), (end, self.ended):
            if _reaches(bound, block.watermark, block.next):
                partitions.add(block.partition)
        return {
            name: slice(start and rows_before(start, events), end and rows_before(end, events))
            for name, events in block.events.items()
        }


def rows_before(bound: Bound, events: Events) -> int:
    """How many events come before the first that reaches the bound."""
    reached = _reached(bound, events)
    return int(reached.argmax()) if reached.any() else len(events)


def _reaches(bound: Bound | None, time_ms: int | None, offset: int | None) -> bool:
    if bound is None:
        return False
    value, limit = (offset, bound.offset) if bound.time_ms is None else (time_ms, bound.time_ms)
    return value is not None and limit is not None and value >= limit


def _reached(bound: Bound, events: Events) -> NDArray[np.bool_]:
    return events.offset >= (bound.offset or 0) if bound.time_ms is None else events.time >= bound.time_ms

"""`--from` and `--to`, applied to events as they are read."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

from monitors.events import Events
from stream.basics.errors import BadUsage

if TYPE_CHECKING:
    from stream.cluster.history import Bound


def bound_of(text: str) -> Bound:
    from stream.cluster.history import parse_bound  # loads the Kafka client, which a file can do without

    return parse_bound(text)


@dataclass(frozen=True)
class Span:
    """In each lane, from the first event that reaches `start` up to the first that reaches `end`."""

    start: Bound | None = None
    end: Bound | None = None

    @classmethod
    def parse(cls, start: str | None, end: str | None) -> Self:
        first, last = (None if text is None else bound_of(text) for text in (start, end))
        if first and reaches(last, first.time_ms, first.offset):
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


def reaches(bound: Bound | None, time_ms: int | None, offset: int | None) -> bool:
    if bound is None:
        return False
    value, limit = (offset, bound.offset) if bound.time_ms is None else (time_ms, bound.time_ms)
    return value is not None and limit is not None and value >= limit


def rows_before(bound: Bound, events: Events) -> int:
    """How many events come before the first that reaches the bound."""
    reached = _reached(bound, events)
    return int(reached.argmax()) if reached.any() else len(events)


def _reached(bound: Bound, events: Events) -> NDArray[np.bool_]:
    return events.offset >= (bound.offset or 0) if bound.time_ms is None else events.time >= bound.time_ms

"""`--from` and `--to`, applied to events as they are read."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

from monitors.events import Events
from stream.errors import BadUsage

if TYPE_CHECKING:
    from stream.cluster.history import Bound


def bound_of(text: str) -> Bound:
    from stream.cluster.history import parse_bound  # loads the Kafka client, which a file can do without

    return parse_bound(text)


def rows_before(bound: Bound, events: Events) -> int:
    """How many of one lane's events come before the bound."""
    if bound.time_ms is None:
        return int(events.offset.searchsorted(bound.offset or 0))
    return int(events.time.searchsorted(bound.time_ms))


@dataclass
class Span:
    """In each lane, from the first event that reaches `start` up to the first that reaches `end`."""

    start: Bound | None = None
    end: Bound | None = None
    begun: set[int] = field(default_factory=set)  # lanes
    ended: set[int] = field(default_factory=set)

    @classmethod
    def parse(cls, start: str | None, end: str | None) -> Self:
        first, last = (None if text is None else bound_of(text) for text in (start, end))
        if first and last and _reaches(last, first.time_ms, first.offset):
            raise BadUsage(f"the span from {start} to {end} is empty: it must start before it ends")
        return cls(first, last)

    def __bool__(self) -> bool:
        return bool(self.start or self.end)

    @property
    def timed(self) -> bool:
        return any(bound and bound.time_ms is not None for bound in (self.start, self.end))

    def rows(self, lane: int, events: Events) -> slice:
        """Those of a lane's next events that are inside."""
        first = rows_before(self.start, events) if self.start and lane not in self.begun else 0
        return slice(first, rows_before(self.end, events) if self.end else None)

    def move(self, lane: int, time_ms: int, offset: int) -> None:
        """The lane has been read up to here."""
        for bound, lanes in (self.start, self.begun), (self.end, self.ended):
            if bound and _reaches(bound, time_ms, offset):
                lanes.add(lane)


def _reaches(bound: Bound, time_ms: int | None, offset: int | None) -> bool:
    value, limit = (offset, bound.offset) if bound.time_ms is None else (time_ms, bound.time_ms)
    return value is not None and limit is not None and value >= limit

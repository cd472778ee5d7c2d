"""The events of a replay with the most outlying scores."""

from dataclasses import dataclass

import numpy as np

from monitors.events import Events
from monitors.words import place

SHOWN = 10


@dataclass(frozen=True)
class WorstEvent:
    score: float
    time: int  # NO_TIME is negative
    partition: int
    offset: int
    id: str
    predicted: str
    segment: str


class WorstEvents:
    """Those with the lowest scores. Where both directions count alike, half are those with the highest."""

    def __init__(self, *, both_ends: bool) -> None:
        self._by_sign: dict[int, list[WorstEvent]] = {1: [], -1: []} if both_ends else {1: []}

    @property
    def events(self) -> list[WorstEvent]:
        found = dict.fromkeys(event for events in self._by_sign.values() for event in events)
        return sorted(found, key=lambda event: event.score)

    def add(self, events: Events) -> None:
        count = SHOWN // len(self._by_sign)
        self._by_sign = {sign: _lowest(found, events, sign, count) for sign, found in self._by_sign.items()}


def _lowest(found: list[WorstEvent], events: Events, sign: int, count: int) -> list[WorstEvent]:
    """By their scores times `sign`, of those found before and these."""
    scores = sign * events.score
    rows = np.flatnonzero(scores < (sign * found[-1].score if len(found) == count else np.inf))
    rows = rows[np.argsort(scores[rows], kind="stable")[:count]]
    more = [_worst_event(events, row) for row in rows.tolist()]
    return sorted(found + more, key=lambda event: sign * event.score)[:count]


def _worst_event(events: Events, row: int) -> WorstEvent:
    columns = events.predicted, events.segment, events.version
    predicted, segment, version = (labels.names[labels.codes[row]] if labels else "" for labels in columns)
    return WorstEvent(
        score=float(events.score[row]),
        time=int(events.time[row]),
        partition=int(events.partition[row]),
        offset=int(events.offset[row]),
        id="" if events.id is None else events.id[row].decode(errors="replace"),
        predicted=predicted,
        segment=place(segment, version),
    )

"""Segments over time. A table has one column a segment, and its rows hold sums."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitors.window import Segments
from monitors.words import place
from stream.views.named_sums import NamedSums

EVENTS, JUDGED, FLAGS, SCORE, THRESHOLD = ROWS = range(5)
EMPTY = np.zeros((len(ROWS), 0))
MAX_SEGMENTS = 4000  # later ones share one column
OTHERS = ('{"segment": "all others"}', "")


class SegmentIndex(dict[tuple[str, str], int]):
    """Gives each segment and version its column."""

    def __init__(self) -> None:
        self.names: list[str] = []

    def __missing__(self, key: tuple[str, str]) -> int:
        if len(self) >= MAX_SEGMENTS and key != OTHERS:
            return self[OTHERS]
        self.names.append(place(*key))
        return self.setdefault(key, len(self))

    def table(self, segments: Segments | None) -> NDArray[Any]:
        if segments is None:
            return EMPTY
        columns = np.fromiter(
            map(self.__getitem__, zip(segments.segment, segments.version, strict=True)), int
        )
        lists = segments.count, segments.judged, segments.flags, segments.mean_score, segments.threshold
        events, judged, flags, score, threshold = (np.fromiter(each, float, len(columns)) for each in lists)
        rows = events, judged, flags, events * score, np.where(judged, judged * threshold, 0)
        return np.array([np.bincount(columns, row) for row in rows])


def thresholds_by_version(segments: Segments | None) -> NamedSums:
    """For each model version, the events judged and the sum of the thresholds that they met."""
    if segments is None or not any(segments.version):
        return NamedSums.none()
    sums: dict[str, tuple[float, float]] = {}
    for version, judged, threshold in zip(segments.version, segments.judged, segments.threshold, strict=True):
        events, total = sums.get(version, (0, 0))
        sums[version] = events + judged, total + judged * (threshold or 0)
    return NamedSums.of(list(sums), list(sums.values()))


def add_tables(tables: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """An earlier table lacks the columns of the segments that came later."""
    total = np.zeros((len(ROWS), max(table.shape[1] for table in tables)))
    for table in tables:
        total[:, : table.shape[1]] += table
    return total


@dataclass(frozen=True, slots=True)
class SegmentFigures:
    """One segment's figures."""

    events: int
    judged: float
    flags: float
    flag_rate: float | None
    mean_score: float | None
    threshold: float | None

    @property
    def least_flag_rate(self) -> float:
        """A lower bound to rank by, so that one flag in two events does not lead the list."""
        return (self.flags - 2 * math.sqrt(self.flags)) / self.judged if self.judged else -1


def figures_of(table: NDArray[Any], column: int) -> SegmentFigures:
    sums = table[:, column].tolist() if column < table.shape[1] else [0] * len(ROWS)
    events, judged = sums[EVENTS], sums[JUDGED]
    return SegmentFigures(
        events=round(events),
        judged=judged,
        flags=sums[FLAGS],
        flag_rate=sums[FLAGS] / judged if judged else None,
        mean_score=sums[SCORE] / events if events else None,
        threshold=sums[THRESHOLD] / judged if judged else None,
    )

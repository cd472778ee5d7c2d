"""Events and flags by slot, as windows and incidents both keep them."""

import math

import numpy as np

from monitors.saved import Saved, keys
from monitors.statistics.rows import WHOLE, Floats, Rows, Scores


class Counts(Saved):
    """Slot 0 counts the invalid events. The arrays grow as slots are seen."""

    by_slot = keys("events", "judged", "flags", "threshold")

    def __init__(self, slots: int = 1) -> None:
        self.events = np.zeros(slots, np.int64)
        self.judged = np.zeros(slots, np.int64)
        self.flags = np.zeros(slots, np.int64)
        self.threshold = np.zeros(slots, np.float32)  # the one that the slot's last judged event met

    def add(self, rows: Rows) -> None:
        low, high, judged = rows.slot.min(), rows.slot.max(), rows.judged
        if high >= len(self.events):
            self.grow(high + 1)
        if low == high and judged.all():
            self.events[low] += len(rows)
            self.judged[low] += len(rows)
            self.flags[low] += np.count_nonzero(rows.flagged)
            self.threshold[low] = rows.threshold[-1]
            return
        kinds = rows.slot * 3 + (judged.view(np.uint8) + rows.flagged)
        unjudged, passed, flags = np.bincount(kinds, minlength=3 * len(self.events)).reshape(-1, 3).T
        self.events += unjudged + passed + flags
        self.judged += passed + flags
        self.flags += flags
        self.threshold[rows.slot] = rows.threshold  # the last assignment stands

    def merge(self, later: "Counts") -> None:
        self.grow(size := len(later.events))
        self.events[:size] += later.events
        self.judged[:size] += later.judged
        self.flags[:size] += later.flags
        self.threshold[:size] = np.where(later.judged > 0, later.threshold, self.threshold[:size])

    @property
    def invalid(self) -> int:
        return int(self.events[WHOLE])

    def flag_rate(self) -> float | None:
        judged = int(self.judged.sum())
        return round(int(self.flags.sum()) / judged, 6) if judged else None

    def mean(self, by_slot: Floats | Scores) -> float | None:
        """Over the judged events, leaving out slots whose value is NaN."""
        slots = self.judged.nonzero()[0]
        weights, values = self.judged[slots], by_slot[slots]
        if math.isnan(total := (weights * values).sum()):
            weights, total = weights[~np.isnan(values)], np.nansum(weights * values)
        return rounded(total / weights.sum()) if len(weights) else None

    def mean_threshold(self) -> float | None:
        return self.mean(self.threshold)


def rounded(value: float) -> float:
    """To the digits that float32 can promise.

    >>> rounded(0.050000000745)
    0.05
    """
    return float(f"{value:.7g}")

"""Every slot's reference, as columns."""

import numpy as np

from monitors.reference import Reference, shortest
from monitors.saved import Saved, keys
from monitors.statistics.fit import LEVELS, MEDIAN, Fit, spread
from monitors.statistics.ranks import CUTS
from monitors.statistics.rows import Floats, Ints, Rows

_FITTED = ("quantiles", "cuts", "radius", "tie_share")


class References(Saved):
    by_slot = keys("count", "distinct", "complete", "given", "borrowed", "since", "width", "gap_ms", *_FITTED)

    def __init__(self) -> None:
        self.count = np.zeros(0, np.int64)  # events in the reference; 0 where there is none
        self.distinct = np.zeros(0, np.int64)  # those that were not copies
        self.complete = np.zeros(0, bool)
        self.given = np.zeros(0, bool)  # it came from a file, which says nothing of bursts
        self.borrowed = np.zeros(0, bool)  # it is another segment's
        self.since = np.zeros(0, np.int64)  # the position at which the slot first had one
        self.width = np.zeros(0, np.int32)
        self.gap_ms = np.zeros(0)  # the usual time between the slot's events
        self.quantiles = np.zeros((0, len(LEVELS)), np.float32)
        self.cuts = np.zeros((0, len(CUTS)))
        self.radius = np.zeros(0, np.float32)
        self.tie_share = np.zeros(0)

    def store(self, slots: Ints, fitted: Fit, position: int) -> None:
        self.since[slots[self.count[slots] == 0]] = position
        self.borrowed[slots] = self.given[slots] = False
        self.count[slots], self.distinct[slots] = fitted.distinct.shape[1], fitted.distinct.sum(axis=1)
        for name in _FITTED:
            getattr(self, name)[slots] = getattr(fitted, name)

    def adopt(self, slot: int, reference: Reference) -> None:
        self.count[slot] = self.distinct[slot] = reference.count
        self.complete[slot] = self.given[slot] = True
        for name in "width", *_FITTED:
            getattr(self, name)[slot] = getattr(reference, name)

    def export(self, slot: int) -> Reference:
        return Reference(
            count=int(self.count[slot]),
            width=int(self.width[slot]),
            quantiles=shortest(self.quantiles[slot]),
            cuts=self.cuts[slot].tolist(),
            radius=shortest([self.radius[slot]])[0],
            tie_share=float(self.tie_share[slot]),
        )

    def borrow(self, slot: int, lender: int) -> None:
        for name in "count", "distinct", "given", "gap_ms", *_FITTED:
            getattr(self, name)[slot] = getattr(self, name)[lender]
        self.borrowed[slot] = True
        self.radius[slot] = 0  # scores that have collapsed into a narrow band must not pass for copies

    def standardised(self, rows: Rows) -> Floats:
        """Scores in standard deviations from the median of their reference."""
        medians, spreads = self.quantiles[:, MEDIAN].astype(np.float64), spread(self.quantiles)
        spreads[spreads == 0] = 1
        values: Floats = (rows.score - medians.take(rows.slot)) / spreads.take(rows.slot)
        return values

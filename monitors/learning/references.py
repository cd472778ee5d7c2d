"""Every slot's reference, and the first scores of those that are still gathering one.

A segment is judged once it has its whole reference. A small one would take too long, so it is judged
sooner against a *provisional* reference, fitted again each time its scores double. Ranks in a reference of
20 are coarse but not biased, and many small segments together tell as much as one large one.
"""

import numpy as np
from numpy.typing import NDArray

from monitors.columns import WHOLE, Bools, Groups, Ints, Scores
from monitors.events import NO_TIME
from monitors.learning.fit import LEVELS, Fit, fit
from monitors.learning.ranks import CUTS
from monitors.reference import FEWEST_EVENTS, Reference, shortest
from monitors.saved import Saved, Tree

MOST_WAITING = 500_000  # scores kept for all slots together: past that, references are cut short...
SHORTEST = 500  # ...but not below this
SMALL_SHARE = 0.2  # of the traffic


class References(Saved):
    by_slot = (
        *("count", "distinct", "complete", "given", "width", "gap_ms"),
        *("quantiles", "cuts", "radius", "tie_share"),
        *("waiting", "first_position", "first_time", "timed"),
    )

    def __init__(self, events: int) -> None:
        self.events = events
        self.count = np.zeros(0, np.int64)  # events in the reference; 0 where there is none
        self.distinct = np.zeros(0, np.int64)  # those that were not copies
        self.complete = np.zeros(0, bool)
        self.given = np.zeros(0, bool)  # it came from a file, which says nothing of bursts
        self.width = np.zeros(0, np.int32)
        self.gap_ms = np.zeros(0)  # the usual time between the slot's events
        self.quantiles = np.zeros((0, len(LEVELS)), np.float32)
        self.cuts = np.zeros((0, len(CUTS)))
        self.radius = np.zeros(0, np.float32)
        self.tie_share = np.zeros(0)
        self.waiting = np.zeros(0, np.int64)  # scores gathered for a reference that is not complete
        self.first_position = np.zeros(0, np.int64)
        self.first_time = np.zeros(0, np.int64)
        self.timed = np.zeros(0, np.int64)  # gathered scores that had a time
        self._gathered: list[tuple[Ints, Scores]] = []

    def state(self) -> Tree:
        return super().state() | {"waiting_scores": self._scores().copy()}

    def restore(self, tree: Tree) -> None:
        super().restore(tree)
        self._keep(np.array(tree["waiting_scores"]))

    def forget(self, slots: Ints) -> None:
        self._release(slots)
        super().forget(slots)

    def adopt(self, slot: int, reference: Reference) -> None:
        self.count[slot] = self.distinct[slot] = reference.count
        self.complete[slot] = self.given[slot] = True
        for name in "width", "quantiles", "cuts", "radius", "tie_share":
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

    def other_width(self, slot: Ints, widths: NDArray[np.int32]) -> Bools:
        """Which events have another K than their slot's, which is that of its reference or first event."""
        differs = (self.width.take(slot) != widths) & (widths > 0) & (slot != WHOLE)
        if differs.any():
            unset = np.flatnonzero(differs & (self.width.take(slot) == 0))[::-1]
            self.width[slot[unset]] = widths[unset]  # the last assignment stands
            differs &= self.width.take(slot) != widths
        other: Bools = differs
        return other

    def until_complete(self, slot: Ints, gathering: Bools) -> int:
        """How many of these rows it takes for one of the `gathering` slots to have all its scores."""
        missing = np.where(gathering, np.maximum(self.events - self.waiting, 1), len(slot) + 1)
        missing[WHOLE] = len(slot) + 1
        if missing.min() > len(slot):
            return len(slot)
        filling = np.flatnonzero(np.bincount(slot, minlength=len(missing)) >= missing)
        return min((int(np.flatnonzero(slot == s)[missing[s] - 1]) + 1 for s in filling), default=len(slot))

    def gather(self, slot: Ints, scores: Scores, times: Ints, positions: Ints) -> None:
        self._gathered.append((slot, scores))
        if len(self._gathered) > 1000:
            self._gathered = [self._joined()]
        new = self.waiting[slot] == 0
        self.first_position[slot[new][::-1]] = positions[new][::-1]
        self.waiting += np.bincount(slot, minlength=len(self.waiting))
        self._time(slot[times != NO_TIME], times[times != NO_TIME])

    def _time(self, slot: Ints, times: Ints) -> None:
        new = self.timed[slot] == 0
        self.first_time[slot[new][::-1]] = times[new][::-1]
        self.timed += np.bincount(slot, minlength=len(self.timed))

    def sizes_due(self, position: int, *, provisional: bool) -> Ints:
        """By slot, how many of its scores to fit now, or 0."""
        if not provisional:
            return np.where((self.count == 0) & (self.waiting >= self.events), self.events, 0)
        full = self._full_size()
        age = position - self.first_position
        small = (age >= self.events) & (self.waiting < SMALL_SHARE * age)
        doubled = FEWEST_EVENTS << np.log2(np.maximum(self.waiting // FEWEST_EVENTS, 1)).astype(np.int64)
        early = (small | (self.count > 0)) & (self.waiting >= doubled) & (doubled > self.count)
        return np.where(self.waiting >= full, full, doubled * early)

    def _full_size(self) -> int:
        return min(self.events, max(MOST_WAITING // max(int(np.count_nonzero(self.waiting)), 1), SHORTEST))

    def learn(self, sizes: Ints, last_time: Ints) -> tuple[Fit, Scores]:
        """Fit each slot's first `sizes[slot]` scores. Returns the fit and samples of the largest."""
        scores, starts, full = self._scores(), np.cumsum(self.waiting) - self.waiting, self._full_size()
        for size in np.unique(sizes[sizes > 0]):
            slots = np.flatnonzero(sizes == size)
            samples = scores[starts[slots, None] + np.arange(size)]
            fitted = fit(samples)
            self.count[slots], self.distinct[slots] = size, fitted.distinct.sum(axis=1)
            for name in "quantiles", "cuts", "radius", "tie_share":
                getattr(self, name)[slots] = getattr(fitted, name)
            span = np.where(self.timed[slots] > 1, last_time[slots] - self.first_time[slots], 0)
            self.gap_ms[slots] = span / np.maximum(self.timed[slots] - 1, 1)
        self.complete[sizes >= full] = True
        self._release(np.flatnonzero(sizes >= full))
        return fitted, samples

    def _release(self, slots: Ints) -> None:
        if self.waiting[slots].any():
            scores, kept = self._scores(), np.ones(len(self.waiting), bool)
            kept[slots] = False
            scores = scores[np.repeat(kept, self.waiting)]
            self.waiting[slots] = 0
            self._keep(scores)

    def _scores(self) -> Scores:
        """The waiting scores, slot by slot."""
        if not self.waiting.any():
            return np.zeros(0, np.float32)
        slot, scores = self._joined()
        self._keep(scores := Groups.of(slot).gather(scores))
        return scores

    def _keep(self, scores: Scores) -> None:
        self._gathered = [(np.repeat(np.arange(len(self.waiting)), self.waiting), scores)]

    def _joined(self) -> tuple[Ints, Scores]:
        slots, scores = zip(*self._gathered, strict=True)
        return np.concatenate(slots), np.concatenate(scores)

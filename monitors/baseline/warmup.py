"""The first scores of the segments that are still gathering a reference.

A segment is judged once it has its whole reference. A small one would take too long, so it is judged
sooner against a *provisional* reference, fitted again each time its scores double. Ranks in a reference of
20 are coarse but not biased, and many small segments together tell as much as one large one.

No event of an incident is gathered. An incident of the whole monitor is likely to be in the segments that
cannot be judged yet too, so those *pause* until the end of the epoch. A new model version does not.
"""

import numpy as np

from monitors.baseline.references import References
from monitors.baseline.segments import SegmentTable
from monitors.events import NO_TIME
from monitors.reference import FEWEST_EVENTS
from monitors.saved import Saved, Tree, keys
from monitors.statistics.fit import Fit, fit
from monitors.statistics.rows import WHOLE, Bools, Groups, Ints, Rows, Scores

MOST_WAITING = 500_000  # scores kept for all slots together: past that, references are cut short...
SHORTEST = 500  # ...but not below this
SMALL_SHARE = 0.2  # of the traffic


class WarmUp(Saved):
    saved = keys("total", "span", "serving", "paused")
    by_slot = keys("waiting", "timed", "first_position", "first_time")

    def __init__(self, events: int, table: SegmentTable, references: References) -> None:
        self.events, self.table, self.references = events, table, references
        self.total = 0  # scores ever gathered
        self.span: list[int] = []  # the first and last time of those
        self.serving: list[str] = []  # versions whose events are being judged
        self.paused = False
        self.waiting = np.zeros(0, np.int64)  # scores gathered for a reference that is not complete
        self.timed = np.zeros(0, np.int64)  # those that had a time
        self.first_position = np.zeros(0, np.int64)
        self.first_time = np.zeros(0, np.int64)
        self._gathered: list[tuple[Ints, Scores]] = []

    def state(self) -> Tree:
        return super().state() | {"scores": self._scores().copy()}

    def restore(self, tree: Tree) -> None:
        super().restore(tree)
        self._keep(np.array(tree["scores"]))

    def forget(self, slots: Ints) -> None:
        self._release(slots)
        super().forget(slots)

    def until_reference(self, slot: Ints) -> int:
        """How many of these rows it takes to give a slot with no reference a whole one; all, if none do."""
        if self.references.count[1:].all():
            return len(slot)
        gathering = self._unranked() & ~self._pausable() if self.paused else self._unranked()
        missing = np.maximum(self.events - self.waiting, 1)
        filling = np.flatnonzero(gathering & (np.bincount(slot, minlength=len(missing)) >= missing))
        return min((int(np.flatnonzero(slot == s)[missing[s] - 1]) + 1 for s in filling), default=len(slot))

    def gather(self, rows: Rows, troubled: Bools) -> None:
        if self.references.complete[1:].all():
            return
        unwanted = self.references.complete.take(rows.slot) | rows.invalid
        if self.paused or troubled.any():
            pausable = self._pausable().take(rows.slot)
            paused = np.logical_or.accumulate(troubled & pausable) | self.paused
            unwanted |= (paused & pausable) | (troubled & ~self._unranked().take(rows.slot))
            self.paused = bool(paused[-1])
        at = np.flatnonzero(~unwanted)
        slot, times = rows.slot[at], rows.time[at]
        self._gathered.append((slot, rows.score[at]))
        if len(self._gathered) > 1000:
            self._gathered = [self._joined()]
        self.total += len(at)
        _count(slot, rows.position[at], self.waiting, self.first_position)
        if (timed := times != NO_TIME).any():
            _count(slot[timed], times[timed], self.timed, self.first_time)
            self.span = [self.span[0] if self.span else int(times[timed][0]), int(times[-1])]

    def end_epoch(self, start: int) -> None:
        active = (self.references.count > 0) & (self.table.last_position >= start)
        self.serving = sorted({self.table.versions[slot] for slot in np.flatnonzero(active).tolist()})
        self.paused = False

    def learn(self, position: int, *, provisional: bool) -> tuple[Fit, Scores] | None:
        """Fit the references that are due. If there are any, returns the fit and samples of the largest."""
        if not self.waiting.any() or not (sizes := self._sizes_due(position, provisional=provisional)).any():
            return None
        scores, starts, full = self._scores(), self.waiting.cumsum() - self.waiting, self._full_size()
        for size in np.unique(sizes[sizes > 0]):
            slots = np.flatnonzero(sizes == size)
            samples = scores[starts[slots, None] + np.arange(size)]
            self.references.store(slots, fitted := fit(samples))
            span = np.where(self.timed[slots] > 1, self.table.last_time[slots] - self.first_time[slots], 0)
            self.references.gap_ms[slots] = span / np.maximum(self.timed[slots] - 1, 1)
            self.serving = sorted({*self.serving, *(self.table.versions[slot] for slot in slots.tolist())})
        self.references.complete[sizes >= full] = True
        self._release(np.flatnonzero(sizes >= full))
        return fitted, samples

    def _unranked(self) -> Bools:
        unranked: Bools = self.references.count == 0
        unranked[WHOLE] = False
        return unranked

    def _pausable(self) -> Bools:
        return self._unranked() & np.isin(self.table.versions, self.serving)

    def _sizes_due(self, position: int, *, provisional: bool) -> Ints:
        """By slot, how many of its scores to fit now, or 0."""
        count = self.references.count
        if not provisional:
            return np.where((count == 0) & (self.waiting >= self.events), self.events, 0)
        age, full = position - self.first_position, self._full_size()
        small = (age >= self.events) & (self.waiting < SMALL_SHARE * age)
        doubled = FEWEST_EVENTS << np.log2(np.maximum(self.waiting // FEWEST_EVENTS, 1)).astype(np.int64)
        early = (small | (count > 0)) & (self.waiting >= doubled) & (doubled > count)
        return np.where(self.waiting >= full, full, doubled * early)

    def _full_size(self) -> int:
        return min(self.events, max(MOST_WAITING // int(np.count_nonzero(self.waiting)), SHORTEST))

    def _release(self, slots: Ints) -> None:
        if self.waiting[slots].any():
            scores = self._scores()[
                np.isin(np.arange(len(self.waiting)), slots, invert=True).repeat(self.waiting)
            ]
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
        self._gathered = [(np.arange(len(self.waiting)).repeat(self.waiting), scores)]

    def _joined(self) -> tuple[Ints, Scores]:
        slots, scores = zip(*self._gathered, strict=True)
        return np.concatenate(slots), np.concatenate(scores)


def _count(slot: Ints, values: Ints, counts: Ints, firsts: Ints) -> None:
    """Count rows by slot, and note the first value of each slot that had none."""
    new = np.flatnonzero(counts[slot] == 0)[::-1]
    firsts[slot[new]] = values[new]  # the last assignment stands
    counts += np.bincount(slot, minlength=len(counts))

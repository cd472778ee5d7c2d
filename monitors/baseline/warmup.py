"""The first scores of the segments that are still gathering a reference.

A segment is judged once it has its whole reference. A small one would take too long, so it is judged
sooner against a *provisional* reference, fitted again each time its scores double. Ranks in a reference of
20 are coarse but not biased, and many small segments together tell as much as one large one.

No event of an incident goes into a reference. An incident of the whole monitor is likely to be in the
segments that cannot be judged yet too, so those *pause*: what they gather until the end of the epoch is then
dropped. A new model version does not pause.

Long stretches of a constant output or of health probes are dropped before each fit.
"""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from monitors.baseline import repeats
from monitors.baseline.references import References
from monitors.baseline.segments import SegmentTable
from monitors.events import NO_TIME
from monitors.reference import FEWEST_EVENTS
from monitors.saved import Saved, Tree, keys
from monitors.statistics.fit import Fit, fit
from monitors.statistics.rows import WHOLE, Bools, Groups, Ints, Rows, Scores
from monitors.strict import UNIT_MS

MOST_WAITING = 500_000  # scores kept for all slots together: past that, references are cut short...
SHORTEST = 500  # ...but not below this
SMALL_SHARE = 0.2  # of the traffic


class WarmUp(Saved):
    saved = keys("total", "span", "serving", "paused", "held")
    by_slot = keys("waiting", "suspect", "timed", "first_position", "first_time")

    def __init__(self, events: int, table: SegmentTable, references: References) -> None:
        self.events, self.table, self.references = events, table, references
        self.total = 0  # scores ever gathered
        self.span: list[int] = []  # the first and last time of those
        self.serving: list[str] = []  # versions whose events are being judged
        self.paused = False
        self.held = False  # nothing is gathered until a rebaseline
        self.waiting = np.zeros(0, np.int64)  # scores gathered for a reference that is not complete
        self.suspect = np.zeros(0, np.int64)  # the last of those, that came during the pause
        self.timed = np.zeros(0, np.int64)  # those that had a time
        self.first_position = np.zeros(0, np.int64)
        self.first_time = np.zeros(0, np.int64)
        self._keep(np.zeros(0, np.float32))

    def state(self) -> Tree:
        return super().state() | {"scores": self._scores().copy()}

    def restore(self, tree: Tree) -> None:
        super().restore(tree)
        self._keep(np.array(tree["scores"]))

    def forget(self, slots: Ints) -> None:
        self._release(slots)
        super().forget(slots)

    def until_gathered(self, slot: Ints, sooner: Ints) -> int:
        """How many of these rows it takes to give a slot with no reference a whole one; all, if none do.

        Also stops where such a slot has gathered as many as `sooner` gives for it.
        """
        if self.held or self.references.count[1:].all():
            return len(slot)
        whole = np.where(self._pausable() & self.paused, sooner, self.events)
        missing = np.maximum(np.minimum(sooner, whole) - self.waiting, 1)
        filling = np.flatnonzero(self._unranked() & (np.bincount(slot, minlength=len(missing)) >= missing))
        return min((int(np.flatnonzero(slot == s)[missing[s] - 1]) + 1 for s in filling), default=len(slot))

    def pace(self) -> float | None:
        """Milliseconds between the events of the slot that has gathered the most."""
        slot = self.waiting.argmax()
        span = self.table.last_time[slot] - self.first_time[slot]
        return float(span / (self.timed[slot] - 1)) if self.timed[slot] > 1 else None

    def scores_of(self, slot: int) -> Scores:
        start = self.waiting[:slot].sum()
        return self._scores()[start : start + self.waiting[slot]]

    def gather(self, rows: Rows, troubled: Bools) -> None:
        if self.held or self.references.complete[1:].all():
            return
        unwanted = self.references.complete.take(rows.slot) | rows.invalid
        if self.paused or troubled.any():
            pausable = self._pausable().take(rows.slot)
            paused = np.logical_or.accumulate(troubled & pausable) | self.paused
            unwanted |= troubled & ~self._unranked().take(rows.slot)
            self.suspect += np.bincount(rows.slot[paused & pausable], minlength=len(self.suspect))
            self.paused = bool(paused[-1])
        at = np.flatnonzero(~unwanted)
        slot, times = rows.slot[at], rows.time[at]
        self._gathered.append((slot, rows.score[at]))
        self.total += len(at)
        _count(slot, rows.position[at], self.waiting, self.first_position)
        if len(self._gathered) > 1000:
            self._scores()
        if (timed := times != NO_TIME).any():
            _count(slot[timed], times[timed], self.timed, self.first_time)
            self._extend_span(times[timed])

    def _extend_span(self, times: Ints) -> None:
        """A first time that lies over a week before the next is a clock that had not been set."""
        first, last = self.span or (int(times[0]),) * 2
        if first == last and len(later := times[times > first]) and later[0] - first > UNIT_MS["w"]:
            self.first_time[self.first_time == first] = later[0]
            first = int(later[0])
        self.span = [first, int(times[-1])]

    def end_epoch(self, start: int) -> None:
        self.serving = self._serving(
            np.flatnonzero((self.references.count > 0) & (self.table.last_position >= start))
        )
        if self.suspect.any():
            places = np.arange(self.waiting.sum())
            self._drop(places >= (self.waiting.cumsum() - self.suspect).repeat(self.waiting))
        self.paused, self.suspect[:] = False, 0

    def learn(self, position: int, *, provisional: bool) -> tuple[Fit, Scores] | None:
        """Fit the references that are due. If there are any, returns the fit and samples of the largest."""
        if not (sizes := self._sound_sizes(position, provisional=provisional)).any():
            return None
        full = self._full_size()
        for slots, places in self._samples(sizes):
            self.references.store(slots, fitted := fit(samples := self._scores()[places]), position)
            span = np.where(self.timed[slots] > 1, self.table.last_time[slots] - self.first_time[slots], 0)
            self.references.gap_ms[slots] = span / np.maximum(self.timed[slots] - 1, 1)
            self.serving = sorted({*self.serving, *self._serving(slots)})
        self.references.complete[sizes >= full] = True
        self._release(np.flatnonzero(sizes >= full))
        return fitted, samples

    def _sound_sizes(self, position: int, *, provisional: bool) -> Ints:
        """The sizes that are due once repeats have been dropped. A short constant sample waits for more."""
        while self.waiting.any() and (sizes := self._sizes_due(position, provisional=provisional)).any():
            scores, unsound = self._scores(), np.zeros(self.waiting.sum(), bool)
            for slots, places in self._samples(sizes):
                samples = scores[places]
                unsound[places] = repeats.repeated(samples)
                sizes[slots[(samples == samples[:, :1]).all(axis=1)]] = 0
                if (
                    places.shape[1] > 2 * repeats.SHORTEST
                ):  # the last ones stay, to be dropped with what follows
                    unsound[places[unsound[places].all(axis=1), -repeats.SHORTEST :]] = False
            if not unsound.any():
                return sizes
            self._drop_repeats(unsound, position)
        return np.zeros_like(self.waiting)

    def _samples(self, sizes: Ints) -> Iterator[tuple[Ints, Ints]]:
        """For each size from the smallest: its slots, and the places of their samples among the scores."""
        starts = self.waiting.cumsum() - self.waiting
        for size in np.unique(sizes[sizes > 0]):
            slots = np.flatnonzero(sizes == size)
            yield slots, starts[slots, None] + np.arange(size)

    def _drop_repeats(self, unsound: Bools, position: int) -> None:
        """A slot keeps its share of the traffic. Its rate and span become those of the events to come."""
        before = self.waiting.copy()
        self._drop(unsound)
        self.first_position += (position - self.first_position) * (before - self.waiting) // before.clip(1)
        self.timed[self.waiting < before] = 0
        if unsound[0] and not self.references.count.any():
            self.span = []

    def _drop(self, unwanted: Bools) -> None:
        self.total -= int(unwanted.sum())
        self._remove(unwanted)

    def _remove(self, unwanted: Bools) -> None:
        scores, slot = self._scores()[~unwanted], np.arange(len(self.waiting)).repeat(self.waiting)
        self.waiting -= np.bincount(slot[unwanted], minlength=len(self.waiting))
        self._keep(scores)

    def _serving(self, slots: Ints) -> list[str]:
        """The versions of these slots, but for a new one of which only small segments are judged yet."""
        table, lead = self.table, Counter[str]()
        for version, volume in zip(
            table.versions, np.where(self._unranked(), -1, 1) * table.volume, strict=True
        ):
            lead[version] += volume
        versions = {table.versions[slot] for slot in slots.tolist()}
        return sorted(version for version in versions if lead[version] > 0 or version == table.releases[0])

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
            return np.where((count == 0) & (self.waiting - self.suspect >= self.events), self.events, 0)
        age, full = position - self.first_position, self._full_size()
        small = (age >= self.events) & (self.waiting < SMALL_SHARE * age)
        doubled = FEWEST_EVENTS << np.log2(np.maximum(self.waiting // FEWEST_EVENTS, 1)).astype(np.int64)
        early = (small | (count > 0)) & (self.waiting >= doubled) & (doubled > count)
        return np.where(self.waiting >= full, full, doubled * early)

    def _full_size(self) -> int:
        return min(self.events, max(MOST_WAITING // int(np.count_nonzero(self.waiting)), SHORTEST))

    def _release(self, slots: Ints) -> None:
        if self.waiting[slots].any():
            self._remove(np.isin(np.arange(len(self.waiting)), slots).repeat(self.waiting))

    def _scores(self) -> Scores:
        """The waiting scores, slot by slot."""
        if len(self._gathered) > 1:
            slot, scores = (np.concatenate(column) for column in zip(*self._gathered, strict=True))
            self._keep(Groups.of(slot).gather(scores) if len(slot) else scores)
        return self._gathered[0][1]

    def _keep(self, scores: Scores) -> None:
        self._gathered: list[tuple[Ints, Scores]] = [
            (np.arange(len(self.waiting)).repeat(self.waiting), scores)
        ]


def _count(slot: Ints, values: Ints, counts: Ints, firsts: Ints) -> None:
    """Count rows by slot, and note the first value of each slot that had none."""
    new = np.flatnonzero(counts[slot] == 0)[::-1]
    firsts[slot[new]] = values[new]  # the last assignment stands
    counts += np.bincount(slot, minlength=len(counts))

"""Each slot's usual mix of predicted classes.

The mix is learned beside the score reference. Where that cannot be done, because the reference came without
one or its events were mostly copies, it is learned from the calm traffic that follows.
"""

from collections.abc import Iterable

import numpy as np

from monitors.baseline.dependence import FEWEST, TRUSTED
from monitors.baseline.mix_dependence import MixDependence
from monitors.baseline.names import Names
from monitors.baseline.references import References
from monitors.baseline.segments import SegmentTable
from monitors.events import Categorical
from monitors.reference import UsualClasses, most_common
from monitors.saved import Saved, keys, padded, widened
from monitors.statistics.class_columns import COLUMNS, PROBABILITY, columns_of
from monitors.statistics.rows import WHOLE, Bools, Floats, Ints, Rows, exact_probabilities
from monitors.statistics.swing import UNPOOLED

__all__ = ["PROBABILITY", "Mix"]

NEWCOMER_EVENTS = 1000  # after which a new segment is held to its own mix


class Mix(Saved):
    saved = keys("by_class", "pending_by_class", "dependence", "learned_with", "swing")
    by_slot = keys("counts", "pending", "started", "complete", "model", "newcomer")

    def __init__(self, events: int, names: Names, table: SegmentTable) -> None:
        self._events, self._names, self._table = events, names, table
        self.counts = np.zeros((0, 1))  # by slot and column
        self.pending = np.zeros((0, 1))  # those that wait for the next time of learning
        self.started = np.zeros(0, bool)  # the slot's warm-up is over
        self.complete = np.zeros(0, bool)
        self.model = np.zeros(0, bool)  # complete at the last time of learning, so others may follow it
        self.newcomer = np.zeros(0, bool)  # a segment that came later, and is held to the others for now
        self.start_again()

    def start_again(self) -> None:
        """Forget what all slots share."""
        self.by_class = np.zeros(1, np.int64)  # all slots together, to tell apart the classes of one column
        self.pending_by_class = np.zeros(1, np.int64)
        self.dependence = MixDependence()
        self.learned_with = np.ones(COLUMNS)  # the highest dispersions of the events that were learned from
        self.swing = np.zeros((COLUMNS, 2))  # as `share_swing` gives it

    @property
    def width(self) -> int:
        """The number of columns in use."""
        return min(len(self._names.names), COLUMNS)

    @property
    def events(self) -> Floats:
        """By slot, how many its mix was learned from; 0 if it has none yet."""
        events: Floats = self._in_force()[:, 1:].sum(axis=1)
        return events

    @property
    def gathered(self) -> int:
        """Events, in all slots together."""
        return int(self.by_class.sum() + self.pending_by_class.sum())

    def shares(self) -> Floats:
        """By slot and column; zeros for a slot that has no mix."""
        counts = self._in_force()
        return widened(counts / np.maximum(counts[:, 1:].sum(axis=1, keepdims=True), 1), self.width)

    def blend(self, events: Ints) -> Floats | None:
        """The usual shares by column, for traffic with so many `events` in each slot; None if unknown."""
        weights = padded(events, len(self.counts)) * (self.events > 0)
        if not weights.any():
            return None
        slots = np.flatnonzero(weights)
        blended: Floats = (self.shares()[slots] * weights[slots, None]).sum(axis=0) / weights.sum()
        return blended

    def usual(self, events: Ints) -> Floats | None:
        """The same by class code."""
        if (shares := self.blend(events)) is None:
            return None
        by_class = padded(self.by_class, len(self._names.names))
        columns = columns_of(np.arange(len(by_class)))
        usual: Floats = shares[columns] * by_class / np.maximum(np.bincount(columns, by_class), 1)[columns]
        return usual

    def observe(self, rows: Rows, troubled: Bools, *, cyclic: bool) -> None:
        if self.width == 1:
            return
        if not cyclic:
            self.dependence.observe(rows, troubled)
        if self.complete[1:].all():
            return
        at = np.flatnonzero((rows.decision > 0) & ~troubled & ~self.complete.take(rows.slot))
        slot, self.pending = rows.slot[at], widened(self.pending, self.width)
        places = slot * self.width + (rows.decision[at] >> 1)
        self.pending += np.bincount(places, minlength=self.pending.size).reshape(self.pending.shape)
        self.pending[:, PROBABILITY] += np.bincount(slot, exact_probabilities(rows)[at], len(self.pending))
        more = np.bincount(rows.label[at], minlength=len(self.pending_by_class))
        self.pending_by_class = padded(self.pending_by_class, len(more)) + more

    def learn(self, references: References, warmed: Bools, *, day_long: bool) -> None:
        """`warmed` are the slots whose warm-up is over, and `day_long` is whether it spanned a day."""
        if self.width == 1:
            return
        first, had_model = not self.started.any() and bool(warmed.any()), self.model.any()
        self.counts = widened(self.counts, self.width) + widened(self.pending, self.width)
        self.by_class = padded(self.by_class, size := len(self._names.names))
        self.by_class += padded(self.pending_by_class, size)
        self.pending[:], self.pending_by_class[:] = 0, 0
        self._start(np.flatnonzero(warmed & ~self.started), references)
        own = self.counts[:, 1:].sum(axis=1) * self.started
        self.complete |= own >= 0.9 * self._events  # a few events are copies
        self.model = self.complete.copy()
        self.newcomer &= ~self.complete & (own < NEWCOMER_EVENTS)
        if first and not self.events.any():
            self.start_again()
        elif self.started.any() and self.dependence.fresh >= FEWEST:
            self._measure(first=first, day_long=day_long)
            if not had_model and not references.given.any():
                self.learned_with = np.maximum(self.learned_with, self.dependence.history[-1])
        self.inherit(self._table.in_use())

    def inherit(self, slots: Iterable[int]) -> None:
        """A new version of a segment is held to the mix of the one that it follows."""
        if not self.model.any():
            return
        segments, learned = self._table.segments, self.counts.sum(axis=1) + self.pending.sum(axis=1)
        known = {segments[slot]: slot for slot in np.flatnonzero(self.model).tolist()}
        for slot in slots:
            if not learned[slot] and segments[slot] in known:
                self.counts[slot] = self.counts[known[segments[slot]]]
                self.started[slot] = self.complete[slot] = True
            elif not (learned[slot] or self.started[slot] or self._table.seen[slot]):
                self.newcomer[slot] = True

    def expect(self, given: Iterable[UsualClasses]) -> None:
        """Take what all slots share from a reference file, before any event."""
        for usual in given:
            codes = self._codes(usual.counts)
            self.by_class = padded(self.by_class, len(self._names.names))
            np.add.at(self.by_class, codes, [*usual.counts.values()])
            columns = [PROBABILITY, *columns_of(self._codes(usual.swing))]
            np.maximum.at(self.swing, columns, [usual.probability_swing, *usual.swing.values()])

    def adopt(self, slot: int, usual: UsualClasses | None) -> None:
        self.started[slot] = True
        if usual is None:
            return
        columns, self.counts = columns_of(self._codes(usual.counts)), widened(self.counts, self.width)
        counts = np.bincount(columns, [*usual.counts.values()], self.width)
        if len(usual.counts) >= COLUMNS:  # some may be too rare to be listed
            counts[1:] += (usual.events - counts.sum()) / (COLUMNS - 1)
        counts[PROBABILITY] = usual.events * (usual.mean_probability or 0)
        self.counts[slot], self.complete[slot] = counts, True

    def export(self, slot: int) -> UsualClasses | None:
        if self.newcomer[slot] or (shares := self.usual(np.arange(len(self.counts)) == slot)) is None:
            return None
        events, names = round(self.events[slot]), self._names.names
        counts = most_common(names, np.rint(shares * events).astype(np.int64))
        swing = dict(zip(counts, self.swing[columns_of(self._codes(counts))].tolist(), strict=True))
        return UsualClasses(
            events=max(events, sum(counts.values())),
            counts=counts,
            mean_probability=round(self.counts[slot, PROBABILITY] / events, 6) or None,
            swing={name: angles for name, angles in swing.items() if any(angles)},
            probability_swing=self.swing[PROBABILITY].tolist(),
        )

    def _in_force(self) -> Floats:
        ready = self.started & (self.counts[:, 1:].sum(axis=1) >= min(FEWEST, self._events))
        counts: Floats = self.counts * (ready & ~self.newcomer)[:, None]
        counts[self.newcomer] = counts[self.model].sum(axis=0)
        return counts

    def _start(self, slots: Ints, references: References) -> None:
        """Counts are kept only if they are of the same events as the reference, and those were distinct."""
        count, counted = references.count[slots], self.counts[slots, 1:].sum(axis=1)
        others = references.complete[slots] & (counted > 1.1 * count)
        self.counts[slots[others | (references.distinct[slots] < 0.55 * count)]] = 0
        self.started[slots] = slots != WHOLE

    def _measure(self, *, first: bool, day_long: bool) -> None:
        whole = first and bool(self.complete.any())  # any sessions are in the warm-up, in order
        self.dependence.measure(max(self.dependence.fresh, TRUSTED * whole))
        if whole and day_long:
            self.swing = np.maximum(self.swing, UNPOOLED * self.dependence.swing())

    def _codes(self, names: Iterable[str]) -> Ints:
        return self._names.codes(Categorical.of(list(names)))

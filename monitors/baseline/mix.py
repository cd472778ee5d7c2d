"""Each slot's usual mix of predicted classes.

A slot's mix has one *column* for each class. Past 63 classes several share a column, so that state is
bounded: a class that takes over the traffic still shows in its column. Column 0 is a binary model's mean
probability. To make that a share like the others, each event *draws* it with its own probability.

The mix is learned beside the score reference. Where that cannot be done, because the reference came without
one or its events were mostly copies, it is learned from the calm traffic that follows.
"""

from collections.abc import Iterable
from statistics import median_low

import numpy as np
from numpy.typing import NDArray

from monitors.baseline.dependence import FEWEST, MOST, TRUSTED, Dependence
from monitors.baseline.names import Names
from monitors.baseline.references import References
from monitors.baseline.segments import SegmentTable
from monitors.events import Categorical
from monitors.reference import UsualClasses, most_common
from monitors.saved import Saved, keys, padded, widened
from monitors.statistics.dependence import CELL, cell_counts, dispersions
from monitors.statistics.ranks import NOISE_BITS, noise
from monitors.statistics.rows import WHOLE, Bins, Bools, Floats, Ints, Rows, exact_probabilities
from monitors.statistics.swing import PARTS, UNPOOLED, equal_parts, share_swing

COLUMNS = 64
PROBABILITY = 0
NEWCOMER_EVENTS = 1000  # after which a new segment is held to its own mix
_COLUMN: Bins = np.r_[0, np.arange(2**15 - 1) % (COLUMNS - 1) + 1].astype(np.uint8)  # by a class's code


def columns_of(codes: Ints) -> Bins:
    return _COLUMN.take(codes)


def symbols_of(rows: Rows, counted: Bools) -> Bins:
    """For a run: twice each event's column, plus one if it draws the probability; 0 if it does not count."""
    symbols: Bins = 2 * _COLUMN.take(rows.label)
    if rows.probability.any():
        symbols += noise(int(rows.position[0]), len(rows)) < rows.probability * np.float32(2**NOISE_BITS)
    symbols *= counted & (symbols > 1)
    return symbols


def column_counts(counts: Ints) -> tuple[Ints, Ints]:
    """From rows of counts of symbols, to counts by column and the events in each row."""
    columns = counts[:, ::2] + counts[:, 1::2]
    columns[:, PROBABILITY] = counts[:, 3::2].sum(axis=1)
    return columns, columns[:, 1:].sum(axis=1)


def _followed(slots: NDArray[np.int32], more: Ints) -> NDArray[np.int32]:
    return np.concatenate((slots, more[-MOST:].astype(np.int32)))[-MOST:]


class Mix(Saved):
    saved = keys("by_class", "pending_by_class", "dependence", "sample_slots", "learned_with", "swing")
    by_slot = keys("counts", "pending", "started", "complete", "model", "newcomer")

    def __init__(self, events: int, names: Names, table: SegmentTable) -> None:
        self._events, self._names, self._table = events, names, table
        self.counts = np.zeros((0, 1))  # by slot and column
        self.pending = np.zeros((0, 1))  # those that wait for the next time of learning
        self.started = np.zeros(0, bool)  # the slot's warm-up is over
        self.complete = np.zeros(0, bool)
        self.model = np.zeros(
            0, bool
        )  # it was complete at the last time of learning, so others may follow it
        self.newcomer = np.zeros(0, bool)  # a segment that came later, and is held to the others for now
        self.start_again()

    def start_again(self) -> None:
        """Forget what all slots share."""
        self.by_class = np.zeros(1, np.int64)  # all slots together, to tell apart the classes of one column
        self.pending_by_class = np.zeros(1, np.int64)
        self.dependence = Dependence(2 * COLUMNS, COLUMNS, self._dispersions, cautious=64)
        self.sample_slots = np.zeros(0, np.int32)  # of the symbols that `dependence` holds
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
        columns = _COLUMN[: len(by_class)]
        usual: Floats = shares[columns] * by_class / np.maximum(np.bincount(columns, by_class), 1)[columns]
        return usual

    def observe(self, rows: Rows, troubled: Bools, *, cyclic: bool) -> None:
        if self.width == 1:
            return
        if not cyclic:
            self.dependence.add(rows.decision, troubled, blank=0)
            self.sample_slots = _followed(self.sample_slots, rows.slot[rows.decision > 0])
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
        whole = first and bool(self.complete.any())
        self.dependence.measure(max(self.dependence.fresh, TRUSTED * whole))
        if whole and day_long:
            cells = self._levelled()
            parts = np.arange(PARTS)[:, None] == equal_parts(len(cells))
            counts = np.array([cells[part].sum(axis=0) for part in parts]), CELL * parts.sum(axis=1)
            self.swing = np.maximum(self.swing, UNPOOLED * share_swing(*counts, self.dependence.settled()))

    def _dispersions(self, _: Ints, troubled: Bools) -> Floats:
        """A rare class shows little of its own dependence, so none is given less than the typical class."""
        cells = self._levelled()
        found, present = np.ones(COLUMNS), np.flatnonzero(cells.any(axis=0))
        found[present] = dispersions(cells[:, present], troubled, slow=True)
        return found.clip(median_low(found[present[present != PROBABILITY]].tolist()))

    def _levelled(self) -> Floats:
        """The latest counts by cell and column, as if every cell held the same blend of slots.

        So segments that take turns do not pass for dependence.
        """
        symbols, kinds = self.dependence.latest(), 2 * COLUMNS
        cells = column_counts(cell_counts(symbols, kinds))[0]
        slots = np.unique(self.sample_slots, return_inverse=True)[1]
        if not slots.any():
            return cells.astype(float)
        counts = np.bincount(slots * kinds + symbols, minlength=kinds * (slots.max() + 1))
        columns, events = column_counts(counts.reshape(-1, kinds))
        expected = (columns / events[:, None])[slots[len(slots) % CELL :].reshape(-1, CELL)].sum(axis=1)
        levelled: Floats = (cells - expected + expected.mean(axis=0)).round(6)
        return levelled

    def _codes(self, names: Iterable[str]) -> Ints:
        return self._names.codes(Categorical.of(list(names)))

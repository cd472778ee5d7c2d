"""CUSUM charts, S = max(0, S + step), run over a whole batch and all its segments at once."""

from dataclasses import dataclass

import numpy as np

from monitors.saved import Saved, Tree, keys
from monitors.statistics.rows import Groups, Ints, Rows

FULL = 2**20  # every chart's limit
LONGEST_SCAN = 2**15  # rows
AGE_BITS = 16


def aging(steps: Ints) -> Ints:
    """Steps for a `Scan`. Each takes one off the low bits, which so count the events since a sum was zero."""
    return (steps << AGE_BITS) - 1


RESET = int(aging(np.array(-2 * FULL)))


def running_sums(steps: Ints, groups: Groups, carried: Ints) -> Ints:
    """Each chart's sum after each step, starting from `carried` in each group. Spoils `steps`.

    A chart stands as far above zero as its running total stands above the lowest total so far.

    >>> groups = Groups.of(np.array([1, 1, 1, 2]))
    >>> running_sums(np.array([[1, -9, 2, 3]]), groups, np.array([[5, 10]])).tolist()
    [[6, 0, 2, 13]]
    """
    starts = groups.starts
    first = np.maximum(steps[:, starts] + carried, 0)
    if len(starts) > 1:  # each group begins below every total of the one before
        steps[:, starts[1:]] = (groups.sizes[:-1] + 1) * RESET
    totals = steps.cumsum(axis=1, out=steps)
    totals[:, starts] -= first
    totals -= np.fmin.accumulate(totals, axis=1)  # on integers, three times as fast as `minimum`
    totals[:, starts] = first
    return totals


@dataclass(frozen=True)
class Hit:
    """A chart has reached its limit."""

    row: int
    slot: int  # whose chart it was
    onset_position: int
    onset_time: int


class Cusums(Saved):
    """Each slot's sums, and the event at which each last rose from zero."""

    by_slot = keys("sums", "onset_position", "onset_time")

    def __init__(self, charts: int) -> None:
        self.sums = np.zeros((0, charts), np.int64)
        self.onset_position = np.zeros((0, charts), np.int64)
        self.onset_time = np.zeros((0, charts), np.int64)

    def restore(self, tree: Tree) -> None:
        """Sums that were saved for another set of charts start again."""
        if tree["sums"].shape[1] == self.sums.shape[1]:
            super().restore(tree)


class Scan:
    """Where some rows would take the charts. It changes nothing until it is kept."""

    def __init__(self, cusums: Cusums, rows: Rows, groups: Groups, steps: Ints) -> None:
        self.cusums, self.rows, self.groups = cusums, rows, groups
        slots = groups.slots
        # Any further charts are not in use. A slice is quicker than a list of one.
        self.place = slots if len(slots) > 1 else slice(slots[0], slots[0] + 1), slice(len(steps))
        self.carried = cusums.sums[self.place]
        self.sums = running_sums(steps, groups, self.carried.T << AGE_BITS)

    def first_hit(self) -> Hit | None:
        short = (FULL - 1) << AGE_BITS
        if self.sums.max() <= short:
            return None
        reached = np.flatnonzero(self.sums.max(axis=0) > short)
        at = reached[self.groups.order[reached].argmin()]
        group = np.searchsorted(self.groups.starts, at, "right") - 1
        ends = self.groups.lasts.copy()
        ends[group] = at
        sums, positions, times = (values[group] for values in self._at(ends))
        chart, slot = sums.argmax(), int(self.groups.slots[group])
        return Hit(int(self.groups.order[at]), slot, int(positions[chart]), int(times[chart]))

    def keep(self) -> None:
        cusums, place = self.cusums, self.place
        cusums.sums[place], cusums.onset_position[place], cusums.onset_time[place] = self._at(
            self.groups.lasts
        )
        cusums.sums[:, len(self.sums) :] = 0

    def _at(self, ends: Ints) -> tuple[Ints, Ints, Ints]:
        """By group and chart: the sum at `ends`, and the position and time of its onset."""
        ends = ends[:, None]
        sums, ages = np.divmod(-self.sums.take(ends[:, 0], axis=1).T, 1 << AGE_BITS)
        rose = ends + 1 - ages
        earlier = (rose == self.groups.starts[:, None]) & (self.carried > 0)
        row = self.groups.order.take(rose, mode="clip")
        return (
            -sums,
            np.where(earlier, self.cusums.onset_position[self.place], self.rows.position.take(row)),
            np.where(earlier, self.cusums.onset_time[self.place], self.rows.time.take(row)),
        )

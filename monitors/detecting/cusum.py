"""CUSUM charts, S = max(0, S + step), run over a whole batch and all its segments at once."""

from dataclasses import dataclass

import numpy as np

from monitors.columns import Groups, Ints, Rows
from monitors.detecting.charts import FULL
from monitors.saved import Saved

APART = 2**40  # more than any group's steps add up to


def running_sums(steps: Ints, starts: Ints, carried: Ints) -> Ints:
    """Each chart's sum after each step, starting again from `carried` at each of `starts`. Spoils `steps`.

    A chart stands as far above zero as its running total stands above the lowest total so far.

    >>> running_sums(np.array([[1, -9, 2, 3]]), np.array([0, 3]), np.array([[5, 10]])).tolist()
    [[6, 0, 2, 13]]
    """
    first = np.maximum(steps[:, starts] + carried, 0)
    steps[:, starts] = -APART
    totals = np.cumsum(steps, axis=1, out=steps)
    totals[:, starts] -= first
    totals -= np.minimum.accumulate(totals, axis=1)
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

    by_slot = ("sums", "onset_position", "onset_time")

    def __init__(self, charts: int) -> None:
        self.sums = np.zeros((0, charts), np.int64)
        self.onset_position = np.zeros((0, charts), np.int64)
        self.onset_time = np.zeros((0, charts), np.int64)


class Scan:
    """Where some rows would take the charts. It changes nothing until it is kept."""

    def __init__(self, cusums: Cusums, rows: Rows, groups: Groups, steps: Ints) -> None:
        self.cusums, self.rows, self.groups = cusums, rows, groups
        self.carried = cusums.sums[groups.slots].T
        self.sums = running_sums(steps, groups.starts, self.carried)

    def first_hit(self) -> Hit | None:
        if self.sums.max() < FULL:
            return None
        reached = np.flatnonzero(self.sums.max(axis=0) >= FULL)
        at = reached[self.groups.order[reached].argmin()]
        chart, group = self.sums[:, at].argmax(), np.searchsorted(self.groups.starts, at, "right") - 1
        position, time = self._onsets(np.array([group]), np.array([at]))
        slot = int(self.groups.slots[group])
        return Hit(int(self.groups.order[at]), slot, int(position[0, chart]), int(time[0, chart]))

    def keep(self) -> None:
        cusums, slots, lasts = self.cusums, self.groups.slots, self.groups.lasts
        cusums.sums[slots] = sums = self.sums[:, lasts].T
        if sums.any():
            cusums.onset_position[slots], cusums.onset_time[slots] = self._onsets(slice(None), lasts)

    def _onsets(self, group: Ints | slice, ends: Ints) -> tuple[Ints, Ints]:
        """By group and chart, the position and time of the last rise from zero up to `ends`."""
        starts, slots, (charts, size) = self.groups.starts, self.groups.slots[group], self.sums.shape
        above = self.sums > 0
        rises = above.copy()
        rises[:, 1:] &= ~above[:, :-1]
        rises[:, starts] = above[:, starts] & (self.carried == 0)
        places = np.concatenate(([-1], np.flatnonzero(rises)))
        shift = size * np.arange(charts)
        last = places[np.searchsorted(places, ends[:, None] + shift, "right") - 1] - shift
        here, row = last >= starts[group, None], self.groups.order[np.maximum(last, 0)]
        return (
            np.where(here, self.rows.position[row], self.cusums.onset_position[slots]),
            np.where(here, self.rows.time[row], self.cusums.onset_time[slots]),
        )

"""Events and their actuals by the time of the prediction, so that a late actual counts where it belongs.

A period starts out as 100 events. Neighbours are merged as they age, so that one spans about a sixteenth of
its age, and a billion events take a few hundred. The edges of incidents stay.
"""

from collections.abc import Iterable

import numpy as np

from monitors.actuals.reference import BANDS
from monitors.saved import Saved, keys, padded
from monitors.signals.accuracy.measures import Counts
from monitors.statistics.rows import Bools, Floats, Ints

SHORTEST = 100
PER_DOUBLING = 16  # periods between one age and twice that age
EVENTS, ACTUALS, RIGHT = range(3)


class Periods(Saved):
    saved = keys("starts", "times", "counts", "answered")

    def __init__(self) -> None:
        self.starts = np.zeros(0, np.int64)  # positions
        self.times = np.zeros(0, np.int64)
        self.counts = np.zeros((0, 3, BANDS), np.int64)
        self.answered = np.zeros(0, np.int64)  # how many events the actuals stand for, given the sample

    def extend(self, start: int, times: Ints) -> None:
        """Open the periods that begin among these events."""
        rows = np.arange(-start % SHORTEST, len(times), SHORTEST)
        if len(times) and not len(self.starts):
            rows = np.union1d(0, rows)
        if len(rows):
            self.starts, self.times = np.append(self.starts, start + rows), np.append(self.times, times[rows])
            self.counts = padded(self.counts, len(self.starts))
            self.answered = padded(self.answered, len(self.starts))

    def add_events(self, positions: Ints, bands: Ints) -> None:
        self._add(EVENTS, self.of(positions), bands)

    def add_actuals(self, positions: Ints, bands: Ints, right: Bools, *, each_for: int) -> None:
        periods = self.of(positions)
        self._add(ACTUALS, periods, bands)
        self._add(RIGHT, periods[right], bands[right])
        np.add.at(self.answered, periods, each_for)

    def of(self, positions: Ints) -> Ints:
        return self.starts.searchsorted(positions, "right") - 1

    def start_at(self, time: int) -> int:
        """The start of the period that holds a time."""
        return int(self.starts[max(int(self.times.searchsorted(time, "right")) - 1, 0)])

    def traffic(self, positions: Ints, seen: int) -> Floats:
        """The sum of the traffic's shares by band around each position, from periods complete by `seen`."""
        complete = int(self.starts.searchsorted(seen - seen % SHORTEST)) - 1
        periods, actuals = np.unique(self.of(positions).clip(max=max(complete, 0)), return_counts=True)
        events = self.counts[periods, EVENTS]
        traffic: Floats = (events * (actuals / np.maximum(events.sum(axis=1), 1))[:, None]).sum(axis=0)
        return traffic

    def between(self, first: int, stop: int) -> Counts:
        """Of the periods `first` to `stop`, for accuracy alone."""
        counts = self.counts[first:stop].sum(axis=0)
        events, actuals = self.counts[first:stop, EVENTS], self.counts[first:stop, ACTUALS].sum(axis=1)
        traffic = (events * (actuals / np.maximum(events.sum(axis=1), 1))[:, None]).sum(axis=0)
        return Counts(counts[None, ACTUALS:], traffic)

    def completeness(self, first: int, stop: int) -> float:
        events = max(int(self.counts[first:stop, EVENTS].sum()), 1)
        return round(min(int(self.answered[first:stop].sum()) / events, 1.0), 4)

    def thin(self, seen: int, kept: Iterable[int]) -> None:
        """`kept` are positions whose periods keep their start."""
        if not len(self.starts):
            return
        _, bits = np.frexp((seen - self.starts) // (SHORTEST * PER_DOUBLING) | 1)
        keep = self.starts // SHORTEST % (1 << (bits.astype(np.int64) - 1)) == 0
        keep[0] = keep[self.of(np.fromiter(kept, np.int64)).clip(0)] = True
        first = np.flatnonzero(keep)
        self.starts, self.times = self.starts[first], self.times[first]
        self.counts, self.answered = (
            np.add.reduceat(self.counts, first),
            np.add.reduceat(self.answered, first),
        )

    def _add(self, kind: int, periods: Ints, bands: Ints) -> None:
        np.add.at(self.counts.reshape(-1), (periods * 3 + kind) * BANDS + bands, 1)

"""One order for a run's predictions and the actuals among them.

Each of either takes a *turn*. Turns are numbered from the monitor's start, so whatever is done at a given
turn ignores where the batches were cut.
"""

from dataclasses import dataclass

import numpy as np

from monitors.ledger import Moment
from monitors.statistics.rows import Ints


@dataclass(frozen=True)
class Turns:
    first: int  # the number of the run's first turn; the other turns here count from it
    start: int  # the position of the run's first prediction
    of_prediction: Ints
    of_actual: Ints
    seen: Ints  # by turn, the monitor's events so far
    time: Ints  # by turn; it never falls

    @classmethod
    def of(cls, predicted: Ints, actual: Ints, *, first: int, start: int, time: int) -> "Turns":
        """From the times of each. An actual follows the predictions of its own time.

        >>> turns = Turns.of(np.array([1, 2, 5]), np.array([2]), first=0, start=10, time=0)
        >>> turns.of_actual.tolist(), turns.seen.tolist()
        ([2], [11, 12, 12, 13])
        """
        of_actual = predicted.searchsorted(actual, "right") + np.arange(len(actual))
        is_prediction = np.ones(len(predicted) + len(actual), bool)
        is_prediction[of_actual] = False
        times = np.empty(len(is_prediction), np.int64)
        times[is_prediction], times[of_actual] = predicted, actual
        seen = start + is_prediction.cumsum()
        return cls(first, start, np.flatnonzero(is_prediction), of_actual, seen, times.clip(min=time))

    def __len__(self) -> int:
        return len(self.seen)

    def moment(self, turn: int) -> Moment:
        seen = int(self.seen[turn])
        return Moment(seen - 1, int(self.time[turn]), seen)

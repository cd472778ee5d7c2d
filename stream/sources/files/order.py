"""Whether a file's rows are in the order of their times."""

import numpy as np
from numpy.typing import NDArray

from monitors.events import NO_TIME
from stream.pipeline.clock import without_strays

JITTER_MS = 60_000  # a row this far behind an earlier one is out of order


class Order:
    """Takes a file's times as they are read."""

    def __init__(self) -> None:
        self.behind = 0  # rows that are out of order
        self._timed = self._falls = self._rises = 0
        self._latest = self._last = NO_TIME

    def add(self, times: NDArray[np.int64]) -> NDArray[np.int64]:
        """Count them, and return them with each missing one filled in from the row above."""
        known = times[times != NO_TIME]
        latest, steps = np.maximum(np.fmax.accumulate(without_strays(known)), self._latest), np.diff(known)
        self.behind += int(np.count_nonzero(known < latest - JITTER_MS))
        self._timed += len(known)
        self._falls += int(np.count_nonzero(steps < 0))
        self._rises += int(np.count_nonzero(steps > 0))
        filled: NDArray[np.int64] = np.append(self._last, known)[np.cumsum(times != NO_TIME)]
        self._latest, self._last = int(latest.max(initial=self._latest)), int(filled[-1])
        return filled

    @property
    def lost(self) -> bool:
        """Shuffled, or newest first."""
        return 4 * self.behind > self._timed or self._falls > 10 * self._rises + 1

"""When a warning turns critical: it has been large in two checks on end.

A check lasts half of `critical_after`, and longer if it takes that to see enough events. So neither a
short burst on a busy topic nor a few odd events on a quiet one wakes anybody. In an incident of the whole
monitor each segment is checked as well, so that a mild one hides no grave one.
"""

import numpy as np

from monitors.events import NO_TIME
from monitors.saved import Saved, keys
from monitors.statistics.rows import WHOLE, Bools, Ints

FEWEST = 50  # independent events in a check
SURE = 2  # standard errors, by which a check must be large


class Escalation(Saved):
    saved = keys("since", "fresh")
    by_slot = keys("events", "bad", "streak")

    def __init__(self, onset_time: int = NO_TIME) -> None:
        self.since = onset_time  # when the checks were last looked at
        self.fresh = 0  # events since then
        self.events = np.zeros(1, np.int64)
        self.bad = np.zeros(1, np.int64)
        self.streak = np.zeros(1, np.int64)  # of large checks

    def first_critical(
        self, times: Ints, slot: Ints, bad: Bools, *, share: float, after_ms: int, dispersion: float
    ) -> int | None:
        """The event at which the incident turns critical. Events of slot 0 count for the whole alone."""
        fewest, start = int(FEWEST * dispersion), 0
        while start < len(times):
            late_enough = int(np.searchsorted(times, self.since + after_ms // 2))
            last = max(late_enough, start + fewest - self.fresh - 1, start)
            self._count(slot[start : last + 1], bad[start : last + 1])
            if last < len(times):
                self.since, self.fresh = int(times[last]), 0
                if self._check(share, fewest, dispersion):
                    return last
            start = last + 1
        return None

    def _count(self, slot: Ints, bad: Bools) -> None:
        self.fresh += len(slot)
        self.grow(int(slot.max()) + 1)
        for counts, slots in (self.events, slot), (self.bad, slot[bad]):
            counts[1:] += np.bincount(slots, minlength=len(counts))[1:]
            counts[WHOLE] += len(slots)

    def _check(self, share: float, fewest: int, dispersion: float) -> bool:
        """A check that looks large, but not yet surely so, goes on."""
        due = np.flatnonzero(self.events >= fewest)
        events = self.events[due]
        margin = (self.bad[due] - share * events) / np.sqrt(share * (1 - share) * events * dispersion)
        large, ended = due[margin >= SURE], due[(margin >= SURE) | (margin < 0)]
        self.streak[due[margin < 0]] = 0
        self.streak[large] += 1
        self.events[ended] = self.bad[ended] = 0
        return bool(self.streak.max() >= 2)

    @property
    def critical_slot(self) -> int:
        """The segment that made the incident critical, or WHOLE."""
        return int((self.streak >= 2).argmax())

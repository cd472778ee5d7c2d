"""When a warning turns critical: it has been large in two checks on end.

A check lasts half of `critical_after`, and longer if it takes that to see enough events. So neither a
short burst on a busy topic nor a few odd events on a quiet one wakes anybody. In an incident of the whole
monitor each segment is checked as well, so that a mild one hides no grave one.
"""

import numpy as np

from monitors.events import NO_TIME
from monitors.saved import Saved, keys
from monitors.statistics.rows import WHOLE, Bools, Floats, Ints

FEWEST = 50  # events in a check, if they are independent
MOST_DISPERSION = 8  # so that severity follows size on any traffic
SURE = 2  # standard errors, by which a check must be large


class Escalation(Saved):
    saved = keys("since", "fresh")
    by_slot = keys("checked", "found", "allowed", "streak")

    def __init__(self, onset_time: int = NO_TIME) -> None:
        self.since = onset_time  # when the checks were last looked at
        self.fresh = 0  # events since then
        self.checked = np.zeros(1)  # events in the present check
        self.found = np.zeros(1)  # the bad ones
        self.allowed = np.zeros(1)  # how many bad ones would make it large
        self.streak = np.zeros(1, np.int64)  # of large checks

    def first_critical(
        self, times: Ints, slot: Ints, bad: Bools, share: Floats | float, *, after_ms: int, dispersion: float
    ) -> int | None:
        """The event at which the incident turns critical. Events of slot 0 count for the whole alone.

        `share` is that of bad events which is large, for all events or for each.
        """
        dispersion = min(dispersion, MOST_DISPERSION)
        fewest, start = int(FEWEST * dispersion**0.5), 0
        shares = np.broadcast_to(
            np.rint(np.multiply(share, 2**16)) / 2**16, bad.shape
        )  # these add up exactly
        while start < len(times):
            late_enough = int(np.searchsorted(times, self.since + after_ms // 2))
            last = max(late_enough, start + fewest - self.fresh - 1, start)
            part = slice(start, last + 1)
            self._count(slot[part], bad[part], shares[part])
            if last < len(times):
                self.since, self.fresh = int(times[last]), 0
                if self._check(fewest, dispersion):
                    return last
            start = last + 1
        return None

    def _count(self, slot: Ints, bad: Bools, shares: Floats) -> None:
        self.fresh += len(slot)
        self.grow(max(int(slot.max()) + 1, len(self.streak)))
        for counts, weights in (self.checked, None), (self.found, bad), (self.allowed, shares):
            more = np.bincount(slot, weights, len(counts))
            counts[1:] += more[1:]
            counts[WHOLE] += more.sum()

    def _check(self, fewest: int, dispersion: float) -> bool:
        """A check that looks large, but not yet surely so, goes on."""
        due = np.flatnonzero(self.checked >= fewest)
        allowed = self.allowed[due]
        variance = np.maximum(allowed * (1 - allowed / self.checked[due]), 1) * dispersion
        margin = (self.found[due] - allowed) / np.sqrt(variance)
        large, ended = due[margin >= SURE], due[(margin >= SURE) | (margin < 0)]
        self.streak[due[margin < 0]] = 0
        self.streak[large] += 1
        self.checked[ended] = self.found[ended] = self.allowed[ended] = 0
        return bool(self.streak.max() >= 2)

    @property
    def critical_slot(self) -> int:
        """The segment that made the incident critical, or WHOLE."""
        return int((self.streak >= 2).argmax())

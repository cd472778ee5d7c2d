"""What the watches that compare traffic with a reference have in common."""

from dataclasses import replace

import numpy as np

from monitors.baseline.baseline import Baseline
from monitors.incidents.cycles import Cycles
from monitors.incidents.watch import Watch, Work
from monitors.ledger import Ledger
from monitors.settings import Rules
from monitors.statistics.cusum import FULL, Hit, running_sums
from monitors.statistics.dependence import cell_counts, session_dispersion
from monitors.statistics.ranks import BINS, NO_BIN
from monitors.statistics.rows import WHOLE, Groups, Ints, Rows, Symbols

SECOND_LOOK = 600  # events before a hit, in which new sessions are looked for
NEW_SESSIONS = 6  # times the measured dispersion
# Standard errors between one segment and the rest: if the rest speak against the change, and if they do not.
APART, FAR_APART = 2.2, 6


class ChangeWatch(Watch):
    def __init__(self, rules: Rules, baseline: Baseline, ledger: Ledger, cycles: Cycles) -> None:
        super().__init__(rules, baseline, ledger)
        self.cycles = cycles

    def past_symbols(self, past: Rows, hit: Hit) -> Symbols:
        """Those of the events that led up to a hit."""
        raise NotImplementedError

    def at_rest(self, symbols: Symbols) -> bool:
        return False

    def confirmed(self, hit: Hit, work: Work) -> Hit | None:
        """If sessions have begun since the traffic was last measured, its evidence is worth less."""
        past = self.recent.up_to(work.rows[: hit.row + 1])
        latest = past.bin[past.bin != NO_BIN][-SECOND_LOOK:]
        burstier = session_dispersion(cell_counts(latest, BINS)) / self.baseline.traffic.session_dispersion
        return hit if burstier < NEW_SESSIONS or self.retraced(hit, past, limits=burstier) else None

    def retraced(self, hit: Hit, past: Rows, *, limits: float) -> Hit | None:
        """The hit with its onset as the recent events give it, if they reach so many limits on their own."""
        past = past if hit.slot == WHOLE else past[past.slot == hit.slot]
        steps = self._steps(past, hit)
        sums = running_sums(steps, Groups.one(len(past)), np.zeros((len(steps), 1), np.int64))
        sums = sums[sums[:, -1].argmax()]
        if sums[-1] < limits * FULL:
            return None
        onset = np.flatnonzero(sums == 0).max(initial=-1) + 1
        return replace(hit, onset_position=int(past.position[onset]), onset_time=int(past.time[onset]))

    def culprit(self, past: Rows, hit: Hit) -> int:
        """The slot with most evidence, if it makes the case and the others are clearly not like it."""
        if self.baseline.references.borrowed[past.slot[-1]]:  # it is already known to differ
            return int(past.slot[-1])
        steps = self._steps(past, hit)
        steps = steps[steps.sum(axis=1).argmax()]
        slot = int(np.bincount(past.slot, steps).argmax())
        mine = past.slot == slot
        own, others = steps[mine], steps[~mine & (steps != 0)]
        if own.sum() < FULL / 2 or not len(others):
            return WHOLE
        apart = (own.mean() - others.mean()) / (steps.std() * np.sqrt(1 / len(own) + 1 / len(others)) or 1)
        return slot if apart >= (APART if others.sum() < 0 else FAR_APART) else WHOLE

    def _steps(self, past: Rows, hit: Hit) -> Ints:
        assert self.whole
        return self.whole.forward.take(self.whole.columns(past.slot, self.past_symbols(past, hit)), axis=1)

"""The charts for a fall of the scores, or for a rise."""

import math

import numpy as np

from monitors.baseline.traffic import dispersion
from monitors.incidents.incident import Incident
from monitors.incidents.watch import SEGMENT_PATIENCE, Watch, Work
from monitors.incidents.wording import Facts, Sentence
from monitors.signal import Signal
from monitors.signals.drift.cycles import Cycles, RecurringDrift, excess
from monitors.statistics.charts import FALLS, RISES, Charts, StepTable, coarse, drift_table
from monitors.statistics.cusum import FULL, Hit, running_sums
from monitors.statistics.ranks import BINS, NO_BIN, TWENTIETH
from monitors.statistics.rows import WHOLE, Bins, Bools, Floats, Groups, Ints, Rows
from monitors.words import percent

SEGMENT_CONFIDENCE = 2.5  # standard errors allowed for a reference; among many segments, some are far out
SECOND_LOOK = 1000  # events before an onset, in which new bursts are looked for


class Direction(Watch):
    kind = "drift"
    recovered = "scores are back to normal"

    def __init__(self, drift: Signal, cycles: Cycles, *, rising: bool) -> None:
        self.cycles, self.rising = cycles, rising
        if rising:
            self.direction, self.charts, self.bad_symbols = "high", len(RISES), range(BINS - TWENTIETH, BINS)
        else:
            self.direction, self.charts, self.bad_symbols = "low", len(FALLS), range(TWENTIETH)
            self.large = drift.rules.critical_share
        super().__init__(drift.rules, drift.baseline, drift.ledger)

    def tune(self) -> None:
        baseline, traffic = self.baseline, self.baseline.traffic
        least, most = (tolerance + traffic.blend[self.rising] for tolerance in self.rules.tolerances)
        earned = _earned(least, most, traffic.wander[self.rising])
        events = np.full(len(baseline.table), baseline.certainty)
        self.whole = self._charts(events, earned, _confidence(baseline.certainty), self.patience)
        if baseline.segmented:
            patience = SEGMENT_PATIENCE * self.patience
            self.own = self._charts(baseline.independent_events(), most, SEGMENT_CONFIDENCE, patience)

    def remember(self, incident: Incident, time: int) -> None:
        """An incident that ended by itself, and was never large, may be part of a cycle."""
        tails, start = incident.tally.worst_tails(rising=self.rising), incident.onset_time
        ended = not incident.lenient or incident.tally.ended_normal(rising=self.rising)
        if ended and not incident.critical and tails[TWENTIETH - 1] < self.large:
            size = excess(incident.tally.bins, rising=self.rising)
            self.cycles.remember(
                RecurringDrift(incident.slot, self.rising, start, time - start, tails.tolist(), size)
            )

    def at_rest(self, symbols: Bins) -> bool:
        return False

    def lenient(self, slot: int) -> bool:
        return self.cycles.allows(slot, rising=self.rising)

    def stands(self, hit: Hit, work: Work) -> bool:
        """If traffic has turned bursty since it was last measured, its evidence is worth that much less."""
        past = self.baseline.recent.up_to(work.rows[: hit.row + 1])
        past = past[past.bin != NO_BIN]
        burstier = dispersion(past.bin[past.position < hit.onset_position][-SECOND_LOOK:])
        burstier /= self.baseline.traffic.dispersion
        if burstier < 4:
            return True
        past = past if hit.slot == WHOLE else past[past.slot == hit.slot]
        steps = self._steps(past)
        sums = running_sums(steps, Groups.one(len(past)), np.zeros((len(steps), 1), np.int64))
        return bool(sums[:, -1].max() >= burstier * FULL)

    def culprit(self, past: Rows, slot: int) -> int:
        """The slot, if its events make the whole monitor's case and the others' speak against it."""
        steps = self._steps(past)
        own, others = steps[:, past.slot == slot].sum(axis=1), steps[:, past.slot != slot].sum(axis=1)
        chart = own.argmax()
        return slot if own[chart] >= FULL and others[chart] <= -FULL // 4 else WHOLE

    def suspects(self, rows: Rows) -> Bools:
        if self.rising:
            highest: Bools = (rows.bin >= BINS - TWENTIETH) & (rows.bin != NO_BIN)
            return highest
        return rows.flagged | (rows.bin < TWENTIETH)  # a fixed threshold may flag next to nothing

    def badness(self, rows: Rows) -> Floats:
        return super().badness(rows) * (-1 if self.rising else 1)

    def causes(self, incident: Incident) -> Facts:
        return super().causes(incident) | {
            "affected_share": incident.tally.affected_share(rising=self.rising)
        }

    def describe(self, facts: Facts) -> Sentence:
        rate, expected = facts["flag_rate"], facts["expected_flag_rate"]
        figures = f"with at least {percent(facts['affected_share'])} of events affected"
        if self.rising:
            return Sentence(
                "scores have been higher than normal", figures, "check input scaling and the model version"
            )
        if rate is not None and expected is not None and rate > expected:
            figures = f"with {percent(rate)} of events flagged against {percent(expected)} expected"
        return Sentence(
            "scores have been lower than normal", figures, "check the examples for unfamiliar inputs"
        )

    def _steps(self, rows: Rows) -> Ints:
        assert self.whole
        return self.whole.forward.take(self.whole.columns(rows.slot, rows.bin), axis=1)

    def _charts(self, events: Floats, tolerance: float, confidence: float, patience: float) -> Charts:
        places, allowed = self.cycles.allowed(len(events), rising=self.rising)
        sizes = np.floor(4 * np.log2(events))  # in steps of a fifth, so that tables are shared

        def table(slot: int) -> StepTable:
            return drift_table(
                rising=self.rising,
                events=2 ** (sizes[slot] / 4),
                confidence=confidence if tolerance else 0,
                tolerance=tolerance,
                tails=tuple(allowed[places[slot]]),
                patience=patience,
                dispersion=coarse(self.dispersion),
            )

        return Charts.of(sizes * len(allowed) + places, table)


def _earned(least: float, most: float, wander: float) -> float:
    """Steady traffic is held to the least tolerance, and gains more as it is seen to wander.

    A harmless wobble is slow, and earns what it needs on the way up. A ramp can earn no more than a wobble.
    """
    return min(least + round(1.5 * wander, 2), most)


def _confidence(events: float) -> float:
    """Standard errors allowed for the reference: from 1, where the tolerance covers the rest, to 2."""
    return round(min(max(1 + math.log2(4000 / events) / 4, 1), 2), 1)

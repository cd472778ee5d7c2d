"""The charts for a fall of the scores, or for a rise."""

import math

import numpy as np

from monitors.incidents import decisions, wording
from monitors.incidents.cycles import Cycles, RecurringDrift
from monitors.incidents.incident import Incident
from monitors.incidents.watch import SEGMENT_PATIENCE
from monitors.incidents.watch_change import ChangeWatch
from monitors.incidents.wording import Facts, Sentence
from monitors.scoring.settings import ValueScore
from monitors.signal import Signal
from monitors.statistics.charts import Charts, StepTable, coarse
from monitors.statistics.cusum import Hit
from monitors.statistics.drift_charts import FALLS, RISES, Harmless, drift_table
from monitors.statistics.fit import LEVELS
from monitors.statistics.ranks import BINS, NO_BIN, TWENTIETH
from monitors.statistics.rows import Bins, Bools, Floats, Ints, Rows
from monitors.words import percent

SEGMENT_CONFIDENCE = 2.5  # standard errors allowed for a reference; among many segments, some are far out


class Direction(ChangeWatch):
    kind = "drift"
    recovered = "scores are back to normal"

    def __init__(self, drift: Signal, cycles: Cycles, *, rising: bool) -> None:
        self.rising, self.direction = rising, "high" if rising else "low"
        self.bad_symbols = range(BINS - TWENTIETH, BINS) if rising else range(TWENTIETH)
        self.changes, self.value = RISES, isinstance(drift.rules.score, ValueScore)
        if self.value:
            self.recovered = "the value is back to normal"
        if not rising or self.value:  # a value is as wrong too high as too low
            self.changes, self.large = FALLS, drift.rules.critical_share
        self.charts = len(self.changes)
        super().__init__(drift.rules, drift.baseline, drift.ledger, cycles)

    def tune(self) -> None:
        baseline, (least, most) = self.baseline, self.rules.tolerances
        earned = _earned(least, most, baseline.traffic.wander[self.rising])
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
            size = _excess(incident.tally.bins, rising=self.rising)
            self.cycles.remember(
                RecurringDrift(incident.slot, self.rising, start, time - start, tails.tolist(), size)
            )

    def lenient(self, slot: int) -> bool:
        return self.cycles.allows(slot, rising=self.rising)

    def past_symbols(self, past: Rows, hit: Hit) -> Bins:
        return past.bin

    def suspects(self, rows: Rows, incident: Incident) -> Bools:
        if self.rising:
            return np.isin(rows.bin, self.bad_symbols)
        return np.where(rows.bin < TWENTIETH, True, rows.flagged)  # a fixed threshold may flag nothing

    def badness(self, rows: Rows) -> Floats:
        return super().badness(rows) * (-1 if self.rising else 1)

    def causes(self, incident: Incident) -> Facts:
        return super().causes(incident) | {
            "affected_share": incident.tally.affected_share(rising=self.rising)
        }

    def describe(self, facts: Facts, incident: Incident) -> Sentence:
        figures = (not self.rising and wording.more_flags(facts)) or _affected(facts["affected_share"])
        if classes := decisions.class_change(facts["classes"], incident, self.baseline):
            figures += f", and {classes}"
        if self.value:
            return Sentence(self._value_change(incident), figures, "check the examples", "over")
        trouble = f"scores have been {'higher' if self.rising else 'lower'} than normal"
        if incident.tally.decisions.probability:  # "higher" would read as a higher probability
            trouble = f"the model has been {'more' if self.rising else 'less'} certain than normal"
            if probability := decisions.probability_change(incident, self.baseline):
                trouble = f"{probability}, and {trouble}"
        if self.rising:
            return Sentence(trouble, figures, "check input scaling and the model version")
        return Sentence(trouble, figures, "check the examples for unfamiliar inputs")

    def _value_change(self, incident: Incident) -> str:
        tally, moved = incident.tally, "rose" if self.rising else "fell"
        quantiles = self.baseline.references.quantiles[slots := tally.slots()].astype(np.float64)
        weights = tally.counts.events[slots] * (self.baseline.references.count[slots] > 0)
        was = np.average(np.trapezoid(quantiles, LEVELS), weights=weights)
        if not tally.summed or ((now := tally.total / tally.summed) > was) != self.rising:
            return f"the value {moved} for some events"
        return f"the value {moved} from a mean of {was:.4g} to {now:.4g}"

    def _charts(self, events: Floats, tolerance: float, confidence: float, patience: float) -> Charts:
        traffic = self.baseline.traffic
        places, allowed = self.cycles.allowed(
            len(events), traffic.swing[int(self.rising)], rising=self.rising
        )
        sizes = np.floor(4 * np.log2(events * traffic.dispersion))  # in steps of a fifth, to share tables

        def table(slot: int) -> StepTable:
            harmless = Harmless(
                tails=tuple(allowed[places[slot]]),
                events=2 ** (sizes[slot] / 4),
                confidence=confidence if tolerance else 0,
                tolerance=tolerance,
                dispersion=coarse(traffic.dispersion),
                tail_dispersion=coarse(traffic.tail_dispersions[self.rising]),
                session_dispersion=coarse(traffic.session_dispersion),
            )
            return drift_table(self.changes, harmless, rising=self.rising, patience=patience)

        return Charts.of(sizes * len(allowed) + places, table)


def excess(bins: Bins, *, rising: bool) -> int:
    return _excess(np.bincount(bins, minlength=NO_BIN)[:BINS], rising=rising)


def _excess(counts: Ints, *, rising: bool) -> int:
    """Twenty times the events in the twentieth at one end, less all events: about 0 for normal traffic."""
    return int(20 * (counts[-TWENTIETH:] if rising else counts[:TWENTIETH]).sum() - counts.sum())


def _affected(share: float) -> str:
    return (
        "with nearly all events affected"
        if share >= 0.95
        else f"with at least {percent(share)} of events affected"
    )


def _earned(least: float, most: float, wander: float) -> float:
    """Steady traffic is held to the least tolerance, and gains more as it is seen to wander.

    A harmless wobble is slow, and earns what it needs on the way up. A ramp can earn no more than a wobble.
    """
    return min(least + round(1.5 * wander, 2), most)


def _confidence(events: float) -> float:
    """Standard errors allowed for the reference: from 1, where the tolerance covers the rest, to 2."""
    return round(min(max(1 + math.log2(4000 / events) / 4, 1), 2), 1)

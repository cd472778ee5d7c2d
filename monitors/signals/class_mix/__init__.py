"""Whether the model decides differently: the share of some predicted class has left its band."""

import numpy as np

from monitors.baseline.baseline import Baseline, Run
from monitors.events import Events
from monitors.incidents import decisions, wording
from monitors.incidents.cycles import Cycles, RecurringDrift
from monitors.incidents.incident import Incident
from monitors.incidents.watch import SEGMENT_PATIENCE, Work
from monitors.incidents.watch_change import ChangeWatch
from monitors.incidents.wording import Facts, Sentence
from monitors.ledger import Finding, Ledger
from monitors.saved import Saved, keys, padded
from monitors.settings import Rules
from monitors.signals.class_mix.bands import HITS, Bands, both_ways, column_of
from monitors.signals.class_mix.leading import Leading
from monitors.statistics.charts import Charts
from monitors.statistics.class_columns import PROBABILITY, SYMBOLS
from monitors.statistics.cusum import Hit
from monitors.statistics.rows import Bins, Bools, Floats, Ints, Rows, Symbols
from monitors.statistics.share_charts import CHANGES, LARGE_SHARES, share_table
from monitors.statistics.swing import angle

LEAST_TOLERANCE = 0.01  # as an angle; the sensitivity adds to it
LASTING_DISPERSION = 4  # from which dependence may reach from one block into the next
MANY, MANY_PATIENCE = 5, 8  # classes, and times the patience for so many
CYCLE_MARGIN = 1.3  # an incident's worst hour is further out than its mean


class ClassMix(ChangeWatch):
    name = kind = "class_mix"
    saved = ChangeWatch.saved | keys("cycles", "leading")
    charts = len(CHANGES)
    recovered = "the predicted classes are back to normal"

    def __init__(self, rules: Rules, baseline: Baseline, ledger: Ledger) -> None:
        super().__init__(rules, baseline, ledger, Cycles(rules.reference.matures_for))
        self.leading = Leading()
        self._leader = np.zeros(0, np.uint8)  # of each row of the present run

    def parts(self) -> list[Saved]:
        return [*super().parts(), self.cycles, self.leading]

    def until_boundary(self, events: Events) -> int:
        if self.cycles.tick(int(events.time[0])):
            self.tune()
        return self.cycles.until_tick(events.time)

    def update(self, run: Run) -> list[Finding]:
        if not self.whole:
            return []
        if self._bands.width < self.baseline.mix.width:
            self.tune()
        self._leader = self.leading.follow(run, self._bands, segmented=self.own is not None)
        work = self.judge(run, self._bands.symbols(run.rows.slot, self._leader, run.rows.decision))
        run.troubled |= work.claimed
        for incident, time in work.recovered:
            self._remember(incident, time)
        self.cycles.watch(run.rows, lambda cycle, mine: _excess(cycle, run.rows.decision[mine]))
        return work.found

    def end_epoch(self) -> None:
        if self.whole:
            self.cycles.begin(self.baseline.time)

    def rebaseline(self, slots: list[int] | None) -> list[Finding]:
        if slots is None:
            self.cycles.start_again()
        return super().rebaseline(slots)

    def tune(self) -> None:
        if not self.baseline.mix.by_class.any():
            self.whole = self.own = None
            return
        tolerance = LEAST_TOLERANCE + 0.4 * self.rules.tolerances[0]
        places, allowed = self.cycles.allowed(len(self.baseline.table), np.zeros(SYMBOLS))
        self._bands = self._plain_bands = Bands(self.baseline, tolerance=tolerance)
        if np.any(allowed):
            self._bands = Bands(self.baseline, tolerance=tolerance, cycles=np.array(allowed)[places])
        # Among more classes, more have a usual share that is a little off.
        patience = self.patience * (
            MANY_PATIENCE if np.count_nonzero(self.baseline.mix.by_class) >= MANY else 1
        )
        self.whole = Charts.shared(share_table(patience))
        if self.baseline.segmented:
            self.own = Charts.shared(share_table(SEGMENT_PATIENCE * patience))

    def lenient(self, slot: int) -> bool:
        return self.cycles.allows(slot)

    def focus(self, hit: Hit) -> int:
        return int(self._leader[hit.row])

    def past_symbols(self, past: Rows, hit: Hit) -> Symbols:
        leader = np.full(len(past), self._leader[hit.row])
        return self._bands.symbols(past.slot, leader, past.decision)

    def confirmed(self, hit: Hit, work: Work) -> Hit | None:
        """In sessions, whichever class led the last block is likely to lead the next, and charts creep up.

        So there the leading class must make the whole case alone.
        """
        if not super().confirmed(hit, work):
            return None
        if self.dispersion < LASTING_DISPERSION:
            return hit
        return self.retraced(hit, self.recent.up_to(work.rows[: hit.row + 1]), limits=1)

    def recovery_symbols(self, incident: Incident, work: Work, at: Ints) -> Symbols:
        """One that began outside the hours of a cycle must get back to the usual mix."""
        bands, leader = (
            self._bands if incident.lenient else self._plain_bands,
            np.full(len(at), incident.focus),
        )
        return bands.symbols(work.rows.slot[at], leader, work.rows.decision[at])

    def large_events(self, symbols: Symbols) -> tuple[Bools, Floats | float]:
        return (symbols & 1).astype(bool), LARGE_SHARES.take(symbols >> 1)

    @property
    def dispersion(self) -> float:
        return float(self.baseline.mix.dependence.settled().min())

    def suspects(self, rows: Rows, incident: Incident) -> Bools:
        found: Bools = HITS[incident.focus].astype(bool).take(rows.decision)
        return found & (rows.decision > 0)

    def badness(self, rows: Rows) -> Floats:
        return np.zeros(len(rows))

    def causes(self, incident: Incident) -> Facts:
        """A segment is named for holding more of the suspects than its own usual mix explains."""
        usual = both_ways(self.baseline.mix.shares())[:, incident.focus - 1]
        return {
            "classes": decisions.moved_classes(incident, self.baseline, doubt=0),
            "segments": wording.segments(incident, self.baseline, usual_rates=usual),
            "affected_share": decisions.changed_share(incident, self.baseline),
        }

    def describe(self, facts: Facts, incident: Incident) -> Sentence:
        changes = [
            decisions.class_change(facts["classes"], incident, self.baseline),
            decisions.probability_change(incident, self.baseline),
        ]
        if column_of(incident.focus) == PROBABILITY:
            changes.reverse()
        trouble, *more = [*filter(None, changes)] or ["the predicted classes changed"]
        figures = [
            *(f"and {change}" for change in more),
            wording.more_flags(facts) if facts["events"] >= 100 else "",
        ]
        advice = "check the examples, and rebaseline if the change was meant"
        return Sentence(trouble, ", ".join(filter(None, figures)), advice, during="over")

    def _remember(self, incident: Incident, time: int) -> None:
        """An incident that ended by itself, and was never large, may be part of a cycle."""
        trouble, focus, start = incident.until_end.decisions, incident.focus - 1, incident.onset_time
        usual = self.baseline.mix.blend(trouble.by_slot_events)
        if incident.critical or usual is None:
            return
        counts, all_counts = (each.by_column(len(usual)) for each in (trouble, incident.tally.decisions))
        was, now, after = (both_ways(each) for each in (usual, _shares(counts), _shares(all_counts - counts)))
        if incident.lenient and angle(after)[focus] - angle(was)[focus] > CHANGES[0] / 2:
            return  # it has only sunk to the level of a cycle, as a ramp does
        allowed = padded(CYCLE_MARGIN * (angle(now) - angle(was)).clip(0), SYMBOLS).round(3).tolist()
        expected = round(1000 * was[focus])
        excess = round((1000 * now[focus] - expected) * trouble.events)
        cycle = RecurringDrift(incident.slot, False, start, time - start, allowed, excess)
        cycle.focus = [incident.focus, expected]
        self.cycles.remember(cycle)


def _shares(counts: Floats) -> Floats:
    shares: Floats = counts / max(counts[1:].sum(), 1)
    return shares


def _excess(cycle: RecurringDrift, symbols: Bins) -> int:
    """A thousand times the hits beyond those expected."""
    (focus, expected), symbols = cycle.focus, symbols[symbols > 0]
    return 1000 * int(HITS[focus].take(symbols).sum()) - expected * len(symbols)

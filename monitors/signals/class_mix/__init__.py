"""Whether the model decides differently: the share of some predicted class has left its band.

Charts for every class would be slow, so each event is tested on one share only: the one that led in the last
short block of events, or in the last long one, of the whole monitor or of the event's own segment.
"""

import numpy as np

from monitors.baseline.baseline import Baseline, Run
from monitors.baseline.mix import COLUMNS, PROBABILITY, columns_of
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
from monitors.statistics.charts import Charts
from monitors.statistics.cusum import Hit
from monitors.statistics.leaders import CLEAREST, Leaders, Led
from monitors.statistics.rows import WHOLE, Bins, Bools, Floats, Groups, Ints, Rows, Symbols
from monitors.statistics.share_charts import CHANGES, LARGE_SHARES, share_table
from monitors.statistics.swing import angle

SHORT, LONG = 128, 1024  # events in a block
LEAST_WORTH = 60  # independent events; however dependent the traffic, a mix is taken to be worth so many
NEWCOMER_MARGIN = 0.2  # as an angle
MOST_DISCOUNT = 22  # that any dependence but that of sessions may slow the charts by
LASTING_DISPERSION = 4  # from which dependence may reach from one block into the next
CYCLE_MARGIN = 1.3  # an incident's worst hour is further out than its mean


class ClassMix(ChangeWatch):
    name = kind = "class_mix"
    saved = ChangeWatch.saved | keys("cycles", "short", "long", "own_short", "own_long")
    charts = len(CHANGES)
    recovered = "the predicted classes are back to normal"

    def __init__(self, rules: Rules, baseline: Baseline, ledger: Ledger) -> None:
        super().__init__(rules, baseline, ledger, Cycles(rules.reference.matures_for))
        self.short, self.long, self.own_short, self.own_long = map(Leaders, (SHORT, LONG, SHORT, LONG))
        self.short.grow(1)
        self.long.grow(1)
        self._leader = np.zeros(0, np.uint8)  # of each row of the present run

    def parts(self) -> list[Saved]:
        return [*super().parts(), self.cycles, self.own_short, self.own_long]

    def until_boundary(self, events: Events) -> int:
        if self.cycles.tick(int(events.time[0])):
            self.tune()
        return self.cycles.until_tick(events.time)

    def update(self, run: Run) -> list[Finding]:
        if not self.whole:
            return []
        if self._bands.width < self.baseline.mix.width:
            self.tune()
        self._leader = self._leaders(run)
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
        self._bands = self._new_bands()
        self.whole = Charts.shared(share_table(self.patience))
        if self.baseline.segmented:
            self.own = Charts.shared(share_table(SEGMENT_PATIENCE * self.patience))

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
        return self._bands.symbols(
            work.rows.slot[at], np.full(len(at), incident.focus), work.rows.decision[at]
        )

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
        if column_of(incident.focus)[0] == PROBABILITY:
            changes.reverse()
        trouble, *more = [*filter(None, changes)] or ["the predicted classes changed"]
        figures = [
            *(f"and {change}" for change in more),
            wording.more_flags(facts) if facts["events"] >= 100 else "",
        ]
        advice = "check the examples, and rebaseline if the change was meant"
        return Sentence(trouble, ", ".join(filter(None, figures)), advice, during="over")

    def _new_bands(self) -> Bands:
        """The whole monitor's band, which only chooses leaders, is that of its recent blend of segments."""
        mix, traffic, width = self.baseline.mix, self.baseline.traffic, self.baseline.mix.width
        shares, events = mix.shares(), mix.events
        if (blend := mix.blend(self.baseline.volumes)) is not None:
            shares[WHOLE], events[WHOLE] = blend, events[self.baseline.volumes > 0].sum()
        sessions = traffic.session_dispersion if traffic.dependence.measured else 1
        dispersions = np.maximum(mix.dependence.settled()[:width], sessions)
        copied = np.where(self.baseline.references.given, traffic.session / traffic.session_dispersion, 1)
        worth = np.maximum(
            (events / copied)[:, None] / np.maximum(dispersions, mix.learned_with[:width]),
            events.clip(max=LEAST_WORTH)[:, None],
        )
        places, cycles = self.cycles.allowed(len(events), np.zeros(2 * COLUMNS))
        allowed = (np.array(cycles)[places] + mix.swing.reshape(-1))[:, : 2 * width]
        return Bands(
            shares,
            worth,
            comparisons=int(np.count_nonzero(shares[self.baseline.volumes > 0, 1:])),
            tolerance=0.01 + 0.4 * self.rules.tolerances[0],
            allowed=allowed + mix.newcomer[:, None] * self._variety(shares, events),
            dispersions=dispersions.clip(max=max(MOST_DISCOUNT, sessions * traffic.burst)),
        )

    def _variety(self, shares: Floats, events: Floats) -> float:
        """How far a new segment may be from the others' blend: further than any of them is."""
        mix = self.baseline.mix
        known = (events > 0) & ~mix.newcomer & (self.baseline.volumes > 0)
        if not (mix.newcomer.any() and known.any()):
            return NEWCOMER_MARGIN
        return NEWCOMER_MARGIN + float(
            np.abs(angle(shares[known]) - angle(shares[mix.newcomer.argmax()])).max()
        )

    def _leaders(self, run: Run) -> Bins:
        kinds, leads, whole = 2 * self._bands.width, self._bands.leads, Groups.one(len(run.rows))
        leader, lead = _clearer(
            *(each.follow(run.rows.decision, kinds, whole, leads) for each in (self.short, self.long))
        )
        if not self.own:
            return leader
        symbols = run.groups.gather(run.rows.decision)
        own = _clearer(
            *(each.follow(symbols, kinds, run.groups, leads) for each in (self.own_short, self.own_long))
        )
        own_leader, own_lead = run.groups.scatter(own[0]), run.groups.scatter(own[1])
        return _clearer((leader, lead.clip(4, CLEAREST // 2)), (own_leader, own_lead))[0]

    def _remember(self, incident: Incident, time: int) -> None:
        """An incident that ended by itself, and was never large, may be part of a cycle."""
        seen = incident.until_end.decisions
        usual = self.baseline.mix.blend(seen.by_slot_events)
        if incident.critical or usual is None:
            return
        counts = np.bincount(columns_of(np.arange(len(seen.by_class))), seen.by_class, len(usual))
        counts[PROBABILITY] = seen.probability
        was, now = both_ways(usual), both_ways(counts / seen.events)
        allowed = padded(CYCLE_MARGIN * (angle(now) - angle(was)).clip(0), 2 * COLUMNS).round(3).tolist()
        expected, start = round(1000 * was[incident.focus - 1]), incident.onset_time
        excess = round((1000 * now[incident.focus - 1] - expected) * seen.events)
        cycle = RecurringDrift(incident.slot, False, start, time - start, allowed, excess)
        cycle.focus = [incident.focus, expected]
        self.cycles.remember(cycle)


def _clearer(first: Led, second: Led) -> Led:
    return np.where(second[1] > first[1], second[0], first[0]), np.maximum(first[1], second[1])


def _excess(cycle: RecurringDrift, symbols: Bins) -> int:
    """A thousand times the hits beyond those expected."""
    (focus, expected), symbols = cycle.focus, symbols[symbols > 0]
    return 1000 * int(HITS[focus].take(symbols).sum()) - expected * len(symbols)

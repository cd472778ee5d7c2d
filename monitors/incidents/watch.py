"""One kind of trouble, watched for in the whole monitor and in each segment.

1. Every event belongs to at most one incident of the watch, which is said to *claim* it. A segment's
   incident claims that segment's events, and the whole monitor's claims the rest.
2. A claimed event is no evidence for another incident, and a new one restarts the whole monitor's charts.
3. A segment's charts have higher limits than the whole monitor's, so a broad change makes one incident.
   Where the rest of the traffic is clearly normal, the incident is that of the one segment that is not.
4. An incident ends when a sensitive chart, run backwards, reaches its limit. A relapse raises that bar.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from monitors.alert import Resolution, State
from monitors.baseline.baseline import Baseline, Run
from monitors.incidents import decisions, wording
from monitors.incidents.incident import Incident
from monitors.incidents.wording import Facts, Sentence
from monitors.ledger import Finding, Ledger, Moment, datetime_of
from monitors.saved import Saved, Tree, keys
from monitors.settings import Cusum, Rules
from monitors.signal import Signal
from monitors.statistics.charts import YES, Charts, bounded
from monitors.statistics.cusum import FULL, RESET, Cusums, Hit, Scan, running_sums
from monitors.statistics.rows import WHOLE, Bools, Floats, Groups, Ints, Rows, Symbols
from monitors.strict import UNIT_MS
from monitors.words import subject

MOST_SEGMENT_INCIDENTS = 10  # at once; the next is one of the whole monitor
SEGMENT_PATIENCE = 30  # times the whole monitor's
RELAPSE_EVENTS, RELAPSE_MS = 100_000, 3 * UNIT_MS["h"]
ABSENT_SPACINGS = 30  # a version is withdrawn once it has missed so many of its usual turns
FAINT_EVENTS = 400  # a change is faint if it took so many to find


@dataclass
class Work:
    """A watch's work on one run of rows."""

    rows: Rows
    groups: Groups
    symbols: Symbols
    claimed: Bools
    restarts: list[int] = field(default_factory=list)  # rows at which a chart reached its limit
    endings: list[tuple[int, int]] = field(
        default_factory=list
    )  # the row and slot of each incident that ended
    found: list[Finding] = field(default_factory=list)
    recovered: list[tuple[Incident, int]] = field(default_factory=list)  # each with the time of its end


class Watch(Signal):
    """A signal that gives each event a symbol. It sets `whole` in `tune`, and calls `judge` in `update`."""

    saved = keys("whole_sums", "own_sums")
    by_slot = keys("hold", "ended_seen", "ended_time")

    kind: str
    direction: str | None = None
    recovered: str  # what a resolved alert says
    charts = 1
    bad_symbols = YES
    large = 0.5  # the share of bad symbols at which an incident is large

    def __init__(self, rules: Rules, baseline: Baseline, ledger: Ledger) -> None:
        super().__init__(rules, baseline, ledger)
        self.recent = baseline.recent  # the rows that it has judged lately
        self.whole: Charts | None = None  # None while the watch is off
        self.own: Charts | None = None  # None where segments are not watched apart
        self.whole_sums, self.own_sums = Cusums(self.charts), Cusums(self.charts)
        self.whole_sums.grow(1)
        self.hold = np.zeros(0, np.int64)  # of the slot's last incident
        self.ended_seen = np.zeros(0, np.int64)  # the slot's count of events at the end of that...
        self.ended_time = np.zeros(0, np.int64)  # ...and the time
        self.open: list[Incident] = []

    def state(self) -> Tree:
        return super().state() | {"open": [incident.state() for incident in self.open]}

    def restore(self, tree: Tree) -> None:
        super().restore(tree)
        self.open = [Incident.restored(incident) for incident in tree["open"]]

    def parts(self) -> list[Saved]:
        return [self.own_sums]  # the whole monitor's have one row

    def judge(self, run: Run, symbols: Symbols, alarms: list[Hit] | None = None) -> Work:
        """`alarms` are another detector's, which stand in for the charts' own."""
        work = Work(run.rows, run.groups, symbols, np.zeros(len(symbols), bool))
        for incident in list(self.open):
            self._follow(incident, work, 0)
        if alarms is None and not self.at_rest(symbols):
            self._run_charts(work)
        for hit in alarms or []:
            if not work.claimed[hit.row]:
                self._open(hit, work)
        return work

    def resume(self) -> list[Finding]:
        return [] if self.whole else self._close(None, "the rule has been removed", "reconfigured")

    def rebaseline(self, slots: list[int] | None) -> list[Finding]:
        return self._close(slots, "rebaselined", "rebaselined")

    def current(self) -> list[Finding]:
        """What each open incident would say now."""
        return [
            self._finding(each, "escalated" if each.critical else "firing", self.baseline.now(each.slot))
            for each in self.open
        ]

    def busy_slots(self) -> list[int]:
        return [slot for incident in self.open for slot in incident.main_slots()]

    @property
    def patience(self) -> float:
        fixed = self.rules.detector.patience if isinstance(self.rules.detector, Cusum) else None
        return fixed or self.baseline.traffic.patience(self.rules.false_alarm_every)

    # What each kind of watch says for itself.

    @property
    def dispersion(self) -> float:
        traffic = self.baseline.traffic
        return bounded(traffic.tail_dispersions[self.direction == "high"], traffic.session_dispersion)

    def describe(self, facts: Facts, incident: Incident) -> Sentence:
        raise NotImplementedError

    def suspects(self, rows: Rows, incident: Incident) -> Bools:
        """The events that an alert should describe and give examples of."""
        return rows.flagged

    def badness(self, rows: Rows) -> Floats:
        """The worst suspects are an alert's examples."""
        return -self.baseline.references.standardised(rows)

    def causes(self, incident: Incident) -> Facts:
        return {
            "classes": decisions.moved_classes(incident, self.baseline),
            "segments": wording.segments(incident, self.baseline),
        }

    def version(self, incident: Incident) -> str:
        versions = {self.baseline.table.versions[slot] for slot in incident.tally.slots()}
        return versions.pop() if len(versions) == 1 else ""

    def at_rest(self, symbols: Symbols) -> bool:
        """Whether the charts are at zero with nothing to raise them, as those of rare failures mostly are."""
        return not (self.whole_sums.sums.any() or self.own_sums.sums.any() or (symbols == YES.start).any())

    def confirmed(self, hit: Hit, work: Work) -> Hit | None:
        """A chart has reached its limit: None if that is not believed."""
        return hit

    def recovery_symbols(self, incident: Incident, work: Work, at: Ints) -> Symbols:
        return work.symbols[at]

    def culprit(self, past: Rows, hit: Hit) -> int:
        """Whose incident it is, when these events have raised the whole monitor's chart."""
        return WHOLE

    def focus(self, hit: Hit) -> int:
        return 0

    def large_events(self, symbols: Symbols) -> tuple[Bools, Floats | float]:
        """Which events are bad, and the share of those at which an incident is large."""
        return (symbols >= self.bad_symbols.start) & (symbols < self.bad_symbols.stop), self.large

    def lenient(self, slot: int) -> bool:
        """Whether some trouble is expected at this hour."""
        return False

    def _run_charts(self, work: Work) -> None:
        while True:
            scans = self._scans(work)
            hits = [hit for scan in scans if (hit := scan.first_hit())]
            if not hits:
                break
            hit = min(hits, key=lambda hit: hit.row)
            work.restarts.append(hit.row)
            if believed := self.confirmed(hit, work):
                self._open(believed, work)
        for scan in scans:
            scan.keep()

    def _scans(self, work: Work) -> list[Scan]:
        rows, groups, symbols = work.rows, work.groups, work.symbols
        assert self.whole
        if claims := work.claimed.any():
            symbols = np.where(work.claimed, symbols.dtype.type(self.whole.blank), symbols)
        steps = self.whole.aging.take(self.whole.columns(rows.slot, symbols), axis=1)
        if work.restarts:
            steps[:, work.restarts] = RESET
        scans = [Scan(self.whole_sums, rows, Groups.one(len(rows)), steps)]
        if self.own:
            steps = self.own.aging.take(groups.gather(self.own.columns(rows.slot, symbols)), axis=1)
            if claims or work.restarts:
                zeroed = work.claimed.copy()
                zeroed[work.restarts] = True
                steps[:, np.flatnonzero(groups.gather(zeroed))] = RESET
            scans.append(Scan(self.own_sums, rows, groups, steps))
        return scans

    def _open(self, hit: Hit, work: Work) -> None:
        past = self.recent.up_to(work.rows[: hit.row + 1])
        past = past[past.position >= hit.onset_position]
        taken = [each.slot for each in self.open] + [slot for row, slot in work.endings if row > hit.row]
        if len(taken) >= MOST_SEGMENT_INCIDENTS:
            hit = replace(hit, slot=WHOLE)
        elif hit.slot == WHOLE:
            hit = replace(hit, slot=self.culprit(past[~np.isin(past.slot, taken)], hit))
        past = past if hit.slot == WHOLE else past[past.slot == hit.slot]
        hold = self._hold(hit.slot, self._moment(work, hit.row, hit.slot), faint=len(past) >= FAINT_EVENTS)
        incident = Incident(hit, hold=hold, lenient=self.lenient(hit.slot))
        incident.focus = self.focus(hit)
        self._see(incident, past)
        incident.mark_end(int(past.time[-1]))
        spacing = (past.position[-1] - past.position[0]) // len(past)
        incident.longest_absence = max(incident.longest_absence, ABSENT_SPACINGS * int(spacing))
        incident.version = self.version(incident)
        self.open.append(incident)
        work.claimed[hit.row] = True
        self._raise(incident, "firing", work, hit.row)
        self._follow(incident, work, hit.row + 1)

    def _hold(self, slot: int, at: Moment, *, faint: bool) -> int:
        """A faint change is the kind that flaps, so its relapses raise the bar the most."""
        calm = (at.seen - self.ended_seen[slot]) / self.baseline.traffic.inflation
        relapse = calm < RELAPSE_EVENTS and at.time - self.ended_time[slot] < RELAPSE_MS
        factor, most = (4, 64) if faint else (2, 2)
        self.hold[slot] = max(min(factor * self.hold[slot], most), 1) if relapse else 1
        return int(self.hold[slot])

    def _follow(self, incident: Incident, work: Work, start: int) -> None:
        """Claim the incident's rows from `start` on, up to its end."""
        mine = ~work.claimed if incident.slot == WHOLE else work.rows.slot == incident.slot
        withdrawn = self._withdrawal(incident, work, mine, start)
        at = start + np.flatnonzero(mine[start:withdrawn])
        if len(at) and (end := self._claim(incident, work, at)) is not None:
            self._resolve(incident, work, end)
        elif withdrawn is not None:
            self._resolve(incident, work, withdrawn, withdrawn=True)

    def _withdrawal(self, incident: Incident, work: Work, mine: Bools, start: int) -> int | None:
        """A version that no longer serves sends nothing by which its incident could recover."""
        table = self.baseline.table
        if incident.slot == WHOLE or len(table.releases) < 2 or start == len(mine):
            return None
        alike = [table.find(version, table.segments[incident.slot]) for version in table.releases]
        row = incident.withdrawal(mine[start:], np.isin(work.rows.slot[start:], alike))
        return None if row is None else start + row

    def _claim(self, incident: Incident, work: Work, at: Ints) -> int | None:
        """Take these rows into the incident. Returns the row at which it has recovered, if it has."""
        setback, end = self._recovery(incident, work, at)
        at = at if end is None else at[: end + 1]
        work.claimed[at] = True
        rows, seen = work.rows[_run(at)], 0
        critical = None if incident.critical else self._escalation(incident, rows, work.symbols[at])
        for stop in sorted(row for row in {setback, critical} if row is not None):
            self._see(incident, rows[seen : stop + 1])
            seen = stop + 1
            if stop == critical:
                incident.critical = True
                self._raise(incident, "escalated", work, int(at[stop]))
            if stop == setback:
                incident.mark_end(int(rows.time[stop]))
        self._see(incident, rows[seen:])
        return None if end is None else int(at[-1])

    def _see(self, incident: Incident, rows: Rows) -> None:
        if len(rows):
            suspects = np.flatnonzero(self.suspects(rows, incident))
            incident.tally.add(rows, suspects, self.badness(rows)[suspects])
            incident.tally.decisions.add(rows, self.baseline.mix.events > 0)

    def _recovery(self, incident: Incident, work: Work, at: Ints) -> tuple[int | None, int | None]:
        """Among these rows: the last at which some backward chart stood at zero, and the one that ends it."""
        charts = self.whole if incident.slot == WHOLE or not self.own else self.own
        assert charts
        table = charts.back if incident.lenient else charts.home
        steps = table.take(
            charts.columns(work.rows.slot[at], self.recovery_symbols(incident, work, at)), axis=1
        )
        sums = running_sums(steps, Groups.one(len(at)), _carried(incident.recovery, len(steps)))
        incident.recovery, lowest = sums[:, -1].tolist(), sums.min(axis=0)
        recovered = lowest >= incident.hold * FULL
        end = int(recovered.argmax()) if recovered.any() else None
        setbacks = np.flatnonzero(lowest[:end] == 0)
        return int(setbacks[-1]) if len(setbacks) else None, end

    def _escalation(self, incident: Incident, rows: Rows, symbols: Symbols) -> int | None:
        assert self.whole
        at = np.flatnonzero(symbols != self.whole.blank)
        critical = incident.escalation.first_critical(
            rows.time[at],
            rows.slot[at] * (incident.slot == WHOLE and self.own is not None),
            *self.large_events(symbols[at]),
            after_ms=self.rules.critical_after,
            dispersion=self.dispersion,
        )
        return None if critical is None else int(at[critical])

    def _resolve(self, incident: Incident, work: Work, row: int, *, withdrawn: bool = False) -> None:
        at = self._moment(work, row, incident.slot)
        self.open.remove(incident)
        work.endings.append((row, incident.slot))
        self.ended_seen[incident.slot], self.ended_time[incident.slot] = at.seen, at.time
        if withdrawn:
            work.found.append(self._ending(incident, at, "the version has stopped serving", "withdrawn"))
        else:
            work.found.append(self._ending(incident, at, self.recovered, "recovered"))
            work.recovered.append((incident, at.time))

    def _close(self, slots: list[int] | None, why: str, resolution: Resolution) -> list[Finding]:
        """Resolve the incidents of these slots, or all, for a cause other than recovery."""
        closing = [incident for incident in self.open if slots is None or incident.slot in slots]
        self.open = [incident for incident in self.open if incident not in closing]
        self.whole_sums.sums[:] = 0
        return [self._ending(each, self.baseline.now(each.slot), why, resolution) for each in closing]

    def _raise(self, incident: Incident, state: State, work: Work, row: int) -> None:
        work.found.append(
            self._finding(incident, state, self._moment(work, row, incident.slot), new=state == "firing")
        )

    def _finding(self, incident: Incident, state: State, at: Moment, *, new: bool = False) -> Finding:
        facts = wording.figures(incident, self.baseline, self.rules.topic) | self.causes(incident)
        facts |= {"kind": self.kind, "direction": self.direction}
        lasted = "" if new else wording.lasted(incident, at.time)
        detail = self.describe(facts, incident).text(incident, facts, lasted)
        key, onset = (
            f"{self.kind}/{self.direction}/{incident.slot}",
            (incident.onset_position, incident.onset_time),
        )
        return Finding(
            key, state, at, detail, facts, onset, subject(self.rules.name, facts["segment"], facts["version"])
        )

    def _ending(self, incident: Incident, at: Moment, why: str, resolution: Resolution) -> Finding:
        """Its figures leave out the calm events that it took to be sure of the end."""
        incident, end = incident.up_to_end(at.time)
        whole = self._finding(incident, "resolved", at._replace(time=end))
        facts = {**whole.fields, "end": datetime_of(end), "recap": whole.detail}
        detail = f"{why} after {wording.lasted(incident, end)}"
        return replace(whole, at=at, detail=detail, fields=facts, resolution=resolution)

    def _moment(self, work: Work, row: int, slot: int) -> Moment:
        position, later = int(work.rows.position[row]), np.count_nonzero(work.rows.slot[row + 1 :] == slot)
        seen = position + 1 if slot == WHOLE else int(self.baseline.table.seen[slot] - later)
        return Moment(position, int(work.rows.time[row]), seen)


def _carried(sums: list[int] | int, charts: int) -> Ints:
    """A chart that has come into use starts where the others stand."""
    return np.resize(sums, (charts, 1))


def _run(at: Ints) -> Ints | slice:
    """A slice where one will do, since it copies nothing."""
    return slice(at[0], at[-1] + 1) if at[-1] - at[0] + 1 == len(at) else at

"""One kind of trouble, watched for in the whole monitor and in each segment.

1. Every event belongs to at most one incident of the watch, which is said to *claim* it. A segment's
   incident claims that segment's events, and the whole monitor's claims the rest.
2. A claimed event is no evidence for another incident, and a new one restarts the whole monitor's charts.
3. A segment's charts have higher limits than the whole monitor's, so a broad change makes one incident.
   Where the rest of the traffic is clearly normal, the incident is that of the one segment that is not.
4. An incident ends when a sensitive chart, run backwards, reaches its limit. A relapse raises that bar.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from monitors.alert import State
from monitors.alerting.incident import Concern, Incident
from monitors.alerting.tally import Recent
from monitors.alerting.writer import Moment, Raised, Writer
from monitors.columns import WHOLE, Bins, Bools, Groups, Ints, Rows
from monitors.detecting.charts import Charts
from monitors.detecting.cusum import FULL, RESET, Cusums, Hit, Scan, running_sums
from monitors.learning.ranks import NO_BIN
from monitors.learning.traffic import dispersion
from monitors.saved import Saved, Tree
from monitors.strict import UNIT_MS

MOST_SEGMENT_INCIDENTS = 10  # at once; the next is one of the whole monitor
RELAPSE_EVENTS, RELAPSE_MS = 100_000, 3 * UNIT_MS["h"]
SECOND_LOOK = 1000  # events before an onset, in which new bursts are looked for
FAINT_EVENTS = 400  # a change is faint if it took so many to find


@dataclass
class Round:
    """A watch's work on one run of rows."""

    rows: Rows
    groups: Groups
    symbols: Bins
    claimed: Bools
    restarts: list[int] = field(default_factory=list)  # rows at which a chart reached its limit
    endings: list[int] = field(default_factory=list)  # rows at which an incident ended
    raised: list[Raised] = field(default_factory=list)


class Watch(Saved):
    saved = ("whole_sums", "own_sums")
    by_slot = ("hold", "ended_seen", "ended_time")

    def __init__(self, concern: Concern, charts: int, writer: Writer, recent: Recent) -> None:
        self.concern, self.writer, self.normal, self.recent = concern, writer, writer.normal, recent
        self.whole: Charts | None = None  # None while the watch is off
        self.own: Charts | None = None  # None where segments are not watched apart
        self.whole_sums, self.own_sums = Cusums(charts), Cusums(charts)
        self.whole_sums.grow(1)
        self.hold = np.zeros(0, np.int64)  # of the slot's last incident
        self.ended_seen = np.zeros(0, np.int64)  # the slot's count of events at the end of that...
        self.ended_time = np.zeros(0, np.int64)  # ...and the time
        self.open: list[Incident] = []
        self.on_recovery: Callable[[Incident, Concern, int], None] = lambda incident, concern, time: None

    def state(self) -> Tree:
        return super().state() | {"open": [incident.state() for incident in self.open]}

    def restore(self, tree: Tree) -> None:
        super().restore(tree)
        self.open = [Incident.restored(incident) for incident in tree["open"]]

    def parts(self) -> list[Saved]:
        return [self.own_sums]  # the whole monitor's have one row

    def judge(self, rows: Rows, groups: Groups, symbols: Bins, alarms: list[Hit] | None = None) -> Round:
        """`alarms` are another detector's, which stand in for the charts' own."""
        work = Round(rows, groups, symbols, np.zeros(len(rows), bool))
        for incident in list(self.open):
            self._follow(incident, work, 0)
        if alarms is None and not self._at_rest(symbols):
            self._run_charts(work)
        for hit in alarms or []:
            if not work.claimed[hit.row]:
                self._open(hit, work)
        return work

    def close(self, slots: list[int] | None, at: Callable[[int], Moment], why: str) -> list[Raised]:
        """Resolve the incidents of these slots, or all, for a cause other than recovery."""
        closing = [incident for incident in self.open if slots is None or incident.slot in slots]
        self.open = [incident for incident in self.open if incident not in closing]
        self.whole_sums.sums[:] = 0
        return [self.writer.about(i, self.concern, "resolved", at(i.slot), why) for i in closing]

    def _at_rest(self, symbols: Bins) -> bool:
        """Whether the charts are at zero with nothing to raise them, as those of rare failures mostly are."""
        if self.concern.kind == "drift" or self.whole_sums.sums.any() or self.own_sums.sums.any():
            return False
        return not (symbols == self.concern.bad_symbols.start).any()

    def _run_charts(self, work: Round) -> None:
        while True:
            scans = self._scans(work)
            hits = [hit for scan in scans if (hit := scan.first_hit())]
            if not hits:
                break
            hit = min(hits, key=lambda hit: hit.row)
            work.restarts.append(hit.row)
            if self.concern.kind != "drift" or self._stands(hit, work):
                self._open(hit, work)
        for scan in scans:
            scan.keep()

    def _scans(self, work: Round) -> list[Scan]:
        rows, groups, symbols = work.rows, work.groups, work.symbols
        assert self.whole
        if claims := work.claimed.any():
            symbols = np.where(work.claimed, np.uint8(self.whole.blank), symbols)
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

    def _stands(self, hit: Hit, work: Round) -> bool:
        """If traffic has turned bursty since it was last measured, its evidence is worth that much less."""
        assert self.whole
        past = self.recent.up_to(work.rows[: hit.row + 1])
        past = past[past.bin != NO_BIN]
        burstier = dispersion(past.bin[past.position < hit.onset_position][-SECOND_LOOK:])
        burstier /= self.normal.traffic.dispersion
        if burstier < 4:
            return True
        past = past if hit.slot == WHOLE else past[past.slot == hit.slot]
        steps = self.whole.forward.take(self.whole.columns(past.slot, past.bin), axis=1)
        sums = running_sums(steps, Groups.one(len(past)), np.zeros((len(steps), 1), np.int64))
        return bool(sums[:, -1].max() >= burstier * FULL)

    def _open(self, hit: Hit, work: Round) -> None:
        past = self.recent.up_to(work.rows[: hit.row + 1])
        past = past[past.position >= hit.onset_position]
        if len(self.open) + sum(row > hit.row for row in work.endings) >= MOST_SEGMENT_INCIDENTS:
            hit = replace(hit, slot=WHOLE)
        elif hit.slot == WHOLE and self.own and self.concern.kind == "drift":
            hit = replace(hit, slot=self._culprit(past, int(work.rows.slot[hit.row])))
        past = past if hit.slot == WHOLE else past[past.slot == hit.slot]
        hold = self._hold(hit.slot, self._moment(work, hit.row, hit.slot), faint=len(past) >= FAINT_EVENTS)
        lenient = self.normal.cycles.allows(hit.slot, rising=self.concern.rising)
        incident = Incident(hit, hold=hold, lenient=lenient)
        incident.see(past, self.concern, self.normal.references)
        self.open.append(incident)
        work.claimed[hit.row] = True
        self._raise(incident, "firing", work, hit.row)
        self._follow(incident, work, hit.row + 1)

    def _hold(self, slot: int, at: Moment, *, faint: bool) -> int:
        """A faint change is the kind that flaps, so its relapses raise the bar the most."""
        calm = (at.seen - self.ended_seen[slot]) / self.normal.traffic.inflation
        relapse = calm < RELAPSE_EVENTS and at.time - self.ended_time[slot] < RELAPSE_MS
        factor, most = (4, 64) if faint else (2, 4)
        self.hold[slot] = max(min(factor * self.hold[slot], most), 1) if relapse else 1
        return int(self.hold[slot])

    def _culprit(self, past: Rows, slot: int) -> int:
        """The slot, if its events make the whole monitor's case and the others' speak against it."""
        assert self.whole
        steps = self.whole.forward.take(self.whole.columns(past.slot, past.bin), axis=1)
        own, others = steps[:, past.slot == slot].sum(axis=1), steps[:, past.slot != slot].sum(axis=1)
        chart = own.argmax()
        return slot if own[chart] >= FULL and others[chart] <= -FULL // 4 else WHOLE

    def _follow(self, incident: Incident, work: Round, start: int) -> None:
        """Claim the incident's rows from `start` on, up to its end."""
        mine = ~work.claimed if incident.slot == WHOLE else work.rows.slot == incident.slot
        at = start + np.flatnonzero(mine[start:])
        if not len(at):
            return
        end = self._recovery(incident, work, at)
        at = at if end is None else at[: end + 1]
        work.claimed[at] = True
        rows, references = work.rows[_run(at)], self.normal.references
        if not incident.critical and (grave := self._grave(incident, rows, work.symbols[at])) is not None:
            incident.see(rows[: grave + 1], self.concern, references)
            incident.critical, rows = True, rows[grave + 1 :]
            self._raise(incident, "escalated", work, int(at[grave]))
        incident.see(rows, self.concern, references)
        if end is not None:
            self._resolve(incident, work, int(at[-1]))

    def _recovery(self, incident: Incident, work: Round, at: Ints) -> int | None:
        charts = self.whole if incident.slot == WHOLE or not self.own else self.own
        assert charts
        table = charts.back if incident.lenient else charts.home
        steps = table.take(charts.columns(work.rows.slot[at], work.symbols[at]), axis=1)
        (sums,) = running_sums(steps, Groups.one(len(at)), np.array([[incident.recovery]]))
        incident.recovery, recovered = int(sums[-1]), sums >= incident.hold * FULL
        return int(recovered.argmax()) if recovered.any() else None

    def _grave(self, incident: Incident, rows: Rows, symbols: Bins) -> int | None:
        assert self.whole
        at = np.flatnonzero(symbols != self.whole.blank)
        bad, symbols = self.concern.bad_symbols, symbols[at]
        grave = incident.gravity.first_grave(
            rows.time[at],
            rows.slot[at] * (incident.slot == WHOLE and self.own is not None),
            (symbols >= bad.start) & (symbols < bad.stop),
            share=self.concern.large,
            after_ms=self.writer.rules.critical_after,
            dispersion=1 if self.concern.kind == "invalid_rate" else self.normal.traffic.dispersion,
        )
        return None if grave is None else int(at[grave])

    def _resolve(self, incident: Incident, work: Round, row: int) -> None:
        at = self._moment(work, row, incident.slot)
        self.open.remove(incident)
        work.endings.append(row)
        self.ended_seen[incident.slot], self.ended_time[incident.slot] = at.seen, at.time
        self._raise(incident, "resolved", work, row)
        self.on_recovery(incident, self.concern, at.time)

    def _raise(self, incident: Incident, state: State, work: Round, row: int) -> None:
        work.raised.append(
            self.writer.about(incident, self.concern, state, self._moment(work, row, incident.slot))
        )

    def _moment(self, work: Round, row: int, slot: int) -> Moment:
        position, later = int(work.rows.position[row]), np.count_nonzero(work.rows.slot[row + 1 :] == slot)
        seen = position + 1 if slot == WHOLE else int(self.normal.roster.seen[slot] - later)
        return Moment(position, int(work.rows.time[row]), seen)


def _run(at: Ints) -> Ints | slice:
    """A slice where one will do, since it copies nothing."""
    return slice(at[0], at[-1] + 1) if at[-1] - at[0] + 1 == len(at) else at

"""Whether a version that has no reference yet gives nothing but one score. A constant is no reference.

Slow repeats may be a health probe on a quiet night, so they count only once they have lasted a day, and never
page. Fast ones page if the monitor has known real traffic.
"""

import numpy as np

from monitors.alert import State
from monitors.baseline.baseline import Baseline
from monitors.baseline.copies import IDLE_GAPS
from monitors.baseline.repeats import same
from monitors.events import NO_TIME
from monitors.incidents.wording import Facts, examples
from monitors.ledger import Finding, Ledger, Moment
from monitors.saved import Saved, Tree, keys
from monitors.settings import Rules
from monitors.signals.versions import VersionSignal, moment
from monitors.statistics.rows import Rows
from monitors.strict import UNIT_MS
from monitors.words import subject

SHORTEST, TIMES_EARLIER = 300, 20  # repeats on end: so many, and so many times the longest before them
FAST_MS, DAY = 2000, UNIT_MS["d"]


class Streak(Saved):
    saved = keys("score", "length", "longest", "first", "onset", "severity")

    def __init__(self, first: tuple[int, int] = (0, NO_TIME)) -> None:
        self.score = np.full(1, np.nan, np.float32)
        self.length = self.longest = 0  # of the present streak, and of those before it
        self.first, self.onset = (
            list(first),
            list(first),
        )  # position and time: the version's, and the streak's
        self.severity = ""  # of its incident, while there is one


class Constant(VersionSignal):
    name, kind = "constant", "stuck"
    saved = VersionSignal.saved | keys("settled")

    def __init__(self, rules: Rules, baseline: Baseline, ledger: Ledger) -> None:
        super().__init__(rules, baseline, ledger)
        self.settled: list[str] = []  # the versions that have references
        self.streaks: dict[str, Streak] = {}

    def state(self) -> Tree:
        return super().state() | {
            "streaks": {version: each.state() for version, each in self.streaks.items()}
        }

    def restore(self, tree: Tree) -> None:
        super().restore(tree)
        for version, streak in tree["streaks"].items():
            self.streaks.setdefault(version, Streak()).restore(streak)

    def watched(self) -> list[str]:
        return [version for version in self.baseline.table.releases if version not in self.settled]

    def review(self) -> list[Finding]:
        before = self.settled
        self.settled = sorted(v for v in self.learned() if v in before or self.key(v) not in self.ledger.open)
        if self.settled != before:
            self.tune()
        return []

    def rebaseline(self, slots: list[int] | None) -> list[Finding]:
        if slots is None:
            self.settled = []
        return super().rebaseline(slots)

    def drop(self, version: str) -> None:
        self.streaks.pop(version, None)

    def follow(self, version: str, rows: Rows) -> list[Finding]:
        streak, found = self.streaks.setdefault(version, Streak(moment(rows, 0)[:2])), []
        changed = ~same(rows.score, np.concatenate((streak.score, rows.score[:-1])))
        starts = np.maximum.accumulate(np.where(changed, np.arange(len(rows)), -streak.length))
        lengths = np.arange(len(rows)) - starts + 1
        ended = np.r_[streak.length, lengths[:-1]] * changed
        longest = np.maximum(np.maximum.accumulate(ended), streak.longest)
        limits = np.maximum(TIMES_EARLIER * longest, SHORTEST)
        for row in np.flatnonzero((lengths % limits == 0) | (ended >= SHORTEST)).tolist():
            at = moment(rows, row)
            streak.onset = list(moment(rows, starts[row])[:2]) if starts[row] >= 0 else streak.onset
            if changed[row]:
                streak.severity = ""
                found.append(self.resolved(version, at, "outputs vary again", "recovered"))
            elif streak.severity != "critical" and (severity := self._severity(streak, at)) not in (
                "",
                streak.severity,
            ):
                streak.severity = severity
                found.append(self._stuck(version, streak, rows[row : row + 1], int(lengths[row])))
        streak.onset = list(moment(rows, starts[-1])[:2]) if starts[-1] >= 0 else streak.onset
        streak.score, streak.length, streak.longest = (
            rows.score[-1:].copy(),
            int(lengths[-1]),
            int(longest[-1]),
        )
        return found

    def _severity(self, streak: Streak, at: Moment) -> str:
        (position, time), references = streak.onset, self.baseline.references
        if time == NO_TIME:
            return "warning"
        known = references.gap_ms[references.count > 0]
        earlier = (
            (time - streak.first[1]) / max(position - streak.first[0], SHORTEST)
            if streak.first[1] != NO_TIME
            else 0
        )
        usual_gap, lasted = known.min() if len(known) else earlier, at.time - time
        if lasted / (at.position - position) >= max(IDLE_GAPS * usual_gap, FAST_MS):
            return "warning" if lasted >= DAY else ""
        return (
            "critical"
            if streak.severity and len(known) and lasted >= self.rules.critical_after
            else "warning"
        )

    def _stuck(self, version: str, streak: Streak, last: Rows, length: int) -> Finding:
        detail = (
            f"outputs have been stuck at a score of {last.score[0]:.4g} for {length:,} events, so there is "
            "no reference yet; check for a frozen input, cache or model, unless these are health probes"
        )
        fields: Facts = {
            "kind": self.kind,
            "severity": streak.severity,
            "segment": {},
            "version": version or None,
        }
        fields |= {"events": length, "examples": examples(last, self.rules.topic)}
        state: State = "escalated" if streak.severity == "critical" else "firing"
        onset, about = (streak.onset[0], streak.onset[1]), subject(self.rules.name, {}, version)
        return Finding(self.key(version), state, moment(last, 0), detail, fields, onset, about)

"""Whether a new model version scores as the one before it did."""

from itertools import pairwise

import numpy as np
from scipy.special import ndtri

from monitors.baseline.baseline import Baseline, Run
from monitors.events import NO_TIME
from monitors.ledger import Finding, Ledger, Moment
from monitors.saved import keys
from monitors.settings import Rules
from monitors.signal import Signal
from monitors.statistics.fit import MEDIAN
from monitors.statistics.ranks import CUTS, TWENTIETH
from monitors.statistics.rows import Ints
from monitors.strict import UNIT_MS
from monitors.words import percent

OPEN_MS = UNIT_MS["d"]  # for which a warning stays open


class Release(Signal):
    name = "release"
    saved = keys("compared", "time")

    def __init__(self, rules: Rules, baseline: Baseline, ledger: Ledger) -> None:
        super().__init__(rules, baseline, ledger)
        self.compared: list[str] = []  # versions
        self.time = NO_TIME  # of the last warning

    def update(self, run: Run) -> list[Finding]:
        if self.name not in self.ledger.open or self.time == NO_TIME:
            return []
        late = run.rows[int(np.searchsorted(run.rows.time, self.time + OPEN_MS)) :]
        if not len(late):
            return []
        at = Moment(int(late.position[0]), int(late.time[0]), int(late.position[0]) + 1)
        return [Finding(self.name, "resolved", at, "the release has served for a day, and counts as normal")]

    def rebaseline(self, slots: list[int] | None) -> list[Finding]:
        if slots is None:
            self.compared = list(self.baseline.table.releases)
        return []

    def review(self) -> list[Finding]:
        table, counts = self.baseline.table, self.baseline.references.count
        self.compared = [version for version in self.compared if version in table.releases]
        if not set(table.releases[1:]) - set(self.compared):
            return []
        learned: dict[str, list[int]] = {version: [] for version in table.releases}
        for slot in np.flatnonzero(counts).tolist():
            learned[table.versions[slot]].append(slot)
        found = []
        for old, new in pairwise(version for version, slots in learned.items() if slots):
            pairs = np.array([(table.find(old, table.segments[slot]), slot) for slot in learned[new]])
            pairs = pairs[np.isin(pairs[:, 0], learned[old])]
            if new not in self.compared and 2 * counts[pairs[:, 1]].sum() >= self.rules.reference.events:
                self.compared.append(new)
                found += self._compare(old, new, pairs)
        return found

    def _compare(self, old: str, new: str, pairs: Ints) -> list[Finding]:
        """Warn where the new version's scores would have been a drift of the old one's."""
        references, independent = self.baseline.references, self.baseline.independent_events()
        before, after = pairs.T
        weights, cuts = references.count[after] / references.count[after].sum(), references.cuts
        shares = [np.interp(cuts[b], cuts[a], CUTS) for b, a in pairs]
        below = np.average(shares, axis=0, weights=weights)
        inner = slice(TWENTIETH - 1, len(CUTS) - TWENTIETH + 1)
        error = 2.1 * np.sqrt((weights**2 * (1 / independent[before] + 1 / independent[after])).sum())
        if np.abs(ndtri(below) - ndtri(CUTS))[inner].max() < self.rules.tolerances[1] + 3 * error:
            return []
        was, now = (np.average(references.quantiles[slots, MEDIAN], weights=weights) for slots in pairs.T)
        rate, at, warm_up = float(below[TWENTIETH - 1]), self.baseline.now(), self.baseline.warm_up
        detail = (
            f"version {new} scores differently from {old}, with a median of {now:.4g} against {was:.4g} "
            f"and {percent(round(rate, 2))} of events in the lowest 5% of {old}; check that this was meant, "
            "since it now counts as normal"
        )
        fields = {"kind": "release", "severity": "warning", "version": new}
        figures = {"flag_rate": round(rate, 3), "expected_flag_rate": 0.05}
        onset = int(warm_up.first_time[after].min()) if warm_up.timed[after].all() else NO_TIME
        self.time = at.time
        return [
            Finding(self.name, "resolved", at, f"version {new} has followed the release"),
            Finding(self.name, "firing", at, detail, {**fields, **figures}, onset=(at.position, onset)),
        ]

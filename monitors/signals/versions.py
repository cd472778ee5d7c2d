"""What the signals share that follow each model version through its first events."""

import numpy as np

from monitors.alert import Resolution
from monitors.baseline.baseline import Baseline, Run
from monitors.ledger import Finding, Ledger, Moment
from monitors.saved import keys
from monitors.settings import Rules
from monitors.signal import Signal
from monitors.statistics.rows import Rows

AWAY_EVENTS, AWAY_GAPS = 1000, 30  # a version has stopped serving once both have passed without it


class VersionSignal(Signal):
    """Has at most one incident for each version, which ends if that version stops serving."""

    saved = keys("presence")
    kind: str

    def __init__(self, rules: Rules, baseline: Baseline, ledger: Ledger) -> None:
        super().__init__(rules, baseline, ledger)
        self.presence: dict[str, list[int]] = {}  # by version: its first position, its last, and its events
        self._versions: list[str] = []
        self._places = np.zeros(0, np.int64)  # by slot, its version's place in that list, or -1

    def watched(self) -> list[str]:
        """The versions to follow until the next boundary."""
        raise NotImplementedError

    def follow(self, version: str, rows: Rows) -> list[Finding]:
        raise NotImplementedError

    def drop(self, version: str) -> None:
        """Forget a version's events so far."""
        raise NotImplementedError

    def key(self, version: str) -> str:
        return f"{self.name}/{version}"

    def resolved(self, version: str, at: Moment, detail: str, resolution: Resolution) -> Finding:
        return Finding(self.key(version), "resolved", at, detail, {"kind": self.kind}, resolution=resolution)

    def learned(self) -> set[str]:
        """The versions that have a reference."""
        return {self.baseline.table.versions[slot] for slot in np.flatnonzero(self.baseline.references.count)}

    def tune(self) -> None:
        self._versions = self.watched() if self.baseline.scored else []
        places = {version: place for place, version in enumerate(self._versions)}
        self._places = np.array(
            [-1, *(places.get(version, -1) for version in self.baseline.table.versions[1:])]
        )
        for version in self.presence.keys() - places.keys():
            del self.presence[version]
            self.drop(version)

    def update(self, run: Run) -> list[Finding]:
        if not self._versions:
            return []
        places, found = self._places.take(run.rows.slot), []
        for place, version in enumerate(self._versions):
            rows = run.rows[places == place]
            if len(rows) or version in self.presence:
                found += self._stints(version, rows, run)
        return found

    def rebaseline(self, slots: list[int] | None) -> list[Finding]:
        versions = sorted(self.presence) if slots is None else []
        for version in versions:
            self.drop(version)
        return [self.resolved(each, self.baseline.now(), "rebaselined", "rebaselined") for each in versions]

    def busy_slots(self) -> list[int]:
        table = self.baseline.table
        return [slot for slot in table.in_use() if self.key(table.versions[slot]) in self.ledger.open]

    def _stints(self, version: str, rows: Rows, run: Run) -> list[Finding]:
        """Follow the version's rows, beginning again after each time that it has been away."""
        start, stop = int(run.rows.position[0]), int(run.rows.position[-1]) + 1
        first, last, count = self.presence.get(version) or (int(rows.position[0]),) * 2 + (0,)
        positions, counts = np.r_[last, rows.position], count + np.arange(len(rows) + 1)
        self.presence[version] = [first, int(positions[-1]), int(counts[-1])]
        deadlines = positions + np.maximum(AWAY_GAPS * (positions - first) // counts.clip(1), AWAY_EVENTS)
        found, done = [], 0
        for away in np.flatnonzero((start <= deadlines) & (deadlines < np.r_[rows.position, stop])).tolist():
            found += self.follow(version, rows[done:away]) if away > done else []
            at, detail = moment(run.rows, deadlines[away] - start), f"version {version} has stopped serving"
            found.append(self.resolved(version, at, detail, "withdrawn"))
            self.drop(version)
            done = away
        return found + (self.follow(version, rows[done:]) if len(rows) > done else [])


def moment(rows: Rows, row: int) -> Moment:
    return Moment(int(rows.position[row]), int(rows.time[row]), int(rows.position[row]) + 1)

"""Whether a new model version scores as the one before it does.

A version is on *trial* from its first event: its scores are ranked in the references of the *incumbent*, the
newest version that has been accepted. It is accepted once enough of them look alike, or a day after the
warning that they do not. A release never pages for its scores alone, since a new logit scale may be meant.
"""

import numpy as np

from monitors.baseline.baseline import Baseline
from monitors.baseline.likeness import clearly_more, tail_inflation
from monitors.events import NO_TIME
from monitors.ledger import Finding, Ledger
from monitors.saved import Saved, Tree, keys
from monitors.settings import Rules
from monitors.signals.versions import VersionSignal, moment
from monitors.statistics.fit import MEDIAN
from monitors.statistics.ranks import BINS, CUTS, TWENTIETH, noise_at, rank
from monitors.statistics.rows import WHOLE, Bins, Ints, Rows
from monitors.strict import UNIT_MS
from monitors.words import percent

OPEN_MS = UNIT_MS["d"]
FIRST_LOOK, LOOK_EVERY, LONGEST_TRIAL = 200, 100, 5000  # events of the version


class VersionTrial(Saved):
    saved = keys("onset", "bins", "scores", "incumbents", "warned")

    def __init__(self, onset: tuple[int, int] = (0, NO_TIME)) -> None:
        self.onset = list(onset)  # position and time
        self.bins = np.zeros(0, np.uint8)
        self.scores = np.zeros(0, np.float32)  # the latest...
        self.incumbents = np.zeros(0, np.int64)  # ...and the slots that they were ranked in
        self.warned: int | None = None  # the time of its warning

    def add(self, rows: Rows, bins: Bins, incumbents: Ints) -> None:
        self.bins = np.concatenate((self.bins, bins))
        self.scores = np.concatenate((self.scores, rows.score))[-FIRST_LOOK:]
        self.incumbents = np.concatenate((self.incumbents, incumbents))[-FIRST_LOOK:]


class Release(VersionSignal):
    name = kind = "release"
    saved = VersionSignal.saved | keys("accepted", "newly_accepted")

    def __init__(self, rules: Rules, baseline: Baseline, ledger: Ledger) -> None:
        super().__init__(rules, baseline, ledger)
        self.accepted: list[str] = []
        self.newly_accepted: list[str] = []  # they join the others at the next boundary
        self.trials: dict[str, VersionTrial] = {}
        self._length = max(min(rules.reference.events, LONGEST_TRIAL) // LOOK_EVERY * LOOK_EVERY, FIRST_LOOK)
        self._incumbents = np.zeros(0, np.int64)  # by slot, the one that it is compared with, or WHOLE

    def state(self) -> Tree:
        return super().state() | {
            "trials": {version: trial.state() for version, trial in self.trials.items()}
        }

    def restore(self, tree: Tree) -> None:
        super().restore(tree)
        for version, trial in tree["trials"].items():
            self.trials.setdefault(version, VersionTrial()).restore(trial)

    def watched(self) -> list[str]:
        return [v for v in self.baseline.table.releases if v not in self.accepted] if self.accepted else []

    def drop(self, version: str) -> None:
        self.trials.pop(version, None)

    def tune(self) -> None:
        super().tune()
        table, learned = self.baseline.table, np.flatnonzero(self.baseline.references.count).tolist()
        age = {version: place for place, version in enumerate(table.releases) if version in self.accepted}
        accepted = sorted(
            (age[table.versions[slot]], slot) for slot in learned if table.versions[slot] in age
        )
        newest = {table.segments[slot]: slot for _, slot in accepted}
        self._incumbents = np.array([newest.get(segment, WHOLE) for segment in table.segments])

    def review(self) -> list[Finding]:
        """With no incumbent, the first versions to have references are accepted as they are."""
        table, learned = self.baseline.table, self.learned()
        accepted = {*self.accepted, *self.newly_accepted} & set(table.releases)
        unopposed = (
            set() if accepted & learned else {v for v in learned if self.key(v) not in self.ledger.open}
        )
        before, self.accepted, self.newly_accepted = self.accepted, sorted(accepted | unopposed), []
        if self.accepted != before:
            self.tune()
        return []

    def rebaseline(self, slots: list[int] | None) -> list[Finding]:
        if slots is None:
            self.accepted, self.newly_accepted = sorted(self.baseline.table.releases), []
        return super().rebaseline(slots)

    def follow(self, version: str, rows: Rows) -> list[Finding]:
        if version in self.newly_accepted:
            return []
        trial = self.trials.setdefault(version, VersionTrial((int(rows.position[0]), int(rows.time[0]))))
        found = self._try(version, trial, rows) if trial.warned is None else []
        if trial.warned is None or trial.warned == NO_TIME or rows.time[-1] < trial.warned + OPEN_MS:
            return found
        self.newly_accepted.append(version)
        at = moment(rows, int(np.searchsorted(rows.time, trial.warned + OPEN_MS)))
        detail = f"version {version} has served for a day, and counts as normal"
        return [*found, self.resolved(version, at, detail, "accepted")]

    def _try(self, version: str, trial: VersionTrial, rows: Rows) -> list[Finding]:
        rows = rows[self._incumbents.take(rows.slot) != WHOLE]
        references = self.baseline.references
        while len(rows):
            count = max(FIRST_LOOK - len(trial.bins), LOOK_EVERY - len(trial.bins) % LOOK_EVERY)
            part, rows = rows[:count], rows[count:]
            slots = self._incumbents.take(part.slot)
            trial.add(
                part,
                rank(part.score, noise_at(part.position), slots, references.cuts, references.distinct),
                slots,
            )
            if len(part) == count and self._differs(trial.bins):
                trial.warned = int(part.time[-1])
                return [self._warning(version, trial, part)]
            if len(trial.bins) >= self._length:
                self.newly_accepted.append(version)
                break
        return []

    def _differs(self, bins: Bins) -> bool:
        """Real traffic swings most in the middle of its range, so until the last look only the ends count."""
        traffic, last = self.baseline.traffic, len(bins) >= self._length
        lengths = {min(FIRST_LOOK << doubled, len(bins)) for doubled in range(6)}
        for length, rising in ((length, rising) for length in lengths for rising in (False, True)):
            counts, whole = np.bincount(bins[-length:], minlength=BINS), last and length == len(bins)
            tails = (counts[::-1] if rising else counts).cumsum()[
                : BINS // 2 if whole else TWENTIETH
            ] / length
            inflation = traffic.inflation if whole else tail_inflation(traffic, rising=rising)
            events = 1 / (1 / length + 1 / self._length) / inflation  # the references have their error too
            usual = np.maximum(traffic.swing[int(rising)], CUTS)[: len(tails)]
            if clearly_more(tails, usual, tolerance=self.rules.tolerances[1], events=events):
                return True
        return False

    def _warning(self, version: str, trial: VersionTrial, rows: Rows) -> Finding:
        old = self.baseline.table.versions[np.bincount(trial.incumbents).argmax()] or "the one before"
        was = self.baseline.references.quantiles[trial.incumbents, MEDIAN].mean(dtype=np.float64)
        now, rate = np.median(trial.scores.astype(np.float64)), float(np.mean(trial.bins < TWENTIETH))
        detail = (
            f"version {version} scores differently from {old}, with a median of {now:.4g} "
            f"against {was:.4g} and {percent(round(rate, 2))} of events in the lowest 5% of {old}; "
            "check that this was meant, since it will count as normal"
        )
        fields = {"kind": self.kind, "severity": "warning", "version": version, "events": len(trial.bins)}
        fields |= {"flag_rate": round(rate, 3), "expected_flag_rate": 0.05}
        return Finding(
            self.key(version), "firing", moment(rows, -1), detail, fields, (trial.onset[0], trial.onset[1])
        )

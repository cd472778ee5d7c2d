"""river's drift detectors, in place of the charts that raise `drift`.

Their state is private, so it is never saved. A detector is always what a new one becomes when fed the
saved history, and is rebuilt from the later half whenever that is full: a restart changes no alert.
"""

from typing import Any

import numpy as np

from monitors.baseline.references import References
from monitors.saved import Saved, Tree, keys
from monitors.settings import Adwin, Cusum, PageHinkley
from monitors.statistics.cusum import Hit
from monitors.statistics.fit import score_at
from monitors.statistics.ranks import NO_BIN, NOISE_BITS, noise
from monitors.statistics.rows import WHOLE, Floats, Rows

HISTORY = 20_000
PRIMING = 2000  # draws from the reference, so that a change at the very first event is one


class RiverDetector(Saved):
    saved = keys("values", "positions", "times", "primed")

    def __init__(self, settings: Cusum | Adwin | PageHinkley, references: References) -> None:
        self.settings, self.references = settings, references
        self.reset()

    def reset(self) -> None:
        self.values = np.zeros(0)  # standardised scores since the last change
        self.positions, self.times = np.zeros(0, np.int64), np.zeros(0, np.int64)
        self.primed = False
        self._detector: Any = None

    def restore(self, tree: Tree) -> None:
        self.reset()
        if not isinstance(self.settings, Cusum):
            super().restore(tree)

    def alarms(self, rows: Rows) -> dict[bool, list[Hit]]:
        """The changes in these rows, by whether scores rose; empty if no river detector is in use."""
        if isinstance(self.settings, Cusum):
            return {}
        alarms: dict[bool, list[Hit]] = {False: [], True: []}
        at = np.flatnonzero(rows.bin != NO_BIN)
        if len(at) and not self.primed:
            self._prime(rows[at[:1]])
        while len(at):
            part = at[: HISTORY - len(self.values)]
            fed, changed = self._feed(rows[part])
            if changed and (change := self._change(int(part[fed - 1]))):
                alarms[change[0]].append(change[1])
            if changed or len(self.values) == HISTORY:
                self._keep_last(0 if changed else HISTORY // 2)
            at = at[fed:]
        return alarms

    def _prime(self, first: Rows) -> None:
        draws = first[np.zeros(PRIMING, np.int64)]
        shares = noise(0, PRIMING)[None] / 2**NOISE_BITS
        draws.score = score_at(self.references.quantiles[first.slot], shares)[0]
        self._record(draws, self.references.standardised(draws))
        self.primed = True

    def _feed(self, rows: Rows) -> tuple[int, bool]:
        """Feed rows up to the first change. Returns their number, and whether there was one."""
        detector, values, fed = self._rebuilt(), self.references.standardised(rows), 0
        for value in values.tolist():
            detector.update(value)
            fed += 1
            if detector.drift_detected:
                break
        self._record(rows[:fed], values[:fed])
        return fed, detector.drift_detected

    def _rebuilt(self) -> Any:
        if self._detector is None:
            from river import drift

            kind = drift.ADWIN if isinstance(self.settings, Adwin) else drift.PageHinkley
            self._detector = kind(**self.settings.model_dump(exclude={"kind"}))
            for value in self.values.tolist():
                self._detector.update(value)
        return self._detector

    def _record(self, rows: Rows, values: Floats) -> None:
        self.values = np.concatenate((self.values, values))
        self.positions = np.concatenate((self.positions, rows.position))
        self.times = np.concatenate((self.times, rows.time))

    def _keep_last(self, count: int) -> None:
        kept = slice(len(self.values) - count, None)
        self.values, self.positions, self.times = self.values[kept], self.positions[kept], self.times[kept]
        self._detector = None

    def _change(self, row: int) -> tuple[bool, Hit] | None:
        """river says only that the mean has moved. The best split of the history says when, and which way."""
        values, size = self.values, len(self.values)
        if size < 2:
            return None
        before = np.arange(1, size)
        totals = (values - values.mean()).cumsum()[:-1]
        onset = 1 + int((totals**2 / (before * (size - before))).argmax())
        was, now = values[:onset].mean(), values[onset:].mean()
        if abs(now) < abs(now - was) / 2 or (now > 0) != (now > was):  # a move back toward the reference
            return None
        return bool(now > 0), Hit(row, WHOLE, int(self.positions[onset]), int(self.times[onset]))

"""Each event's threshold. None of these ever feeds the detector, which would then miss a slow ramp."""

from typing import Any

import numpy as np

from monitors.baseline.references import References
from monitors.saved import Saved, Tree, keys, padded
from monitors.settings import QuantileThreshold, RollingThreshold, Rules
from monitors.statistics.fit import score_at, share_below
from monitors.statistics.rows import WHOLE, Floats, Groups, Ints, Scores

MOST_EVENTS = 50_000  # that refine a quantile
HELD_EPOCHS = 2  # after its own, that must pass with no incident before an epoch refines anything


class Thresholds(Saved):
    """What every kind of threshold offers."""

    def __init__(self, references: References) -> None:
        self.references = references
        self.values = np.zeros(0, np.float32)  # by slot; NaN where there is none yet
        self.expected = np.zeros(0)  # by slot, the flag rate of normal traffic; NaN where unknown

    def refresh(self) -> None:
        """Follow a change in the references."""
        raise NotImplementedError

    def apply(self, scores: Scores, slot: Ints, groups: Groups) -> Scores:
        return groups.each(self.values) if len(groups.slots) == 1 else self.values.take(slot)

    def end_epoch(self, *, troubled: bool) -> None:
        pass

    def _where_known(self, values: Any) -> Floats:
        return np.where(self.references.count > 0, values, np.nan)


class Fixed(Thresholds):
    def __init__(self, value: float, references: References) -> None:
        super().__init__(references)
        self.value = value

    def refresh(self) -> None:
        self.values = np.full(len(self.references.count), np.clip(self.value, -3e38, 3e38), np.float32)
        self.expected = self._where_known(share_below(self.references.quantiles, self.values))
        self.values[WHOLE] = np.nan


class Quantile(Thresholds):
    """The reference's quantile, refined on later clean traffic, within two standard errors.

    Three *knots* mark that range and its middle. The share of clean events below each says where the
    quantile really is.
    """

    saved = keys("rate")
    by_slot = keys("accepted", "held")

    def __init__(self, rule: QuantileThreshold, references: References) -> None:
        super().__init__(references)
        self.rate = rule.rate
        self.accepted = np.zeros((0, 4), np.int32)  # events below the first knot, ..., above the last
        self.held = np.zeros((0, 1 + HELD_EPOCHS, 4), np.int32)  # the same for recent epochs, latest first
        self._knots = np.zeros((0, 3), np.float32)
        self._basis = np.zeros(0, np.int64)  # how many events each slot's value was worked out from
        self._learning = np.zeros(0, bool)

    def restore(self, tree: Tree) -> None:
        if tree.get("rate") == self.rate:
            super().restore(tree)

    def refresh(self) -> None:
        references, size = self.references, len(self.references.count)
        basis = references.count + self.accepted.sum(axis=1)
        changed = np.flatnonzero(padded(self._basis, size) != basis)
        self._basis, self._knots = basis, padded(self._knots, size)
        self.values, self.expected = padded(self.values, size), padded(self.expected, size)
        if len(changed):
            self._solve(changed)
        self.values[basis == 0] = self.expected[basis == 0] = np.nan
        self._learning = references.complete & (references.tie_share < self.rate / 5) & (basis < MOST_EVENTS)

    def _solve(self, slots: Ints) -> None:
        quantiles, count = self.references.quantiles[slots], self.references.count[slots, None]
        error = np.sqrt(self.rate * (1 - self.rate) / np.maximum(self.references.distinct[slots], 1))
        self._knots[slots] = knots = score_at(quantiles, self.rate + error[:, None] * [-2, 0, 2])
        shares = np.stack([share_below(quantiles, knot) for knot in knots.T], axis=1)
        later = self.accepted[slots].cumsum(axis=1)
        refined = later[:, -1] > 0
        shares = (shares * count + later[:, :-1]) / np.maximum(count + later[:, -1:], 1)
        side = np.arange(len(slots)), np.where(shares[:, 1] > self.rate, 0, 2)
        rise = shares[side] - shares[:, 1]
        part = np.divide(
            self.rate - shares[:, 1], rise, out=np.zeros(len(slots)), where=refined & (rise != 0)
        )
        self.values[slots] = knots[:, 1] + part.clip(0, 1) * (knots[side].astype(np.float64) - knots[:, 1])
        self.expected[slots] = np.where(refined, self.rate, shares[:, 1])

    def apply(self, scores: Scores, slot: Ints, groups: Groups) -> Scores:
        if self._learning[groups.slots].any():
            passed = sum((scores >= knot.take(slot)).view(np.uint8) for knot in self._knots.T)
            counts = np.bincount(4 * slot + passed, minlength=self.accepted.size).reshape(-1, 4)
            self.held[:, 0] += counts * self._learning[:, None]
        return super().apply(scores, slot, groups)

    def end_epoch(self, *, troubled: bool) -> None:
        if troubled:
            self.held[:] = 0
        self.accepted += self.held[:, -1]
        self.held = np.roll(self.held, 1, axis=1)
        self.held[:, 0] = 0


class Rolling(Thresholds):
    """river's rolling quantile, which depends on nothing but its window and so can be rebuilt from it."""

    def __init__(self, rule: RollingThreshold, references: References) -> None:
        super().__init__(references)
        self.rule = rule
        self._recent: dict[int, Scores] = {}
        self._quantiles: dict[int, Any] = {}

    def state(self) -> Tree:
        sizes = [len(scores) for scores in self._recent.values()]
        scores = np.concatenate([np.zeros(0, np.float32), *self._recent.values()])
        return {"slots": np.array([*self._recent], int), "sizes": np.array(sizes, int), "scores": scores}

    def restore(self, tree: Tree) -> None:
        if "scores" in tree:
            for slot, end, size in zip(tree["slots"], tree["sizes"].cumsum(), tree["sizes"], strict=True):
                self._follow(int(slot), tree["scores"][end - size : end])

    def forget(self, slots: Ints) -> None:
        for slot in self._recent.keys() & slots.tolist():
            del self._recent[slot], self._quantiles[slot]

    def refresh(self) -> None:
        rates = np.full((len(self.references.count), 1), self.rule.rate)
        self.values = self._where_known(score_at(self.references.quantiles, rates)[:, 0]).astype(np.float32)
        self.expected = self._where_known(self.rule.rate)

    def apply(self, scores: Scores, slot: Ints, groups: Groups) -> Scores:
        own, thresholds = groups.gather(scores), groups.each(self.values)
        for group, start, last in zip(groups.slots.tolist(), groups.starts, groups.lasts, strict=True):
            if group != WHOLE:
                rolling = self._follow(group, own[start : last + 1])
                if self.references.count[group]:  # the reference stands in until there is enough traffic
                    thresholds[start : last + 1] = np.where(np.isnan(rolling), self.values[group], rolling)
        return groups.scatter(thresholds)

    def _follow(self, slot: int, scores: Scores) -> Floats:
        """The quantile just before each score; NaN until the window is full."""
        if slot not in self._quantiles:
            from river.stats import RollingQuantile

            self._quantiles[slot] = RollingQuantile(self.rule.rate, self.rule.events)
            self._recent[slot] = scores[:0]
        quantile, before = self._quantiles[slot], []
        for score in scores.tolist():
            before.append(quantile.get())
            quantile.update(score)
        values = np.array(before, np.float64)
        values[: self.rule.events - len(self._recent[slot])] = np.nan
        self._recent[slot] = np.concatenate((self._recent[slot], scores))[-self.rule.events :].copy()
        return values


def thresholds_for(rules: Rules, references: References) -> Thresholds:
    match rules.flagging:
        case QuantileThreshold() as rule:
            return Quantile(rule, references)
        case RollingThreshold() as rule:
            return Rolling(rule, references)
        case value:
            return Fixed(value, references)

"""Choosing the cut on a precision-recall curve, and testing that choice on unseen events."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import numpy as np

from monitors.calibration.curve import Array, Curve, Estimate, Scores, Separation, precision_at

FOLDS = 5
DRAWS = 4000
ROUNDING = 1e-12  # 9 of 10 must meet a required 0.9


@dataclass(frozen=True)
class Goal:
    """The best F-beta or accuracy, or the best cut among those that reach a precision or recall."""

    kind: Literal["f", "accuracy", "precision", "recall"] = "f"
    value: float = 1  # beta, or what is required

    def __str__(self) -> str:
        best = {"f": f"the best F{self.value:g}", "accuracy": "the best accuracy"}
        return best.get(self.kind, f"a {self.kind} of at least {self.value:g}")

    def merit(self, curve: Curve) -> Array:
        """Of each cut: higher is better, and negative where it falls short of what is required."""
        if self.kind == "f":
            return f_score(curve.precision, curve.recall, beta=self.value)
        if self.kind == "accuracy":
            right = [curve.recall, 1 - curve.normal_flag_rate]
            return np.average(right, axis=0, weights=[curve.outlier_share, 1 - curve.outlier_share])
        required, wanted = curve.precision, curve.recall
        if self.kind == "recall":
            required, wanted = wanted, required
        return np.where(required >= self.value - ROUNDING, wanted, required - self.value)


@dataclass(frozen=True)
class CutRange:
    """Two neighbouring scores. Every cut above `low` and up to `high` flags the same events."""

    low: float
    high: float

    @classmethod
    def best(cls, curve: Curve, goal: Goal) -> Self:
        merit = goal.merit(curve)
        best = np.flatnonzero(merit == merit.max())
        index = best[curve.recall[best].argmax()]  # of equals, the first that catches the most
        low, *above = curve.scores[index : index + 2].tolist()
        return cls(low, above[0] if above else low + max(abs(low), 1) / 1000)

    @property
    def middle(self) -> float:
        return (self.low + self.high) / 2 if self.holds((self.low + self.high) / 2) else self.high

    def holds(self, cut: float) -> bool:
        """Whether the cut lies in the gap, whichever width of float it is compared in."""
        return self.low < cut <= self.high and self.low < float(np.float32(cut))

    def shortened(self, value: float, cut_of: Callable[[float], float] = float) -> float:
        """The value with as few digits as keep its cut in the middle half of the gap.

        >>> CutRange(7.12341, 7.12995).shortened(7.12668)
        7.127
        """
        for digits in range(3, 17):
            cut = cut_of(short := float(f"{value:.{digits}g}"))
            if self.holds(cut) and abs(cut - self.middle) <= (self.high - self.low) / 4:
                return short
        return value


@dataclass(frozen=True)
class OperatingPoint:
    """What one cut achieves."""

    precision: float
    recall: float
    f1: float
    normal_flag_rate: float

    @classmethod
    def of(cls, normal_flags: Array, outlier_flags: Array, outlier_share: float) -> Self:
        recall, rate = outlier_flags.mean(), normal_flags.mean()
        precision = precision_at(recall, rate, outlier_share)
        return cls(float(precision), float(recall), float(f_score(precision, recall)), float(rate))


@dataclass(frozen=True)
class Boundary:
    """The cut that meets a goal best, on all the events."""

    goal: Goal
    curve: Curve
    separation: Separation
    gap: CutRange
    in_sample: OperatingPoint
    held_out: OperatingPoint

    @classmethod
    def choose(cls, normal: Scores, outliers: Scores, goal: Goal, outlier_share: float | None = None) -> Self:
        curve = Curve.of(normal, outliers, outlier_share)
        gap, share = CutRange.best(curve, goal), curve.outlier_share
        in_sample = OperatingPoint.of(normal <= gap.low, outliers <= gap.low, share)
        return cls(goal, curve, curve.separation(), gap, in_sample, held_out(normal, outliers, goal, share))

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        """The held-out precision, recall and normal flag rate.

        Each fold has a cut of its own, so an interval also spans that of the one cut that is chosen.
        """
        held, chosen = self._intervals(self.held_out), self._intervals(self.in_sample)
        return {
            name: Estimate(each.value, min(each.low, chosen[name].low), max(each.high, chosen[name].high))
            for name, each in held.items()
        }

    def _intervals(self, point: OperatingPoint) -> dict[str, Estimate]:
        """Jeffreys's, for the two shares; precision follows from them."""
        random, curve = np.random.default_rng(0), self.curve
        recall, rate = (
            random.beta(share * counts.sum() + 0.5, (1 - share) * counts.sum() + 0.5, DRAWS)
            for share, counts in [(point.recall, curve.outliers), (point.normal_flag_rate, curve.normal)]
        )
        precision = precision_at(recall, rate, curve.outlier_share)
        draws = {"precision": precision, "recall": recall, "normal_flag_rate": rate}
        return {name: Estimate.of(getattr(point, name), each) for name, each in draws.items()}

    @property
    def required(self) -> Estimate | None:
        """The figure that the goal sets a requirement for."""
        return self.estimates.get(self.goal.kind)

    @property
    def meets_goal(self) -> bool:
        """The best cut of a sample is flattered by it, most of all where a handful of events decide."""
        if (figure := self.required) is None:
            return True
        reached = getattr(self.in_sample, self.goal.kind) >= self.goal.value - ROUNDING
        return reached and figure.value >= 0.9 * self.goal.value and figure.low >= self.goal.value / 2


def f_score(precision: Array, recall: Array, *, beta: float = 1) -> Array:
    weighted = beta**2 * precision + recall
    scores: Array = (1 + beta**2) * precision * recall / np.where(weighted > 0, weighted, 1)
    return scores


def held_out(normal: Scores, outliers: Scores, goal: Goal, outlier_share: float) -> OperatingPoint:
    """Cross-validate the choice: each event meets a cut that was chosen without it.

    Each class needs two events. Their order makes no difference.
    """
    random = np.random.default_rng(0)
    classes = [random.permutation(np.sort(scores)) for scores in (normal, outliers)]
    flags = [np.zeros(len(scores), bool) for scores in classes]
    for fold in range(FOLDS):
        unseen = slice(fold, None, FOLDS)
        seen_normal, seen_outliers = (np.delete(scores, unseen) for scores in classes)
        cut = CutRange.best(Curve.of(seen_normal, seen_outliers, outlier_share), goal).middle
        for flagged, scores in zip(flags, classes, strict=True):
            flagged[unseen] = scores[unseen] < cut
    return OperatingPoint.of(flags[0], flags[1], outlier_share)

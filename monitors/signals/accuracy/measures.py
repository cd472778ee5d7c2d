"""Accuracy, and each class's precision and recall, as counts by band of score.

Each of these *measures* is a share of right predictions: among all, among those of one predicted class, or
among those of one actual class. Where the actuals clearly favour some bands, as a review queue's do, each
band is weighted by its share of all traffic (post-stratification). Otherwise the figures are the plain ones.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import rel_entr

from monitors.actuals.figures import Share
from monitors.actuals.reference import BANDS
from monitors.saved import Tree
from monitors.statistics.rows import Bools, Floats, Ints
from monitors.windowing.band import wilson

WATCHED_CLASSES = 100
ACCURACY = 0  # the first measure; then come precision and recall, class by class
TRIALS, RIGHT, SQUARES, COVERED = range(4)
UNEVEN = 7.5  # half the G statistic that actuals drawn evenly from six bands pass once in a hundred times


def precision_of(number: int) -> int:
    return 1 + 2 * number


def recall_of(number: int) -> int:
    return 2 + 2 * number


def class_of(measure: int) -> int:
    return (measure - 1) // 2


@dataclass(frozen=True)
class Counts:
    """The arrays may have a further first axis, to hold several sets of counts."""

    table: Ints  # [measure, TRIALS or RIGHT, band]
    traffic: Floats  # [band]: how the actuals would be spread, were they drawn evenly from their traffic

    @classmethod
    def none(cls, *sets: int) -> "Counts":
        return cls(np.zeros((*sets, 1, 2, BANDS), np.int64), np.zeros((*sets, BANDS)))

    @classmethod
    def of(cls, predicted: Ints, actual: Ints, band: Ints, traffic: Floats) -> "Counts":
        """From the numbers of classes, which are their places among the known ones."""
        classes = min(int(max(predicted.max(initial=-1), actual.max(initial=-1))) + 1, WATCHED_CLASSES)
        size, cell = (1 + 2 * classes) * 2 * BANDS, (predicted == actual) * BANDS + band
        cells = np.concatenate(
            (cell, cell + (1 + 2 * predicted) * 2 * BANDS, cell + (2 + 2 * actual) * 2 * BANDS)
        )
        table = np.bincount(cells[cells < size], minlength=size).reshape(-1, 2, BANDS)
        table[:, TRIALS] += table[:, RIGHT]
        return cls(table, traffic)

    @classmethod
    def restored(cls, tree: Tree) -> "Counts":
        return cls(np.array(tree["table"]), np.array(tree["traffic"]))

    def state(self) -> Tree:
        return {"table": self.table.copy(), "traffic": self.traffic.copy()}

    def __add__(self, other: "Counts") -> "Counts":
        size = max(self.measures, other.measures)
        return Counts(widened(self.table, size) + widened(other.table, size), self.traffic + other.traffic)

    def __getitem__(self, chosen: int) -> "Counts":
        return Counts(self.table[chosen].copy(), self.traffic[chosen].copy())

    @property
    def measures(self) -> int:
        return int(self.table.shape[-3])

    @property
    def trials(self) -> Ints:
        """By measure."""
        trials: Ints = self.table[..., TRIALS, :].sum(axis=-1)
        return trials

    def uneven(self) -> Bools:
        uneven: Bools = rel_entr(self.table[..., ACCURACY, TRIALS, :], self.traffic + 1e-3).sum(-1) > UNEVEN
        return uneven

    def weighted(self) -> Floats:
        """[measure, kind, band]: the weighted TRIALS and RIGHT, the SQUARES of the weights, and COVERED.

        A band is not covered if its traffic has no actuals to stand for it.
        """
        trials, traffic = self.table[..., TRIALS, :], self.traffic[..., None, :]
        uneven = self.uneven()[..., None, None]
        weights = np.where(uneven, traffic / np.maximum(trials[..., :1, :], 1), 1.0)
        weighted = np.empty((*trials.shape[:-1], 4, BANDS))
        weighted[..., :SQUARES, :] = self.table * weights[..., None, :]
        weighted[..., SQUARES, :] = weighted[..., TRIALS, :] * weights
        weighted[..., COVERED, :] = ~uneven | (trials > 0) | (traffic < 1)
        return weighted


def shares(weighted: Floats, other: Floats | None = None) -> tuple[Floats, Floats]:
    """By measure, the share that is right, and how many plain trials it is worth (Kish, 1965).

    With `other`, only of the bands that it covers, so that the two compare like with like.
    """
    sums = (weighted if other is None else weighted * other[..., COVERED:, :]).sum(axis=-1)
    trials, right, squares = sums[..., TRIALS], sums[..., RIGHT], sums[..., SQUARES]
    return right / np.maximum(trials, 1e-9), trials**2 / np.maximum(squares, 1e-9)


def with_interval(share: float, worth: float, count: int) -> Share | None:
    """`worth` is how many independent actuals of equal weight the count is worth."""
    share = min(float(share), 1.0)
    return Share(round(share, 6), *wilson(share, float(worth), 1.96), int(count)) if worth else None


def plain_share(right: int, count: int) -> Share | None:
    return with_interval(right / max(count, 1), count, count)


def share_of(counts: Counts, measure: int) -> Share | None:
    share, worth = shares(counts.weighted()[measure])
    return with_interval(float(share), float(worth), counts.trials[measure])


def widened(table: NDArray[Any], measures: int) -> NDArray[Any]:
    """With zeros for the measures that it lacks."""
    if (missing := measures - table.shape[-3]) <= 0:
        return table
    return np.concatenate((table, np.zeros((*table.shape[:-3], missing, *table.shape[-2:]), table.dtype)), -3)

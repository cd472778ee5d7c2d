"""How well a score tells outliers from normal events, at every cut and overall.

An event is flagged when its score is below the cut. Precision, recall and average precision count
outliers as the positives. FPR at 95% TPR counts normal events as the positives, as papers on
out-of-distribution detection do.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Scores = NDArray[np.float32]
Array = NDArray[Any]
RESAMPLES = 400
RESAMPLED_BINS = 500


@dataclass(frozen=True)
class Estimate:
    """A figure and its 95% interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, value: float, draws: Array) -> Self:
        """Of a share, from draws of what it might be."""
        low, high = np.quantile(draws, [0.025, 0.975]).clip([0, value], [value, 1]).tolist()
        return cls(value, low, high)


@dataclass(frozen=True)
class Separation:
    auroc: Estimate
    fpr95: Estimate  # the share of outliers missed by the cut that passes 95% of normal events
    average_precision: Estimate


@dataclass(frozen=True)
class Curve:
    """The events at each distinct score, rising. Cut i flags the scores up to `scores[i]`.

    >>> curve = Curve.of(np.float32([2, 3, 4]), np.float32([1, 3]))
    >>> curve.recall.tolist(), curve.precision.tolist(), float(curve.auroc)
    ([0.5, 0.5, 1.0, 1.0], [1.0, 0.5, 0.5, 0.4], 0.75)
    """

    scores: Scores
    normal: Array  # counts; a resampled curve has one row for each resample
    outliers: Array
    outlier_share: float  # the share for which precision is stated

    @classmethod
    def of(cls, normal: Scores, outliers: Scores, outlier_share: float | None = None) -> Self:
        scores, both = np.unique(np.concatenate([normal, outliers]), return_counts=True)
        odd = np.bincount(scores.searchsorted(np.sort(outliers)), minlength=len(scores))
        return cls(scores, both - odd, odd, outlier_share or len(outliers) / int(both.sum()))

    @cached_property
    def recall(self) -> Array:
        return _running_share(self.outliers)

    @cached_property
    def normal_flag_rate(self) -> Array:
        return _running_share(self.normal)

    @cached_property
    def precision(self) -> Array:
        return precision_at(self.recall, self.normal_flag_rate, self.outlier_share)

    @property
    def auroc(self) -> Any:
        normal, outliers = (counts.sum(axis=-1) for counts in (self.normal, self.outliers))
        pairs = self.normal * (self.outliers.cumsum(axis=-1) - self.outliers / 2)  # a tie is half a pair
        return pairs.sum(axis=-1) / normal / outliers

    @property
    def fpr95(self) -> Any:
        passed = self.normal_flag_rate > 0.05
        return (self.outliers * passed).sum(axis=-1) / self.outliers.sum(axis=-1)

    @property
    def average_precision(self) -> Any:
        return (self.outliers * self.precision).sum(axis=-1) / self.outliers.sum(axis=-1)

    def separation(self) -> Separation:
        """The overall figures, with bootstrap intervals. Resampling bins costs the same for any sample."""
        coarse = self._coarse()
        resampled = coarse._resampled()

        def estimate(figure: str) -> Estimate:
            value = float(getattr(self, figure))
            return Estimate.of(value, value + getattr(resampled, figure) - getattr(coarse, figure))

        return Separation(estimate("auroc"), estimate("fpr95"), estimate("average_precision"))

    def landmarks(self, steps: int) -> NDArray[np.intp]:
        """Cuts that divide each class into equal steps, to stand for the whole curve."""
        shares = np.linspace(0, 1, steps + 1)[1:]
        return np.union1d(self.recall.searchsorted(shares), self.normal_flag_rate.searchsorted(shares))

    def _coarse(self) -> "Curve":
        cuts = self.landmarks(RESAMPLED_BINS)
        normal, outliers = (np.diff(c.cumsum()[cuts], prepend=0) for c in (self.normal, self.outliers))
        return Curve(self.scores[cuts], normal, outliers, self.outlier_share)

    def _resampled(self) -> "Curve":
        random = np.random.default_rng(0)
        # Each class gains one event that may fall anywhere, or a small separated sample would look certain.
        anywhere = (self.normal / self.normal.sum() + self.outliers / self.outliers.sum()) / 2
        normal, outliers = (
            random.multinomial(counts.sum(), (counts + anywhere) / (counts.sum() + 1), RESAMPLES)
            for counts in (self.normal, self.outliers)
        )
        return Curve(self.scores, normal, outliers, self.outlier_share)


def precision_at(recall: Array, normal_flag_rate: Array, outlier_share: float) -> Array:
    """The share of flags that are outliers, in traffic with this share of them; 0 with no flags."""
    right = outlier_share * recall
    flagged = right + (1 - outlier_share) * normal_flag_rate
    precision: Array = right / np.where(flagged > 0, flagged, 1)
    return precision


def _running_share(counts: Array) -> Array:
    running = counts.cumsum(axis=-1)
    shares: Array = running / running[..., -1:]
    return shares

"""What sampled numbers say about what they are."""

from collections import Counter
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float64]
MANY = 20  # rows, from which a pattern is no accident
_MASKED = -9999
_HIGHEST_FLOOR = -50  # far below any logit or log-probability that a model means


class Numbers:
    def __init__(self, arrays: list[Matrix]) -> None:
        """Each message's rows. The judgements below allow for a few bad ones."""
        self.arrays = arrays
        everything = np.concatenate([np.empty(0), *(rows.ravel() for rows in arrays)])
        self.flat = everything[np.isfinite(everything) & (everything > _MASKED)]

    @cached_property
    def rows(self) -> Matrix:
        """Those of the commonest width that hold no NaN."""
        width = Counter(rows.shape[1] for rows in self.arrays).most_common()[0][0]
        rows: Matrix = np.concatenate([rows for rows in self.arrays if rows.shape[1] == width])
        return rows.compress(~np.isnan(rows).any(axis=1), axis=0)

    @cached_property
    def sums(self) -> Matrix:
        sums = np.concatenate([np.where(rows <= _MASKED, 0, rows).sum(axis=1) for rows in self.arrays])
        return np.compress(np.isfinite(sums), sums)

    @cached_property
    def as_single_rows(self) -> "Numbers":
        """With each message's numbers as one row, which may have been given the shape [K, 1]."""
        return Numbers([rows.reshape(1, -1) for rows in self.arrays])

    def lie_within(self, low: float, high: float) -> bool:
        return bool(((self.flat >= low) & (self.flat <= high * 1.001)).mean() >= 0.99)

    def sum_to(self, total: float) -> bool:
        if not len(self.sums) or not self.lie_within(0, total):
            return False
        return bool(near_one(self.sums / total, self._rounding(total)))

    def sum_to_at_most(self, total: float) -> bool:
        return bool(len(self.sums) and (self.sums / total <= 1 + self._rounding(total)).mean() >= 0.99)

    @property
    def are_whole(self) -> bool:
        return bool((self.flat % 1 == 0).all())

    @property
    def are_sorted(self) -> bool:
        """Largest first, in so many rows or columns that it is no accident."""
        return self.rows.size - len(self.rows) >= 4 and bool((self.rows[:, 1:] <= self.rows[:, :-1]).all())

    @property
    def are_logprobs(self) -> bool:
        return bool((self.flat <= 0).all()) and Numbers(list(map(np.exp, self.arrays))).sum_to(1)

    @property
    def resemble_logits(self) -> bool:
        """Unlike measurements, logits share one scale around zero, and the largest changes places."""
        if not self.flat.min() < 0 < self.flat.max() or np.quantile(np.abs(self.flat), 0.9) > 1000:
            return False
        rows = self.rows[(self.rows > _MASKED).all(axis=1)]
        if len(rows) < MANY:
            return True
        narrowest, widest = np.quantile(rows.std(axis=0), [0.05, 0.95])
        move_together = rows.mean(axis=1).var() > 0.9 * rows.var()  # as several estimates of one thing do
        return bool(widest < 4 * narrowest and np.ptp(rows.argmax(axis=1)) > 0 and not move_together)

    @property
    def floor(self) -> float | None:
        """A far lower number that many entries share: a server's way to mask them."""
        lowest = float(self.flat.min(initial=0))
        is_shared = (self.flat == lowest).sum() >= max(2, 0.05 * len(self.sums))
        return lowest if lowest <= _HIGHEST_FLOOR and is_shared else None

    def _rounding(self, total: float) -> float:
        return rounding_of(self.flat[:1000] / total, self.rows.shape[1])


def rounding_of(shares: Matrix, count: int) -> float:
    """How far a sum of so many of them may be from 1."""
    step = next((step for step in (0.01, 0.001) if np.allclose(shares, (shares / step).round() * step)), 0)
    return float(np.clip(0.75 * step * count**0.5, 0.005, 0.05))


def near_one(sums: Matrix, tolerance: float) -> NDArray[np.bool_]:
    """For each column of sums, whether nearly all are 1."""
    near: NDArray[np.bool_] = (np.abs(sums - 1) <= tolerance).mean(axis=0) >= 0.95
    return near

"""The scores that count as normal, as they are kept in a file."""

from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, model_validator

from monitors.statistics.fit import LEVELS, fit, score_at
from monitors.statistics.ranks import CUTS
from monitors.strict import Strict

FEWEST_EVENTS = 20


class Reference(Strict):
    """A summary of one segment's normal scores.

    >>> reference = Reference.of(np.arange(1, 1000), width=10)
    >>> reference.count, reference.width, reference.quantile(0.05)
    (999, 10, 50.0)
    """

    count: int = Field(ge=FEWEST_EVENTS, description="How many events it summarises.")
    width: int = Field(0, ge=0, description="K, the number of classes; 0 where that does not apply.")
    quantiles: list[float] = Field(
        min_length=len(LEVELS),
        max_length=len(LEVELS),
        description="Every percentile, with 0.1, 0.2 and 0.5 percent from either end.",
    )
    cuts: list[float] = Field(
        min_length=len(CUTS),
        max_length=len(CUTS),
        description="The edges of the detector's bins. Their last digits break ties.",
    )
    radius: float = Field(ge=0, description="Scores this close to the one before count as copies.")
    tie_share: float = Field(ge=0, le=1, description="The share of the commonest score.")

    @model_validator(mode="after")
    def _never_falls(self) -> Self:
        if any(high < low for edges in (self.quantiles, self.cuts) for low, high in pairwise(edges)):
            raise ValueError("quantiles and cuts must be in rising order")
        return self

    @classmethod
    def of(cls, scores: ArrayLike, *, width: int = 0) -> Self:
        """The reference of finite scores. Their order does not matter."""
        sample = np.sort(np.asarray(scores, dtype=np.float32), axis=None)
        if len(sample) < FEWEST_EVENTS:
            raise ValueError(f"a reference needs at least {FEWEST_EVENTS} scores, and has {len(sample)}")
        if not np.isfinite(sample).all():
            raise ValueError("the scores of a reference must be finite")
        fitted = fit(np.random.default_rng(0).permutation(sample)[None])
        return cls(
            count=len(sample),
            width=width,
            quantiles=shortest(fitted.quantiles[0]),
            cuts=fitted.cuts[0].tolist(),
            radius=shortest(fitted.radius)[0],
            tie_share=round(fitted.tie_share[0], 6),
        )

    def quantile(self, share: float) -> float:
        """The score that has this share of the reference below it."""
        return shortest(score_at(np.array([self.quantiles], np.float32), np.array([[share]]))[0])[0]


def shortest(scores: ArrayLike) -> list[float]:
    """Scores with no more digits than float32 needs.

    >>> shortest(np.float32([0.1]))
    [0.1]
    """
    return [float(str(score)) for score in np.asarray(scores, np.float32)]

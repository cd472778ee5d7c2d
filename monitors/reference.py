"""The scores that count as normal, as they are kept in a file."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, NonNegativeInt, model_validator

from monitors.actuals.reference import AccuracyReference
from monitors.events import Events
from monitors.statistics.fit import LEVELS, fit, score_at
from monitors.statistics.ranks import CUTS, noise, rank
from monitors.statistics.rows import Ints
from monitors.statistics.swing import part_counts, parts_of_week, score_swing, share_swing
from monitors.strict import Strict

FEWEST_EVENTS = 20
MOST_LISTED = 1000  # classes

Angles = Annotated[list[Annotated[float, Field(ge=0, le=2)]], Field(min_length=2, max_length=2)]
Tails = Annotated[
    list[Annotated[float, Field(gt=0, le=1)]], Field(min_length=len(CUTS), max_length=len(CUTS))
]


class UsualClasses(Strict):
    """The classes that a model predicted for a reference's events."""

    events: int = Field(ge=1, description="How many events were counted.")
    counts: dict[str, NonNegativeInt] = Field(
        min_length=1, max_length=MOST_LISTED, description="The events of each class, for the commonest."
    )
    mean_probability: float | None = Field(None, ge=0, le=1, description="A binary model's, of class 1.")
    swing: dict[str, Angles] = Field({}, description="How far each class's share rises and falls in a day.")
    probability_swing: Angles = Field([0, 0], description="The same for the mean probability.")

    @model_validator(mode="after")
    def _adds_up(self) -> Self:
        if sum(self.counts.values()) > self.events:
            raise ValueError("counts must not add up to more than events")
        return self

    @classmethod
    def of(cls, events: Events, parts: Ints | None) -> Self | None:
        """None if the events name no classes. `parts` are their parts of the week."""
        if events.predicted is None:
            return None
        codes, names = events.predicted.codes, events.predicted.names
        totals = np.bincount(codes, minlength=len(names))
        if not (counts := most_common(names, totals)):
            return None
        usual: dict[str, Any] = {
            "events": len(codes) - dict(zip(names, totals.tolist(), strict=True)).get("", 0)
        }
        probability = np.zeros(len(codes)) if events.probability is None else np.fmax(events.probability, 0)
        usual["mean_probability"] = round(float(probability.mean(dtype=float)), 6) or None
        if parts is not None:
            by_part = part_counts(codes, parts, len(names))
            sizes = by_part.sum(axis=1)
            swings = zip(names, share_swing(by_part, sizes).tolist(), strict=True)
            usual["swing"] = {
                name: angles for name, angles in sorted(swings) if any(angles) and name in counts
            }
            sums = np.bincount(parts, probability, len(sizes)) * (sizes > 0)
            usual["probability_swing"] = share_swing(sums[:, None], sizes)[0].tolist()
        return cls(counts=counts, **usual)


def most_common(names: Sequence[str], counts: Ints) -> dict[str, int]:
    ranked = sorted(
        (-count, name) for name, count in zip(names, counts.tolist(), strict=True) if name and count
    )
    return {name: -count for count, name in ranked[:MOST_LISTED]}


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
    swing: Annotated[list[Tails], Field(min_length=2, max_length=2)] | None = Field(
        None,
        description="The share beyond each cut at the worst hours of a day, from the low end and the high.",
    )
    classes: UsualClasses | None = Field(
        None, description="Without it, the class mix is learned from traffic."
    )
    accuracy: AccuracyReference | None = Field(
        None, description="Of the whole monitor; one segment carries it."
    )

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

    @classmethod
    def of_events(cls, events: Events, *, width: int = 0) -> Self:
        """The reference of valid events: their scores, their classes and, if they span days, their swing."""
        reference, parts = cls.of(events.score, width=width), parts_of_week(events.time)
        learned: dict[str, Any] = {"classes": UsualClasses.of(events, parts)}
        if parts is not None:
            slot, cuts, sizes = np.zeros(len(events), np.int64), np.array([reference.cuts]), [len(events)]
            bins = rank(events.score, noise(0, len(events)), slot, cuts, np.array(sizes))
            learned["swing"] = score_swing(bins, parts).tolist()
        return reference.model_copy(update=learned)

    def quantile(self, share: float) -> float:
        """The score that has this share of the reference below it."""
        return shortest(score_at(np.array([self.quantiles], np.float32), np.array([[share]]))[0])[0]


def shortest(scores: ArrayLike) -> list[float]:
    """Scores with no more digits than float32 needs.

    >>> shortest(np.float32([0.1]))
    [0.1]
    """
    return [float(str(score)) for score in np.asarray(scores, np.float32)]

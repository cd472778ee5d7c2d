"""The slice of the traffic that holds an incident's extra troubled events, if one does.

The rise in the rate has three parts: the slice's own rate rose, the slice grew while it was worse than the
rest, and the rest got worse. A slice *holds* the first two.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from scipy.special import ndtri_exp

from monitors.statistics.rows import Bools, Floats
from stream.explain.comparison import Comparison, gain
from stream.explain.conditions import Condition, families
from stream.explain.fields import Field

Change = Literal["worse", "grew", "new", "unknown"]
FALSE_CAUSES = 0.02  # the chance of naming a slice where none stands out, shared among all that are tried
CLEAR = 3  # standard errors, for questions about a slice that is already known to stand out
FEW = 5  # earlier events, below which a slice has no earlier rate


@dataclass(frozen=True)
class Split:
    """A comparison's events, inside and outside each of some slices."""

    inside: Floats  # a row for each of the comparison's groups, a column for each slice
    whole: Comparison

    @classmethod
    def of(cls, rows: Bools, whole: Comparison) -> "Split":
        return cls(whole.counts(rows)[:, None], whole)

    @cached_property
    def outside(self) -> Floats:
        return self.whole.totals[:, None] - self.inside

    @cached_property
    def traffic(self) -> Floats:
        """The slice's share of the events, before and during."""
        shares: Floats = self.inside[::2] / self.whole.totals[::2, None].clip(1)
        return shares

    @cached_property
    def rest_rates(self) -> Floats:
        return _rates(self.outside, self.whole.rate_before)

    @cached_property
    def rates(self) -> Floats:
        return _rates(self.inside, self.rest_rates[0])

    @cached_property
    def held(self) -> Floats:
        """The extra troubled events that the slice holds."""
        held: Floats = self.whole.extra - self.outside[2] * (self.rest_rates[1] - self.rest_rates[0])
        return held

    @cached_property
    def grew(self) -> Bools:
        """Whether most of those come from its growth."""
        grown = (self.traffic[1] - self.traffic[0]) * self.whole.totals[2]
        mostly = (self.inside[0] < FEW) | (2 * grown * (self.rates[0] - self.rest_rates[0]) > self.held)
        grew: Bools = mostly & (self.traffic[1] > 1.25 * self.traffic[0])
        return grew

    @cached_property
    def fit(self) -> Floats:
        """The log likelihood gained by telling it from the rest. What it always gained does not count."""
        before, during = (gain(self.inside[at : at + 2], self.outside[at : at + 2]) for at in (0, 2))
        usual = np.where(self.grew, 0, before * self.whole.totals[2] / max(self.whole.totals[0], 1))
        return np.where(self.rates[1] > self.rest_rates[1], during - usual, -np.inf)

    @cached_property
    def changed(self) -> Bools:
        """Whether it did more than share in a general rise, of which a hard slice takes much."""
        rates, sizes = (
            np.array([self.rates, self.rest_rates]),
            np.array([self.inside[::2], self.outside[::2]]),
        )
        rates = (rates * sizes + 0.5) / (sizes + 1)
        spread, odds = rates * (1 - rates), np.log(rates / (1 - rates))
        in_points = _excess(rates, spread / (sizes + 1)) > CLEAR
        in_odds = _excess(odds, 1 / (spread * (sizes + 1))) > CLEAR
        was_hard = rates[0, 0] - rates[1, 0] > 2 * np.sqrt((spread / (sizes + 1))[:, 0].sum(axis=0))
        multiplied = self.traffic[1] > 3 * self.traffic[0]  # so that its earlier rate says little
        changed: Bools = self.grew | multiplied | (in_points & (in_odds | ~was_hard))
        return changed

    @property
    def change(self) -> Change:
        """Of the first slice."""
        if not self.whole.totals[0]:
            return "unknown"
        if self.inside[0, 0] < FEW or self.traffic[0, 0] < self.traffic[1, 0] / 50:
            return "new"
        return "grew" if self.grew[0] else "worse"


def standing_out(fields: Sequence[Field], comparison: Comparison, *, least: float) -> Iterator[Condition]:
    """Conditions that hold this share of the extra troubled events, and not by chance. The best is first."""
    found = [best for field in fields for best in _best(field, comparison.within(field.known), least)]
    for _, log_tries, condition in sorted(found, key=lambda best: -best[0]):
        needed = -ndtri_exp(np.log(FALSE_CAUSES / len(fields)) - log_tries)
        if comparison.within(condition.field.known).lead(condition.holds) > needed:
            yield condition


def _best(field: Field, comparison: Comparison, least: float) -> Iterator[tuple[float, float, Condition]]:
    """Of each family. The more conditions it was chosen from, the better it must fit."""
    for family in families(field, comparison):
        split = Split(family.counts, comparison)
        log_tries = np.broadcast_to(family.log_tries, split.fit.shape)
        fits = np.where(_is_focused(split, least) & split.changed, split.fit, -np.inf) - log_tries
        if fits.max(initial=0) > 0:
            best = int(fits.argmax())
            yield fits[best], log_tries[best], family.condition(best)


def _is_focused(split: Split, least: float) -> Bools:
    """It holds clearly more of the extra troubled events than of the traffic."""
    held, traffic = split.held / max(split.whole.extra, 1), split.traffic[1]
    focused: Bools = held >= np.maximum(traffic + least * (1 - traffic), np.minimum(1.5 * traffic, 0.8))
    return focused


def _rates(counts: Floats, otherwise: Floats | float) -> Floats:
    before = np.where(counts[0] < FEW, otherwise, counts[1] / counts[0].clip(1))
    return np.array([before, counts[3] / counts[2].clip(1)])


def _excess(figures: Floats, variances: Floats) -> Floats:
    """By how many standard errors a figure rose more inside than outside."""
    inside, outside = figures[:, 1] - figures[:, 0]
    excess: Floats = (inside - outside) / np.sqrt(variances.sum(axis=(0, 1)))
    return excess

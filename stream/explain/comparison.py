"""Events from before an incident and from during it, and whether a slice of them stands out.

Events are not independent: they come in sessions and batches, and many fields move with time. So a slice is
only compared with other events of the same *stretch* of the incident, and its lead must hold across the
stretches, and across the sessions, rather than come from a few of them.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import ndtri, stdtr, xlogy

from monitors.statistics.rows import Bools, Floats, Ints

STRETCHES = 48  # of each period
LONG_STRETCH = 4  # stretches, for dependence that outlasts one


@dataclass(frozen=True)
class Comparison:
    before: Bools  # which of the sample's events are compared; they are in the order of time
    during: Bools
    troubled: Bools
    stretch: Ints  # of its own period, from 0
    sessions: Ints | None = None  # groups of events that depend on each other
    counted: Bools | None = None  # a few events of each session
    usual_rate: float = 0.0  # stands in where there are no events from before

    def within(self, rows: Bools) -> Self:
        return replace(self, before=self.before & rows, during=self.during & rows)

    def evened(self) -> Self:
        """So that a long session weighs no more than a short one."""
        return self if self.counted is None else self.within(self.counted)

    @cached_property
    def groups(self) -> tuple[Bools, Bools, Bools, Bools]:
        """All events before, the troubled among them, and the same during the incident."""
        return self.before, self.before & self.troubled, self.during, self.during & self.troubled

    @cached_property
    def totals(self) -> Floats:
        return self.counts(np.ones_like(self.during))

    def counts(self, rows: Bools) -> Floats:
        """Of these rows, in each group."""
        return np.array([np.count_nonzero(rows & group) for group in self.groups], float)

    @property
    def rate_before(self) -> float:
        return float(self.totals[1] / self.totals[0]) if self.totals[0] else self.usual_rate

    @property
    def rate(self) -> float:
        return float(self.totals[3] / max(self.totals[2], 1))

    @property
    def extra(self) -> float:
        """Troubled events beyond those that the earlier rate would give."""
        return (self.rate - self.rate_before) * float(self.totals[2])

    @property
    def rise(self) -> float:
        """Of the rate, in standard errors."""
        before, during = self.totals[0] or np.inf, max(self.totals[2], 1)
        angles = 2 * np.arcsin(np.sqrt([self.rate_before, self.rate]))
        return float((angles[1] - angles[0]) / np.sqrt(1 / before + 1 / during))

    @cached_property
    def dispersion(self) -> float:
        """How many times more the rate varies between neighbouring stretches than chance would make it."""
        rates, sizes = self._rates(self.during)
        steps = np.diff(rates[sizes > 0][::2]) ** 2 * sizes[sizes > 0].mean() / 2
        return max(float(steps.sum() / max(len(steps), 1) / (self.rate * (1 - self.rate) + 1e-9)), 1)

    def without_strays(self) -> Self:
        """Less the stretches that clearly belong to the other period.

        An onset is an estimate, a fault may pause, and an earlier incident may lie just before.
        """
        (rates_before, sizes_before), (rates, sizes) = self._rates(self.before), self._rates(self.during)
        if not sizes_before.any() or not sizes.any():
            return self
        calm, bad = np.quantile(rates_before[sizes_before > 0], 0.3), np.quantile(rates[sizes > 0], 0.7)
        middle = (calm + bad) / 2
        early = (rates_before > middle) & (rates_before > calm + 4 * _error(middle, sizes_before))
        quiet = (rates < (3 * calm + bad) / 4) & (rates < bad - 3 * _error(bad, sizes))
        return self.within(~np.where(self.before, early[self.stretch], quiet[self.stretch]))

    def lead(self, inside: Bools) -> float:
        """By how many standard errors the slice is more troubled than the rest, during the incident."""
        stretch = self.stretch[self.during]
        member, troubled = (centred(column[self.during], stretch) for column in (inside, self.troubled))
        evidence = member * troubled
        by_variance = evidence.sum() / np.sqrt((member**2).sum() * (troubled**2).mean() + 1e-12)
        counts = self.counts(inside)[2:]
        by_likelihood = np.sqrt(2 * gain(counts, self.totals[2:] - counts).clip(0))  # safer for rare events
        lead = min(by_variance, by_likelihood) / np.sqrt(self._design_effect(member, troubled))
        # Stretches guard against dependence that is not known. The fewer they are, the less they can show.
        steady = _across(evidence, stretch) * (1 if self.sessions is None else 1.6)
        lasting = _across(evidence, stretch // LONG_STRETCH) * (1.6 if self.sessions is None else 2)
        return float(min(lead, steady, lasting))

    def _design_effect(self, member: Floats, troubled: Floats) -> float:
        """How many events it takes, in sessions, to say as much as one independent event."""
        if self.sessions is None:
            return 1
        sessions = self.sessions[self.during]
        pairs = max((np.bincount(sessions) ** 2).sum() - len(sessions), 1)
        alike = [
            ((np.bincount(sessions, column) ** 2).sum() - (column**2).sum())
            / pairs
            / ((column**2).mean() + 1e-12)
            for column in (member, troubled)
        ]
        return float(1 + pairs / len(sessions) * np.prod(np.clip(alike, 0, 1)))

    def _rates(self, rows: Bools) -> tuple[Floats, Ints]:
        sizes = np.bincount(self.stretch[rows], minlength=STRETCHES)
        return np.bincount(self.stretch[rows & self.troubled], minlength=STRETCHES) / sizes.clip(1), sizes


def gain(inside: Floats, outside: Floats) -> Floats:
    """The log likelihood gained by a rate for each of two parts, given their events and troubled events."""
    return _likelihood(*inside) + _likelihood(*outside) - _likelihood(*(inside + outside))


def _likelihood(events: Floats, troubled: Floats) -> Floats:
    calm = events - troubled
    likelihood: Floats = xlogy(troubled, troubled) + xlogy(calm, calm) - xlogy(events, events)
    return likelihood


def _error(rate: float, sizes: Ints) -> Floats:
    errors: Floats = np.sqrt(rate * (1 - rate) / sizes.clip(1))
    return errors


def centred(column: Bools, groups: Ints) -> Floats:
    """Less the mean of its group."""
    rest: Floats = column - (np.bincount(groups, column) / np.bincount(groups).clip(1))[groups]
    return rest


def _across(evidence: Floats, groups: Ints) -> float:
    """Student's t of the groups' sums, as the normal deviate that is as unlikely."""
    sums = np.bincount(groups, evidence)[np.bincount(groups) > 0]
    if len(sums) < 2:
        return 0.0
    t = sums.mean() / (sums.std(ddof=1) + 1e-12) * np.sqrt(len(sums))
    return float(-ndtri(stdtr(len(sums) - 1, -t)))

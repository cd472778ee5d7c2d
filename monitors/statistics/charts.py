"""What each kind of event adds to each CUSUM chart.

A step is a log-likelihood ratio, as a whole number of FULL-ths of the chart's limit. Whole numbers add up
to the same sum however a stream is cut, and one limit serves all charts and all segments. Each table has a
row for each chart and a column for each symbol; the last symbol is for events that are no evidence.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv, ndtr, ndtri

from monitors.statistics.cusum import FULL, aging
from monitors.statistics.ranks import CUTS
from monitors.statistics.rows import Bins, Floats, Ints

# Each chart looks for one change: this share of the events moves this many standard deviations.
FALLS = ((0.06, 1.3), (0.3, 1.3), (1.0, 1.6))
RISES = ((0.4, 1.0), (0.8, 2.5))
# An incident has ended once even this faint change is ruled out, by a chart that runs backwards.
FAINTEST, RECOVERY_PATIENCE = FALLS[:1], 1e6
YES, BLANK = range(1, 2), np.uint8(2)  # symbols of a rate's charts


@dataclass(frozen=True)
class StepTable:
    forward: Ints  # toward an incident
    back: Ints  # toward its end; one chart
    home: Ints | None = None  # the same without the allowance of a daily cycle, where there is one


@dataclass(frozen=True)
class Charts:
    """A table for each slot. The tables lie side by side, and slots that are alike share one."""

    forward: Ints
    aging: Ints  # the same, as a scan takes them
    back: Ints
    home: Ints
    first_column: Ints  # by slot
    blank: int  # the symbol that is no evidence

    @classmethod
    def of(cls, kinds: NDArray[Any], table: Callable[[int], StepTable]) -> Self:
        """`table(slot)` is the table of every slot of the same kind."""
        _, examples, places = np.unique(kinds, return_index=True, return_inverse=True)
        tables = [table(slot) for slot in examples.tolist()]
        forward, back = np.hstack([t.forward for t in tables]), np.hstack([t.back for t in tables])
        home = np.hstack([t.back if t.home is None else t.home for t in tables])
        symbols = tables[0].forward.shape[1]
        return cls(forward, aging(forward), back, home, places * symbols, symbols - 1)

    def columns(self, slot: Ints, symbols: Bins) -> Ints | Bins:
        return symbols if self.forward.shape[1] == self.blank + 1 else self.first_column.take(slot) + symbols


@lru_cache(maxsize=1024)
def drift_table(
    *,
    rising: bool,
    events: float,
    confidence: float,
    tolerance: float,
    tails: tuple[float, ...],
    patience: float,
    dispersion: float,
) -> StepTable:
    """Charts against the worst harmless traffic, whose symbols are bins.

    That traffic has each of its `tails`, which are the reference's or those of a daily cycle, at its
    upper bound for a reference of so many `events`, moved further by the tolerance. Recovery is measured
    against half the tolerance, so that traffic on the border does not flap.
    """

    def steps(tails: Floats, tolerance: float, *, back: bool) -> Ints:
        share, shift = np.array(FAINTEST if back else RISES if rising else FALLS).T[:, :, None]
        bounds = betaincinv(tails * events + 1, (1 - tails) * events + 0.5, ndtr(confidence))
        edges = ndtri(bounds.clip(0, 1 - 1e-9)) + tolerance
        harmless = _masses(edges[None])
        changed = (1 - share) * harmless + share * _masses(edges + shift)
        scaled = _steps(harmless, changed, patience, dispersion, back=back)
        return _with_blank(scaled[:, ::-1] if rising else scaled)

    allowed = np.array(tails)
    home = steps(CUTS, tolerance / 2, back=True) if (allowed > CUTS).any() else None
    return StepTable(steps(allowed, tolerance, back=False), steps(allowed, tolerance / 2, back=True), home)


def rate_charts(
    limit: float | None, odds: tuple[float, ...], patience: float, dispersion: float
) -> Charts | None:
    if limit is None:
        return None
    return Charts.of(
        np.zeros(1), lambda _: rate_table(limit, odds=odds, patience=patience, dispersion=dispersion)
    )


def large_rate(limit: float | None, least: float) -> float:
    """A rate is large at twice its limit, or halfway from there to all events if that is less."""
    return max(least, min(2 * (limit or 0), (1 + (limit or 0)) / 2))


def coarse(factor: float) -> float:
    """Rounded up in steps of a fifth, so that tables are shared."""
    return 2 ** (math.ceil(4 * math.log2(factor)) / 4)


@lru_cache(maxsize=256)
def rate_table(limit: float, *, odds: tuple[float, ...], patience: float, dispersion: float) -> StepTable:
    """Charts for odds these many times those of `limit`, the faintest first. Symbols are no and yes."""
    raised = np.array(odds) * limit / (np.array(odds) * limit + 1 - limit)
    harmless, changed = np.array([[1 - limit, limit]]), np.stack((1 - raised, raised), axis=1)
    forward = _steps(harmless, changed, patience, dispersion, back=False)
    back = _steps(harmless, changed[:1], patience, dispersion, back=True)
    return StepTable(_with_blank(forward), _with_blank(back))


@lru_cache(maxsize=256)
def stuck_table(tie_share: float, *, patience: float, burst: float) -> StepTable:
    """One chart that counts exact repeats on end. Its symbols are those of `Repeat`."""
    copied = 1 - 2 / (burst**1.3 + 1)  # the longest sessions are far longer than geometric runs would be
    chance = copied + (1 - copied) * max(tie_share, 0.5)
    step = int(FULL * -np.log(chance) / np.log(100 * patience))
    return StepTable(np.array([[-FULL, step, -FULL, 0]]), np.array([[max(step, FULL // 200), -step, 0, 0]]))


def _masses(edges: Floats) -> Floats:
    masses: Floats = np.diff(ndtr(edges), prepend=0, append=1).clip(1e-12)
    return masses


def _steps(harmless: Floats, changed: Floats, patience: float, dispersion: float, *, back: bool) -> Floats:
    patience = min(patience, RECOVERY_PATIENCE) if back else patience
    ratios = np.log(changed / harmless)
    weight = _weight(harmless, ratios, dispersion)
    # A chart that moves slowly tries less often to reach its limit, so it can have a lower one.
    pace = np.clip(-(harmless * ratios).sum(axis=1, keepdims=True), 1e-4, 0.3)
    steps: Floats = (-ratios if back else ratios) * weight / np.log(np.e + patience * pace * weight)
    return steps


def _weight(harmless: Floats, ratios: Floats, dispersion: float) -> Floats:
    """The discount that keeps false alarms as rare as if events did not come in geometric runs."""
    high = np.ones((len(ratios), 1))
    if dispersion <= 1:
        return high
    stays = (dispersion - 1) / (dispersion + 1)
    low, high = 0 * high, np.minimum(high, -np.log(stays) / ratios.max(axis=1, keepdims=True).clip(1e-9))
    for _ in range(16):
        middle = (low + high) / 2
        growth = np.exp(middle * ratios)
        safe = (harmless * (1 - stays) * growth / (1 - stays * growth)).sum(axis=1, keepdims=True) < 1
        low, high = np.where(safe, middle, low), np.where(safe, high, middle)
    return low.clip(1e-6)


def _with_blank(steps: Floats) -> Ints:
    return np.pad(np.floor(steps.clip(-1, 1) * FULL), ((0, 0), (0, 1))).astype(np.int64)

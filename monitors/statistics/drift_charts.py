"""The charts that compare scores with their reference. Their symbols are bins.

A *shape* chart looks for one change of the whole distribution, and is the quickest on steady traffic. A
*tail* chart counts only the twentieth at one end, and so is not slowed by swings in the middle.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.special import betaincinv, ndtr, ndtri

from monitors.statistics.charts import StepTable, bounded, scaled_steps, timely, whole_steps
from monitors.statistics.ranks import BINS, CUTS, TWENTIETH
from monitors.statistics.rows import Floats, Ints


@dataclass(frozen=True)
class Changes:
    """What each chart looks for."""

    shapes: tuple[tuple[float, float, float], ...]  # a share of events moves so far, and has this spread
    tails: tuple[float, ...]  # a share of events moves into the twentieth; the last chart is never slow

    def __len__(self) -> int:
        return len(self.shapes) + len(self.tails)


FAINT, MIDDLE = (0.06, 1.3, 1.0), (0.3, 0.7, 0.6)
FALLS = Changes((FAINT, (0.3, 1.4, 0.75), (1.0, 1.4, 0.9), MIDDLE), (0.15, 0.3))
RISES = Changes(((0.4, 1.0, 1.0), (0.8, 2.5, 1.0)), (0.3,))
RECOVERY = Changes((FAINT, MIDDLE), (0.15,))  # an incident has ended once all of these are ruled out
LEAST_DISCOUNT = 1.3  # on steady traffic, tail charts leave the budget for false alarms to the others
MOST_DOUBTED = 0.2  # however little a reference is worth, its twentieth is taken to hold no more than this


@dataclass(frozen=True)
class Harmless:
    """The worst traffic that must raise nothing. Its ends are counted from the one that is watched."""

    tails: tuple[float, ...]  # the share beyond each cut: the reference's, or that of a daily cycle
    events: float  # that the reference would be worth, were they independent
    confidence: float  # standard errors allowed for the reference
    tolerance: float  # standard deviations
    dispersion: float
    tail_dispersion: float
    session_dispersion: float


@lru_cache(maxsize=1024)
def drift_table(changes: Changes, harmless: Harmless, *, rising: bool, patience: float) -> StepTable:
    """Recovery is measured against half the tolerance, so that traffic on the border does not flap."""

    def steps(tails: Floats, *, back: bool) -> Ints:
        looked_for, tolerance = (RECOVERY, harmless.tolerance / 2) if back else (changes, harmless.tolerance)
        rows = _shape_steps(looked_for, harmless, tails, tolerance, patience, back=back)
        if harmless.dispersion > 1:  # on independent events the shape charts do as well
            rows = np.vstack((rows, _tail_steps(looked_for, harmless, tails, tolerance, patience, back=back)))
        if back:
            rows = timely(rows, _masses(ndtri(tails)))
        return whole_steps(rows[:, ::-1] if rising else rows)

    allowed = np.array(harmless.tails)
    home = steps(CUTS, back=True) if (allowed > CUTS).any() else None
    return StepTable(steps(allowed, back=False), steps(allowed, back=True), home)


def _shape_steps(
    changes: Changes, harmless: Harmless, tails: Floats, tolerance: float, patience: float, *, back: bool
) -> Floats:
    share, shift, spread = np.array(changes.shapes).T[:, :, None]
    edges = _upper_bound(tails, harmless.events / harmless.dispersion, harmless.confidence) + tolerance
    masses = _masses(edges[None])
    changed = (1 - share) * masses + share * _masses((edges + shift) / spread)
    return scaled_steps(masses, changed, patience, harmless.dispersion, back=back)


def _tail_steps(
    changes: Changes, harmless: Harmless, tails: Floats, tolerance: float, patience: float, *, back: bool
) -> Floats:
    tail, dispersion = tails[TWENTIETH - 1 : TWENTIETH], harmless.tail_dispersion
    lowest = bounded(dispersion, harmless.session_dispersion)
    confidence = harmless.confidence if dispersion == 1 else min(harmless.confidence, 1)
    edge = _upper_bound(tail, harmless.events / min(dispersion, 2 * lowest), confidence)
    rate = ndtr(np.minimum(edge, ndtri(np.maximum(tail, MOST_DOUBTED))) + tolerance).clip(max=0.999)
    masses = np.array([[rate[0], 1 - rate[0]]])
    share = np.array(changes.tails)[:, None]
    each = np.array([*[dispersion] * (len(share) - 1), lowest]).clip(LEAST_DISCOUNT)[:, None]
    steps = scaled_steps(masses, (1 - share) * masses + share * [1, 0], patience, each, back=back, runs=False)
    return steps.repeat([TWENTIETH, BINS - TWENTIETH], axis=1)


def _upper_bound(tails: Floats, events: float, confidence: float) -> Floats:
    """In standard deviations."""
    bounds = betaincinv(tails * events + 1, (1 - tails) * events + 0.5, ndtr(confidence))
    edges: Floats = ndtri(bounds.clip(0, 1 - 1e-9))
    return edges


def _masses(edges: Floats) -> Floats:
    masses: Floats = np.diff(ndtr(edges), prepend=0, append=1).clip(1e-12)
    return masses

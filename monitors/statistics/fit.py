"""From samples of scores to references, for many segments at once: row i is segment i throughout."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from monitors.statistics.ranks import CUTS, noise, untied
from monitors.statistics.rows import Bools, Floats, Ints, Scores, streaks

_TAIL = np.array([0, 0.001, 0.002, 0.005])
LEVELS = np.concatenate((_TAIL, np.arange(1, 100) / 100, 1 - _TAIL[::-1]))  # of a reference's quantiles
LOW, MEDIAN, HIGH = np.searchsorted(LEVELS, [0.05, 0.5, 0.95])
NEAR = 0.1  # standard deviations, within which scores pass for copies...
NEAR_SHARES = np.array([0.04, 0.14])  # ...as long as that holds for such a share of all pairs


@dataclass(frozen=True)
class Fit:
    quantiles: Scores  # at LEVELS
    cuts: Floats  # at CUTS, of the distinct events, with ties broken
    radius: Scores  # scores closer than this are near-copies
    tie_share: Floats  # of the commonest score
    distinct: Bools  # which events of the samples were no copy of the one before
    streaks: Ints  # for each event, how many copies came just before it


def fit(samples: Scores) -> Fit:
    """Samples are in order of arrival, and have at least two events."""
    count, size = samples.shape
    bits = noise(0, size)
    quantiles = _quantiles(np.sort(samples, axis=1).astype(np.float64), LEVELS, np.full(count, size))
    steps = _steps(samples)
    # One long session must not pass for the usual distance between scores.
    apart = np.where(steps <= NEAR * spread(quantiles)[:, None], np.nan, samples)
    radius, ties = (
        _radius(apart[:, np.argsort(bits, kind="stable")], spread(quantiles)),
        tie_share(samples),
    )
    copies = _streaks(steps <= radius[:, None])
    distinct = counts_as_evidence(copies, steps == 0, usual_run(ties)[:, None], stride=size)
    ordered = np.sort(np.where(distinct, untied(samples, bits), np.inf), axis=1)
    cuts = _quantiles(ordered, CUTS, distinct.sum(axis=1))
    return Fit(quantiles.astype(np.float32), cuts, radius, ties, distinct, copies * ~distinct)


def usual_run(ties: Floats) -> Floats:
    """The length that only one run of ties in a thousand exceeds.

    >>> usual_run(np.array([0, 0.7])).tolist()
    [1.0, 20.0]
    """
    lengths: Floats = np.ceil(np.log(1e-3) / np.log(ties.clip(1e-9, 1 - 1e-15)))
    return lengths


def counts_as_evidence(lengths: Ints, exact: Bools, usual: Floats, *, stride: int) -> Bools:
    """For copies, each the last of so many on end."""
    return np.where(exact, lengths < usual, lengths % stride == 0)


def spread(quantiles: Floats | Scores) -> Floats:
    """Each reference's standard deviation, were it normal."""
    widths: Floats = np.subtract(quantiles[:, HIGH], quantiles[:, LOW], dtype=np.float64)
    return widths / 3.29


def share_below(quantiles: Scores, scores: Scores) -> Floats:
    """The share of each reference that lies below its score."""
    above = (quantiles < scores[:, None]).sum(axis=1)
    high = above.clip(1, len(LEVELS) - 1)
    rows = np.arange(len(quantiles))
    left, right = quantiles[rows, high - 1].astype(np.float64), quantiles[rows, high]
    part = np.divide(scores - left, right - left, out=(above > 0) * 1.0, where=right > left).clip(0, 1)
    shares: Floats = LEVELS[high - 1] + part * (LEVELS[high] - LEVELS[high - 1])
    return shares


def score_at(quantiles: Scores, shares: Floats) -> Scores:
    """The score that has each share of its reference below it."""
    return _between(quantiles.astype(np.float64), np.interp(shares, LEVELS, range(len(LEVELS)))).astype("f4")


def _quantiles(ordered: Floats, levels: Floats, sizes: Ints) -> Floats:
    # A new score falls below the k-th of n with probability k / (n + 1), however small n is.
    return _between(ordered, (levels * (sizes[:, None] + 1) - 1).clip(0, sizes[:, None] - 1))


def _between(rows: Floats, positions: Floats) -> Floats:
    low, high = (np.take_along_axis(rows, end(positions).astype(int), axis=1) for end in (np.floor, np.ceil))
    values: Floats = low + (high - low) * (positions % 1)
    return values


def _steps(samples: Scores) -> Floats:
    return np.abs(np.diff(samples.astype(np.float64), axis=1, prepend=np.nan))


def _streaks(holds: Bools) -> Ints:
    """Along each row, none of which may hold in its first column."""
    at, lengths = np.flatnonzero(holds), np.zeros(holds.shape, np.int64)
    lengths.reshape(-1)[at] = streaks(at, np.full(len(at), -1))
    return lengths


def _radius(shuffled: Scores, spreads: Floats) -> Scores:
    steps = _steps(np.take_along_axis(shuffled, np.isnan(shuffled).argsort(axis=1, kind="stable"), axis=1))
    differ = steps > 0
    ordered = np.sort(np.where(differ, steps, np.inf), axis=1)
    places = (NEAR_SHARES * differ.sum(axis=1, keepdims=True)).astype(int)
    # Just under the steps found, so that neighbouring levels of rounded scores are not copies.
    radius = np.clip(NEAR * spreads, *(0.99 * np.take_along_axis(ordered, places, axis=1).T))
    return np.where(radius < np.finfo(np.float32).max, radius, 0).astype(np.float32)


def tie_share(samples: Scores) -> NDArray[np.float64]:
    """Judged by runs rather than events, so that a night of one health probe is not a common score.

    Among independent scores, a value with share p starts p runs for each run that any other value starts.
    """
    starts = _steps(samples) != 0
    values = np.sort(np.where(starts, samples, np.nan), axis=1)
    returns, runs = _streaks(_steps(values) == 0).max(axis=1), starts.sum(axis=1)
    return np.where(runs == 1, 1, returns / np.maximum(runs - returns - 1, 1)).clip(0, 1)

"""Stretches of a warm-up that say nothing of normal traffic: a constant output, or only health probes."""

import numpy as np

from monitors.statistics.fit import tie_share, usual_run
from monitors.statistics.rows import Bools, Floats, Scores

SHORTEST, LONGEST = 100, 1500  # events that make such a stretch; more as the ties elsewhere explain more
MOST_PROBES = 8  # that take turns
SAME = 1e-5  # the relative difference between two runs of a model on one input


def same(scores: Scores, others: Scores) -> Bools:
    with np.errstate(over="ignore"):
        alike: Bools = np.abs(scores - others) <= SAME * np.abs(scores)
    return alike


def repeated(samples: Scores) -> Bools:
    """Which scores of each row lie in a long stretch that repeats one score, or cycles through a few.

    >>> int(repeated(np.float32([[*range(10), *[20, 30] * 60, *range(10)]])).sum())
    120
    """
    constant = _lagged(samples, 1)
    longest = SHORTEST * np.ones(len(samples))
    if (suspects := np.flatnonzero(constant.sum(axis=1) >= SHORTEST - 1)).size:
        # Judged with the repeats made exact. A row of one run has no ties to judge by.
        firsts = np.maximum.accumulate(np.arange(samples.shape[1]) * ~constant[suspects], axis=1)
        ties = tie_share(np.take_along_axis(samples[suspects], firsts, axis=1))
        longest[suspects] = (2 * usual_run(np.where(firsts[:, -1] > 0, ties, 0))).clip(SHORTEST, LONGEST)
    found = _stretches(constant, 1, longest)
    for lag in range(2, MOST_PROBES + 1):
        found |= _stretches(_lagged(samples, lag) & ~constant, lag, SHORTEST * np.ones(len(samples)))
    return found


def _lagged(samples: Scores, lag: int) -> Bools:
    return np.pad(same(samples[:, lag:], samples[:, :-lag]), ((0, 0), (lag, 0)))


def _stretches(holds: Bools, lag: int, shortest: Floats) -> Bools:
    """The runs along each row that are long enough, with the `lag` scores that they repeat."""
    found = np.zeros(holds.shape, bool)
    rows, edges = np.nonzero(np.diff(holds, axis=1, prepend=False, append=False))
    rows, starts, stops = rows[::2], edges[::2] - lag, edges[1::2]
    for run in np.flatnonzero(stops - starts >= shortest[rows]):
        found[rows[run], starts[run] : stops[run]] = True
    return found

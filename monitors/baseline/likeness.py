"""Whether a few scores could have come from a reference that is not their own."""

import numpy as np
from scipy.special import ndtr, ndtri, rel_entr

from monitors.baseline.traffic import Traffic
from monitors.statistics.rows import Floats

SURE = 12  # nats of evidence: by Chernoff's bound, chance gives as many in one look of 160,000
MOST_INFLATION = 40  # events that count as one, at most, so that no traffic hides a gross difference


def clearly_more(shares: Floats, usual: Floats, *, tolerance: float, events: float) -> bool:
    """Whether any share is above the usual one, moved by the tolerance, in so many independent events.

    >>> shares, usual = np.array([0.5]), np.array([0.05])
    >>> [clearly_more(shares, usual, tolerance=0.2, events=events) for events in (10, 100)]
    [False, True]
    """
    allowed = ndtr(ndtri(usual) + tolerance)
    evidence = events * (rel_entr(shares, allowed) + rel_entr(1 - shares, 1 - allowed))
    return bool(np.any((shares > allowed) & (evidence >= SURE)))


def tail_inflation(traffic: Traffic, *, rising: bool) -> float:
    """How many events tell as much of one end of the scores as one independent event."""
    return min(traffic.inflation * traffic.tail_dispersions[rising] / traffic.dispersion, MOST_INFLATION)

"""How far traffic strays from a reference that spans days, at the hours when it strays most.

Such a reference blends its days and nights, and is like neither.
"""

import numpy as np
from numpy.typing import NDArray

from monitors.events import NO_TIME
from monitors.statistics.dependence import highest_shares
from monitors.statistics.ranks import BINS, CUTS
from monitors.statistics.rows import Bins, Floats, Ints
from monitors.strict import UNIT_MS

DAY_LONG_MS = 20 * UNIT_MS["h"]
PARTS = 12  # of a day
UNPOOLED = 0.7  # of a swing that may be one bad day; the tolerance covers the rest
FEWEST = 100  # events in a part


def parts_of_week(times: Ints) -> Ints | None:
    """For each event, its two hours of the day, weekends apart; None unless the times span a day.

    Days are pooled, so that one bad night does not pass for the usual night.
    """
    known = times[times != NO_TIME]
    if len(known) < len(times) / 2 or np.ptp(known) < DAY_LONG_MS:
        return None
    days, within = np.divmod(times, UNIT_MS["d"])
    weekend = (days + 3) % 7 >= 5  # day 0 was a Thursday
    parts: Ints = within * PARTS // UNIT_MS["d"] + PARTS * weekend
    return parts


def equal_parts(events: int) -> Ints:
    """The same for events whose own times are not known."""
    return np.arange(events) * PARTS // events


def part_counts(symbols: NDArray[np.integer], parts: Ints, kinds: int) -> Ints:
    counts = np.bincount(parts * kinds + symbols, minlength=2 * PARTS * kinds).reshape(-1, kinds)
    return np.where(counts.sum(axis=1, keepdims=True) >= FEWEST, counts, 0)


def score_swing(bins: Bins, parts: Ints, dispersion: float = 1) -> Floats:
    """The highest share of events beyond each cut: a row counted from the low end, and one from the high."""
    counts = part_counts(bins, parts, BINS)
    ends = (counts, counts[:, ::-1])
    tails = [highest_shares(end.cumsum(axis=1)[:, :-1], end.sum(axis=1), dispersion) for end in ends]
    return np.maximum.accumulate(np.maximum(tails, CUTS), axis=1).round(5)


def angle(shares: Floats) -> Floats:
    """A scale for shares on which the sampling error of n events is 1 / (2 sqrt(n)) everywhere.

    >>> np.diff(angle(np.array([[0.5, 0.52], [0.012, 0.036]]))).round(2).tolist()
    [[0.02], [0.08]]
    """
    angles: Floats = np.arcsin(np.sqrt(np.clip(shares, 0, 1)))
    return angles


def share_swing(counts: Ints | Floats, events: Ints, dispersion: Floats | float = 1) -> Floats:
    """The angle by which each column's share rises above its mean, and falls below it. A row is a part."""
    usual = counts.sum(axis=0) / max(events.sum(), 1)
    rise = angle(highest_shares(counts, events, dispersion)) - angle(usual)
    fall = angle(highest_shares(events[:, None] - counts, events, dispersion)) - angle(1 - usual)
    return np.stack((rise, fall), axis=1).clip(0).round(3)

"""A score's rank in its reference, as one of 16 bins whose shares are the same for every reference.

Ties would break that, so each score is first given pseudo-random digits beyond float32's last, which
depend only on the event's position. Every distribution is then continuous, even a constant one.
"""

import numpy as np
from numpy.typing import NDArray

from monitors.statistics.rows import Bins, Floats, Ints, Scores

_LOWER = [0.0005, 0.004, 0.018, 0.05, 0.11, 0.21, 0.35]
CUTS = np.array([*_LOWER, 0.5, *(1 - share for share in reversed(_LOWER))])  # the share below each cut
BINS = len(CUTS) + 1
NO_BIN = BINS
TWENTIETH = _LOWER.index(0.05) + 1  # this many bins at either end hold a twentieth of the reference
NOISE_BITS = 29  # that float64 has and float32 lacks


def _noise_table() -> NDArray[np.uint64]:
    """SplitMix64, since NumPy does not promise the same random numbers in every release."""
    bits = np.arange(1, 65522, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        bits = (bits ^ bits >> np.uint64(shift)) * np.uint64(factor)
    return bits >> np.uint64(64 - NOISE_BITS)


_NOISE = _noise_table()  # of prime length, so that no rhythm in the traffic keeps step with it


def noise(start: int, count: int) -> NDArray[np.uint64]:
    """NOISE_BITS random bits for each of `count` positions."""
    start %= len(_NOISE)
    if start + count <= len(_NOISE):
        return _NOISE[start : start + count]
    return np.resize(np.roll(_NOISE, -start), count)


def noise_at(positions: Ints) -> NDArray[np.uint64]:
    return _NOISE.take(positions % len(_NOISE))


def untied(scores: Scores, bits: NDArray[np.uint64]) -> Floats:
    return ((scores + np.float32(0)).astype(np.float64).view(np.uint64) | bits).view(np.float64)  # -0 is 0


def rank(scores: Scores, bits: NDArray[np.uint64], slot: Ints, cuts: Floats, sizes: Ints) -> Bins:
    """Each score's bin among its slot's `cuts`, which came from `sizes[slot]` events."""
    bins = _search(untied(scores, bits), cuts, slot)
    # A reference of 20 events cannot tell a score that is one in 21 from one in 2,000.
    beyond = np.flatnonzero((bins == 0) | (bins == BINS - 1))
    if len(beyond):
        share = bits[beyond] % 4096 / 4096 / (sizes[slot[beyond]] + 1)
        bins[beyond] = np.searchsorted(CUTS, np.where(bins[beyond] == 0, share, 1 - share))
    return bins


def _search(values: Floats, cuts: Floats, slot: Ints) -> Bins:
    if slot[0] == slot[-1] and (slot == slot[0]).all():
        bins: Bins = (values >= cuts[slot[0], :, None]).view(np.uint8).sum(axis=0, dtype=np.uint8)
        return bins
    first, bins = slot * len(CUTS), np.zeros(len(slot), np.uint8)
    for step in 8, 4, 2, 1:  # a binary search of every row's cuts at once
        bins += (values >= cuts.reshape(-1)[step - 1 :].take(first + bins)).view(np.uint8) * step
    return bins

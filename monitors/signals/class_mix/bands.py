"""How far each class's share may harmlessly move, and the symbols that test it.

A *candidate* is one way out of the band: 1 + 2 * column for a rise of that column's share, and one more
for a fall. Candidate 0 is none.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from monitors.baseline.mix import PROBABILITY, column_counts
from monitors.statistics.rows import Bins, Floats, Ints
from monitors.statistics.share_charts import CHANGES, NO_SHARE, miss_symbols
from monitors.statistics.swing import angle

RAREST = 0.001  # a share below this does not matter
UNLUCKY = (
    0.002  # the chance that the usual share of any class, in any segment, is further out than is allowed for
)


def candidate(column: int, *, falls: bool) -> int:
    return 1 + 2 * column + falls


def column_of(candidate: int) -> tuple[int, bool]:
    """Its column, and whether that falls."""
    return (candidate - 1) // 2, candidate % 2 == 0


def _hits() -> NDArray[np.uint16]:
    """By candidate and symbol, whether the event speaks for the candidate."""
    has = column_counts(np.eye(128, dtype=np.int64))[0].T
    return np.vstack((0 * has[:1], np.stack((has, 1 - has), axis=1).reshape(-1, 128))).astype(np.uint16)


HITS = _hits()


def both_ways(shares: Floats) -> Floats:
    """From shares by column to the share of hits, by candidate without the first."""
    return np.stack((shares, 1 - shares), axis=-1).reshape(*shares.shape[:-1], -1)


class Bands:
    def __init__(
        self,
        shares: Floats,
        worth: Floats,
        *,
        tolerance: float,
        allowed: Floats,
        dispersions: Floats,
        comparisons: int,
    ) -> None:
        """`shares` and `worth`, in independent events, are by slot and column, and 0 for a slot with no mix.

        `tolerance` is the harmless angle at a share of one half. `allowed` is by slot and candidate.
        """
        usual, events = both_ways(shares), np.maximum(worth, 1).repeat(2, axis=1)
        error = 0.5 / np.sqrt(events)
        furthest = -ndtri(UNLUCKY / max(comparisons, 1))
        doubt = np.maximum((furthest - 2.5) * error, furthest * error - 0.7 * CHANGES[0] / 2)
        angles = angle(np.maximum(usual + (1 - usual) / events, RAREST))
        angles += np.maximum(doubt + 2 * tolerance * np.sqrt(usual * (1 - usual).clip(0)), allowed)
        misses = np.where(worth[:, 1:2] > 0, miss_symbols(angles, dispersions.repeat(2)), NO_SHARE)
        self._misses = np.pad(misses, ((0, 0), (1, 0)), constant_values=NO_SHARE).astype(np.uint16)
        self._highest = np.sin(angles.clip(max=np.pi / 2)) ** 2
        self._present = (shares > 0).repeat(2, axis=1)
        self._can_move = angles < np.pi / 2 - CHANGES[0] / 4
        self.width = shares.shape[1]

    def leads(self, slots: Ints, counts: Ints) -> Floats:
        """By block and candidate, how many standard errors its share was beyond the band."""
        columns, events = column_counts(counts)
        hits = np.stack((columns, events[:, None] - columns), axis=-1).reshape(len(slots), -1)
        highest = self._highest[slots]
        expected = events[:, None] * highest
        leads = (hits - expected) / np.sqrt(expected * (1 - highest) + 1)
        leads[:, 2 * PROBABILITY : 2 * PROBABILITY + 2] -= 0.5  # a change of class says more
        known = (self._present[slots] | (columns > 0).repeat(2, axis=1)) & self._can_move[slots]
        return np.pad(np.where(known, leads, -np.inf), ((0, 0), (1, 0)), constant_values=-1e9)

    def symbols(self, slot: Ints, leader: Bins, symbols: Bins) -> NDArray[np.uint16]:
        """For the share charts, from each event's leader and its symbol in the mix."""
        misses = self._misses.reshape(-1).take(slot * self._misses.shape[1] + leader)
        found: NDArray[np.uint16] = misses + HITS.reshape(-1).take(
            leader.astype(np.intp) * HITS.shape[1] + symbols
        )
        found[symbols == 0] = NO_SHARE
        return found.clip(max=NO_SHARE, out=found)

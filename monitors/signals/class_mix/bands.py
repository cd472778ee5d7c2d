"""How far each class's share may harmlessly move, and the symbols that test it.

A *candidate* is one way out of the band: 1 + 2 * column for a rise of that column's share, and one more
for a fall. Candidate 0 is none.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from monitors.baseline.baseline import Baseline
from monitors.statistics.class_columns import PROBABILITY, SYMBOLS, column_counts
from monitors.statistics.rows import WHOLE, Bins, Floats, Ints
from monitors.statistics.share_charts import CHANGES, NO_SHARE, miss_symbols
from monitors.statistics.swing import angle

LEAST_WORTH = 60  # independent events; however dependent the traffic, a mix is taken to be worth so many
MOST_DISCOUNT = 22  # that any dependence but that of sessions may slow the charts by
NEWCOMER_MARGIN = 0.2  # as an angle
RAREST = 0.001  # a share below this does not matter
UNLUCKY = (
    0.002  # the chance that the usual share of any class, in any segment, is further out than is allowed for
)


def column_of(candidate: int) -> int:
    return (candidate - 1) // 2


def _hits() -> NDArray[np.uint16]:
    """By candidate and symbol, whether the event speaks for the candidate."""
    has = column_counts(np.eye(SYMBOLS, dtype=np.int64))[0].T
    return np.vstack((0 * has[:1], np.stack((has, 1 - has), axis=1).reshape(-1, SYMBOLS))).astype(np.uint16)


HITS = _hits()
_STEPS = np.where(np.arange(SYMBOLS) > 0, HITS, NO_SHARE)  # from the symbol of a miss to the event's own


def both_ways(shares: Floats) -> Floats:
    """From shares by column to the share of hits, by candidate without the first."""
    return np.stack((shares, 1 - shares), axis=-1).reshape(*shares.shape[:-1], -1)


def _usual(baseline: Baseline) -> tuple[Floats, Floats]:
    """By slot: shares by column, and their events. The whole monitor's are its recent blend of segments."""
    shares, events = baseline.mix.shares(), baseline.mix.events
    if (blend := baseline.mix.blend(baseline.volumes)) is not None:
        shares[WHOLE], events[WHOLE] = blend, events[baseline.volumes > 0].sum()
    return shares, events


def _dispersions(baseline: Baseline) -> tuple[Floats, float]:
    """By column, and the most that the charts allow for."""
    traffic = baseline.traffic
    sessions = traffic.session_dispersion if traffic.dependence.measured else 1
    by_column = baseline.mix.dependence.settled()[: baseline.mix.width].clip(sessions)
    return by_column, max(MOST_DISCOUNT, sessions * traffic.burst)


def _worth(baseline: Baseline, events: Floats, dispersions: Floats) -> Floats:
    """By slot and column, in independent events. A file hides the copies that it was made of."""
    distinct = events / np.where(baseline.references.given, baseline.traffic.copied, 1)
    worth = distinct[:, None] / np.maximum(dispersions, baseline.mix.learned_with[: len(dispersions)])
    return worth.clip(events.clip(1, LEAST_WORTH)[:, None])


def _newcomer_margins(baseline: Baseline, shares: Floats, events: Floats) -> Floats:
    """A new segment may be further from the others' blend than any of them is."""
    newcomer = baseline.mix.newcomer
    known = shares[(events > 0) & ~newcomer & (baseline.volumes > 0)]
    variety: float = np.abs(angle(known) - angle(shares[newcomer.argmax()])).max(initial=0)
    return np.where(newcomer, NEWCOMER_MARGIN + variety, 0)[:, None]


class Bands:
    """Those of every slot. The whole monitor's serve only to choose its leaders."""

    def __init__(self, baseline: Baseline, *, tolerance: float, cycles: Floats | float = 0) -> None:
        """`tolerance` is the harmless angle at a share of a half. `cycles` are by slot and candidate."""
        (shares, events), (dispersions, most) = _usual(baseline), _dispersions(baseline)
        self.width = shares.shape[1]
        usual, worth = both_ways(shares), _worth(baseline, events, dispersions).repeat(2, axis=1)
        furthest = -ndtri(UNLUCKY / max(int(np.count_nonzero(shares[baseline.volumes > 0, 1:])), 1))
        error = 0.5 / np.sqrt(worth)
        # A chart needs a third of its change before it rises at all, which covers most of a small error.
        doubt = np.maximum((furthest - 2.5) * error, furthest * error - 0.35 * CHANGES[0])
        seen = (baseline.mix.swing.reshape(-1) + np.atleast_2d(cycles))[:, : 2 * self.width]
        angles = angle(np.maximum(usual + (1 - usual) / worth, RAREST)) + np.maximum(
            doubt + 2 * tolerance * np.sqrt(usual * (1 - usual).clip(0)),
            seen + _newcomer_margins(baseline, shares, events),
        )
        misses = np.where(
            events[:, None] > 0, miss_symbols(angles, dispersions.clip(1, most).repeat(2)), NO_SHARE
        )
        self._misses = np.pad(misses, ((0, 0), (1, 0)), constant_values=NO_SHARE).astype(np.uint16)
        self._highest = np.sin(angles.clip(max=np.pi / 2)) ** 2
        self._present = (shares > 0).repeat(2, axis=1)
        self._can_move = angles < np.pi / 2 - CHANGES[0] / 4

    def leads(self, slots: Ints, counts: Ints) -> Floats:
        """By block and candidate, how many standard errors its share was beyond the band."""
        columns, events = column_counts(counts)
        hits = columns.repeat(2, axis=1)
        known = (self._present.take(slots, axis=0) | (hits > 0)) & self._can_move.take(slots, axis=0)
        hits[:, 1::2] = events[:, None] - columns
        highest = self._highest.take(slots, axis=0)
        expected = events[:, None] * highest
        leads = np.full((len(slots), 1 + hits.shape[1]), -1e9)
        np.divide(hits - expected, np.sqrt(expected * (1 - highest) + 1), out=leads[:, 1:], where=known)
        leads[:, 1 + 2 * PROBABILITY : 3 + 2 * PROBABILITY] -= 0.5  # a change of class says more
        return leads

    def symbols(self, slot: Ints, leader: Bins, symbols: Bins) -> NDArray[np.uint16]:
        """For the share charts, from each event's leader and its symbol in the mix."""
        found: NDArray[np.uint16] = self._misses.take(slot * self._misses.shape[1] + leader)
        found += _STEPS.take(leader * np.uint16(SYMBOLS) + symbols)
        return np.minimum(found, NO_SHARE, out=found)

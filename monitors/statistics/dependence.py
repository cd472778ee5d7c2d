"""How much events depend on each other.

A *dispersion* is the number of events that it takes to tell as much as one independent event. It is measured
by how much more than chance neighbouring blocks of events differ, and is 1 unless that is clear. It belongs
to one share, not to the traffic: the middle of real scores often swings widely while their lowest twentieth
hardly moves.

The functions take counts with a row for each *cell* of `CELL` events.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitors.statistics.rows import Bins, Bools, Floats, Ints

Counted = NDArray[Any]  # whole numbers, or counts that have been adjusted

CELL = 25
BLOCKS = (1, 4, 16, 64)  # their sizes, in cells
SHORT_BLOCK = 4
CLEAR = 3.3  # standard errors
MOST_DISPERSION = 200
SESSION_LENGTHS = 3.5  # a short block shows about one in so many of a session's events
CHI_SQUARE_MEDIAN = 0.455


def in_cells(values: NDArray[Any]) -> NDArray[Any]:
    """The oldest values, short of a cell, are left out."""
    return values[len(values) % CELL :].reshape(-1, CELL)


def cell_counts(symbols: Bins, kinds: int) -> Ints:
    """How often each symbol comes in each cell."""
    cells = in_cells(symbols)
    places = cells + kinds * np.arange(len(cells))[:, None]
    return np.bincount(places.reshape(-1), minlength=kinds * len(cells)).reshape(-1, kinds)


def dispersions(counts: Counted, troubled: Bools, *, slow: bool, clear: float = CLEAR) -> Floats:
    """The dispersion of each column's share. Only with `slow` do swells of over a thousand events count.

    A fault makes blocks differ too, so blocks in or just before `troubled` cells are left out. They count
    only toward the median of short blocks, which the start and end of a fault do not move.
    """
    found, longest, sizes = np.ones(counts.shape[1]), SHORT_BLOCK, BLOCKS if slow else BLOCKS[:-1]
    for size, first, second, calm in _neighbours(counts, troubled, sizes):
        both, gaps = first + second, np.abs(first - second)
        chance = both * (1 - both / (2 * size * CELL))  # the square of a gap, were events independent
        pairs = len(calm) / min(size, 2)  # longer blocks overlap by half
        if pairs * calm.mean() >= 4:
            # One step in the traffic is no dependence, so long blocks lose their most different pairs.
            squares = gaps[calm] ** 2 if size <= SHORT_BLOCK else np.sort(gaps[calm] ** 2, axis=0)[:-2]
            expected = np.maximum(chance[calm].sum(axis=0), 1)
            error = np.sqrt(2.5 / (pairs * calm.mean()) + 1 / expected)
            found = np.maximum(found, _if_clear(squares.sum(axis=0) / expected, clear * error))
            longest = max(longest, size)
        if size <= SHORT_BLOCK and not calm.all():
            typical = np.median((gaps - 0.5).clip(0) ** 2 / np.maximum(chance, 0.5), axis=0)
            found = np.maximum(found, _if_clear(typical / CHI_SQUARE_MEDIAN, clear * np.sqrt(6 / pairs)))
    # Short blocks see only the beginning of a long dependence.
    unseen = (sizes[-1] / longest) ** (0.25 if slow else 0.5)
    return np.where(found > 1, found * unseen, 1).clip(max=MOST_DISPERSION)


def session_dispersion(counts: Ints) -> float:
    """The dispersion that interleaved sessions give to every share. The columns are bins, in order.

    A session fills one bin and not the next. A swell or a fault moves neighbouring bins together.
    """
    for _size, first, second, _calm in _neighbours(
        counts[:, 2:-2], np.zeros(len(counts), bool), [SHORT_BLOCK]
    ):
        a, b, c, d = first[:, :-1], first[:, 1:], second[:, :-1], second[:, 1:]
        margins = (a + b) * (c + d) * (a + c) * (b + d)
        chi_squares = (a * d - b * c) ** 2 * (a + b + c + d - 1) / np.maximum(margins, 1)
        excess = chi_squares.sum() / max(np.count_nonzero(margins), 1) - 1
        if excess > 1.7 / np.sqrt(len(first) / 2):
            return float(1 + SESSION_LENGTHS * excess)
    return 1.0


def highest_shares(counts: Ints | Floats, events: Ints, dispersion: Floats | float) -> Floats:
    """The highest share that each column clearly has in any row, where a row is a part of a day."""
    sizes = np.maximum(events, 1)[:, None]
    shares = (counts / sizes).clip(0, 1)  # adjusted counts may lie outside
    highest: Floats = (shares - np.sqrt(dispersion * (shares * (1 - shares) + 1 / sizes) / sizes)).max(axis=0)
    return highest.clip(0)


def _neighbours(
    counts: Counted, troubled: Bools, sizes: Iterable[int]
) -> Iterator[tuple[int, Counted, Counted, Bools]]:
    """For each size of block: the counts of pairs, and whether each pair and the next block are calm."""
    totals = np.pad(counts.cumsum(axis=0), ((1, 0), (0, 0)))
    troubles = np.pad(troubled.cumsum(), (1, 0))
    for size in sizes:
        if len(counts) >= 5 * size:
            at = np.arange(len(counts) - 2 * size, -1, -max(size // 2, 1))
            calm = troubles[np.minimum(at + 3 * size, len(counts))] == troubles[at]
            yield size, totals[at + size] - totals[at], totals[at + 2 * size] - totals[at + size], calm


def _if_clear(ratios: Floats, doubt: Floats) -> Floats:
    """1 where a ratio exceeds that by less than `doubt`. The cube root of a chi-square is close to normal."""
    return np.where(ratios > (1 + doubt / 3) ** 3, ratios, 1.0)

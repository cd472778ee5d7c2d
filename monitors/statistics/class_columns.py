"""Predicted classes as a bounded number of shares.

Each class has a *column*. Past 63 classes several share one: a class that takes over the traffic still shows
in its column. Column 0 is a binary model's mean probability. To make that a share like the others, each event
*draws* it with its own probability.
"""

import numpy as np

from monitors.statistics.ranks import NOISE_BITS, noise
from monitors.statistics.rows import Bins, Bools, Ints, Rows

COLUMNS = 64
PROBABILITY = 0
SYMBOLS = 2 * COLUMNS
_BY_CODE: Bins = np.r_[0, np.arange(2**15 - 1) % (COLUMNS - 1) + 1].astype(np.uint8)


def columns_of(codes: Ints) -> Bins:
    return _BY_CODE.take(codes)


def symbols_of(rows: Rows, counted: Bools) -> Bins:
    """For a run: twice each event's column, plus one if it draws the probability; 0 if it does not count."""
    symbols: Bins = 2 * _BY_CODE.take(rows.label)
    if rows.probability.any():
        symbols += noise(int(rows.position[0]), len(rows)) < rows.probability * np.float32(2**NOISE_BITS)
    symbols *= counted & (symbols > 1)
    return symbols


def column_counts(counts: Ints) -> tuple[Ints, Ints]:
    """From rows of counts of symbols, to counts by column and the events in each row.

    >>> [each.tolist() for each in column_counts(np.array([[9, 0, 5, 1, 0, 2]]))]
    [[[3, 6, 2]], [8]]
    """
    columns = counts[:, ::2] + counts[:, 1::2]
    columns[:, PROBABILITY] = counts[:, 3::2].sum(axis=1)
    return columns, columns[:, 1:].sum(axis=1)

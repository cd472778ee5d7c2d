"""Accuracy before the actuals arrive: each event counts as right as often as its band lately was."""

import numpy as np

from monitors.signals.accuracy.bands import Bands
from monitors.statistics.rows import WHOLE, Floats, Rows

KNOWN_SHARE = 0.9  # of the events, whose bands must have had actuals


class Estimate:
    """The bands' accuracy as it changes during one run."""

    def __init__(self, bands: Bands) -> None:
        self._bands = bands
        self._seen, self._tables = [0], [bands.accuracy()]

    def follow(self, seen: int) -> None:
        """The bands have learned, after so many events."""
        self._seen.append(seen)
        self._tables.append(self._bands.accuracy())

    def each(self, rows: Rows, position: int | None = None) -> Floats:
        """By row, as known at its own position or at the given one; NaN where there is none."""
        table = np.searchsorted(self._seen, rows.position if position is None else position, "right") - 1
        estimates = np.array(self._tables)[table, self._bands.of(rows.score)]
        return np.where(rows.slot == WHOLE, np.nan, estimates)

    def mean(self, rows: Rows, position: int) -> float | None:
        estimates = self.each(rows[rows.slot != WHOLE], position)
        known = estimates[~np.isnan(estimates)]
        return round(float(known.mean()), 4) if len(known) > KNOWN_SHARE * len(estimates) else None

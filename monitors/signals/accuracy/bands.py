"""Bands of score, and how often each has lately been right."""

import numpy as np

from monitors.actuals.reference import BAND_LEVELS, BANDS
from monitors.saved import Saved, keys
from monitors.statistics.rows import Floats, Ints, Scores

MEMORY = 100  # a band's accuracy rests on about so many of its last actuals


class Bands(Saved):
    saved = keys("edges", "actuals", "right")

    def __init__(self) -> None:
        self.edges = np.zeros(0, np.float32)  # none until the reference period has passed
        self.actuals, self.right = np.zeros(BANDS), np.zeros(BANDS)

    def fit(self, scores: Scores) -> None:
        self.edges = edges_of(scores)

    def of(self, scores: Scores) -> Ints:
        bands = np.zeros(len(scores), np.uint8)
        for edge in self.edges:
            bands += scores >= edge
        return bands.astype(np.int64)

    def add(self, actuals: Ints, right: Ints) -> None:
        kept = MEMORY / (MEMORY + actuals)
        self.actuals, self.right = self.actuals * kept + actuals, self.right * kept + right

    def accuracy(self) -> Floats:
        """By band; NaN for one that has had no actual."""
        return self.right / np.where(self.actuals > 0, self.actuals, np.nan)


def edges_of(scores: Scores) -> Scores:
    """
    >>> edges_of(np.arange(101, dtype=np.float32)).tolist()
    [5.0, 10.0, 25.0, 50.0, 75.0]
    """
    edges: Scores = np.quantile(scores, BAND_LEVELS, method="nearest")
    return edges

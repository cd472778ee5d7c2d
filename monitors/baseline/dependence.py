"""The latest symbols of a signal, and the dispersions that were measured on them."""

from collections.abc import Callable

import numpy as np

from monitors.saved import Saved, Tree, keys
from monitors.statistics.dependence import cell_counts
from monitors.statistics.rows import Bins, Bools, Floats, Ints

MEMORY = 5  # measurements
FEWEST, MOST = 100, 16_000  # symbols, to measure on
CAUTIOUS, TRUSTED = 8.0, 3000  # the dispersion assumed at first, and the events by which that has worn off

Measure = Callable[[Ints, Bools], Floats]  # from counts by cell, and the troubled cells, to dispersions


class Dependence(Saved):
    saved = keys("history", "fresh", "measured")

    def __init__(self, kinds: int, figures: int, measure: Measure) -> None:
        """Symbols are below `kinds`, a power of two up to 128, and `measure` gives so many `figures`."""
        self._kinds, self._measure = kinds, measure
        self.history = np.ones((0, figures))
        self.fresh = 0  # symbols since the last measurement
        self.measured = 0  # events, in all measurements
        self._symbols = bytearray()  # each plus `kinds` if its event was part of an incident

    def state(self) -> Tree:
        return super().state() | {"symbols": np.array(self._symbols, np.uint8)}

    def restore(self, tree: Tree) -> None:
        super().restore(tree)
        self._symbols = bytearray(tree["symbols"].tobytes())

    def add(self, symbols: Bins, troubled: Bools | None = None) -> None:
        self.fresh += len(symbols)
        if troubled is not None:
            symbols = symbols[-MOST:] + troubled[-MOST:].view(np.uint8) * self._kinds
        self._symbols += symbols[-MOST:].tobytes()
        del self._symbols[:-MOST]

    def latest(self, count: int = MOST) -> Bins:
        return np.array(self._symbols[-count:], np.uint8) % self._kinds

    def measure(self, events: int) -> None:
        """`events` have passed since the last measurement, copies included."""
        calm, troubled = np.hsplit(cell_counts(np.array(self._symbols, np.uint8), 2 * self._kinds), 2)
        self.history = np.vstack((self.history, self._measure(calm + troubled, troubled.sum(axis=1) > 0)))[
            -MEMORY:
        ]
        self.fresh, self.measured = 0, self.measured + events

    def settled(self) -> Floats:
        """A rise counts at once, and a fall once it has lasted."""
        caution = np.full(self.history.shape[1], np.clip(TRUSTED / max(self.measured, 1), 1, CAUTIOUS))
        if not len(self.history):
            return caution
        usual = np.sort(self.history, axis=0)[len(self.history) // 2]
        highest: Floats = np.max([usual, self.history[-1], caution], axis=0)
        return highest

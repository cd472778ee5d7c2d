"""The latest symbols of a signal, and the dispersions that were measured on them."""

from collections.abc import Callable

import numpy as np

from monitors.saved import Saved, Tree, keys
from monitors.statistics.dependence import cell_counts
from monitors.statistics.rows import Bins, Bools, Floats, Ints

MEMORY = 5  # measurements
FEWEST, MOST = 100, 16_000  # symbols, to measure on
TRUSTED = 3000  # events, by which measurements are believed

Measure = Callable[[Ints, Bools], Floats]  # from counts by cell, and the troubled cells, to dispersions


class Dependence(Saved):
    saved = keys("history", "fresh", "measured")

    def __init__(self, kinds: int, figures: int, measure: Measure, *, cautious: float) -> None:
        """Symbols are below `kinds`, a power of two up to 128, and `measure` gives so many `figures`.

        `cautious` is the dispersion that is assumed at first.
        """
        self._kinds, self._measure, self._cautious = kinds, measure, cautious
        self.history = np.ones((0, figures))
        self.fresh = 0  # symbols since the last measurement
        self.measured = 0  # events, in all measurements
        self._symbols = bytearray()  # each plus `kinds` if its event was part of an incident

    def state(self) -> Tree:
        return super().state() | {"symbols": np.array(self._symbols, np.uint8)}

    def restore(self, tree: Tree) -> None:
        super().restore(tree)
        self._symbols = bytearray(tree["symbols"].tobytes())

    def add(self, symbols: Bins, troubled: Bools, *, blank: int) -> None:
        if troubled.any():
            symbols = symbols + (troubled & (symbols != blank)).view(np.uint8) * self._kinds
        kept = symbols.tobytes().replace(bytes([blank]), b"")
        self.fresh += len(kept)
        self._symbols += kept[-MOST:]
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
        doubt = np.clip(
            np.log(TRUSTED / max(self.measured, 1)) / np.log(8), 0, 1
        )  # whole for the first eighth
        caution = np.full(self.history.shape[1], self._cautious**doubt)
        if not len(self.history):
            return caution
        usual = np.sort(self.history, axis=0)[len(self.history) // 2]
        highest: Floats = np.max([usual, self.history[-1], caution], axis=0)
        return highest

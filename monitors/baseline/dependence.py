"""The latest symbols of a signal, and the dispersions that were measured on them."""

import numpy as np

from monitors.saved import Saved, Tree, keys
from monitors.statistics.dependence import cell_counts, in_cells
from monitors.statistics.rows import Bins, Bools, Floats, Ints

MEMORY = 5  # measurements
FEWEST, MOST = 100, 16_000  # symbols, to measure on
TRUSTED = 3000  # events, by which measurements are believed


class Dependence(Saved):
    saved = keys("history", "fresh", "measured")

    def __init__(self, kinds: int, figures: int, *, cautious: float) -> None:
        """Symbols are below `kinds`, a power of two up to 128, and a measurement has so many `figures`.

        `cautious` is the dispersion that is assumed at first.
        """
        self._kinds, self._cautious = kinds, cautious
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

    def cells(self, kinds: int | None = None) -> tuple[Ints, Bools]:
        """The counts of the latest symbols in each cell, and the cells that an incident touched.

        `kinds` saves work where only the first so many are in use.
        """
        symbols = np.array(self._symbols, np.uint8)
        troubled = (in_cells(symbols) >= self._kinds).sum(axis=1) > 0
        return cell_counts(symbols % self._kinds, kinds or self._kinds), troubled

    def record(self, dispersions: Floats, events: int) -> None:
        """`events` have passed since the last measurement, copies included."""
        self.history = np.vstack((self.history, dispersions))[-MEMORY:]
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

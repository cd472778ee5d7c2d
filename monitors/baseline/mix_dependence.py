"""How much the predicted classes of neighbouring events depend on each other, column by column."""

from statistics import median_low

import numpy as np

from monitors.baseline.dependence import MOST, Dependence
from monitors.saved import keys, widened
from monitors.statistics.class_columns import COLUMNS, PROBABILITY, SYMBOLS, column_counts
from monitors.statistics.dependence import CELL, dispersions, in_cells
from monitors.statistics.rows import Bools, Floats, Rows
from monitors.statistics.swing import PARTS, equal_parts, share_swing


class MixDependence(Dependence):
    saved = Dependence.saved | keys("slots")

    def __init__(self) -> None:
        super().__init__(SYMBOLS, COLUMNS, cautious=64)  # a session's class is surer to repeat than its bin
        self.slots = np.zeros(0, np.int32)  # of the latest symbols

    def observe(self, rows: Rows, troubled: Bools) -> None:
        self.add(rows.decision, troubled, blank=0)
        self.slots = np.append(self.slots, rows.slot[rows.decision > 0][-MOST:].astype(np.int32))[-MOST:]

    def measure(self, events: int) -> None:
        """A rare class shows little of its own dependence, so none is given less than the typical class."""
        cells, troubled = self._levelled()
        found, present = np.ones(COLUMNS), np.flatnonzero(cells.any(axis=0))
        found[present] = dispersions(cells[:, present], troubled, slow=True)
        self.record(found.clip(median_low(found[present[present != PROBABILITY]].tolist())), events)

    def swing(self) -> Floats:
        """Among the latest symbols, as `share_swing` gives it."""
        cells = widened(self._levelled()[0], COLUMNS)
        parts = np.arange(PARTS)[:, None] == equal_parts(len(cells))
        counts = np.array([cells[part].sum(axis=0) for part in parts])
        return share_swing(counts, CELL * parts.sum(axis=1), self.settled())

    def _levelled(self) -> tuple[Floats, Bools]:
        """Counts by cell and column, as if every cell held the same blend of slots; and the troubled cells.

        So segments that take turns do not pass for dependence.
        """
        symbols = self.latest()
        counts, troubled = self.cells(kinds := (int(symbols.max()) | 1) + 1)
        cells = column_counts(counts)[0].astype(float)
        if (self.slots == self.slots[0]).all():
            return cells, troubled
        by_slot = np.bincount(self.slots * kinds + symbols, minlength=kinds * (self.slots.max() + 1))
        columns, events = column_counts(by_slot.reshape(-1, kinds))
        expected = (columns / events.clip(1)[:, None])[in_cells(self.slots)].sum(axis=1)
        return (cells - expected + expected.mean(axis=0)).round(6), troubled

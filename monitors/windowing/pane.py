"""What is kept of the events of one step of time. A tumbling window is one pane, a sliding one several."""

import numpy as np
from numpy.typing import NDArray

from monitors.saved import Saved, Tree, keys, padded
from monitors.statistics.counts import Counts
from monitors.statistics.ranks import NOISE_BITS, noise
from monitors.statistics.rows import Bools, Ints, Rows, Scores

ALL_LOTS = 1 << NOISE_BITS
SAMPLE = 8192  # scores kept for a window's quantiles, which are exact up to so many events


class Pane(Saved):
    saved = keys(
        "index", "seen", "count", "late", "reasons", "counts", "totals", "histogram", "sample", "lots"
    )

    def __init__(self, index: int = 0, edges: int = 0, slots: int = 1) -> None:
        self.index = index  # its start, in steps
        self.seen = 0  # by the monitor, up to the pane's last event
        self.count = 0  # scored events
        self.late = 0
        self.reasons: dict[str, int] = {}
        self.counts = Counts(slots)
        self.totals = np.zeros(slots)  # of scores, by slot
        self.histogram: Ints = np.zeros(edges + 1, np.int64)
        self.sample = np.zeros(0, np.float32)
        self.lots = np.zeros(0, np.uint32)  # random; the sample is of the events that drew the lowest

    @classmethod
    def restored(cls, tree: Tree) -> "Pane":
        pane = cls()
        pane.restore(tree)
        return pane

    def add(self, rows: Rows, late: Bools | None, *, edges: Scores, names: list[str], room: int) -> None:
        scores, slot, lots = rows.score, rows.slot, noise(int(rows.position[0]), len(rows))
        self.seen = int(rows.position[-1]) + 1
        self.late += 0 if late is None else int(np.count_nonzero(late))
        invalid = self.counts.invalid
        self.counts.add(rows)
        if self.counts.invalid > invalid:
            valid = ~rows.invalid
            self._add_reasons(count_names(rows.label[~valid], names))
            scores, slot, lots = scores[valid], slot[valid], lots[valid]
        self.count += len(scores)
        self.totals = padded(self.totals, len(self.counts.events))
        np.add.at(self.totals, slot, scores.astype(np.float64))  # one by one, so any cut gives the same bits
        self.histogram += histogram(scores, edges)
        self._draw(scores, lots, room)

    def merge(self, later: "Pane") -> None:
        """Add all but the sample."""
        self.seen, self.count, self.late = later.seen, self.count + later.count, self.late + later.late
        self._add_reasons(later.reasons)
        self.counts.merge(later.counts)
        self.totals = padded(self.totals, len(later.totals))
        self.totals[: len(later.totals)] += later.totals
        self.histogram += later.histogram

    def rebin(self, edges: Scores, room: int) -> None:
        """Take new edges. Past the size of the sample, the counts so far are estimates."""
        sample = self.drawn(highest_lot(self.count, room))
        shares = histogram(sample, edges).cumsum() / max(len(sample), 1)
        self.histogram = np.diff(np.rint(shares * self.count).astype(np.int64), prepend=0)

    def _add_reasons(self, reasons: dict[str, int]) -> None:
        for reason, count in reasons.items():
            self.reasons[reason] = self.reasons.get(reason, 0) + count

    def drawn(self, highest: int) -> Scores:
        """The sample, as far as its lots are under `highest`."""
        return self.sample if highest == ALL_LOTS else self.sample[self.lots < highest]

    def _draw(self, scores: Scores, lots: NDArray[np.uint64], room: int) -> None:
        if (highest := highest_lot(self.count, room)) < ALL_LOTS:
            drawn = np.flatnonzero(lots < highest)
            scores, lots = scores[drawn], lots[drawn]
        if len(self.sample) > 1.5 * room:
            self.sample, self.lots = self.drawn(highest), self.lots[self.lots < highest]
        self.sample = np.concatenate((self.sample, scores))
        self.lots = np.concatenate((self.lots, lots), dtype=np.uint32, casting="unsafe")


def highest_lot(count: int, room: int) -> int:
    return room * ALL_LOTS // max(count, room)


def histogram(scores: Scores, edges: Scores) -> Ints:
    """
    >>> histogram(np.float32([5, 1, 2, 0]), np.float32([1, 3])).tolist()
    [1, 2, 1]
    """
    below = np.empty(len(edges) + 2, np.int64)
    below[0], below[1:-1], below[-1] = 0, np.sort(scores).searchsorted(edges), len(scores)
    counts: Ints = below[1:] - below[:-1]
    return counts


def count_names(codes: NDArray[np.int16], names: list[str]) -> dict[str, int]:
    return {
        names[code] or "unknown": count for code, count in enumerate(np.bincount(codes).tolist()) if count
    }

"""What is kept of the events of one step of time. A tumbling window is one pane, a sliding one several."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitors.events import NO_TIME
from monitors.saved import Saved, Tree, keys, padded
from monitors.statistics.counts import Counts
from monitors.statistics.ranks import NOISE_BITS, noise
from monitors.statistics.rows import Bools, Floats, Ints, Rows, Scores

ALL_LOTS = 1 << NOISE_BITS
MILLION = 1_000_000
SAMPLE = 8192  # scores kept for a window's quantiles, which are exact up to so many events


class Pane(Saved):
    saved = keys(
        *("index", "seen", "time", "count", "late", "reasons", "counts", "totals", "histogram", "sample"),
        *("lots", "classes", "by_version", "estimates", "probabilities"),
    )

    def __init__(self, index: int = 0, edges: int = 0, slots: int = 1) -> None:
        self.index = index  # its start, in steps
        self.seen = 0  # by the monitor, up to the pane's last event
        self.time = NO_TIME  # of that event
        self.count = 0  # scored events
        self.late = 0
        self.reasons: dict[str, int] = {}
        self.counts = Counts(slots)
        self.totals = np.zeros(slots)  # of scores, by slot
        self.histogram: Ints = np.zeros(edges + 1, np.int64)
        self.by_version: dict[str, Ints] = {}  # histograms, each on its version's edges
        self.classes = np.zeros(1, np.int64)  # by code
        self.probabilities = 0  # a binary model's, summed in millionths
        self.estimates = np.zeros(2, np.int64)  # of accuracy: their number, and their sum in millionths
        self.sample = np.zeros(0, np.float32)
        self.lots = np.zeros(0, np.uint32)  # random; the sample is of the events that drew the lowest

    @classmethod
    def restored(cls, tree: Tree) -> "Pane":
        pane = cls()
        pane.restore(tree)
        return pane

    def add(self, rows: Rows, late: Bools | None, *, edges: Scores, names: list[str], room: int) -> None:
        scores, slot, classes = rows.score, rows.slot, rows.label
        lots = noise(int(rows.position[0]), len(rows))
        self.seen, self.time = int(rows.position[-1]) + 1, int(rows.time[-1])
        self.late += 0 if late is None else int(np.count_nonzero(late))
        invalid = self.counts.invalid
        self.counts.add(rows)
        if self.counts.invalid > invalid:
            valid = ~rows.invalid
            self._add_reasons(count_names(rows.label[~valid], names))
            scores, slot, classes, lots = scores[valid], slot[valid], classes[valid], lots[valid]
        self.count += len(scores)
        self.totals = padded(self.totals, len(self.counts.events))
        np.add.at(self.totals, slot, scores.astype(np.float64))  # one by one, so any cut gives the same bits
        self.histogram += histogram(scores, edges)
        self.classes = _added(self.classes, np.bincount(classes))
        if rows.probability.any():
            self.probabilities += _millionths(rows.probability[~rows.invalid])
        self._draw(scores, lots, room)

    def add_estimates(self, estimates: Floats) -> None:
        known = estimates[~np.isnan(estimates)]
        self.estimates += len(known), _millionths(known)

    def estimated_accuracy(self) -> float | None:
        """None unless nearly every event since the warm-up has an estimate."""
        known, total = self.estimates.tolist()
        return round(total / known / MILLION, 6) if known > 0.9 * self.counts.judged.sum() else None

    def add_version(self, version: str, counts: Ints) -> None:
        self.by_version[version] = self.by_version.get(version, 0) + counts

    def merge(self, later: "Pane") -> None:
        """Add all but the sample."""
        self.seen, self.count, self.late = later.seen, self.count + later.count, self.late + later.late
        self._add_reasons(later.reasons)
        self.counts.merge(later.counts)
        self.time, self.totals = later.time, _added(self.totals, later.totals)
        self.histogram += later.histogram
        self.estimates += later.estimates
        self.probabilities += later.probabilities
        self.classes = _added(self.classes, later.classes)
        for version, counts in later.by_version.items():
            self.add_version(version, counts)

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


def _millionths(shares: Floats | Scores) -> int:
    """Their sum as a whole number, which is the same wherever the batch was cut."""
    return int(np.rint(shares * MILLION).sum(dtype=np.float64))


def _added(total: NDArray[Any], more: NDArray[Any]) -> NDArray[Any]:
    """In place, unless `total` must grow."""
    total = padded(total, len(more))
    total[: len(more)] += more
    return total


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

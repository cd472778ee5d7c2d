"""What an incident has seen since its onset, from which its alerts explain themselves."""

import numpy as np
from numpy.typing import NDArray

from monitors.saved import Saved, Tree, keys
from monitors.statistics.class_columns import PROBABILITY, columns_of
from monitors.statistics.counts import Counts
from monitors.statistics.ranks import BINS, CUTS, NO_BIN, TWENTIETH
from monitors.statistics.rows import WHOLE, Bools, Floats, Ints, Rows, exact_probabilities

EXAMPLES = 5
BLOCK = 1000  # events, over which a drift's worst is measured


class Decisions(Saved):
    """The predicted classes of the events whose slot had a usual mix."""

    saved = keys("by_class", "by_slot_events", "probability")

    def __init__(self) -> None:
        self.by_class, self.by_slot_events = np.zeros(1, np.int64), np.zeros(1, np.int64)
        self.probability = 0.0  # their sum

    @property
    def events(self) -> int:
        return int(self.by_class.sum())

    def by_column(self, width: int) -> Floats:
        counts = np.bincount(columns_of(np.arange(len(self.by_class))), self.by_class, width).astype(float)
        counts[PROBABILITY] = self.probability
        return counts

    def add(self, rows: Rows, known: Bools) -> None:
        """`known` is by slot."""
        at = np.flatnonzero(known.take(rows.slot) & (rows.label > 0))
        self.by_class = _added(self.by_class, rows.label[at])
        self.by_slot_events = _added(self.by_slot_events, rows.slot[at])
        self.probability += float(exact_probabilities(rows)[at].sum())


class Tally(Saved):
    saved = keys(
        "total",
        "summed",
        "decisions",
        "counts",
        "bins",
        "labels",
        "suspects",
        "badness",
        "latest",
        "worst_low",
        "worst_high",
    )

    def __init__(self) -> None:
        self.counts, self.decisions = Counts(), Decisions()
        self.total, self.summed = 0.0, 0  # of the scores, and their number
        self.bins = np.zeros(BINS, np.int64)
        self.labels = np.zeros(1, np.int64)  # reasons of the invalid suspects, by code
        self.suspects = np.zeros(1, np.int64)  # by slot
        self.examples = Rows.none()
        self.badness = np.zeros(0)  # of the examples
        self.latest = np.zeros(0, np.uint8)  # the last block's length of bins
        self.worst_low, self.worst_high = np.zeros(len(CUTS)), np.zeros(len(CUTS))

    def state(self) -> Tree:
        return super().state() | {"examples": self.examples.state()}

    def restore(self, tree: Tree) -> None:
        super().restore(tree)
        self.examples = Rows.restored(tree["examples"])

    def add(self, rows: Rows, suspects: Ints, badness: Floats) -> None:
        """`suspects` are the rows that show the trouble, and `badness` is how much each does."""
        self.counts.add(rows)
        self._add_bins(rows)
        scores = rows.score[~rows.invalid]
        self.total, self.summed = (
            float(np.r_[self.total, scores.astype(float)].cumsum()[-1]),
            self.summed + len(scores),
        )
        self.labels = _added(self.labels, rows.label[suspects[rows.slot[suspects] == WHOLE]])
        self.suspects = _added(self.suspects, rows.slot[suspects])
        if len(self.badness) == EXAMPLES:
            worse = badness > self.badness[-1]
            suspects, badness = suspects[worse], badness[worse]
        if len(suspects):
            badness = np.concatenate((self.badness, badness))
            worst = np.argsort(-badness, kind="stable")[:EXAMPLES]
            self.examples, self.badness = Rows.join([self.examples, rows[suspects]])[worst], badness[worst]

    def tails(self, *, rising: bool) -> Floats:
        """The share of events beyond each cut, counted from the end that they drift toward."""
        return _tails(self.bins[::-1] if rising else self.bins)

    def worst_tails(self, *, rising: bool) -> Floats:
        return np.maximum(self.worst_high if rising else self.worst_low, self.tails(rising=rising))

    def ended_normal(self, *, rising: bool) -> bool:
        counts = np.bincount(self.latest, minlength=BINS)
        return bool(_tails(counts[::-1] if rising else counts)[TWENTIETH - 1] < 0.07)

    def affected_share(self, *, rising: bool) -> float:
        """The least share of the traffic that must have changed to give these tails."""
        shares = (self.tails(rising=rising) - CUTS) / (1 - CUTS)
        return round(float(shares[CUTS <= 0.5].max().clip(0, 1)), 3)

    def slots(self) -> list[int]:
        return [slot for slot in np.flatnonzero(self.counts.events).tolist() if slot != WHOLE]

    def _add_bins(self, rows: Rows) -> None:
        bins = rows.bin[rows.bin != NO_BIN]
        unfinished = self.latest[len(self.latest) - int(self.bins.sum()) % BLOCK :]
        self.bins += np.bincount(bins, minlength=BINS)
        self.latest = np.concatenate((self.latest, bins))[-BLOCK:].copy()
        bins = np.concatenate((unfinished, bins))
        whole = len(bins) // BLOCK * BLOCK
        if whole:
            counts = np.array(
                [np.bincount(block, minlength=BINS) for block in bins[:whole].reshape(-1, BLOCK)]
            )
            for worst, tails in (self.worst_low, _tails(counts)), (self.worst_high, _tails(counts[:, ::-1])):
                # The worst of many blocks is partly luck, so a standard error is taken off.
                np.maximum(worst, (tails - np.sqrt(tails * (1 - tails) / BLOCK)).max(axis=0), out=worst)


def _tails(counts: Ints) -> Floats:
    below = counts.cumsum(axis=-1)
    tails: Floats = below[..., :-1] / np.maximum(below[..., -1:], 1)
    return tails


def _added(counts: Ints, codes: NDArray[np.integer]) -> Ints:
    more = np.bincount(codes, minlength=len(counts))
    more[: len(counts)] += counts
    return more

"""How fast, how bursty and how steady the traffic is, measured once an epoch."""

import math
from statistics import median_high

import numpy as np
from scipy.special import ndtri

from monitors.events import NO_TIME
from monitors.saved import Saved, Tree, keys
from monitors.statistics.fit import Fit
from monitors.statistics.ranks import BINS, CUTS, NO_BIN, TWENTIETH, noise, rank
from monitors.statistics.rows import Bins, Bools, Ints, Scores
from monitors.strict import UNIT_MS

MEMORY = 5  # epochs
FEWEST, MOST = 100, 16_000  # events, to measure dispersion on
BLOCKS = (25, 100, 400, 1600)  # their sizes, in events
TROUBLED = 32  # added to the bin of an event that was part of an incident
CAUTIOUS, TRUSTED = 8.0, 3000  # the dispersion assumed at first, and the events by which that has worn off
LONGEST_STREAK = 1000  # a longer one is a stuck model or a probe, not a burst
WANDER_PACE = 0.007 / 1000  # standard deviations an event; any faster and a sudden change would pass for it
DAY_LONG_MS = 20 * UNIT_MS["h"]
UNTIMED_PATIENCE = 1e7


def dispersion(bins: Bins) -> float:
    """How many events it takes to tell as much as one independent event; 1 unless the evidence is clear.

    Sessions, interleaved or not, make neighbouring blocks differ more than chance would. A drift does that
    only where it starts and ends, so the most different pairs are left out, and so are large blocks that an
    incident touches.
    """
    bins = bins[len(bins) % BLOCKS[0] :]
    cells = (bins & BINS - 1) + np.arange(0, BINS * len(bins) // BLOCKS[0], BINS).repeat(BLOCKS[0])
    counts = np.bincount(cells, minlength=BINS * len(bins) // BLOCKS[0]).reshape(-1, BINS)
    found, largest = 1.0, BLOCKS[0]
    for size in BLOCKS:
        calm = (bins[len(bins) % size :].reshape(-1, size).max(axis=1) < TROUBLED) | (size <= BLOCKS[1])
        if len(pairs := np.flatnonzero(calm[1:] & calm[:-1])) >= 4:
            found, largest = max(found, _unevenness(counts[pairs], counts[pairs + 1])), size
        counts = counts[len(counts) % 4 :].reshape(-1, 4, BINS).sum(axis=1)
    # Small blocks see only the beginning of a long dependence.
    return min(found * math.sqrt(BLOCKS[-1] / largest), 200) if found > 1 else 1.0


def _unevenness(first: Ints, second: Ints) -> float:
    """How many times more than by chance pairs of blocks differ; 1 unless that is clear.

    Tight sessions show most bin by bin, and a slow swell in the counts below each cut.
    """
    both, differences = first + second, first - second
    by_bin = (differences**2 / np.maximum(both, 1)).sum(axis=1) / np.maximum((both > 0).sum(axis=1) - 1, 1)
    below = both.cumsum(axis=1)
    variances = below * (1 - below / below[:, -1:])
    by_cut = (differences.cumsum(axis=1) ** 2 / np.maximum(variances, 0.5))[
        :, TWENTIETH - 1 : -TWENTIETH
    ].mean(axis=1)
    ratios = np.sort([by_bin, by_cut])[:, : -2 - len(both) // 20].mean(axis=1)
    chance = 1.05 + np.array([1.7, 3.5]) / math.sqrt(len(both))
    return float(ratios.max()) if (ratios > chance).any() else 1


def shifts(bins: Bins, dispersion: float) -> tuple[float, float]:
    """By how many standard deviations the lower half has clearly moved down, and the upper half up."""
    below = np.bincount(bins & BINS - 1, minlength=BINS).cumsum()[:-1] / len(bins)
    moved = ndtri(below.clip(1e-6, 1 - 1e-6)) - ndtri(CUTS)
    density = np.exp(-(ndtri(CUTS) ** 2) / 2) / math.sqrt(2 * math.pi)
    doubt = 1.5 * np.sqrt(CUTS * (1 - CUTS) * dispersion / len(bins)) / density
    half = slice(TWENTIETH - 1, BINS // 2)
    return (moved - doubt)[half].max(), (-moved - doubt)[::-1][half].max()


class Traffic(Saved):
    saved = keys(
        *("bursts", "dispersions", "rates", "gap_ms", "wander", "blend"),
        *("time", "measured", "events", "copies", "fresh"),
    )

    def __init__(self) -> None:
        self.bursts: list[float] = []
        self.dispersions: list[float] = []
        self.rates: list[float] = []  # events a millisecond
        self.gap_ms = 0.0  # between events, in the last epoch that was not mostly copies
        self.wander = [0.0, 0.0]  # the furthest that an epoch with no incident has moved down, and up
        self.blend = [0.0, 0.0]  # more tolerance, for the swing within a reference that spans a day
        self.time = NO_TIME  # at the end of the last epoch
        self.measured = 0  # events, in all measurements
        self.events = self.copies = self.fresh = 0  # since the last: ranked events, sum of streaks, bins
        self._bins = bytearray()  # of the latest events that were evidence

    def state(self) -> Tree:
        return super().state() | {"bins": np.array(self._bins, np.uint8)}

    def restore(self, tree: Tree) -> None:
        super().restore(tree)
        self._bins = bytearray(tree["bins"].tobytes())

    @property
    def burst(self) -> float:
        """The length of the run of copies that the average event is in."""
        return median_high(self.bursts or [1])

    @property
    def dispersion(self) -> float:
        """What dependence is left once copies are set aside."""
        recent = self.dispersions or [1]
        return max(median_high(recent), recent[-1], min(TRUSTED / max(self.measured, 1), CAUTIOUS))

    @property
    def inflation(self) -> float:
        """How many events, copies and all, tell as much as one independent event."""
        return self.dispersion * (self.burst if self.burst > 1.5 else 1)

    @property
    def stride(self) -> int:
        """A run of near-copies counts once in so many events."""
        return min(round(32 * self.inflation), 2048)

    @property
    def reach(self) -> int:
        """Times the reference's radius, within which scores are copies: more where sessions are the rule."""
        return 2 if self.burst > 3 else 1

    def patience(self, every_ms: int) -> float:
        """How many events `every_ms` holds, rounded up to a power of two."""
        if not self.rates:
            return UNTIMED_PATIENCE
        return 2.0 ** math.ceil(math.log2(max(median_high(self.rates) * every_ms, 1000)))

    def add(self, bins: Bins, troubled: Bools, streaks: Ints, ranked: int) -> None:
        if troubled.any():
            bins = bins + (troubled & (bins != NO_BIN)).view(np.uint8) * TROUBLED
        self._bins += (evidence := bins.tobytes().replace(bytes([NO_BIN]), b""))
        del self._bins[:-MOST]
        self.fresh += len(evidence)
        self.copies += int(streaks[streaks < LONGEST_STREAK].sum())
        self.events += ranked

    def begin_with(self, fitted: Fit, samples: Scores, *, span_ms: int) -> None:
        """The first references stand in for the epochs that could not be ranked."""
        if self.measured or fitted.distinct.sum() < FEWEST / 2 or samples.shape[1] < FEWEST:
            return
        slot, sizes = np.repeat(np.arange(len(samples)), samples.shape[1]), fitted.distinct.sum(axis=1)
        bins = rank(samples.reshape(-1), noise(0, samples.size), slot, fitted.cuts, sizes)
        self.add(bins[fitted.distinct.reshape(-1)], np.zeros(0, bool), fitted.streaks, samples.size)
        self._measure()
        self.measured = max(self.measured, TRUSTED)  # any sessions are in the references, in order
        if span_ms >= DAY_LONG_MS:  # the reference blends any daily cycle, and is like none of its hours
            parts = np.array_split(np.array(self._bins, np.uint8), 10)
            swing = np.max([(0, 0), *(shifts(part, self.dispersion) for part in parts)], axis=0)
            self.blend = (0.7 * swing).round(2).tolist()  # the tolerance covers the rest

    def end_epoch(self, events: int, time: int, *, troubled: bool) -> None:
        if self.time != NO_TIME:
            self.rates = [*self.rates, events / max(time - self.time, 1)][-MEMORY:]
            if 2 * self.fresh > events:
                self.gap_ms = 1 / self.rates[-1]
        self.time = time
        if self.fresh >= FEWEST:
            if not troubled:
                moved = shifts(np.array(self._bins[-self.fresh :], np.uint8), self.dispersion)
                most = np.add(self.wander, WANDER_PACE * self.events)
                self.wander = np.clip(moved, self.wander, most).tolist()
            self._measure()

    def _measure(self) -> None:
        self.bursts = [*self.bursts, 1 + 2 * self.copies / self.events][-MEMORY:]
        self.dispersions = [*self.dispersions, dispersion(np.array(self._bins, np.uint8))][-MEMORY:]
        self.measured += self.events
        self.events = self.copies = self.fresh = 0

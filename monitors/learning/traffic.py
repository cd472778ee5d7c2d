"""How fast, how bursty and how steady the traffic is, measured once an epoch."""

import math
from statistics import median_high

import numpy as np
from scipy.special import ndtri

from monitors.columns import Bins, Ints, Scores
from monitors.events import NO_TIME
from monitors.learning.fit import Fit
from monitors.learning.ranks import BINS, CUTS, NO_BIN, TWENTIETH, noise, rank
from monitors.saved import Saved, Tree

MEMORY = 5  # epochs
FEWEST, MOST = 200, 16_000  # events, to measure dispersion
UNTIMED_PATIENCE = 1e7
CAUTIOUS_BURST, CAUTIOUS_DISPERSION = 8.0, 8.0  # until measured
LONGEST_STREAK = 1000  # a longer one is a stuck model or a probe, not a burst


def dispersion(bins: Bins) -> float:
    """How many events it takes to tell as much as one independent event; 1 unless the evidence is clear.

    Both measures work within or between neighbouring blocks, so that a drift is not taken for dependence.
    """
    size = min(max(len(bins) // 8, 50), 500)
    blocks = bins[: len(bins) // size * size].reshape(-1, size)
    centred = blocks - blocks.mean(axis=1, keepdims=True, dtype=np.float32)
    correlation = (centred[:, 1:] * centred[:, :-1]).sum() / max((centred * centred).sum(), 1)
    runs = (1 + correlation) / (1 - correlation) if correlation > 4.5 / math.sqrt(blocks.size) else 1

    # Interleaved sessions barely show between neighbouring events, but do in the counts of blocks.
    cells = blocks + BINS * np.arange(len(blocks))[:, None]
    counts = np.bincount(cells.reshape(-1), minlength=BINS * len(blocks)).reshape(-1, BINS)
    both = counts[1:] + counts[:-1]
    freedom = np.maximum((both > 0).sum(axis=1) - 1, 1)
    ratio = np.median((np.diff(counts, axis=0) ** 2 / np.maximum(both, 1)).sum(axis=1) / freedom)
    return float(min(max(runs, ratio if ratio > 1 + 2.5 / math.sqrt(len(both)) else 1), 200))


def shifts(bins: Bins, dispersion: float) -> tuple[float, float]:
    """By how many standard deviations the lower half has clearly moved down, and the upper half up."""
    below = np.bincount(bins, minlength=BINS).cumsum()[:-1] / len(bins)
    moved = ndtri(below.clip(1e-6, 1 - 1e-6)) - ndtri(CUTS)
    density = np.exp(-(ndtri(CUTS) ** 2) / 2) / math.sqrt(2 * math.pi)
    doubt = 1.5 * np.sqrt(CUTS * (1 - CUTS) * dispersion / len(bins)) / density
    half = slice(TWENTIETH - 1, BINS // 2)
    return (moved - doubt)[half].max(), (-moved - doubt)[::-1][half].max()


class Traffic(Saved):
    saved = ("bursts", "dispersions", "rates", "wander", "copies", "events", "mark")

    def __init__(self) -> None:
        self.bursts: list[float] = []
        self.dispersions: list[float] = []
        self.rates: list[float] = []  # events a millisecond
        self.wander = [0.0, 0.0]  # the furthest that an epoch with no incident has moved down, and up
        self.copies = 0  # the sum of streaks, and...
        self.events = 0  # ...the number of ranked events, since the last measurement
        self.mark = [0, NO_TIME]  # position and time at the last measurement of the rate
        self._bins = bytearray()

    def state(self) -> Tree:
        return super().state() | {"bins": np.array(self._bins, np.uint8)}

    def restore(self, tree: Tree) -> None:
        super().restore(tree)
        self._bins = bytearray(tree["bins"].tobytes())

    @property
    def burst(self) -> float:
        """The length of the run of copies that the average event is in."""
        return median_high(self.bursts or [CAUTIOUS_BURST])

    @property
    def dispersion(self) -> float:
        """What dependence is left once copies are set aside."""
        recent = self.dispersions or [CAUTIOUS_DISPERSION]
        return max(median_high(recent), recent[-1])

    @property
    def inflation(self) -> float:
        """How many events, copies and all, tell as much as one independent event."""
        return self.dispersion * (self.burst if self.burst > 1.5 else 1)

    @property
    def stride(self) -> int:
        return min(round(16 * self.burst), 1024)

    def patience(self, every_ms: int) -> float:
        """How many events `every_ms` holds, rounded up to a power of two."""
        if not self.rates:
            return UNTIMED_PATIENCE
        return 2.0 ** math.ceil(math.log2(max(median_high(self.rates) * every_ms, 1000)))

    def add(self, bins: Bins, streaks: Ints, ranked: int) -> None:
        self._bins += bins.tobytes().replace(bytes([NO_BIN]), b"")
        self.copies += int(streaks[streaks < LONGEST_STREAK].sum())
        self.events += ranked

    def begin_with(self, fitted: Fit, samples: Scores) -> None:
        """The first references stand in for the epochs that could not be ranked."""
        if self.dispersions or fitted.distinct.sum() < FEWEST // 2 or samples.shape[1] < FEWEST // 2:
            return
        slot = np.repeat(np.arange(len(samples)), samples.shape[1])
        bins = rank(
            samples.reshape(-1), noise(0, samples.size), slot, fitted.cuts, fitted.distinct.sum(axis=1)
        )
        self.add(bins[fitted.distinct.reshape(-1)], fitted.streaks, samples.size)
        self._measure()

    def end_epoch(self, position: int, time: int, *, troubled: bool) -> None:
        earlier_position, earlier_time = self.mark
        if earlier_time != NO_TIME:
            self.rates = [*self.rates, (position - earlier_position) / max(time - earlier_time, 1)][-MEMORY:]
        self.mark = [position, time]
        if len(self._bins) >= FEWEST:
            if not troubled:
                moved = shifts(np.array(self._bins, np.uint8), self.dispersion)
                self.wander = np.maximum(self.wander, moved).tolist()
            self._measure()

    def _measure(self) -> None:
        self.bursts = [*self.bursts, 1 + 2 * self.copies / self.events][-MEMORY:]
        self.dispersions = [*self.dispersions, dispersion(np.array(self._bins[-MOST:], np.uint8))][-MEMORY:]
        self._bins, self.copies, self.events = bytearray(), 0, 0

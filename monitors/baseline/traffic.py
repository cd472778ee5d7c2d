"""How fast, how bursty and how steady the traffic is, measured once an epoch."""

import math
from statistics import median_high

import numpy as np
from scipy.special import ndtr, ndtri

from monitors.baseline.dependence import FEWEST, MEMORY, TRUSTED, Dependence
from monitors.events import NO_TIME
from monitors.saved import Saved, Tree, keys
from monitors.statistics.dependence import dispersions, session_dispersion
from monitors.statistics.fit import Fit
from monitors.statistics.ranks import BINS, CUTS, NO_BIN, TWENTIETH, noise, rank
from monitors.statistics.rows import Bins, Bools, Floats, Ints, Scores
from monitors.statistics.swing import DAY_LONG_MS, UNPOOLED, equal_parts, score_swing

LONGEST_STREAK = 1000  # a longer one is a stuck model or a probe, not a burst
WANDER_PACE = 0.007 / 1000  # standard deviations an event; any faster and a sudden change would pass for it
CLEAR_OF_MANY = 2.3  # standard errors, where most cuts must agree
UNTIMED_PATIENCE = 1e7
LEAST_PATIENCE = 2**20  # with less, a handful of odd events on a slow topic would be an incident


def score_dispersions(counts: Ints, troubled: Bools) -> Floats:
    """Those of the lowest twentieth, of the highest, of the scores as a whole, and of sessions alone."""
    below = counts.cumsum(axis=1)[:, TWENTIETH - 1 : -TWENTIETH]
    low, high = dispersions(below[:, [0, -1]], troubled, slow=False)
    whole = max(low, high, float(np.median(dispersions(below, troubled, slow=True, clear=CLEAR_OF_MANY))))
    return np.maximum([low, high, whole, 1], session_dispersion(counts))


def shifts(bins: Bins, dispersion: float) -> tuple[float, float]:
    """By how many standard deviations the lower half has clearly moved down, and the upper half up."""
    below = np.bincount(bins, minlength=BINS).cumsum()[:-1] / len(bins)
    moved = ndtri(below.clip(1e-6, 1 - 1e-6)) - ndtri(CUTS)
    density = np.exp(-(ndtri(CUTS) ** 2) / 2) / math.sqrt(2 * math.pi)
    doubt = 1.5 * np.sqrt(CUTS * (1 - CUTS) * dispersion / len(bins)) / density
    half = slice(TWENTIETH - 1, BINS // 2)
    return (moved - doubt)[half].max(), (-moved - doubt)[::-1][half].max()


class Traffic(Saved):
    saved = keys(
        "dependence",
        "bursts",
        "evidence",
        "rates",
        "gap_ms",
        "wander",
        "swing",
        "time",
        "events",
        "calm",
        "copies",
        "dropped",
    )

    def __init__(self) -> None:
        self.dependence = Dependence(BINS, 4, cautious=8)  # of the evidence
        self.bursts: list[float] = []
        self.evidence: list[float] = []  # the share of events that were
        self.rates: list[float] = []  # events a millisecond
        self.gap_ms = 0.0  # between events, in the last epoch that was not mostly copies
        self.wander = [0.0, 0.0]  # the furthest that an epoch with no incident has moved down, and up
        self.swing = np.array([CUTS, CUTS])  # as `score_swing` gives it
        self.time = NO_TIME  # at the end of the last epoch
        # Since the last measurement: ranked events; those in no incident; their streaks; and their copies.
        self.events = self.calm = self.copies = self.dropped = 0
        self._settle()

    def restore(self, tree: Tree) -> None:
        super().restore(tree)
        if "dependence" not in tree:  # format 1 had one dispersion, and a shift in place of the swing
            self.dependence.add(tree["bins"] % BINS, tree["bins"] >= BINS, blank=NO_BIN)
            self.dependence.record(score_dispersions(*self.dependence.cells()), tree["measured"])
            self.calm = self.events
            self.swing = ndtr(ndtri(CUTS) + np.array(tree["blend"])[:, None])
        self._settle()

    @property
    def burst(self) -> float:
        """The length of the run of copies that the average event is in."""
        return median_high(self.bursts or [1])

    @property
    def copied(self) -> float:
        """The same, where that is more than chance gives."""
        return self.burst if self.burst > 1.5 else 1

    @property
    def inflation(self) -> float:
        """How many events, copies and all, tell as much as one independent event."""
        return self.dispersion * self.copied

    @property
    def session(self) -> float:
        """The same, were sessions the only dependence."""
        return self.session_dispersion * self.copied

    @property
    def stride(self) -> int:
        """A run of near-copies counts once in so many events. Long sessions vary the most in length."""
        return round(min(max(2 * self.burst**2, 32), 2048))

    @property
    def reach(self) -> int:
        """Times the reference's radius, within which scores are copies: more where sessions are the rule."""
        return 2 if self.burst > 6 else 1

    @property
    def evidence_share(self) -> float:
        return median_high(self.evidence or [1])

    @property
    def rate(self) -> float | None:
        """Events a millisecond."""
        return median_high(self.rates) if self.rates else None

    def patience(self, every_ms: int) -> float:
        """How many events `every_ms` holds, rounded up to a power of two."""
        if self.rate is None:
            return UNTIMED_PATIENCE
        return 2.0 ** math.ceil(math.log2(max(self.rate * every_ms, LEAST_PATIENCE)))

    def add(self, bins: Bins, troubled: Bools, streaks: Ints, ranked: int) -> None:
        """Copies in an incident may be the fault itself, and so are not taken for bursts."""
        self.dependence.add(bins, troubled, blank=NO_BIN)
        self.events += ranked
        if count := int(np.count_nonzero(troubled)):
            streaks = streaks[~troubled]
        self.calm += ranked - count
        self.copies += int(streaks.sum())
        self.dropped += int(np.count_nonzero(streaks))

    def allow(self, swing: Floats) -> None:
        self.swing = np.maximum(self.swing, swing)

    def begin_with(self, fitted: Fit, samples: Scores, *, span_ms: int) -> None:
        """The first references stand in for the epochs that could not be ranked."""
        if self.dependence.measured or fitted.distinct.sum() < FEWEST / 2 or samples.shape[1] < FEWEST:
            return
        slot, sizes = np.repeat(np.arange(len(samples)), samples.shape[1]), fitted.distinct.sum(axis=1)
        bins = rank(samples.reshape(-1), noise(0, samples.size), slot, fitted.cuts, sizes)
        distinct = bins[fitted.distinct.reshape(-1)]
        streaks = fitted.streaks * (fitted.streaks < LONGEST_STREAK)
        self.add(distinct, np.zeros(len(distinct), bool), streaks, samples.size)
        self._measure(least=TRUSTED)  # any sessions are in the references, in order
        if span_ms >= DAY_LONG_MS:
            parts = np.tile(equal_parts(samples.shape[1]), len(samples))[fitted.distinct.reshape(-1)]
            self.allow(CUTS + UNPOOLED * (score_swing(distinct, parts, self.dispersion) - CUTS))

    def end_epoch(self, events: int, time: int, *, troubled: bool) -> None:
        fresh = self.dependence.fresh
        if self.time != NO_TIME:
            self.rates = [*self.rates, events / max(time - self.time, 1)][-MEMORY:]
            if 2 * fresh > events:
                self.gap_ms = 1 / self.rates[-1]
        self.time = time
        if fresh >= FEWEST:
            if not troubled:
                moved = shifts(self.dependence.latest(fresh), self.dispersion)
                most = np.add(self.wander, WANDER_PACE * self.events)
                self.wander = np.clip(moved, self.wander, most).tolist()
            self._measure()

    def _measure(self, least: int = 0) -> None:
        if self.calm >= FEWEST:
            self.bursts = [*self.bursts, 1 + 2 * self.copies / self.calm][-MEMORY:]
            self.evidence = [*self.evidence, max(self.calm - self.dropped, 1) / self.calm][-MEMORY:]
        self.dependence.record(score_dispersions(*self.dependence.cells()), max(self.events, least))
        self.events = self.calm = self.copies = self.dropped = 0
        self._settle()

    def _settle(self) -> None:
        """What dependence is left once copies are set aside."""
        figures: list[float] = self.dependence.settled().tolist()
        *self.tail_dispersions, self.dispersion, self.session_dispersion = figures

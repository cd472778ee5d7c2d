"""Streams of events for the detection benchmark, drawn from real model outputs.

Scores are in standard deviations of the clean ones. Each draw is a real score plus a little noise, so that
a stream of millions has no ties that the model itself would not give.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.special import ndtr, ndtri

from monitors import logit_gap

EVENT = np.dtype([("score", "f8"), ("predicted", "i4")])
MIDDLES = {"near middle": (-0.67, 0.6), "middle": (-1.0, 0.6), "far middle": (-1.33, 0.6)}  # mean and spread
SMOOTHING = 0.05
RAMP_EVENTS = 20_000
SHARES = (0.05, 0.1, 0.3, 1.0)


@dataclass(frozen=True)
class Change:
    source: str
    share: float  # of the events; on a ramp, at its top
    ramp: int = 0  # events that it takes to get there


class Model:
    """One model's scores: `id` on clean inputs, and the others on each kind of shifted input."""

    def __init__(self, path: Path) -> None:
        with np.load(path) as arrays:
            named = {key.rsplit("_", 1)[0]: arrays[key] for key in arrays if key.endswith("_scores")}
            named = named or {key[:-7]: logit_gap(arrays[key]) for key in arrays if key.endswith("_logits")}
            self._classes = arrays["id_logits"].argmax(axis=1) if "id_logits" in arrays else 0 * named["id"]
        named["warm"] = 1.1 * named["id"]  # mild over-confidence
        self.name = path.stem
        self.pools = {key: (scores - named["id"].mean()) / named["id"].std() for key, scores in named.items()}
        self._sorted = np.sort(self.events(1_000_000, np.random.default_rng(0)), order="score")

    def changes(self) -> list[Change]:
        whole = [source for source in ("warm", "scale") if source in self.pools]
        mixed = [Change(s, share) for s in self.pools if s not in ("id", *whole) for share in SHARES]
        return [*mixed, Change("near", 0.3, RAMP_EVENTS), *(Change(s, 1.0) for s in ("stuck", *whole))]

    def draw(self, count: int, rng: np.random.Generator, source: str = "id") -> np.ndarray:
        if source in MIDDLES:
            return rng.normal(*MIDDLES[source], count)
        return rng.choice(self.pools[source], count) + SMOOTHING * rng.standard_normal(count)

    def events(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Clean scores, each with the class that the model predicted."""
        rows, events = rng.integers(len(self._classes), size=count), np.zeros(count, EVENT)
        events["score"] = self.pools["id"][rows] + SMOOTHING * rng.standard_normal(count)
        events["predicted"] = self._classes[rows]
        return events

    def changed(self, change: Change, count: int, rng: np.random.Generator) -> np.ndarray:
        if change.source == "stuck":
            return np.full(count, self.draw(1, rng)[0])
        share = change.share * np.minimum(np.arange(1, count + 1) / (change.ramp or 1), 1)
        scores, shifted = self.draw(count, rng), rng.random(count) < share
        scores[shifted] = self.draw(shifted.sum(), rng, change.source)
        return scores

    def sessions(
        self, lengths: np.ndarray, count: int, rng: np.random.Generator, clients: int = 1
    ) -> np.ndarray:
        """Each session sends near-copies of one event; those of several `clients` are interleaved."""
        events = np.repeat(self.events(len(lengths), rng), lengths)[:count]
        if clients > 1:
            events = events[np.argsort(np.arange(count) + rng.uniform(0, clients * lengths.mean(), count))]
        events["score"] += 0.02 * rng.standard_normal(count)
        return events

    def geometric(self, count: int, rng: np.random.Generator, mean: int = 20, clients: int = 1) -> np.ndarray:
        return self.sessions(rng.geometric(1 / mean, 2 * count // mean), count, rng, clients)

    def log_normal(
        self, count: int, rng: np.random.Generator, mean: int = 20, clients: int = 1
    ) -> np.ndarray:
        lengths = np.rint(rng.lognormal(np.log(mean) - 1.5**2 / 2, 1.5, 2 * count // mean)).clip(1)
        return self.sessions(lengths.astype(int), count, rng, clients)

    def rounded(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """To eight levels."""
        low, high = np.quantile(self.pools["id"], [0.005, 0.995])
        events = self.events(count, rng)
        events["score"] = np.rint(7 * (events["score"] - low) / (high - low)).clip(0, 7)
        return events

    def tied(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """The top 70% are all one value, as where a softmax saturates."""
        events = self.events(count, rng)
        events["score"] = events["score"].clip(max=np.quantile(self.pools["id"], 0.3))
        return events

    def wobble(self, count: int, rng: np.random.Generator, *, slide: bool) -> np.ndarray:
        """The flag rate swings from 4% to 6% and back every 200,000 events, from anywhere in that cycle.

        Either the whole distribution slides, or only the share of the lowest twentieth changes.
        """
        rate = 0.05 + 0.01 * np.sin(2 * np.pi * (np.arange(count) / 200_000 + rng.random()))
        ranks = rng.random(count)
        if slide:
            ranks = ndtr(ndtri(ranks) + ndtri(0.05) - ndtri(rate))
        else:
            ranks = np.where(ranks < rate, ranks * 0.05 / rate, 0.05 + (ranks - rate) * 0.95 / (1 - rate))
        return self._sorted[(ranks * (len(self._sorted) - 1)).astype(int)]

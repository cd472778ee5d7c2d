"""Real scores, and the few lines it takes to put them through a monitor."""

import json
from functools import cache
from pathlib import Path

import numpy as np

from monitors import logit_gap
from monitors.events import NO_TIME, Categorical, Events
from monitors.monitor import Monitor
from monitors.settings import Rules

SECOND, MINUTE, HOUR, DAY = 1000, 60_000, 3_600_000, 86_400_000
MONDAY = 1_704_067_200_000  # 2024-01-01, at midnight UTC


@cache
def logits(source):
    with np.load(Path(__file__).parents[1] / "data" / "fashion.npz") as arrays:
        return arrays[f"{source}_logits"]


@cache
def pool(source):
    return logit_gap(logits(source))


class Draw:
    """Seeded draws, with replacement, of real logit gaps."""

    def __init__(self, seed=0):
        self.rng = np.random.default_rng(seed)

    def __call__(self, count, source="id", share=1.0):
        clean, other = self.rng.choice(pool("id"), count), self.rng.choice(pool(source), count)
        return np.where(self.rng.random(count) < share, other, clean)

    def sessions(self, count, mean=20, clients=1):
        scores = np.repeat(self(count), self.rng.geometric(1 / mean, count))[:count]
        order = np.argsort(np.arange(count) + self.rng.uniform(0, (clients - 1) * mean, count))
        return (scores[order] + self.rng.normal(0, 0.05, count)).astype(np.float32)

    def times(self, start, end, gap_ms):
        """Poisson arrivals."""
        times = start + np.cumsum(self.rng.exponential(gap_ms, int(1.5 * (end - start) / gap_ms) + 20))
        return times[times < end].astype(np.int64)


def events(*scores, gap_ms=1, time=None, segment=None, **columns):
    """`gap_ms=None` gives no times. Lists of text become labels; `segment` holds values of `locale`."""
    score = np.concatenate(scores).astype(np.float32)
    size = len(score)
    if time is None:
        time = np.full(size, NO_TIME) if gap_ms is None else MONDAY + (np.arange(size) * gap_ms)
    for name in columns.keys() & {"version", "predicted", "reason"}:
        columns[name] = Categorical.of([str(value) for value in columns[name]])
    if segment is not None:
        values, codes = np.unique(segment, return_inverse=True)
        columns["segment"] = Categorical(codes.astype(np.int32), [locale(value) for value in values])
    return Events(np.asarray(time, np.int64), np.zeros(size, np.int32), np.arange(size), score, **columns)


def locale(value):
    return json.dumps({"locale": str(value)}, separators=(",", ":"))


def monitor(references=None, windows=True, **settings):
    rules = Rules.model_validate({"name": "classifier", "topic": "outputs", **settings})
    return Monitor(rules, deployment="test", references=references, windows=windows)


def alerts(stream, **settings):
    return monitor(windows=False, **settings).judge(stream).alerts


def story(raised):
    """Alerts as short lines, to compare whole."""
    parts = ((a.kind, a.direction, *a.segment.values(), a.state) for a in raised)
    return [" ".join(filter(None, line)) for line in parts]


def ms(moment):
    return round(moment.timestamp() * 1000)

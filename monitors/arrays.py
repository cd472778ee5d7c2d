"""The default detector, for two arrays of scores."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from monitors.alert import State
from monitors.events import NO_TIME, Events
from monitors.settings import Rules
from monitors.statistics.rows import Scores

FEWEST, MOST = 100, 500_000  # scores in a reference


@dataclass(frozen=True)
class Detection:
    """An alert, with positions in `live` in place of times."""

    kind: str  # `drift` or `stuck`
    direction: Literal["low", "high"] | None
    state: State  # `firing` or `resolved`
    index: int  # of the event that raised it
    onset: int  # of the event at which the incident is thought to have begun
    summary: str


def detect(
    reference: ArrayLike, live: ArrayLike, *, sensitivity: str | float = "normal", patience: float = 1e7
) -> list[Detection]:
    """Find where `live` drifts from `reference`, gets stuck, or recovers. Both are in order of arrival.

    `patience` is the number of normal events between false alarms, at the least. A score that is not finite
    is passed over, and keeps its position.

    >>> normal = np.random.default_rng(0).normal(size=20_000)
    >>> live = np.concatenate([normal[5000:6000], normal[6000:7000] - 2, normal[7000:]])
    >>> [(alert.kind, alert.state, alert.index // 1000) for alert in detect(normal[:5000], live)]
    [('drift', 'firing', 1), ('drift', 'resolved', 3)]
    """
    from monitors.monitor import Monitor  # here, since it loads scipy and every command imports this module

    normal = _scores(reference, "reference")
    normal = normal[~np.isnan(normal)][-MOST:]
    if len(normal) < FEWEST:
        raise ValueError(f"reference needs at least {FEWEST} finite scores, and has {len(normal)}")
    settings = {
        "reference": {"events": len(normal)},
        "detector": {"kind": "cusum", "patience": patience},
        "window": {"events": 2**62},
        "max_invalid_rate": None,
    }
    rules = Rules.model_validate({"name": "live", "topic": "live", "sensitivity": sensitivity, **settings})
    scores = np.concatenate((normal, _scores(live, "live")))
    size = len(scores)
    events = Events(np.full(size, NO_TIME), np.zeros(size, np.int32), np.arange(size) - len(normal), scores)
    verdict = Monitor(rules, deployment="detect").judge(events)
    return [
        Detection(
            alert.kind, alert.direction, alert.state, index - len(normal), onset - len(normal), alert.summary
        )
        for alert, (index, onset) in zip(verdict.alerts, verdict.positions, strict=True)
    ]


def _scores(values: ArrayLike, name: str) -> Scores:
    with np.errstate(over="ignore"):
        scores = np.asarray(values, dtype=np.float32)
    if scores.ndim != 1:
        raise ValueError(f"{name} must hold one score for each event, and has shape {scores.shape}")
    return np.where(np.isfinite(scores), scores, np.float32(np.nan))

"""How soon a change of the predicted classes is found, when the scores do not change."""

import numpy as np
from detection_common import REFERENCE, heading, judged, numbered, row
from detection_streams import Model

from monitors.events import Events

BEFORE, AFTER, GAP_MS = REFERENCE + 1000, 20_000, 100


def binary(positives: float) -> np.ndarray:
    return np.array([1 - positives, positives])


def taken_over(shares: np.ndarray) -> np.ndarray:
    """The last class takes a fifth of the traffic."""
    return 0.8 * shares + 0.2 * (np.arange(len(shares)) == len(shares) - 1)


EVEN, RANKS = np.full(57, 1 / 57), 1 / np.arange(1, 32_001)
CHANGES = {
    "classes swapped, with 1.5% positives": (binary(0.015), binary(0.985)),
    "positives from 1.2% to 3.6%": (binary(0.012), binary(0.036)),
    "positives from 1.2% to none": (binary(0.012), binary(0)),
    "positives from 50% to 60%": (binary(0.5), binary(0.6)),
    "positives from 50% to 52%": (binary(0.5), binary(0.52)),
    "one class of 57 takes a fifth": (EVEN, taken_over(EVEN)),
    "the rarest class of 32,000 takes a fifth": (RANKS / RANKS.sum(), taken_over(RANKS / RANKS.sum())),
}


def class_changes(models: list[Model], runs: int) -> None:
    columns = (
        "runs",
        "caught",
        "median delay",
        "nine in ten within",
        "turned critical",
        "median delay to that",
    )
    heading("Changes of the predicted classes", "change", *columns)
    for name, (before, after) in CHANGES.items():
        rng, fired, paged = np.random.default_rng(7), [], []
        for model in models * runs:
            onset = BEFORE + int(rng.integers(1000))
            classes = np.r_[rng.choice(len(before), onset, p=before), rng.choice(len(after), AFTER, p=after)]
            places, scores = np.arange(len(classes)), model.draw(len(classes), rng).astype("f4")
            alerts = judged(Events(GAP_MS * places, 0 * places, places, scores, predicted=numbered(classes)))
            fired += [alert.events_seen - onset for alert in alerts][:1]
            paged += [alert.events_seen - onset for alert in alerts if alert.severity == "critical"][:1]
        figures = len(fired), _quantile(fired, 0.5), _quantile(fired, 0.9), len(paged), _quantile(paged, 0.5)
        row(name, len(models) * runs, *figures)


def _quantile(delays: list[int], level: float) -> str:
    return f"{np.quantile(delays, level):,.0f}" if delays else ""

"""Which events show an incident's trouble, for each kind of incident."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from monitors.alert import Alert
from monitors.events import Categorical, Events
from monitors.statistics.rows import Bools, Floats

TAILS = {0.05: "twentieth", 0.1: "tenth", 0.25: "quarter", 0.5: "half"}
OWN_SCALE = 200  # earlier events, from which a segment's scores are ranked among its own


@dataclass(frozen=True)
class Trouble:
    holds: Bools
    noun: str  # as in "the extra flags"
    state: str  # as in "its events are flagged"
    badness: Floats | None = None  # for choosing examples
    usual_rate: float = 0.0  # by the alert, for want of earlier events


def troubles(alert: Alert, events: Events, before: Bools) -> list[Trouble]:
    """Ways to tell the troubled events, of which the first is closest to what the alert says."""
    return list(KINDS[alert.kind](alert, events, before))


def counts_for(alert: Alert, events: Events) -> Bools:
    """The events that can show the trouble or its absence."""
    if alert.kind == "invalid_rate":
        return np.ones(len(events), bool) if events.row is None else events.row == 0  # a message counts once
    valid = np.isfinite(events.score)
    return valid & (_texts(events.actual, len(events)) != "") if alert.kind == "accuracy" else valid


def _drift(alert: Alert, events: Events, before: Bools) -> Iterator[Trouble]:
    rising = alert.direction == "high"
    has_one_threshold = alert.segment or events.segment is None or not before.any()
    if not rising and alert.threshold is not None and (has_one_threshold or alert.kind == "flag_rate"):
        scores = events.score.astype(float)
        yield Trouble(scores < alert.threshold, "flags", "flagged", -scores, alert.expected_flag_rate or 0)
    yield from _tails(events.score, "scores", events, before, rising=rising)


def _class_mix(alert: Alert, events: Events, before: Bools) -> Iterator[Trouble]:
    predicted = _texts(events.predicted, len(events))
    for moved in alert.classes:
        name, usual = moved.name, moved.expected_share or 0
        if moved.share > usual:
            yield Trouble(predicted == name, f"predictions of {name}", f"predicted as {name}", None, usual)
        else:
            noun, state = f"predictions other than {name}", f"not predicted as {name}"
            yield Trouble(predicted != name, noun, state, None, 1 - usual)
    for rising in (False, True) if events.probability is not None else ():
        yield from _tails(np.asarray(events.probability), "probabilities", events, before, rising=rising)


def _release(alert: Alert, events: Events, before: Bools) -> Iterator[Trouble]:
    yield from _class_mix(alert, events, before)
    for rising in False, True:
        yield from _tails(events.score, "scores", events, before, rising=rising)


def _accuracy(alert: Alert, events: Events, before: Bools) -> Iterator[Trouble]:
    wrong = _texts(events.predicted, len(events)) != _texts(events.actual, len(events))
    yield Trouble(wrong, "errors", "wrong", events.score.astype(float), 1 - (alert.expected_accuracy or 1))


def _invalid(alert: Alert, events: Events, before: Bools) -> Iterator[Trouble]:
    invalid = ~np.isfinite(events.score)
    if events.width is not None and (usual := events.width[before & ~invalid]).size:
        invalid |= events.width != np.bincount(usual).argmax()
    yield Trouble(invalid, "invalid messages", "invalid")


def _stuck(alert: Alert, events: Events, before: Bools) -> Iterator[Trouble]:
    scores, counts = np.unique(events.score[~before], return_counts=True)
    repeated = np.isin(events.score, scores[counts >= max(counts.max() / 10, 2)])
    yield Trouble(repeated, "repeated scores", "stuck")


def _tails(
    numbers: np.ndarray, what: str, events: Events, before: Bools, *, rising: bool
) -> Iterator[Trouble]:
    if not before.any():
        return
    ranks = _ranks(-numbers if rising else numbers, events, before)
    badness = -ranks + 1e-9 * np.argsort(np.argsort(numbers if rising else -numbers)) / len(numbers)
    side, end = ("high", "highest") if rising else ("low", "lowest")
    for share, name in TAILS.items():
        yield Trouble(ranks <= share, f"{side} {what}", f"in the {end} {name} of the earlier {what}", badness)


def _ranks(numbers: np.ndarray, events: Events, before: Bools) -> Floats:
    """The share of earlier numbers up to each: those of its own segment, where there are enough."""
    ranks = np.empty(len(numbers))
    segments = events.segment.codes if events.segment else np.zeros(len(numbers), int)
    large = np.flatnonzero(np.bincount(segments[before]) >= OWN_SCALE)
    for rows in [np.ones(len(numbers), bool), *(segments == code for code in large)]:
        earlier = np.sort(numbers[rows & before])
        ranks[rows] = earlier.searchsorted(numbers[rows], "right") / len(earlier)
    return ranks


def _texts(column: Categorical | None, size: int) -> np.ndarray:
    return np.array(column.names, object)[column.codes] if column else np.full(size, "", object)


KINDS: dict[str, Callable[[Alert, Events, Bools], Iterator[Trouble]]] = {
    "drift": _drift,
    "flag_rate": _drift,
    "class_mix": _class_mix,
    "release": _release,
    "accuracy": _accuracy,
    "invalid_rate": _invalid,
    "stuck": _stuck,
}

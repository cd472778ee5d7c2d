"""What an `accuracy` alert says."""

from typing import Any

import numpy as np

from monitors.actuals.figures import Share
from monitors.alert import Excess
from monitors.ledger import datetime_of
from monitors.signals.accuracy.assessment import Assessment, errors_by_segment
from monitors.signals.accuracy.comparison import Fall
from monitors.signals.accuracy.measures import (
    ACCURACY,
    RIGHT,
    TRIALS,
    class_of,
    precision_of,
    shares,
)
from monitors.signals.accuracy.predictions import code_of
from monitors.statistics.rows import Floats
from monitors.words import counted, place

MOST_NAMED = 3
PRIOR_ACTUALS = 10  # a class or segment with few actuals in the reference is taken to be like the rest


def describe(
    fall: Fall, assessment: Assessment, classes: list[str], segments: list[str]
) -> tuple[str, dict[str, Any]]:
    """The sentence and the fields. `classes` and `segments` are the texts of all that are known."""
    fields = {
        "accuracy": round(fall.accuracy, 4),
        "expected_accuracy": round(fall.expected_accuracy, 4),
        "classes": (lost_classes := _classes(fall, assessment, classes)),
        "segments": (lost_segments := _segments(fall, assessment, segments)),
    }
    named = [f"in {lost_segments[0].name}"] if lost_segments else []
    if fall.measure == ACCURACY:
        what = "accuracy"
        named += [f"on true class {lost_classes[0].name}"] if lost_classes else []
    else:
        number = class_of(fall.measure)
        measure = "precision" if fall.measure == precision_of(number) else "recall"
        what = f"the {measure} of class {classes[number]}"
    sentence = f"{what} fell from {share_text(fall.expected)} to {measured_text(fall.share)}"
    return sentence + (f"; most was lost {', '.join(named)}" if named else ""), fields


def so_far(assessment: Assessment, seen: int) -> tuple[str, dict[str, Any]] | None:
    """Of the whole open incident. None if only a class has fallen, which its last alert tells better."""
    onset, expected = assessment.onset[0], assessment.comparison.expected()
    during = assessment.history.accuracy_between(onset, seen)
    if not (during and expected and assessment.comparison.fallen[ACCURACY]):
        return None
    sentence = (
        f"accuracy has been {measured_text(during)}, against {share_text(expected.value)} in the reference"
    )
    return sentence, {"accuracy": round(during.value, 4), "events": seen - onset}


def recovery(assessment: Assessment) -> tuple[str, dict[str, Any]]:
    history, onset, expected = assessment.history, assessment.onset[0], assessment.comparison.expected()
    latest = max(assessment.comparison.recovered, assessment.onset)
    end, end_time = history.end_of_fall(onset, latest, expected.value) if expected else latest
    sentence, fields = (
        "the model is as accurate as its reference again",
        {"end": datetime_of(end_time), "events": end - onset},
    )
    during = history.accuracy_between(onset, end)
    if not (during and expected):
        return sentence, fields
    recap = f"accuracy was {measured_text(during)}, against {share_text(expected.value)} in the reference"
    return f"{sentence}; meanwhile, {recap}", fields | {"accuracy": round(during.value, 4), "recap": recap}


def share_text(share: float) -> str:
    """
    >>> share_text(0.27), share_text(0.9962)
    ('27%', '99.6%')
    """
    return f"{share:.1%}" if 0.95 <= share < 1 else f"{share:.0%}"


def measured_text(share: Share | None) -> str:
    assert share
    interval = f"{share_text(share.low)} to {share_text(share.high)}"
    return f"{share_text(share.value)} (95% interval {interval}, from {counted(share.count, 'actual')})"


def _classes(fall: Fall, assessment: Assessment, names: list[str]) -> list[Excess]:
    """By the class that the events really had; but the class whose own measure fell comes first."""
    by_actual = slice(2, fall.counts.measures, 2)
    sums = fall.counts.weighted()[by_actual].sum(axis=-1)
    share, worth = shares(assessment.comparison.reference[by_actual])
    usual = _usual_errors(worth, worth * (1 - share), 1 - fall.expected_accuracy)
    first = None if fall.measure == ACCURACY else class_of(fall.measure)
    return _lost(sums[:, TRIALS] - sums[:, RIGHT], sums[:, TRIALS] * usual, names, first)


def _segments(fall: Fall, assessment: Assessment, segments: list[str]) -> list[Excess]:
    recent, texts = assessment.history.recent, {code_of(text): text for text in segments if text}
    codes, actuals, wrong = errors_by_segment(recent[recent["position"] >= fall.onset[0]])
    if len(codes) < 2:
        return []
    known = np.array([assessment.segments.get(str(code), [0, 0]) for code in codes.tolist()], float)
    usual = _usual_errors(known[:, 0], known[:, 1], 1 - fall.expected_accuracy)
    names = [place(texts.get(code, ""), "") for code in codes.tolist()]
    return _lost(wrong.astype(float), actuals * usual, names)


def _usual_errors(actuals: Floats, wrong: Floats, overall: float) -> Floats:
    return (wrong + PRIOR_ACTUALS * overall) / (actuals + PRIOR_ACTUALS)


def _lost(wrong: Floats, expected: Floats, names: list[str], first: int | None = None) -> list[Excess]:
    """Those with the most errors beyond their usual, and more than chance would give."""
    extra = wrong - expected
    clear = (extra > np.maximum(2 * np.sqrt(expected), 2)) & (extra > 0.1 * extra.sum())
    if first is not None:
        clear[first], extra[first] = True, np.inf
    ranked = [
        number for number in np.argsort(-extra, kind="stable").tolist() if clear[number] and names[number]
    ]
    return [
        Excess(
            name=names[number],
            share=round(wrong[number] / max(wrong.sum(), 1e-9), 3),
            expected_share=round(expected[number] / max(expected.sum(), 1e-9), 3),
        )
        for number in ranked[:MOST_NAMED]
    ]

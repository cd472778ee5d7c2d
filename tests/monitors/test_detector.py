import pickle
from datetime import UTC, datetime

import numpy as np
import pytest

from monitors import Detector, detect, logit_gap
from tests.monitors.traffic import MONDAY, Draw, alerts, events, logits, story


def outputs(*phases, seed=0):
    rng = np.random.default_rng(seed)
    return np.concatenate([rng.choice(logits(source), count) for source, count in phases]).astype(np.float32)


INCIDENT = outputs(("id", 6000), ("blur", 1000), ("id", 4000))
TIMES = MONDAY + 100 * np.arange(len(INCIDENT))


def test_it_raises_what_a_worker_raises():
    scored = events(logit_gap(INCIDENT), time=TIMES, predicted=INCIDENT.argmax(axis=1))
    found, expected = Detector(name="classifier").update(INCIDENT, TIMES), alerts(scored)
    assert story(found) == ["drift low firing", "drift low escalated", "drift low resolved"]
    assert [(a.summary, a.time, a.examples) for a in found] == [
        (a.summary, a.time, a.examples) for a in expected
    ]


@pytest.mark.parametrize(
    "restore", [Detector.from_bytes, lambda data: pickle.loads(pickle.dumps(Detector.from_bytes(data)))]
)
def test_alerts_ignore_cuts_and_restarts(restore):
    detector, found = Detector(INCIDENT[:3000], sensitivity="high"), []
    cuts = [1, 1, *sorted(np.random.default_rng(0).integers(2, 8000, 15))]
    for batch, times in zip(np.split(INCIDENT[3000:], cuts), np.split(TIMES[3000:], cuts), strict=True):
        found += detector.update(batch, times)
        detector = restore(detector.to_bytes())
    assert found == Detector(INCIDENT[:3000], sensitivity="high").update(INCIDENT[3000:], TIMES[3000:]) != []


def test_polls_of_100_find_what_one_array_does():
    draw = Draw()
    normal, live = draw(5000), draw(20_000, "blur", 0.07)
    detector = Detector(normal)
    first = next(alert for poll in np.split(live, 200) for alert in detector.update(poll))
    assert first.events_seen - 5001 == detect(normal, live)[0].index


def test_the_decision_threshold_sets_a_binary_models_class():
    z = np.random.default_rng(0).normal(-4, 1.5, 9000) * np.repeat([1, -1], [8000, 1000])
    (alert,) = Detector(decision_threshold=0.3).update(np.c_[0 * z, z])
    assert (alert.kind, alert.classes[0].name) == ("class_mix", "1")
    assert alert.classes[0].expected_share == pytest.approx(np.mean(z[:5000] > np.log(0.3 / 0.7)), abs=0.003)


def test_classes_may_stand_beside_scores():
    rng = np.random.default_rng(0)
    predicted = np.r_[rng.choice(["cat", "dog", "owl"], 7000), ["owl"] * 1000]
    (alert,) = Detector().update(rng.normal(size=8000), predicted=predicted)
    assert (alert.kind, alert.classes[0].name) == ("class_mix", "owl")


@pytest.mark.parametrize(
    "times",
    [
        TIMES / 1000,
        TIMES.astype("datetime64[ms]").astype("datetime64[ns]"),
        [datetime.fromtimestamp(t / 1000, UTC) for t in TIMES],
    ],
    ids=["seconds", "datetime64", "datetime"],
)
def test_times_come_in_any_usual_form(times):
    assert Detector().update(INCIDENT, times) == Detector().update(INCIDENT, TIMES)


def test_rows_that_are_not_finite_are_invalid_and_a_masked_class_is_not():
    rows = INCIDENT[:300].copy()
    rows[:, 0], rows[200:, 1] = -np.inf, np.nan
    (alert,) = Detector().update(rows)
    assert (alert.kind, alert.reasons[0].name, alert.examples[0].offset) == (
        "invalid_rate",
        "not_finite",
        200,
    )


def test_a_reference_that_is_mostly_one_score_is_taken_as_it_is():
    draw = Draw()
    found = detect(np.r_[np.full(2000, 20), draw(3000)], draw(500, "blur"))
    assert ("drift", "low") in {(alert.kind, alert.direction) for alert in found}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Detector().update([["a", "b"]]), "must be numbers"),
        (lambda: Detector().update(np.zeros((5, 1))), r"shape \(5, 1\)"),
        (lambda: Detector().update([1, 2], [3]), "one for each of 2 events"),
        (lambda: Detector().update([1], [1.7e18]), "seconds or milliseconds"),
        (lambda: Detector(score={"kind": "value"}).update([[1, 2]]), "one number an event"),
        (lambda: Detector(sensitivty="high"), "sensitivty"),
        (lambda: Detector([1, 2]), "at least 100"),
        (lambda: Detector.from_bytes(b"junk"), "not the bytes"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()

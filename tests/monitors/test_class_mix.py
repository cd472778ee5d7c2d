"""What the model decides: the mix of predicted classes, and a binary model's mean probability."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from scipy.special import expit, logit

from monitors.events import Categorical
from monitors.reference import Reference
from tests.monitors.traffic import DAY, HOUR, MONDAY, Draw, alerts, events, logits, monitor, ms, story

WARNED, PAGED = ["class_mix firing"], ["class_mix firing", "class_mix escalated"]
UNSCORED = {"score": {"kind": "none"}}


def decided(classes, seed=0, **columns):
    """At ten events a second, with scores that never change."""
    stream = events(Draw(seed)(len(classes)), **{"gap_ms": 100, **columns})
    names = [str(index) for index in range(int(classes.max()) + 1)]
    return replace(stream, predicted=Categorical(classes.astype(np.int32), names))


def positives(*spans, seed=0):
    """Each span is a number of events and their positive rate."""
    counts, rates = zip(*spans, strict=True)
    return np.random.default_rng(seed).random(sum(counts)) < np.repeat(rates, counts)


def binary(probability, threshold=0.5):
    classes = (probability > threshold).astype(int)
    return events(
        np.abs(logit(probability)), gap_ms=100, predicted=classes, probability=probability.astype("f4")
    )


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("settings", [{}, UNSCORED])
def test_swapped_classes_page_within_600_events(seed, settings):
    stream = decided(positives((6000, 0.015), (1000, 0.985), (4000, 0.015), seed=seed), seed)
    stream = replace(stream, score=0 * stream.score) if settings else stream
    _, escalated, resolved = raised = alerts(stream, **settings)
    assert story(raised) == [*PAGED, "class_mix resolved"]
    assert escalated.events_seen <= 6600
    assert "the positive rate rose from 1." in escalated.summary
    assert (escalated.classes[0].name, escalated.classes[0].share > 0.95) == ("1", True)
    assert resolved.events == pytest.approx(1000, abs=200)


@pytest.mark.parametrize(("rate", "within", "word"), [(0.036, 3000, "rose"), (0, 6000, "fell")])
@pytest.mark.parametrize("seed", range(4))
def test_a_rare_class_that_triples_or_vanishes_is_one_warning(rate, within, word, seed):
    (alert,) = alerts(decided(positives((6000, 0.012), (20_000, rate), seed=seed), seed))
    assert (alert.kind, 6000 < alert.events_seen <= 6000 + within) == ("class_mix", True)
    assert f"the positive rate {word} from" in alert.summary


def test_a_change_that_does_not_matter_is_no_incident_at_any_volume():
    assert alerts(decided(positives((6000, 0.5), (1_000_000, 0.52)))) == []


@pytest.mark.parametrize(("width", "before"), [(57, 6000), (32_000, 100_000)])
def test_a_class_that_takes_a_fifth_is_named_first_in_bounded_state(width, before):
    rng, judge = np.random.default_rng(0), monitor(windows=False)
    classes = rng.integers(width, size=before + 1000)
    classes[before:][rng.random(1000) < 0.2] = width - 7
    alert = judge.judge(decided(classes)).alerts[0]
    assert (alert.kind, alert.classes[0].name) == ("class_mix", str(width - 7))
    assert before < alert.events_seen <= before + 500
    assert {classes[example.offset] for example in alert.examples} == {width - 7}
    assert judge.baseline.mix.counts.shape[1] <= 64


@pytest.mark.parametrize("clients", [1, 8])
def test_sessions_of_one_class_each_raise_nothing(clients):
    draw = Draw()
    sessions = np.repeat(np.arange(20_000), draw.rng.geometric(1 / 20, 20_000))[:200_000]
    sessions = sessions[np.argsort(np.arange(200_000) + draw.rng.uniform(0, (clients - 1) * 20, 200_000))]
    scores = (draw(20_000)[sessions] + draw.rng.normal(0, 0.05, 200_000)).astype("f4")
    assert alerts(replace(decided(draw.rng.integers(150, size=20_000)[sessions]), score=scores)) == []


def test_falling_probabilities_are_told_as_a_fall():
    odds = np.random.default_rng(0).normal(-4.5, 1.6, 9000)
    (alert, *_) = raised = alerts(binary(expit(odds) / np.repeat([1, 6], [6000, 3000])))
    assert len({each.incident for each in raised}) == 1
    assert "the mean probability fell from 0.03" in alert.summary
    assert "higher" not in alert.summary


def test_probabilities_that_move_without_changing_class_or_score_are_seen():
    low = np.random.default_rng(0).uniform(0.2, 0.4, 7000)
    (alert, *_) = alerts(binary(np.r_[low[:6000], 1 - low[6000:]], threshold=0.9))
    assert alert.kind == "class_mix"
    assert "the mean probability rose from 0.3 to 0.7" in alert.summary


def test_unfamiliar_inputs_that_move_scores_and_classes_are_one_incident_that_tells_both():
    rng = np.random.default_rng(0)
    rows = np.concatenate(
        [rng.choice(logits(name), n) for name, n in [("id", 6000), ("near", 4000), ("id", 5000)]]
    )
    scores = rows.max(axis=1) - (rows.sum(axis=1) - rows.max(axis=1)) / 6
    raised = alerts(events(scores, gap_ms=100, predicted=rows.argmax(axis=1)))
    assert story(raised) == ["drift low firing", "drift low escalated", "drift low resolved"]
    assert "flagged against 5% expected, and the share predicted as" in raised[1].summary


def test_a_graver_change_of_classes_is_a_second_incident():
    stream = decided(positives((7000, 0.015), (2000, 0.985)))
    stream.score[6000:] = Draw(1)(3000, "near", 0.3)
    raised = alerts(stream)
    assert [(a.kind, a.state, a.severity) for a in raised] == [
        ("drift", "firing", "warning"),
        ("class_mix", "firing", "critical"),
    ]


def test_an_incident_stays_open_while_the_change_that_joined_it_goes_on():
    stream = decided(positives((6000, 0.1), (14_000, 0.2), (4000, 0.1)))
    stream.score[6000:7000] = Draw(1)(1000, "near", 0.4)
    _, resolved = raised = alerts(stream)
    assert story(raised) == ["drift low firing", "drift low resolved"]
    assert resolved.events_seen > 20_000


def test_a_class_that_always_scores_low_is_not_blamed_for_a_drift():
    draw = Draw()
    rare = draw.rng.random(9000) < 0.03
    scores = np.r_[draw(6000), draw(3000, "near")] - 8 * rare
    assert [a.classes for a in alerts(events(scores, gap_ms=100, predicted=rare.astype(int)))] == [[], []]


def test_segments_that_take_turns_are_no_change_and_one_that_changes_is_named():
    rng, size = np.random.default_rng(0), 100_000
    german = rng.random(size) < 0.5 + 0.4 * np.sin(np.arange(size) / 5000)
    segment = np.where(rng.random(size) < 0.05, "fr", np.where(german, "de", "en"))
    rates = np.select([segment == "de", (segment == "fr") & (np.arange(size) > 80_000)], [0.4, 0.25], 0.02)
    raised = alerts(decided(rng.random(size) < rates, segment=segment))
    assert story(raised)[:1] == ["class_mix fr firing"]
    assert (len({a.incident for a in raised}), ms(raised[0].time) > MONDAY + 8_000_000) == (1, True)


@pytest.mark.parametrize(
    ("rate", "told"), [(0.99, ["class_mix new firing", "class_mix new escalated"]), (0.05, [])]
)
def test_a_new_segment_is_not_learned_as_normal_if_it_decides_very_differently(rate, told):
    rng = np.random.default_rng(0)
    new = (np.arange(20_000) > 8000) & (rng.random(20_000) < 0.3)
    classes = rng.random(20_000) < np.where(new, rate, 0.015)
    assert story(alerts(decided(classes, segment=np.where(new, "new", "old")))) == told


def canary(rate, scale=1):
    rng = np.random.default_rng(0)
    new = (np.arange(30_000) // 10_000 == 1) & (rng.random(30_000) < 0.05)
    stream = decided(rng.random(30_000) < np.where(new, rate, 0.015), version=np.where(new, "v2", "v1"))
    return replace(stream, score=stream.score * np.where(new, scale, 1).astype("f4")), new


def test_a_canary_with_swapped_classes_pages_and_resolves_once_it_is_withdrawn():
    stream, new = canary(0.985)
    firing, _, resolved = raised = alerts(stream)
    assert story(raised) == [*PAGED, "class_mix resolved"]
    assert (firing.version, new[: (ms(firing.time) - MONDAY) // 100].sum() < 50) == ("v2", True)
    assert resolved.resolution == "withdrawn"


def test_a_canary_with_a_new_scale_and_the_same_decisions_never_pages():
    assert {(a.kind, a.severity) for a in alerts(canary(0.015, scale=170)[0])} == {("release", "warning")}


def nightly(days, extra=lambda day: 0):
    time = Draw().times(MONDAY + 9 * HOUR, MONDAY + days * DAY, 5000)
    day = (time - MONDAY) / DAY
    rates = 0.05 + 0.08 * ((day + 2 / 24) % 1 < 8 / 24) + extra(day)
    return decided(np.random.default_rng(0).random(len(time)) < rates, time=time)


def test_a_nightly_change_of_classes_warns_once_and_is_still_a_change_by_day():
    raised = alerts(nightly(12, lambda day: 0.08 * (np.abs(day - 10.55) < 0.1)))
    assert [(ms(a.time) - MONDAY) // DAY for a in raised if a.state == "firing"] == [0, 10]


def test_a_slow_ramp_of_classes_under_a_cycle_is_never_learned():
    assert alerts(nightly(13, lambda day: day / 100))[-1].state != "resolved"


def test_a_reference_file_gives_the_mix_from_the_first_events():
    learner, swapped = monitor(), decided(positives((1000, 0.985)))
    learner.judge(normal := decided(positives((6000, 0.015))))
    for reference in learner.references()[""], Reference.of_events(normal):
        given = {"": Reference.model_validate_json(reference.model_dump_json())}
        assert alerts(normal, references=given) == []
        assert alerts(swapped, references=given)[0].events_seen < 600


def test_without_a_mix_in_the_file_it_is_learned_from_calm_traffic():
    given = {"": Reference.of(Draw(9)(5000))}
    raised = alerts(decided(positives((3000, 0.015), (1000, 0.985))), references=given)
    assert (story(raised), raised[0].events_seen < 3200) == (PAGED, True)


def test_a_rebaseline_accepts_the_new_mix():
    stream, judge = decided(positives((6000, 0.1), (12_000, 0.6), (1000, 0.1))), monitor()
    assert story(judge.judge(stream[:7000]).alerts) == PAGED
    assert story(judge.rebaseline()) == ["class_mix resolved"]
    firing = judge.judge(stream[7000:]).alerts[0]
    assert firing.events_seen > 18_000
    assert firing.classes[0].expected_share == pytest.approx(0.4, abs=0.02)


def eventful():
    """Cycles, a linked drift, a canary, a new segment and a late class."""
    stream = nightly(3.2)
    size, rng = len(stream), np.random.default_rng(1)
    place, classes = np.arange(size), stream.predicted.codes.copy()
    new, late = (place // 5000 == 5) & (rng.random(size) < 0.1), (place > 33_000) & (rng.random(size) < 0.2)
    classes[new | late] = 1
    classes[(place // 1500 == 28) & (rng.random(size) < 0.4)] = 2
    segment = np.where(late, "new", rng.choice(["de", "en"], size, p=[0.9, 0.1]))
    columns = {"version": np.where(new, "v2", "v1"), "probability": rng.random(size).astype("f4")}
    stream = decided(classes, time=stream.time, segment=segment, **columns)
    stream.score[42_000:42_500] -= 5
    return stream


@pytest.mark.parametrize("given", [False, True])
@pytest.mark.parametrize("settings", [{}, UNSCORED])
def test_alerts_are_the_same_in_any_batches_and_across_restarts(given, settings):
    stream, raised = eventful(), []
    if given:
        names, calm = stream.segment.names, stream[:4000]
        settings = settings | {"references": {names[0]: Reference.of_events(calm)}}
    judge = monitor(**settings)
    for start, stop in pairwise(
        [0, 1, *np.sort(np.random.default_rng(2).integers(len(stream), size=40)), None]
    ):
        tree, judge = judge.state(), monitor(**settings)
        judge.restore(tree)
        raised += judge.judge(stream[start:stop]).alerts
    assert raised == alerts(stream, **settings)
    assert story(raised).count("class_mix firing") > 0

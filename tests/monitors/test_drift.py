"""The default detector on one stream of scores: fast on real drift, silent otherwise."""

import numpy as np
import pytest
from scipy.signal import lfilter

from monitors import detect, logit_gap
from monitors.reference import Reference
from monitors.statistics.cusum import running_sums
from monitors.statistics.rows import Groups
from tests.monitors.traffic import (
    DAY,
    HOUR,
    MINUTE,
    MONDAY,
    Draw,
    alerts,
    events,
    logits,
    monitor,
    ms,
    pool,
    story,
)

LOW = ["drift low firing", "drift low resolved"]
GRAVE = ["drift low firing", "drift low escalated", "drift low resolved"]


def test_running_sums_are_those_of_the_obvious_loop():
    rng = np.random.default_rng(0)
    slots, steps, sums = (
        np.sort(rng.integers(5, size=300)),
        rng.integers(-9, 9, (2, 300)),
        rng.integers(20, size=(2, 5)),
    )
    fast = running_sums(steps.copy(), Groups.of(slots), sums)
    for row, slot in enumerate(slots):
        sums[:, slot] = np.maximum(sums[:, slot] + steps[:, row], 0)
        assert fast[:, row].tolist() == sums[:, slot].tolist()


@pytest.mark.parametrize("seed", range(8))
def test_one_drift_gives_one_firing_and_one_resolved_alert(seed):
    draw = Draw(seed)
    firing, resolved = found = detect(draw(5000), np.r_[draw(2000), draw(4000, "near"), draw(8000)])
    assert [(a.kind, a.direction, a.state) for a in found] == [
        ("drift", "low", s) for s in ("firing", "resolved")
    ]
    assert 2000 < firing.index < 2080
    assert abs(firing.onset - 2000) < 100
    assert 6000 < resolved.index < 9500


def test_unscaled_pixels_raise_scores_and_are_caught():
    draw = Draw()
    assert [(a.direction, a.index < 10) for a in detect(draw(5000), draw(500, "scale"))] == [("high", True)]


def test_a_frozen_output_is_stuck_and_not_drift():
    draw = Draw()
    stream = events(draw(6000), np.full(2000, pool("id").min()), draw(500))
    assert story(alerts(stream)) == ["stuck firing", "stuck resolved"]


@pytest.mark.parametrize("given", [False, True])
def test_a_frozen_output_is_caught_on_slow_traffic(given):
    draw = Draw()
    references = {"": Reference.of(draw(5000))} if given else None
    stream = events(draw(6000), np.full(60, 12), gap_ms=MINUTE)
    assert story(alerts(stream, references=references)) == ["stuck firing"]


def test_outputs_that_collapse_to_nearly_one_value_are_caught():
    draw = Draw()
    assert story(alerts(events(draw(6000), draw.rng.normal(3, 0.001, 1000)))) == ["drift low firing"]


@pytest.mark.parametrize("factor", [0.93, 1.07, 1.1])
def test_a_faint_lasting_change_is_one_incident(factor):
    draw = Draw()
    assert len(alerts(events(draw(6000), factor * draw(300_000), gap_ms=None))) == 1


def test_a_slow_ramp_is_caught_and_not_learned():
    draw = Draw()
    stream = events(draw(5000), draw(500_000, "near", np.linspace(0, 0.3, 500_000)), gap_ms=None)
    assert story(alerts(stream)) == ["drift low firing"]


def test_detect_passes_over_scores_that_are_not_finite():
    draw = Draw()
    (alert,) = detect(np.r_[draw(5000), np.nan], np.r_[np.full(700, np.inf), draw(100, "blur")])
    assert 700 <= alert.onset <= alert.index < 740


@pytest.mark.parametrize(
    ("reference", "cause"), [(np.zeros(99), "at least 100"), (np.zeros((200, 2)), "shape")]
)
def test_detect_refuses_a_reference_that_it_cannot_use(reference, cause):
    with pytest.raises(ValueError, match=cause):
        detect(reference, [])


HARMLESS = {
    "independent": lambda draw: draw(200_000),
    "70% ties at the top": lambda draw: draw(200_000).clip(max=np.quantile(pool("id"), 0.3)),
    "70% ties at the bottom": lambda draw: draw(200_000).clip(min=np.quantile(pool("id"), 0.7)),
    "int8 logits": lambda draw: draw.rng.choice(logit_gap(logits("id").round().astype(np.int8)), 200_000),
    "the reference again and again": lambda draw: np.tile(draw(5000), 20),
    "sessions": lambda draw: draw.sessions(200_000),
    "interleaved sessions": lambda draw: draw.sessions(200_000, clients=8),
    "a slow swell": lambda draw: lfilter([1], [1, -0.95], draw(200_000) - 12),
    "retries": lambda draw: np.repeat(draw(20_000), draw.rng.geometric(0.1, 20_000)),
    "5.0% to 5.1% over 10M": lambda draw: draw(10**7, "near", np.linspace(0, 0.0032, 10**7)),
}


@pytest.mark.parametrize("traffic", HARMLESS)
def test_harmless_traffic_raises_nothing(traffic):
    assert story(alerts(events(HARMLESS[traffic](Draw())))) == []


def test_traffic_that_turns_bursty_raises_at_most_one_incident_and_its_drift_is_still_caught():
    draw = Draw()
    stream = events(draw(300_000), draw.sessions(30_000, clients=8), draw.sessions(3000, clients=8) - 5)
    firings = [alert.events_seen for alert in alerts(stream) if alert.state == "firing"]
    assert len(firings) <= 2
    assert firings[-1] > 330_000


def test_a_constant_from_the_start_is_stuck_until_it_varies():
    assert story(alerts(events(np.ones(6000), np.zeros(100), np.ones(5000)))) == [
        "stuck firing",
        "stuck resolved",
    ]


@pytest.mark.parametrize("clients", [1, 8])
@pytest.mark.parametrize("seed", range(4))
def test_a_shuffled_reference_raises_nothing_on_bursty_traffic(seed, clients):
    draw = Draw(seed)
    given = {"": Reference.of(draw(5000) if seed % 2 else draw.sessions(5000))}
    assert story(alerts(events(draw.sessions(30_000, clients=clients)), references=given)) == []


def test_a_given_reference_alerts_from_the_first_events():
    draw = Draw()
    verdict = monitor({"": Reference.of(draw(5000))}).judge(events(draw(200, "blur")))
    assert (story(verdict.alerts), verdict.judged.all()) == (["drift low firing"], True)


@pytest.mark.parametrize("probe", [pool("id").min(), 12])
@pytest.mark.parametrize("day_gap_ms", [100, 10_000])
def test_nights_of_one_health_probe_a_minute_raise_nothing(probe, day_gap_ms):
    draw, scores, times = Draw(), [], []
    for start in range(MONDAY, MONDAY + 4 * DAY, DAY):
        busy = draw.times(start, start + min(20_000 * day_gap_ms, 10 * HOUR), day_gap_ms)
        quiet = np.arange(busy[-1] + MINUTE, start + DAY, MINUTE)
        scores += [draw(len(busy)), np.full(len(quiet), probe)]
        times += [busy, quiet]
    assert story(alerts(events(*scores, time=np.concatenate(times)), max_flag_rate=0.1)) == []


def test_three_events_an_hour_raise_nothing_until_they_drift():
    draw = Draw()
    time = draw.times(MONDAY, MONDAY + 30 * DAY, 20 * MINUTE)
    stream = events(draw(len(time) - 60), draw(60, "blur"), time=time)
    assert story(alerts(stream, reference={"events": 500})) == ["drift low firing"]


def test_a_large_drift_turns_critical_once_it_has_lasted():
    draw = Draw()
    firing, escalated, resolved = raised = alerts(
        events(draw(6000), draw(5000, "near"), draw(4000), gap_ms=10)
    )
    assert story(raised) == GRAVE
    assert [alert.severity for alert in raised] == ["warning", "critical", "critical"]
    assert 30_000 <= ms(escalated.time) - ms(firing.onset) < 30_100
    assert firing.incident == escalated.incident == resolved.incident


def test_a_one_second_burst_on_a_busy_topic_wakes_nobody():
    draw = Draw()
    assert story(alerts(events(draw(6000), draw(5000, "blur"), draw(200_000), gap_ms=0.2))) == LOW


def test_a_few_odd_events_on_a_quiet_topic_wake_nobody():
    draw = Draw()
    assert story(alerts(events(draw(6000), draw(25, "blur"), draw(4000), gap_ms=MINUTE))) == LOW


def test_a_mild_incident_escalates_when_it_gets_worse():
    draw = Draw()
    raised = alerts(events(draw(6000), draw(50_000, "near", 0.25), draw(7000, "near"), gap_ms=10))
    assert story(raised) == GRAVE[:2]
    assert 56_000 < raised[1].events_seen <= 62_000


def test_an_open_incident_hides_no_other_kind_or_direction():
    draw = Draw()
    both = np.where(draw.rng.random(500) < 0.5, draw(500, "scale"), draw(500, "blur"))
    stream = events(draw(6000), draw(500, "blur"), both, np.full(200, 5))
    assert story(alerts(stream)) == ["drift low firing", "drift high firing", "stuck firing"]


def test_a_larger_budget_for_false_alarms_finds_drift_sooner():
    stream = events(Draw()(6000), Draw(1)(3000, "near", 0.3))
    hourly, yearly = (alerts(stream, false_alarm_every=every)[0].events_seen for every in ("1h", "365d"))
    assert 6000 < hourly < yearly


def test_sensitivity_sets_the_smallest_change_that_is_caught():
    stream = events(Draw()(5000), Draw(1)(200_000, "near", np.linspace(0, 0.4, 200_000)))
    high, normal, low = (
        alerts(stream, sensitivity=name)[0].events_seen for name in ("high", "normal", "low")
    )
    assert high < normal < low


def test_an_alert_explains_itself():
    draw, drifted = Draw(), np.arange(12_000) >= 6000
    odd = drifted & (draw.rng.random(12_000) < 0.4)
    scores = np.where(odd, draw(12_000, "blur"), draw(12_000))
    predicted, ids = np.where(odd, "shirt", draw.rng.integers(7, size=12_000)), np.arange(12_000).astype("S5")
    alert = alerts(events(scores, gap_ms=10, predicted=predicted, id=ids), labels={"team": "vision"})[1]
    since = slice((ms(alert.onset) - MONDAY) // 10, alert.events_seen)
    assert alert.flag_rate == pytest.approx(np.mean(scores[since] < alert.threshold), abs=1e-3)
    assert alert.expected_flag_rate == pytest.approx(0.05)
    assert alert.affected_share == pytest.approx(0.4, abs=0.07)
    assert [excess.name for excess in alert.classes] == ["shirt"]
    worst = since.start + np.argsort(scores[since], kind="stable")[:5]
    assert [(e.topic, e.offset, e.id) for e in alert.examples] == [("outputs", at, str(at)) for at in worst]
    assert alert.labels == {"team": "vision"}
    assert "predicted as shirt" in alert.summary


@pytest.mark.parametrize("kind", ["adwin", "page_hinkley"])
def test_a_river_detector_fires_and_the_default_rule_resolves(kind):
    draw = Draw()
    detector = {"kind": kind} | ({"delta": 0.2} if kind == "page_hinkley" else {})
    raised = alerts(events(draw(5000), draw(2000, "near"), draw(6000)), detector=detector)
    assert story(raised) == LOW
    assert raised[0].events_seen < 5150


def test_a_river_detector_takes_its_own_parameters():
    draw = Draw()
    stream = events(draw(6000), draw(500, "near"))
    assert alerts(stream, detector={"kind": "page_hinkley", "delta": 0.2, "mode": "up"}) == []

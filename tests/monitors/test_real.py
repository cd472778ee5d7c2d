"""Real streams in their own order, and traffic that is as dependent as they are."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from scipy.signal import lfilter

from monitors import logit_gap
from monitors.reference import Reference
from tests.monitors.traffic import DAY, HOUR, MINUTE, MONDAY, SECOND, Draw, alerts, events, monitor, ms, story


@cache
def real(name):
    with np.load(Path(__file__).parents[1] / "data" / f"{name}.npz") as arrays:
        logits = arrays["logits"].astype(float)
        return events(logit_gap(logits), time=arrays["time_ms"], predicted=logits.argmax(axis=1))


def lowered(stream, share, onset, seed=0):
    """From the onset, that share of the scores are the reference's lowest twentieth."""
    rng, scores = np.random.default_rng(seed), stream.score[: onset + 3000].copy()
    rows = onset + np.flatnonzero(rng.random(3000) < share)
    scores[rows] = rng.choice(np.sort(scores[:5000])[:250], len(rows)) * rng.uniform(0.999, 1, len(rows))
    return replace(stream[: onset + 3000], score=scores)


def seasons(count=20_000):
    """Scores whose middle swings slowly, as with the weather, while the lowest ones come at any time."""
    rng = np.random.default_rng(0)
    return events(np.abs(rng.normal(1.2 + 0.6 * np.sin(np.arange(count) / 58), 1)), gap_ms=SECOND)


def swell(count=20_000):
    return events(lfilter([1], [1, -0.95], Draw()(count) - 12), gap_ms=SECOND)


CALM = {"carrier": lambda: real("carrier"), "flights": lambda: real("flights"), "seasons": seasons}


def drifts(stream, onset):
    return [a for a in alerts(stream, silence="off") if a.kind == "drift" and a.events_seen > onset]


@pytest.mark.parametrize("share", [0.5, 0.9, 1.0])
@pytest.mark.parametrize("name", [*CALM, "swell"])
def test_a_gross_fault_fires_soon_and_turns_critical_on_any_traffic(name, share):
    firing, escalated = drifts(lowered(CALM.get(name, swell)(), share, 9000), 9000)
    assert (firing.state, escalated.severity) == ("firing", "critical")
    assert firing.events_seen < 10_000


@pytest.mark.parametrize("name", CALM)
def test_a_fifth_of_the_events_moving_to_the_lowest_twentieth_is_caught(name):
    assert 9000 < drifts(lowered(CALM[name](), 0.2, 9000), 9000)[0].events_seen < 10_200


def test_swings_that_the_reference_holds_raise_nothing():
    assert alerts(seasons(100_000)) == []


def test_the_two_storms_among_the_flights_are_told_and_the_days_between_are_quiet():
    stream, is_open = real("flights"), np.zeros(16_000, int)
    for alert in alerts(stream, silence="off"):
        is_open[alert.events_seen :] += {"firing": 1, "escalated": 0, "resolved": -1}[alert.state]
    assert (is_open[[7000, 11_500]] > 0).all()
    assert not is_open[9000:10_000].any()


def test_a_slow_topic_does_not_fire_on_a_handful_of_odd_events():
    draw = Draw()
    odd = np.sort(draw(5000))[100:105]
    assert alerts(events(draw(6000), odd, draw(500), gap_ms=HOUR), silence="off") == []


def test_a_fault_that_keeps_coming_back_is_never_learned():
    draw, judge = Draw(), monitor()
    minutes = np.arange(30 * 102 * 60) // 60
    stream = events(draw(6000), draw(len(minutes), "blur", minutes % 102 < 7), gap_ms=SECOND)
    verdict = judge.judge(stream)
    assert story(verdict.alerts).count("drift low firing") == 30
    assert max(window.expected_band[1] for window in verdict.windows if window.judged == 60) < 0.2


def test_a_shift_to_the_lower_middle_is_caught():
    rng = np.random.default_rng(0)
    moved = np.where(rng.random(5000) < 0.3, rng.normal(-1, 0.5, 5000), rng.normal(size=5000))
    (alert,) = alerts(events(rng.normal(size=6000), moved))
    assert (alert.direction, alert.events_seen < 6700) == ("low", True)


@pytest.mark.parametrize("night", [0.22, 0.5])
@pytest.mark.parametrize("days", [2, 9])
def test_a_daily_cycle_is_quiet_against_itself_and_a_fault_in_it_is_caught(days, night):
    draw = Draw()
    time = draw.times(MONDAY, MONDAY + days * DAY, 5 * SECOND)
    dark = (time + 2 * HOUR) % DAY < 8 * HOUR
    positive = draw.rng.random(len(time)) < np.where(dark, 0.05 + night / 2, 0.05)
    stream = events(draw(len(time), "near", night * dark), time=time, predicted=positive.astype(int))
    given = {"": Reference.model_validate_json(Reference.of_events(stream).model_dump_json())}
    assert alerts(stream, references=given) == []
    assert alerts(lowered(stream, 0.5, 9000), references=given)[0].events_seen < 9200


@pytest.mark.parametrize("name", CALM)
def test_the_smallest_change_that_a_monitor_claims_is_caught_about_when_it_says(name):
    stream, judge = CALM[name](), monitor(silence="off", window={"size": "1d"})
    judge.judge(stream[:4000])
    assert judge.open_window().sensitivity is None
    judge.judge(stream[4000:9000])
    claim = judge.open_window().sensitivity
    delays = [drifts(lowered(stream, 0.5, 9000, seed), 9000)[0].events_seen - 9000 for seed in range(3)]
    assert 0.02 < claim.share < 0.3
    assert claim.half_events / 2 < np.median(delays) < 2 * claim.half_events


def test_the_smallest_change_is_caught_and_a_third_of_it_is_not():
    stream, judge = events(Draw()(12_000), gap_ms=10), monitor()
    judge.judge(stream[:6000])
    claim = judge.open_window().sensitivity
    assert claim.ms == pytest.approx(10 * claim.events, rel=0.01)

    def caught(share):
        return sum(bool(alerts(lowered(stream, share, 6000, seed))) for seed in range(8))

    assert (caught(1.5 * claim.share), caught(claim.share / 3)) == (8, 0)


def test_a_monitor_that_could_not_catch_a_gross_fault_says_so_until_it_can():
    stream, judge = events(Draw()(12_000)), monitor(sensitivity=1, silence="off")
    stream = replace(stream, score=stream.score.clip(min=np.quantile(stream.score, 0.7)))
    (blind,) = judge.judge(stream[:6000]).alerts
    assert (blind.kind, blind.severity, judge.open_window().sensitivity.share) == ("blind", "warning", None)
    edited = monitor(silence="off")
    edited.restore(judge.state())
    assert story(edited.judge(stream[6000:]).alerts) == ["blind resolved"]


def test_a_resolved_alert_tells_of_the_trouble_and_not_of_the_calm_after_it():
    draw = Draw()
    *_, resolved = alerts(events(draw(6000), draw(3000, "blur"), draw(5000), gap_ms=SECOND))
    assert (
        abs(ms(resolved.end) - (MONDAY + 9000 * SECOND)) < 5 * MINUTE < ms(resolved.time) - ms(resolved.end)
    )
    assert resolved.events == pytest.approx(3000, abs=300)
    assert resolved.flag_rate == pytest.approx(np.mean(draw(9999, "blur") < resolved.threshold), abs=0.05)
    assert resolved.recap.startswith("scores have been lower than normal for 5")


@pytest.mark.parametrize(("step", "direction", "word"), [(2, "high", "rose"), (-2, "low", "fell")])
def test_a_value_keeps_its_sign(step, direction, word):
    rng = np.random.default_rng(0)
    stream = events(rng.normal(-step / 2, 0.3, 6000), rng.normal(step / 2, 0.3, 1000), gap_ms=100)
    firing, escalated = alerts(stream, score={"kind": "value"})
    assert (firing.direction, escalated.severity) == (direction, "critical")
    was, now = escalated.summary.split(f"the value {word} from a mean of ")[1].split(" over")[0].split(" to ")
    assert [float(was), float(now)] == pytest.approx([-step / 2, step / 2], abs=0.06)


def test_both_directions_of_a_value_count_alike():
    rng = np.random.default_rng(0)
    values = np.r_[rng.normal(size=6000), rng.normal(size=3000) + 2.5 * (rng.random(3000) < 0.3)]
    up, down = (alerts(events(sign * values, gap_ms=100), score={"kind": "value"}) for sign in (1, -1))
    assert [(a.events_seen, a.severity) for a in up] == [(a.events_seen, a.severity) for a in down]
    assert [alert.severity for alert in up] == ["warning", "critical"]

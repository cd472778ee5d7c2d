import numpy as np
import pytest

from tests.monitors.traffic import DAY, HOUR, MONDAY, Draw, alerts, events, monitor, ms, story

NIGHTLY = 0.22  # of outliers, which lift the flag rate from 5% to 12%


def run(share_at, *, days=20, start_hour=9, gap_ms=5000, **settings):
    """Alerts, and the day on which each came, for a share of outliers that depends on the day."""
    draw, start = Draw(start_hour), MONDAY + start_hour * HOUR
    time = draw.times(start, MONDAY + days * DAY, gap_ms)
    raised = alerts(events(draw(len(time), "near", share_at((time - MONDAY) / DAY)), time=time), **settings)
    return raised, [(ms(alert.time) - MONDAY) / DAY for alert in raised]


def nights(day):
    return NIGHTLY * ((day + 2 / 24) % 1 < 8 / 24)


def tides(day):
    return NIGHTLY * (1 + np.cos(2 * np.pi * day)) / 2


def between(day, start, end):
    return (start <= day) & (day < end)


@pytest.mark.parametrize(("cycle", "start_hour"), [(nights, 9), (nights, 22), (tides, 9)])
def test_a_nightly_rise_is_learned_and_a_real_drift_at_night_is_still_caught(cycle, start_hour):
    raised, days = run(lambda day: cycle(day) + 0.7 * between(day, 17.05, 17.15), start_hour=start_hour)
    early = [alert for alert, day in zip(raised, days, strict=True) if day < 2 + start_hour / 24]
    assert "critical" not in {alert.severity for alert in early}
    assert story(a for a in raised[len(early) :] if a.state == "firing") == ["drift low firing"]
    assert raised[-1].state == "resolved"
    assert 17.05 < days[len(early)] < 17.08


def test_what_is_harmless_at_night_is_still_a_drift_by_day():
    _, days = run(lambda day: nights(day) + NIGHTLY * between(day, 5.5, 5.65), days=7)
    assert [int(day) for day in days] == [0, 1, 5, 5]


def test_cycles_are_learned_alike_in_any_batches_and_across_restarts():
    draw, judge, raised = Draw(), monitor(windows=False), []
    time = draw.times(MONDAY + 9 * HOUR, MONDAY + 5 * DAY, 5000)
    day = (time - MONDAY) / DAY
    stream = events(draw(len(time), "near", nights(day) + 0.7 * between(day, 4.05, 4.1)), time=time)
    for start in range(0, len(stream), 1777):
        tree, judge = judge.state(), monitor(windows=False)
        judge.restore(tree)
        raised += judge.judge(stream[start : start + 1777]).alerts
    assert raised == alerts(stream)
    assert story(raised).count("drift low firing") == 2


def test_a_reference_that_spans_a_day_takes_its_nights_as_normal():
    raised, days = run(lambda day: nights(day) + 0.5 * between(day, 17.02, 17.2), gap_ms=20_000)
    assert (raised[0].state, int(days[0])) == ("firing", 17)


def test_weekends_are_learned():
    _, days = run(lambda day: NIGHTLY * (day % 7 >= 5), days=22, gap_ms=10_000)
    assert [int(day) for day in days] == [5, 7]


def test_a_drift_that_does_not_recur_is_forgotten():
    _, days = run(lambda day: NIGHTLY * (between(day, 1.5, 1.7) | between(day, 4.5, 4.7)), days=6)
    assert [int(day) for day in days] == [1, 1, 4, 4]


def test_a_critical_incident_is_never_learned():
    raised, _ = run(lambda day: 3 * nights(day), days=4.5)
    assert story(raised).count("drift low escalated") == 4


def test_a_slow_ramp_under_a_cycle_is_never_learned():
    raised, _ = run(lambda day: nights(day) + day / 40, days=13)
    assert raised[-1].state != "resolved"


def test_no_cycle_is_learned_by_a_mature_reference():
    raised, _ = run(nights, days=4.5, reference={"matures_for": "0s"})
    assert story(raised).count("drift low firing") == 4

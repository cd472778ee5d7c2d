"""Trouble that is not drift: invalid messages, flag rates and silence."""

from dataclasses import replace

import numpy as np
import pytest

from monitors.events import NO_TIME
from monitors.reference import Reference
from tests.monitors.traffic import DAY, HOUR, MINUTE, MONDAY, Draw, alerts, events, monitor, ms, story

SILENCE = ["silence firing", "silence resolved"]


@pytest.mark.parametrize("before", [1000, 6000])
def test_nan_outputs_rising_to_30_percent_page(before):
    draw = Draw()
    scores = np.r_[draw(before), np.where(draw.rng.random(4000) < 0.3, np.nan, draw(4000)), draw(6000)]
    raised = alerts(events(scores, gap_ms=10, reason=np.where(np.isnan(scores), "not_finite", "")))
    assert story(raised) == ["invalid_rate firing", "invalid_rate escalated", "invalid_rate resolved"]
    assert raised[1].affected_share == pytest.approx(0.3, abs=0.03)
    assert "not_finite" in raised[1].summary


def test_reasons_are_named_however_many_classes_there_are():
    scores = np.r_[Draw()(6000), np.full(50, np.nan)]
    stream = events(scores, predicted=range(6050), reason=np.where(np.isnan(scores), "not_finite", ""))
    assert [reason.name for reason in alerts(stream)[0].reasons] == ["not_finite"]


def test_one_bad_message_raises_nothing_however_many_events_it_holds():
    stream = events(Draw()(100), np.full(64, np.nan), Draw()(100))
    bad = np.isnan(stream.score)
    assert (
        alerts(replace(stream, row=np.int32((stream.offset - 100) * bad), batch_size=np.int32(64 * bad)))
        == []
    )


def in_messages(sizes, scores, **columns):
    row = np.arange(sum(sizes)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    reason = np.where(np.isnan(scores), "bad", "")
    return events(
        scores, row=np.int32(row), batch_size=np.int32(np.repeat(sizes, sizes)), reason=reason, **columns
    )


def test_unreadable_messages_among_batches_page_with_their_true_share():
    draw, message = Draw(), np.arange(3000)
    bad = (draw.rng.random(3000) < 0.3) & (message >= 200) & (message < 1200)
    sizes = np.where(bad, 1, 128)
    scores = np.where(bad.repeat(sizes), np.nan, draw(sizes.sum()))
    raised = alerts(in_messages(sizes, scores, time=MONDAY + 100 * message.repeat(sizes)))
    assert story(raised) == ["invalid_rate firing", "invalid_rate escalated", "invalid_rate resolved"]
    assert raised[1].affected_share == pytest.approx(0.3, abs=0.05)
    assert ms(raised[2].time) > MONDAY + 100 * 1200


@pytest.mark.parametrize(("every", "expected"), [(1000, []), (4, ["invalid_rate firing"])])
def test_a_batch_with_some_bad_rows_counts_by_their_share(every, expected):
    scores = np.where(np.arange(64_000) % every == 0, np.nan, Draw()(64_000))
    assert story(alerts(in_messages([128] * 500, scores, gap_ms=None))) == expected


def test_nan_during_warm_up_stays_out_of_the_reference():
    scores, judge = Draw()(6000), monitor()
    scores[::200] = np.nan
    verdict = judge.judge(events(scores))
    assert verdict.alerts == []
    assert verdict.judged.argmax() == np.flatnonzero(~np.isnan(scores))[5000]
    assert judge.references()[""].count == 5000


def test_a_flag_rate_over_its_limit_alerts_and_a_handful_of_flags_does_not():
    draw, settings = Draw(), {"max_flag_rate": 0.1, "sensitivity": 1.0}
    assert alerts(events(draw(6000), [1, 2, 3, 4, 5], draw(50_000)), **settings) == []
    raised = alerts(events(draw(6000), draw(5000, "near", 0.35), draw(5000)), **settings)
    assert story(raised) == ["flag_rate firing", "flag_rate resolved"]


@pytest.mark.parametrize(("tau", "flags"), [(0.25, "100%"), (-0.2, "none")])
def test_a_tau_on_another_scale_gives_one_warning_that_says_so(tau, flags):
    stream = events(Draw().rng.normal(0.087, 0.017, 50_000), gap_ms=10)
    (alert,) = alerts(stream, score={"kind": "alignment_likelihood", "tau": tau})
    assert (alert.kind, alert.severity) == ("flag_rate", "warning")
    assert f"flags {flags} of the reference" in alert.summary
    assert "check tau" in alert.summary


def test_a_calibrated_threshold_may_flag_none_of_its_reference():
    given, fixed = {"": Reference.of(Draw()(1000))}, {"kind": "fixed", "value": -9}
    assert alerts(events(Draw()(2000)), references=given, threshold=fixed) == []


def with_gap(gap_ms):
    time = MONDAY + 100 * np.arange(2000) + np.repeat([0, gap_ms], 1000)
    return events(Draw()(2000), time=time)


def test_a_given_duration_of_silence_is_critical_at_its_end():
    firing, resolved = alerts(with_gap(HOUR), silence="2m")
    assert (firing.severity, ms(firing.time) - ms(firing.onset)) == ("critical", 2 * MINUTE)
    assert (resolved.state, resolved.incident) == ("resolved", firing.incident)
    assert alerts(with_gap(MINUTE), silence="2m") == alerts(with_gap(HOUR), silence="off") == []


@pytest.mark.parametrize("setting", ["auto", "2m"])
def test_silence_is_the_same_live_and_in_replay_and_across_a_restart(setting):
    stream, live = with_gap(HOUR), monitor(silence=setting)
    live.judge(stream[:1000])
    heard = [alert for quiet in range(0, HOUR, MINUTE) for alert in live.quiet_for(quiet)]
    assert story(heard) == SILENCE[:1]
    restarted = monitor(silence=setting)
    restarted.restore(live.state())
    assert restarted.quiet_for(HOUR) == []
    assert heard + restarted.judge(stream[1000:]).alerts == alerts(stream, silence=setting)


def office_hours(outage, opening=lambda day: 9, gap_ms=20_000):
    draw, days = Draw(), [day for day in range(21) if day % 7 < 5]
    starts = [MONDAY + day * DAY + int(opening(day) * HOUR) for day in days]
    time = np.concatenate([draw.times(start, start + 8 * HOUR, gap_ms) for start in starts])
    time = time[(time < MONDAY + 15 * DAY + outage[0] * HOUR) | (time > MONDAY + 15 * DAY + outage[1] * HOUR)]
    return events(draw(len(time)), time=time)


@pytest.mark.parametrize("outage", [(11, 12), (9.2, 10), (15, 17)])
def test_an_outage_in_office_hours_is_the_only_alert_after_the_first_week(outage):
    raised = alerts(office_hours(outage))
    later = [alert for alert in raised if ms(alert.time) > MONDAY + 7 * DAY]
    assert story(later) == SILENCE
    assert later == [alert for alert in raised if alert.severity == "critical"]
    assert 0 < ms(later[0].time) - (MONDAY + 15 * DAY + outage[0] * HOUR) < 30 * MINUTE


def test_the_clocks_going_back_are_no_outage():
    raised = alerts(office_hours((0, 0), opening=lambda day: 9 + (day >= 14)))
    assert {alert.severity for alert in raised} == {"warning"}


@pytest.mark.parametrize("first", [0, NO_TIME])
@pytest.mark.parametrize("setting", ["auto", "2m"])
def test_a_first_event_from_1970_or_with_no_time_is_no_silence(first, setting):
    assert alerts(events(Draw()(300), time=np.r_[first, MONDAY + np.arange(299)]), silence=setting) == []

"""A fault is never learned as normal, and no setting that adds detail hides one."""

from dataclasses import replace

import numpy as np
import pytest

from monitors.events import Categorical
from monitors.reference import Reference
from tests.monitors.test_properties import pieces
from tests.monitors.traffic import DAY, MONDAY, Draw, alerts, events, locale, monitor, pool, story


def broken(draw, count):
    return draw.rng.choice(np.sort(pool("id"))[: len(pool("id")) // 20], count)


def versions(*spans):
    return np.concatenate([np.full(count, name) for name, count in spans])


def rolled_back():
    draw = Draw()
    version = versions(("v1", 8000), ("v2", 4000), ("v1", 3000), ("v2", 500))
    return events(draw(15_500) * np.where(version == "v2", 170, 1), version=version, gap_ms=100)


def canary():
    draw = Draw()
    new = np.r_[np.zeros(8000, bool), draw.rng.random(12_000) < 0.05]
    return events(
        np.where(new, broken(draw, 20_000), draw(20_000)), version=np.where(new, "v2", "v1"), gap_ms=100
    )


def constant_release():
    draw, version = Draw(), versions(("v1", 8000), ("v2", 7000), ("v1", 2000))
    return events(np.where(version == "v2", np.median(pool("id")), draw(17_000)), version=version, gap_ms=100)


def new_segment(scores=broken, share=1 / 3, seed=0):
    draw = Draw(seed)
    new = np.r_[np.zeros(14_000, bool), draw.rng.random(30_000) < share]
    faulty = new & (np.arange(44_000) < 36_000)
    segment = np.where(new, "new", draw.rng.choice(["a", "b"], 44_000))
    return events(np.where(faulty, scores(draw, 44_000), draw(44_000)), segment=segment, gap_ms=100)


def stray_width():
    return events(Draw()(7000), width=np.int32([3] * 4 + [7] * 6996))


def after_probes(probes=(9.0,), count=6030):
    draw = Draw()
    scores = np.r_[np.resize(probes, count), draw(8000), draw(1000, "near")]
    time = MONDAY + np.r_[np.full(count, 10_000), np.full(9000, 100)].cumsum()
    return events(scores, time=time)


def test_a_release_on_another_scale_warns_at_once_and_resolves_when_it_is_rolled_back():
    first, resolved, again = alerts(rolled_back())
    assert story([first, resolved, again]) == ["release firing", "release resolved", "release firing"]
    assert (first.version, first.severity, first.events_seen - 8000) == ("v2", "warning", 200)
    assert (resolved.resolution, resolved.events_seen - 12_000) == ("withdrawn", 1000)


def test_a_broken_canary_is_compared_with_the_incumbent_from_its_first_events():
    stream = canary()
    (alert,) = alerts(stream)
    assert (alert.kind, alert.version, alert.flag_rate) == ("release", "v2", pytest.approx(1, abs=0.1))
    assert np.count_nonzero(stream.version.codes[: alert.events_seen]) == 200


def test_a_version_that_was_withdrawn_is_no_incumbent():
    draw, version = Draw(), versions(("v1", 6000), ("v2", 6000), ("v3", 8000))
    raised = alerts(events(draw(20_000) * np.where(version == "v2", 170, 1), version=version))
    assert [(alert.version, alert.state) for alert in raised] == [("v2", "firing"), ("v2", "resolved")]


def test_a_release_that_has_served_for_a_day_is_the_next_ones_incumbent():
    draw, version = Draw(), versions(("v1", 6000), ("v2", 12_000), ("v3", 3000))
    raised = alerts(
        events(draw(21_000) * np.where(version == "v1", 1, 3), version=version, gap_ms=DAY // 8000)
    )
    assert [(alert.version, alert.resolution) for alert in raised] == [("v2", None), ("v2", "accepted")]


def test_a_release_with_one_constant_output_pages_until_it_is_rolled_back():
    assert story(a for a in alerts(constant_release()) if a.kind != "release") == [
        "stuck firing",
        "stuck escalated",
        "stuck resolved",
    ]


@pytest.mark.parametrize("jitter", [0, 1e-6])
def test_a_constant_is_no_reference(jitter):
    judge, draw = monitor(), Draw()
    stuck = judge.judge(events(7 * (1 + jitter * draw.rng.normal(size=20_000)), gap_ms=100))
    assert (story(stuck.alerts), stuck.alerts[0].severity, judge.references()) == (
        ["stuck firing"],
        "warning",
        {},
    )
    assert story(judge.judge(events(draw(9000), time=judge.time + np.arange(9000))).alerts) == [
        "stuck resolved"
    ]
    assert judge.references()[""].tie_share < 0.005


def test_a_slow_constant_output_is_stuck_once_it_has_outlasted_any_night():
    (alert,) = alerts(events(np.ones(3000), gap_ms=60_000))
    assert (alert.kind, alert.severity, alert.events) == ("stuck", "warning", 1500)


def test_a_model_that_is_nearly_always_certain_has_a_reference_and_is_not_stuck():
    judge, rng = monitor(), np.random.default_rng(0)
    raised = judge.judge(events(np.where(rng.random(30_000) < 0.97, 1, rng.random(30_000)))).alerts
    assert "stuck" not in {alert.kind for alert in raised}
    assert judge.progress().in_references == 5000


@pytest.mark.parametrize("probes", [(9.0,), (9.0, 4.0), (9.0, 4.0, 4.5)])
@pytest.mark.parametrize("count", [3000, 5030, 8000])
def test_the_reference_waits_for_real_traffic_after_health_probes(probes, count):
    raised = alerts(after_probes(probes, count))
    assert story(raised)[0] == "drift low firing"
    assert count + 8000 < raised[0].events_seen < count + 8200


def test_a_segment_that_is_broken_from_its_first_event_is_named_and_not_learned():
    raised = alerts(new_segment())
    assert story(raised) == ["drift low new firing", "drift low new escalated", "drift low new resolved"]
    assert raised[0].events_seen < 200


def test_an_open_incident_of_another_kind_does_not_hide_a_broken_new_segment():
    predicted = np.r_[np.random.default_rng(0).integers(4, size=10_300), np.zeros(33_700, int)]
    raised = alerts(replace(new_segment(), predicted=Categorical.of([str(each) for each in predicted])))
    assert "drift low new firing" in story(raised)


def test_a_new_segment_with_one_constant_output_is_stuck():
    assert (
        story(alerts(new_segment(lambda _, count: np.full(count, np.median(pool("id"))))))[0]
        == "stuck new firing"
    )


def test_a_broken_segment_that_begins_small_is_found_when_it_grows():
    draw = Draw()
    new = draw.rng.random(60_000) < np.repeat([0, 0.005, 0.3], [10_000, 30_000, 20_000])
    stream = events(np.where(new, broken(draw, 60_000), draw(60_000)), segment=np.where(new, "new", "a"))
    assert story(alerts(stream))[0] == "drift low new firing"


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("shift", "share"), [(0, 1 / 3), (-0.5, 1 / 3), (-9, 0.005)])
def test_a_new_segment_that_resembles_the_others_or_is_too_small_to_matter_is_quiet(shift, share, seed):
    stream = new_segment(lambda draw, count: draw(count) + shift, share, seed)
    assert alerts(stream[:36_000]) == []


def test_a_rebaseline_accepts_a_new_segment_that_differs():
    judge, stream = monitor(), new_segment()
    assert story(judge.judge(stream[:14_500]).alerts) == ["drift low new firing"]
    assert story(judge.rebaseline({"locale": "new"})) == ["drift low new resolved"]
    assert judge.judge(stream[14_500:36_000]).alerts == []
    assert locale("new") in judge.references()


def test_k_is_the_commonest_of_the_warm_up():
    judge = monitor()
    assert np.flatnonzero(np.isnan(judge.judge(stray_width()).events.score)).tolist() == [4, 5, 6, 7]
    assert judge.references()[""].width == 7


def test_a_held_warm_up_learns_nothing_until_a_rebaseline():
    judge, successor, stream = monitor(), monitor(), events(Draw()(12_000))
    judge.hold_warm_up()
    successor.restore(judge.state())
    successor.judge(stream[:6000])
    assert successor.references() == {}
    successor.rebaseline()
    successor.judge(stream[6000:])
    assert successor.references()[""].count == 5000


def test_a_rebaseline_can_give_references_and_they_outlast_a_restart():
    judge, successor, draw = monitor(), monitor(), Draw()
    stream = events(draw(8000, "near"), segment=["en"] * 7000 + ["de"] * 1000)
    judge.judge(stream[:6000])
    judge.rebaseline(references={locale(name): Reference.of(draw(5000)) for name in ("en", "de")})
    successor.restore(judge.state())
    verdict = successor.judge(stream[6000:])
    assert (story(verdict.alerts)[0], verdict.judged.all()) == ("drift low firing", True)


def test_a_first_time_that_is_months_early_does_not_stretch_the_reference():
    judge, stream = monitor(), events(Draw()(2001), gap_ms=100)
    stream.time[0] -= 300 * DAY
    judge.judge(stream)
    assert judge.progress().reference_start_ms == MONDAY + 100
    assert judge.progress().warm_up_ms == pytest.approx(300_000, rel=0.01)


def test_progress_gives_the_warm_up_that_is_left():
    judge = monitor()
    judge.judge(events(Draw()(2000), gap_ms=100))
    assert (judge.progress().warm_up_events, judge.progress().warm_up_ms) == (3000, 300_000)


@pytest.mark.parametrize(
    "stream", [rolled_back, canary, constant_release, new_segment, stray_width, after_probes]
)
def test_results_ignore_cuts_and_restarts(stream):
    whole = (judge := monitor()).judge(stream())
    references, judge, verdicts = judge.references(), monitor(), []
    for batch in pieces(stream(), 30, np.random.default_rng(0)):
        verdicts.append(judge.judge(batch))
        state, judge = judge.state(), monitor()
        judge.restore(state)
    assert [alert for verdict in verdicts for alert in verdict.alerts] == whole.alerts
    assert [window for verdict in verdicts for window in verdict.windows] == whole.windows
    assert judge.references() == references

"""Segments and model versions."""

import numpy as np
import pytest

from monitors.reference import Reference
from tests.monitors.traffic import DAY, MONDAY, Draw, alerts, events, locale, monitor, ms, story


def test_a_mix_of_locales_that_follows_the_sun_is_no_drift():
    draw = Draw()
    german = draw.rng.random(200_000) < 0.5 + 0.45 * np.sin(np.arange(200_000) / 10_000)
    assert alerts(events(draw(200_000) - 5 * german, segment=np.where(german, "de", "en"))) == []


@pytest.mark.parametrize(("share", "start"), [(0.02, 20_000), (0.02, 300_000), (0.3, 20_000)])
def test_a_drift_in_one_segment_is_found_and_named(share, start):
    draw, size = Draw(), start + 20_000
    segment = np.where(draw.rng.random(size) < share, "de", draw.rng.choice(["en", "fr"], size))
    odd = (segment == "de") & (np.arange(size) >= start)
    (alert,) = alerts(events(np.where(odd, draw(size, "near"), draw(size)), segment=segment))
    assert story([alert]) == ["drift low de firing"]
    assert alert.events_seen == (segment[: ms(alert.time) - MONDAY + 1] == "de").sum()
    assert "locale=de" in alert.summary


@pytest.mark.parametrize("start", [8000, 150_000])
def test_a_drift_across_200_segments_is_one_incident(start):
    draw, segment = Draw(), Draw(1).rng.integers(200, size=start + 60_000)
    scores = np.r_[draw(start), draw(40_000, "near"), draw(20_000)] + segment
    raised = alerts(events(scores, segment=segment, gap_ms=0.1))
    assert story(raised) == ["drift low firing", "drift low resolved"]
    assert start < raised[0].events_seen < start + 400


def test_a_model_stuck_across_200_segments_is_one_incident():
    draw = Draw()
    stream = events(draw(50_000), np.full(20_000, 9), segment=draw.rng.integers(200, size=70_000))
    assert story(alerts(stream)) == ["stuck firing"]


def test_a_mild_incident_of_the_whole_escalates_for_a_grave_segment():
    draw, segment = Draw(), Draw(1).rng.choice(["en", "de"], 80_000, p=[0.95, 0.05])
    scores = np.r_[draw(20_000), draw(60_000, "near", 0.25)]
    scores[50_000:][segment[50_000:] == "de"] = draw((segment[50_000:] == "de").sum(), "blur")
    raised = alerts(events(scores, segment=segment, gap_ms=10))
    assert story(raised) == ["drift low firing", "drift low escalated"]
    assert [excess.name for excess in raised[1].segments] == ["locale=de"]


def test_a_segment_never_seen_before_warms_up_on_its_own():
    draw = Draw()
    stream = events(draw(6000), draw(6000) - 0.5, segment=np.repeat(["en", "de"], 6000))
    verdict = monitor({locale("en"): Reference.of(draw(5000))}).judge(stream)
    assert verdict.alerts == []
    assert np.flatnonzero(~verdict.judged).tolist() == [*range(6000, 11_000)]


def test_a_segment_that_is_warming_up_does_not_learn_an_incident_of_the_whole():
    draw, judge = Draw(), monitor()
    segment = draw.rng.choice(["en", "de"], 40_000, p=[0.7, 0.3])
    verdict = judge.judge(events(draw(10_000), draw(5000, "blur"), draw(25_000), segment=segment))
    assert story(verdict.alerts) == ["drift low firing", "drift low resolved"]
    assert judge.references()[locale("de")].quantile(0.25) == pytest.approx(
        np.quantile(draw(9999), 0.25), abs=0.2
    )


def test_only_at_the_cap_does_an_idle_segment_expire_and_never_in_an_incident():
    def segments_after(cap):
        draw, judge = Draw(), monitor(max_segments=cap, reference={"events": 500}, silence="off")
        segment = np.repeat(["idle", "broken", "new"], [600, 1300, 3000])
        time = MONDAY + np.arange(4900) + np.repeat([0, 2 * DAY], [1900, 3000])
        judge.judge(events(draw(1200), draw(700, "blur"), draw(3000), segment=segment, time=time))
        return set(judge.references())

    assert segments_after(3) == set(map(locale, ["idle", "broken", "new"]))
    assert segments_after(2) - {locale("other")} == set(map(locale, ["broken", "new"]))


def test_references_round_trip():
    draw, learner = Draw(), monitor()
    learner.judge(events(draw(12_000), segment=np.arange(12_000) % 2))
    given = {
        name: Reference.model_validate_json(r.model_dump_json()) for name, r in learner.references().items()
    }
    successor = monitor(given)
    assert successor.judge(events(draw(100), segment=np.arange(100) % 2)).judged.all()
    assert successor.references() == learner.references()


def release(new_scores, share=1.0):
    draw = Draw()
    newer = np.r_[np.zeros(8000, bool), draw.rng.random(30_000) < share]
    return events(np.where(newer, new_scores(draw), draw(38_000)), version=np.where(newer, "v2", "v1"))


@pytest.mark.parametrize("share", [1.0, 0.5, 0.15])
def test_a_new_logit_scale_is_one_release_warning_and_no_drift(share):
    (alert,) = alerts(release(lambda draw: 3 * draw(38_000), share))
    assert (alert.kind, alert.state, alert.severity, alert.version) == ("release", "firing", "warning", "v2")


def test_a_broken_release_is_compared_with_its_predecessor():
    (alert,) = alerts(release(lambda draw: draw(38_000, "near")))
    assert alert.flag_rate == pytest.approx(0.37, abs=0.04)


def test_a_release_that_scores_alike_raises_nothing():
    assert alerts(release(lambda draw: draw(38_000))) == []


def test_a_release_ends_the_drift_of_the_version_it_replaces():
    draw = Draw()
    stream = events(
        draw(6000), draw(1000, "near"), draw(10_000), version=np.repeat(["v1", "v2"], [7000, 10_000])
    )
    assert story(alerts(stream)) == ["drift low firing", "drift low resolved"]


@pytest.mark.parametrize("given", [False, True])
def test_a_change_of_k_is_invalid_and_never_mixed_in(given):
    draw, before = Draw(), 0 if given else 6000
    stream = events(draw(before), draw(500, "blur"), width=np.int32([7] * before + [10] * 500))
    verdict = monitor({"": Reference.of(draw(5000), width=7)} if given else None).judge(stream)
    assert story(verdict.alerts) == ["invalid_rate firing"]
    assert [reason.name for reason in verdict.alerts[0].reasons] == ["width_changed"]
    assert np.isnan(verdict.events.score).sum() == 500
    assert not verdict.flagged[before:].any()

import numpy as np
import pytest
from pydantic import ValidationError

from tests.monitors.traffic import Draw, events, monitor, pool


def test_the_quantile_flags_its_share_of_the_reference_from_the_next_event_on():
    scores = Draw()(5500)
    verdict = monitor(threshold={"kind": "quantile", "rate": 0.1}).judge(events(scores))
    assert np.flatnonzero(verdict.judged).tolist() == [*range(5000, 5500)]
    assert verdict.flagged[5000:].tolist() == (scores[5000:] < np.quantile(scores[:5000], 0.1)).tolist()


def test_clean_traffic_refines_the_quantile():
    def errors(seed):
        windows = monitor().judge(events(Draw(seed)(120_000), gap_ms=None)).windows
        return [np.mean(pool("id") < window.threshold) - 0.05 for window in (windows[2], windows[-1])]

    first, refined = np.abs([errors(seed) for seed in range(8)]).mean(axis=0)
    assert refined < min(first / 2, 0.0012)


def test_a_drift_does_not_move_the_quantile():
    draw = Draw()
    windows = monitor().judge(events(draw(7500), draw(100_000, "near"), gap_ms=None)).windows
    assert len({window.threshold for window in windows[2:]}) == 1


def test_a_fixed_threshold_flags_from_the_first_event():
    verdict = monitor(threshold={"kind": "fixed", "value": 2}).judge(events([1, 2, 3, np.nan]))
    assert (verdict.flagged.tolist(), verdict.judged.tolist()) == ([1, 0, 0, 0], [1, 1, 1, 0])


def test_with_tau_low_alignment_is_flagged():
    score = {"kind": "alignment_likelihood", "tau": 0.05, "epsilon": 0.9}
    assert monitor(score=score).judge(events([0.02, 0.04, 0.09])).flagged.tolist() == [True, False, False]


def test_a_rolling_threshold_keeps_its_budget_through_a_drift_that_is_still_detected():
    draw = Draw()
    verdict = monitor(threshold={"kind": "rolling"}).judge(events(draw(6000), draw(20_000, "near")))
    assert verdict.flagged[8000:].mean() == pytest.approx(0.05, abs=0.005)
    assert [alert.kind for alert in verdict.alerts] == ["drift"]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"threshold": {"kind": "fixed"}}, "needs a value"),
        (
            {"threshold": {"kind": "fixed", "value": 1}, "score": {"kind": "alignment_likelihood", "tau": 0}},
            "already",
        ),
        ({"window": {"size": "1m", "step": "7s"}}, "whole number of times"),
        ({"window": {"size": 60}}, "a number and a unit"),
        ({"sensitivity": "extreme"}, "low, normal, high"),
        ({"silence": 10}, "auto, off, or a duration"),
    ],
)
def test_a_bad_setting_says_what_is_allowed(settings, cause):
    with pytest.raises(ValidationError, match=cause):
        monitor(**settings)

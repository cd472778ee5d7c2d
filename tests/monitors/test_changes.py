"""What people do to a running monitor: edit its rules, and rebaseline it."""

import itertools

import numpy as np
import pytest

from monitors.reference import Reference
from tests.monitors.traffic import Draw, events, monitor, story

EDITS = [
    {},
    {"threshold": {"kind": "quantile", "rate": 0.02}, "window": {"size": "2s", "step": "1s"}},
    {"threshold": {"kind": "rolling"}, "sensitivity": "low", "max_segments": 1},
    {"threshold": {"kind": "fixed", "value": 7}, "detector": {"kind": "adwin"}, "reference": {"events": 200}},
]


def edited(judge, **settings):
    successor = monitor(**settings)
    successor.restore(judge.state())
    return successor


@pytest.mark.parametrize(("before", "after"), [*itertools.permutations(EDITS, 2)])
def test_edited_rules_keep_references_open_incidents_and_every_event(before, after):
    draw, judge = Draw(), monitor(**before | {"reference": {"events": 5000}})
    stream = events(draw(5500), draw(1000, "blur"), draw(5000))
    (firing,) = judge.judge(stream[:6000]).alerts
    successor = edited(judge, **after)
    assert successor.references() == judge.references()
    verdict = successor.judge(stream[6000:])
    assert [(alert.state, alert.incident) for alert in verdict.alerts] == [("resolved", firing.incident)]
    assert verdict.judged.all()


def test_a_shortened_reference_is_complete_at_once():
    stream, judge = events(Draw()(2000)), monitor()
    judge.judge(stream[:1000])
    assert edited(judge, reference={"events": 500}).judge(stream[1000:]).judged.all()


def test_a_removed_rule_resolves_its_incident():
    stream, judge = events(np.full(200, np.nan)), monitor()
    judge.judge(stream[:100])
    (alert,) = edited(judge, max_invalid_rate=None).judge(stream[100:]).alerts
    assert (alert.kind, alert.state) == ("invalid_rate", "resolved")


def test_a_corrected_threshold_resolves_its_warning():
    stream, judge = events(Draw()(7000)), monitor(threshold={"kind": "fixed", "value": 99})
    assert story(judge.judge(stream[:6000]).alerts) == ["flag_rate firing"]
    successor = edited(judge, threshold={"kind": "fixed", "value": 7})
    assert story(successor.judge(stream[6000:]).alerts) == ["flag_rate resolved"]


def test_an_edited_reference_file_replaces_the_reference():
    old, new = ({"": Reference.of(Draw()(1000) + shift)} for shift in (0, 5))
    judge = monitor(old)
    judge.judge(events(Draw()(100)))
    assert edited(judge, references=new).references() == new
    assert edited(judge).references() == old


def test_a_rebaseline_resolves_incidents_and_outlasts_a_restart_with_a_reference_file():
    draw = Draw()
    given, stream = {"": Reference.of(draw(5000))}, events(draw(20_000, "near"))
    judge = monitor(given)
    (firing,) = judge.judge(stream[:1000]).alerts
    assert [(alert.state, alert.incident) for alert in judge.rebaseline()] == [("resolved", firing.incident)]
    verdict = edited(judge, references=given).judge(stream[1000:])
    assert (verdict.alerts, verdict.judged.argmax()) == ([], 5000)


def test_a_rebaseline_of_one_segment_leaves_the_others():
    draw, judge = Draw(), monitor()
    segment = np.tile(["de", "en", "fr"], 12_000)
    odd = (segment == "de") & (np.arange(36_000) > 16_000)
    stream = events(draw(36_000) - 9 * odd, segment=segment)
    assert story(judge.judge(stream[:18_000]).alerts) == ["drift low de firing"]
    assert judge.rebaseline({"locale": "xx"}) == []
    assert story(judge.rebaseline({"locale": "de"})) == ["drift low de resolved"]
    verdict = judge.judge(stream[18_000:])
    assert (verdict.alerts, set(segment[18_000:][~verdict.judged])) == ([], {"de"})

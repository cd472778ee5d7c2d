"""Edits of the config, with no broker. The pipeline's alerts stand for the alert topic."""

import pytest

from stream.pipeline.envelope import Rebaseline, to_records
from tests.pipeline.test_live import CLASSIFIER, NOW, Pipeline, source, traffic
from tests.worker.deployment import CAPTIONS

PLAIN = CLASSIFIER | {"silence": "off"}
EDITS = {
    "segment_by": [PLAIN | {"segment_by": ["region"]}],
    "score": [PLAIN | {"score": {"kind": "max_logit"}}],
    "removal": [CAPTIONS | {"silence": "off"}],
}


class Edited(Pipeline):
    def __init__(self, *monitors):
        super().__init__(source(*monitors), 1)
        self.fed = 0

    def feed(self, kind, count):
        self.send(0, traffic([(kind, count)], self.fed), self.fed, written_ms=self.now_ms)
        self.fed += count

    def deploy(self, *monitors):
        self.use(source(*monitors))
        self.restart()
        self.read(0, [])
        self.alerts += self.live.reconcile(self.alerts, [monitor["name"] for monitor in monitors])

    def open(self):
        latest = {alert.incident: alert for alert in self.alerts if alert.monitor == "classifier"}
        return sorted((alert.kind, alert.direction) for alert in latest.values() if alert.state != "resolved")

    @property
    def judged(self):
        return self.live.judge.monitors["classifier"].progress().judged


@pytest.fixture
def drifting():
    pipeline = Edited(PLAIN)
    pipeline.feed("clean", 7000)
    pipeline.feed("drifted", 1000)
    assert ("drift", "low") in pipeline.open()
    return pipeline


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_that_is_undone_brings_back_the_references_and_the_incident(drifting, edit):
    before = drifting.open()
    drifting.deploy(*EDITS[edit])
    assert drifting.open() == ([] if edit == "removal" else [("data_gap", None)])
    drifting.feed("drifted", 7000)
    drifting.deploy(PLAIN)
    assert drifting.open() == before
    count = len(drifting.alerts)
    drifting.feed("clean", 8000)
    assert drifting.open() == []
    assert {alert.state for alert in drifting.alerts[count:]} == {"resolved"}


def test_a_warm_up_that_begins_in_an_incident_waits_for_a_rebaseline_through_further_edits(drifting):
    for edit in "segment_by", "score":
        drifting.deploy(*EDITS[edit])
        drifting.feed("drifted", 7000)
        drifting.restart()
        assert (drifting.judged, drifting.open()) == (0, [("data_gap", None)])
    assert "driftwire rebaseline classifier" in drifting.live.open_incidents()[0].summary
    drifting.read(0, to_records(Rebaseline("classifier", None)))
    drifting.feed("clean", 7000)
    assert (drifting.judged > 0, drifting.open()) == (True, [])


def test_an_edit_in_calm_traffic_warms_up_by_itself():
    pipeline = Edited(PLAIN)
    pipeline.feed("clean", 7000)
    pipeline.deploy(*EDITS["score"])
    pipeline.feed("clean", 7000)
    assert (pipeline.judged > 0, pipeline.alerts) == (True, [])


def test_earlier_states_are_kept_for_a_week_and_two_for_each_monitor():
    pipeline = Edited(PLAIN)
    for field in "abcd":
        pipeline.deploy(PLAIN | {"segment_by": [field]})
    assert len(pipeline.live.state()["retired"]) == 2
    pipeline.now_ms += 8 * 86_400_000
    pipeline.restart()
    assert pipeline.live.state()["retired"] == []


def test_an_edit_during_an_outage_leaves_silence_armed():
    pipeline = Edited(CLASSIFIER | {"silence": "1m"})
    pipeline.feed("clean", 200)
    for minute, monitor in (2, EDITS["score"][0]), (4, None):
        pipeline.now_ms = NOW + minute * 60_000
        pipeline.mark(0, 200)
        assert pipeline.open() == [("silence", None)]
        if monitor:
            pipeline.deploy(monitor | {"silence": "1m"})


@pytest.mark.parametrize(
    ("mine", "others", "why"),
    [
        (PLAIN, None, "its topic changed, or its checkpoint was lost"),
        (CAPTIONS, ["captions"], "it left the config"),
        (CAPTIONS, ["captions", "classifier"], None),
        (CAPTIONS, None, None),
    ],
)
def test_a_judge_resolves_what_nothing_watches_once_and_leaves_the_rest(drifting, mine, others, why):
    judge, was_open = Edited(mine).live, drifting.live.open_incidents()
    alerts = judge.reconcile(drifting.alerts, others)
    assert [(a.incident, a.state, a.resolution, a.summary) for a in alerts] == [
        (alert.incident, "resolved", "reconfigured", f"classifier: this incident is closed because {why}.")
        for alert in was_open
        if why
    ]
    assert judge.reconcile(drifting.alerts + alerts, others) == []


def test_an_incident_whose_alerts_have_expired_is_left_alone(drifting):
    assert drifting.live.reconcile([], ["classifier"]) == []


def test_references_of_another_score_are_not_taken(drifting):
    references, before = drifting.live.judge.monitors["classifier"].references(), drifting.open()
    drifting.read(0, to_records(Rebaseline("classifier", None, references, "another")))
    assert drifting.open() == before

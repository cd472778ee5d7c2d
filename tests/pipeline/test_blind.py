"""Each way in which a judge can fail to see, with no broker."""

import json

import numpy as np
import pytest

from tests.pipeline.test_live import CLASSIFIER, NOW, Pipeline, at, source, traffic
from tests.worker.deployment import CAPTIONS, START_MS

SECOND, MINUTE, HOUR = 1000, 60_000, 3_600_000
QUIET = CLASSIFIER | {"silence": "off"}
FIRING, RESOLVED = ("data_gap", "firing"), ("data_gap", "resolved")


@pytest.mark.parametrize("goes_on_at", [0, 60])
@pytest.mark.parametrize("told", [True, False])
def test_a_log_that_is_cut_back_is_a_gap_and_is_judged_from_there(goes_on_at, told):
    pipeline, values = Pipeline(source(QUIET), 1), traffic([("clean", 130)])
    pipeline.send(0, values[:100])
    news = {"rewound": True} if told else {"idle_ms": NOW + 6 * SECOND}
    for _ in range(2):  # as by a scorer that died just after
        pipeline.send(0, [], goes_on_at, written_ms=NOW + 6 * SECOND, **news)
    pipeline.restart()
    pipeline.send(0, values[100:], goes_on_at, written_ms=NOW + 7 * SECOND)
    assert (pipeline.seen, pipeline.kinds()) == (130, [FIRING])
    assert f"gone from its log ({goes_on_at} to 99 of partition 0)" in pipeline.alerts[0].summary


def test_a_zombies_old_mark_is_no_sign_of_a_shorter_log():
    pipeline, values = Pipeline(source(QUIET), 1), traffic([("clean", 100)])
    pipeline.send(0, values, written_ms=NOW + SECOND)
    pipeline.send(0, values[:50], written_ms=NOW + HOUR, idle_ms=NOW)
    assert (pipeline.seen, pipeline.alerts) == (100, [])


@pytest.mark.parametrize("others_speak", [True, False])
def test_a_minute_without_progress_is_a_problem_and_a_gap_until_the_judge_catches_up(others_speak):
    """Partition 1 is behind, and either sends blocks of old events with no mark, or nothing at all."""
    pipeline, values = Pipeline(source(QUIET), 2), traffic([("clean", 1000)])
    pipeline.send(0, values[500:])
    problems = []
    for turn, second in enumerate((59, 61)):
        pipeline.now_ms = NOW + second * SECOND
        pipeline.mark(0, 500)
        if others_speak:
            pipeline.send(1, values[50 * turn : 50 * turn + 50], 50 * turn, written_ms=pipeline.now_ms)
        problems.append(pipeline.live.problem)
    assert problems[0] is None
    assert "over a minute behind, and waits for partition 1" in problems[1]
    pipeline.restart()
    pipeline.read(0, [])
    assert pipeline.kinds() == [FIRING]
    pipeline.mark(1, 100)
    assert (pipeline.live.problem, pipeline.kinds()) == (None, [FIRING, RESOLVED])


def test_downtime_and_new_partitions_are_not_a_stall():
    pipeline = Pipeline(source(QUIET), 2)
    pipeline.send(0, traffic([("clean", 100)]))
    pipeline.now_ms += HOUR
    pipeline.restart()
    pipeline.read(0, [])
    pipeline.mark(0, 100), pipeline.mark(1, 0)
    pipeline.now_ms += 50 * SECOND
    pipeline.live.widen(3, pipeline.now_ms)
    pipeline.now_ms += 50 * SECOND
    pipeline.read(0, [])
    assert (pipeline.seen, pipeline.alerts) == (100, [])


@pytest.mark.parametrize("lag_ms", [4 * MINUTE, HOUR])
def test_a_partition_that_lags_is_judged_late_and_its_distance_is_no_silence(lag_ms):
    pipeline, values = Pipeline(source(CLASSIFIER | {"silence": "1m"}), 2), traffic([("clean", 2000)])
    for second in range(10):
        now_ms, sent = NOW + second * SECOND, values[200 * second : 200 * second + 200]
        lagging = [at(json.loads(value)["ts"] - lag_ms, value) for value in sent[100:]]
        for partition, part in enumerate([sent[:100], lagging]):
            pipeline.send(partition, part, 100 * second, written_ms=now_ms, idle_ms=now_ms - 4 * SECOND)
    assert (pipeline.seen, pipeline.alerts) == (1000 + 400, [])
    assert pipeline.live.judge.monitors["classifier"].open_window().late == 300


@pytest.mark.parametrize(
    "theirs", [[QUIET | {"segment_by": ["shop"]}, CAPTIONS], [CAPTIONS]], ids=["edited", "absent"]
)
@pytest.mark.parametrize(("seconds", "kinds"), [(range(0, 25, 5), []), (range(0, 60, 5), [FIRING, RESOLVED])])
def test_a_second_config_is_a_gap_if_it_outlasts_a_rollout(theirs, seconds, kinds):
    pipeline, other = Pipeline(source(QUIET, CAPTIONS | {"silence": "off"}), 1), Pipeline(source(*theirs), 1)
    for offset, second in enumerate(seconds):
        pipeline.read(0, other.records(0, traffic([("clean", 1)]), offset, NOW + second * SECOND))
    pipeline.restart()
    pipeline.now_ms += 7 * MINUTE
    pipeline.mark(0, len(seconds))
    assert pipeline.kinds() == kinds
    assert {alert.monitor for alert in pipeline.alerts} <= {"classifier"}


@pytest.mark.parametrize("time", [START_MS + HOUR, START_MS + 14 * HOUR, None, "0001-01-01T00:00:00+01:00"])
def test_records_timestamps_stand_in_for_times_that_cannot_be_used_and_an_alert_says_so(time):
    pipeline, values = Pipeline(source(QUIET), 1), traffic([("clean", 200)])
    pipeline.send(0, [at(time, value) for value in values[:100]], recorded=START_MS + np.arange(100))
    assert (pipeline.kinds(), "fields.time (ts)" in pipeline.alerts[0].summary) == ([FIRING], True)
    assert pipeline.live.judge.monitors["classifier"].baseline.time == START_MS + 99
    pipeline.mark(0, 100, NOW + HOUR)
    assert pipeline.kinds() == [FIRING]  # nothing has shown that the times are mended
    pipeline.send(0, values[100:], 100, written_ms=NOW + HOUR)
    assert pipeline.kinds() == [FIRING, RESOLVED]


def test_some_missing_times_leave_a_lagging_topic_on_its_own_clock():
    values = traffic([("clean", 300)])
    values[::3] = [at(None, value) for value in values[::3]]
    values[100:200] = [b"garbage"] * 100
    pipeline = Pipeline(source(QUIET), 1)
    pipeline.send(0, values, recorded=np.full(300, NOW))
    assert pipeline.live.judge.monitors["classifier"].baseline.time == START_MS + 2 * 299
    assert FIRING not in pipeline.kinds()


@pytest.mark.parametrize(("setting", "severity"), [("5m", "critical"), ("auto", "warning")])
@pytest.mark.parametrize(
    ("count", "words"), [(0, "check the model server"), (7, "7 messages came, but none")]
)
def test_silence_is_armed_before_the_first_event(setting, severity, count, words):
    pipeline = Pipeline(source(CLASSIFIER | {"silence": setting, "where": {"shop": 999}}), 1)
    values = traffic([("clean", 1000)])
    pipeline.send(0, values[:count])
    pipeline.mark(0, count, NOW + 4 * MINUTE)
    assert pipeline.alerts == []
    pipeline.restart()
    pipeline.mark(0, count, NOW + 6 * MINUTE)
    assert [(a.kind, a.severity, words in a.summary) for a in pipeline.alerts] == [
        ("silence", severity, True)
    ]
    pipeline.send(0, values[count:], count, written_ms=NOW + 7 * MINUTE)
    assert pipeline.kinds() == [("silence", "firing"), ("silence", "resolved")]

"""When a live judge's predictions wait for an actuals topic, and which pages it keeps."""

import json

import numpy as np
import pytest

from monitors.signals.accuracy.signal import Accuracy
from stream.basics.messages import Messages
from stream.config.actuals import actuals_sources
from stream.config.deployment import Config
from stream.pipeline.actuals import PATIENCE_MS, ActualsIntake
from stream.pipeline.actuals_pages import Pages
from stream.pipeline.block import Block
from stream.pipeline.envelope import BlockEnvelope, to_records
from stream.pipeline.live import LiveJudge
from stream.pipeline.references import build_monitor
from stream.pipeline.scoring.scorer import Scorer
from tests.actuals.files import ACTUALS, MONITOR
from tests.replay.samples import START_MS as NOW

(SOURCE,) = Config(monitors=[MONITOR | {"topic": "outputs", "actuals": ACTUALS}]).sources
(CHARGEBACKS,) = actuals_sources(SOURCE)


def messages(first, values, keys=None):
    offsets = np.arange(first, first + len(values))
    keys = keys or [None] * len(values)
    return Messages(0, first, first + len(values), offsets, offsets, values, keys, [[]] * len(values))


class Judging:
    def __init__(self, *, awaited=True):
        self.monitor = build_monitor(SOURCE.monitors[0], "test")
        self.live = LiveJudge(SOURCE, {"fraud": self.monitor}, now_ms=NOW)
        self.actuals = ActualsIntake(CHARGEBACKS, self.live.judge, awaited=awaited)
        self.live.widen(1, NOW)
        self.actuals.widen(1)
        self.sent = {SOURCE.topic: 0, CHARGEBACKS.topic: 0}

    def send(self, source, documents, at_ms):
        """With no documents, an idle mark. Returns how many predictions have been judged."""
        first, values = self.sent[source.topic], [json.dumps(each).encode() for each in documents]
        self.sent[source.topic] += len(values)
        if values:
            block = Scorer(source.monitors).score(messages(first, values), now_ms=at_ms).block
        prints = {monitor.name: monitor.fingerprint for monitor in source.monitors}
        envelope = BlockEnvelope(
            block if values else Block(0, first, first), at_ms, "", prints, None if values else at_ms
        )
        keys, values = zip(*to_records(envelope), strict=True)
        (self.live.read if source is SOURCE else self.actuals.take)(messages(0, values, keys))
        for _ in range(2):
            self.actuals.keep_pace(self.live.intake, at_ms)
            self.live.advance(at_ms)
        return self.monitor.seen

    def predict(self, time_ms, at_ms, count=40):
        first = self.sent[SOURCE.topic]
        return self.send(SOURCE, [{"txn": first + n, "ts": time_ms, "p": 0.9} for n in range(count)], at_ms)

    def mark(self, at_ms):
        return self.send(CHARGEBACKS, [], at_ms)


def test_present_predictions_never_wait_for_a_quiet_topic():
    judging = Judging()
    judging.mark(NOW)
    assert judging.predict(NOW + 8000, NOW + 8300) == 40


def test_older_predictions_wait_for_one_mark_since_their_actuals_may_be_as_old():
    judging = Judging()
    judging.mark(NOW)
    assert (judging.predict(NOW - 3_600_000, NOW + 300), judging.mark(NOW + 1400)) == (0, 40)


def test_a_topic_that_does_not_exist_is_not_waited_for():
    assert Judging(awaited=False).predict(NOW - 3_600_000, NOW) == 40


def test_a_topic_that_is_not_heard_from_is_waited_for_once_and_again_when_it_is_back(caplog):
    judging, later = Judging(), NOW + PATIENCE_MS + 1000
    assert [judging.predict(at_ms, at_ms) for at_ms in (NOW, NOW + 5000, later, later + 5000)] == [
        0,
        0,
        120,
        160,
    ]
    assert caplog.text.count("judging without them") == 1
    judging.mark(later + 6000)
    assert judging.predict(later + 15_000, later + 15_000) == 160


@pytest.mark.parametrize("idle_after_ms", [2000, 12_000])
def test_an_actual_is_not_judged_before_the_predictions_of_the_next_ten_seconds(idle_after_ms):
    judging = Judging()
    judging.mark(NOW)
    judging.predict(NOW, NOW)
    judging.send(CHARGEBACKS, [{"txn": 1, "at": NOW, "is_fraud": 1}] * 40, NOW + 100)
    judging.send(SOURCE, [], NOW + idle_after_ms)
    assert judging.monitor.signal(Accuracy).figures().actuals.matched == (idle_after_ms > 11_100)


def test_a_page_is_written_once_and_deleted_a_commit_after_it_has_expired():
    judging = Judging(awaited=False)
    pages, commits = Pages(SOURCE, {"fraud": judging.monitor}), []
    for time_ms, count in (NOW, 4200), (NOW + 1000, 40), (NOW + 7_200_000, 40), (NOW + 7_201_000, 40):
        judging.predict(time_ms, time_ms, count)
        commits.append([(record.key[-2:], record.value is not None) for record in pages.records()])
    assert commits == [[(b"/0", True)], [], [], [(b"/0", False)]]

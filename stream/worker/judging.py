"""A worker stands for judge of one source, and judges while its group gives it the checkpoint topic.

It takes over in one way, at start and after any error: fence the last judge, read the checkpoint, seek.
One transaction holds alerts and windows, then the checkpoint's chunks, and last its manifest.
"""

import logging
import time
from contextlib import ExitStack

import numpy as np

from monitors.alert import Alert
from monitors.monitor import Verdict
from monitors.window import Window
from stream.cluster.admin import Admin
from stream.cluster.consumer import Consumer
from stream.cluster.election import Election
from stream.cluster.producer import CheckedProducer
from stream.cluster.topics import checkpoint_topic, output_topics
from stream.config.deployment import Config, Source
from stream.pipeline.checkpoint import chunk_records, manifest_for, manifest_record
from stream.pipeline.live import LiveJudge
from stream.pipeline.records import Record, alert_record, flagged_records, window_record
from stream.pipeline.references import build_monitor
from stream.pipeline.stored import take_over
from stream.service.health import Judging, SourceHealth
from stream.service.supervised import SupervisedThread

log = logging.getLogger(__name__)

# Seconds between commits: with alerts waiting, with events judged, and with only idle marks read.
ALERTS_WAIT_S, EVENTS_WAIT_S, IDLE_WAIT_S = 0.2, 2.0, 60.0
COMMIT_SHARE = 0.03  # of the time, at most, goes to checkpoints that carry no alert
MAX_UNSENT_BYTES = 8 << 20


class JudgeElection:
    def __init__(self, config: Config, source: Source, health: SourceHealth) -> None:
        self._config, self._source, self._health = config, source, health
        for monitor in source.monitors:
            build_monitor(monitor, config.name)  # a bad reference file fails now, not at a takeover

    def work(self, thread: SupervisedThread) -> None:
        kafka, source = self._config.kafka, self._source
        with Admin(kafka) as admin:
            while not admin.partition_count(source.scores_topic):  # the scorer makes it
                if thread.stop.wait(0.2) or not thread.going():
                    return
            admin.ensure(checkpoint_topic(source), *output_topics(self._config))
        election = thread.keep(Election(kafka, source.checkpoint_topic, source.judge_id))
        while thread.going():
            if (role := election.poll()) == "leader":
                with ExitStack() as stack:
                    stack.callback(setattr, self._health, "judging", None)
                    self._judge(JudgeSession(self._config, source, stack), election, thread)
            elif role == "standby":
                thread.working()
                thread.stop.wait(0.5)

    def _judge(self, session: "JudgeSession", election: Election, thread: SupervisedThread) -> None:
        self._health.judging = session.health
        log.info("judging %s", self._source.topic)
        while election.poll() == "leader":
            thread.working()
            session.step()
            if not thread.going():
                session.commit()
                return
        log.info("another worker judges %s", self._source.topic)


class JudgeSession:
    """From a takeover until the next. Whatever it has not committed is worked out again by the next."""

    def __init__(self, config: Config, source: Source, stack: ExitStack) -> None:
        self._config, self._source = config, source
        self._producer = stack.enter_context(CheckedProducer(config.kafka, transactional_id=source.judge_id))
        self._producer.fence()  # first, or the last judge could commit after our read
        self._manifest, state = take_over(config.kafka, source)
        monitors = {monitor.name: build_monitor(monitor, config.name) for monitor in source.monitors}
        self._live = LiveJudge(source, monitors, state)
        self._consumer = stack.enter_context(Consumer(config.kafka, source.scores_topic))
        self._assign(self._consumer.partition_count())
        self.health = Judging(checkpoint_s=time.time())
        self._alerts: list[Alert] = []
        self._unsent: list[tuple[str, Record]] = []  # windows and flagged events, with their topics
        self._unsent_bytes, self._active = 0, set[str]()  # the monitors that judged since the last commit
        self._committed_at, self._commit_cost_s = time.monotonic(), 0.0

    def step(self) -> None:
        live, merge = self._live, self._live.judge.merge
        if (count := self._consumer.incarnation()[1]) > len(live.partitions):
            self._assign(count)
        self._consumer.read_only(merge.wanted())
        for records in self._consumer.fetch(timeout_ms=100 if self._alerts else 1000):
            live.read(records)
        alerts, verdicts = live.advance()
        self._alerts += alerts
        for monitor, verdict in verdicts.items():
            self._collect(monitor, verdict)
        self.health.waits_for = merge.waits_for
        self.health.open_incidents = live.open_incidents()
        self.health.lag = {
            number: max(0, self._consumer.high_watermark(number) - partition.position)
            for number, partition in live.partitions.items()
        }
        if time.monotonic() >= self._committed_at + self._wait_s():
            self.commit()

    def commit(self) -> None:
        config, producer, started = self._config, self._producer, time.thread_time()
        for name in self._active:
            if window := self._live.judge.monitors[name].open_window():
                self._queue_window(window)
        chunks = chunk_records(self._live.state(), after=self._manifest)
        producer.begin()
        for alert in self._alerts:
            producer.send(config.alerts_topic, *alert_record(alert))
        for topic, record in self._unsent:
            producer.send(topic, *record, partition=0 if topic == config.windows_topic else None)
        for chunk in chunks:
            producer.send(self._source.checkpoint_topic, *chunk, partition=0)
        manifest = manifest_for(chunks, after=self._manifest, first_offset=producer.settle()[-len(chunks)])
        producer.send(self._source.checkpoint_topic, *manifest_record(manifest), partition=0)
        producer.commit()
        for alert in self._alerts:
            log.info("%s %s: %s", alert.state, alert.kind, alert.summary)
        self._manifest, self._alerts, self._active = manifest, [], set()
        self._unsent, self._unsent_bytes = [], 0
        self._committed_at, self._commit_cost_s = time.monotonic(), time.thread_time() - started
        self.health.checkpoint_s = time.time()

    def _wait_s(self) -> float:
        if self._alerts or self._unsent_bytes > MAX_UNSENT_BYTES:
            return ALERTS_WAIT_S
        if not self._active:
            return IDLE_WAIT_S
        return min(IDLE_WAIT_S, max(EVENTS_WAIT_S, self._commit_cost_s / COMMIT_SHARE))

    def _assign(self, partitions: int) -> None:
        self._live.widen(partitions)
        self._consumer.assign({number: each.position for number, each in self._live.partitions.items()})

    def _collect(self, monitor: str, verdict: Verdict) -> None:
        self._active.add(monitor)
        for window in verdict.windows:
            self._queue_window(window)
        if self._config.flagged:
            for record in flagged_records(monitor, self._source.topic, verdict.events[verdict.flagged]):
                self._queue(self._config.flagged.topic, record)
        _count(self.health, monitor, verdict)

    def _queue_window(self, window: Window) -> None:
        self.health.windows[window.monitor] = window
        self._queue(self._config.windows_topic, window_record(window))

    def _queue(self, topic: str, record: Record) -> None:
        self._unsent.append((topic, record))
        self._unsent_bytes += len(record.value or b"")


def _count(health: Judging, monitor: str, verdict: Verdict) -> None:
    events = verdict.events
    health.events[monitor] += len(events)
    health.flags[monitor] += int(np.count_nonzero(verdict.flagged))
    health.late[monitor] += 0 if events.late is None else int(np.count_nonzero(events.late))
    if events.reason:
        for reason, count in zip(
            events.reason.names, np.bincount(events.reason.codes).tolist(), strict=False
        ):
            if reason and count:
                health.invalid[monitor, reason] += count

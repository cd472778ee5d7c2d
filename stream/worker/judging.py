"""A worker stands for judge of one source, and judges while its group gives it the checkpoint topic.

It takes over in one way, at start and after any error: fence the last judge, read the checkpoint, seek.
One transaction holds alerts and windows, then the checkpoint's chunks, and last its manifest.
"""

import logging
import time
from collections.abc import Callable
from contextlib import ExitStack, closing

import numpy as np
from kafka import KafkaConsumer, TopicPartition

from monitors.alert import Alert
from monitors.monitor import Verdict
from monitors.window import Window
from stream.basics.turns import turn
from stream.cluster import client_patches, clients
from stream.cluster.columns import column_consumer
from stream.cluster.failures import explained
from stream.cluster.producer import CheckedProducer
from stream.cluster.topics import checkpoint_topic, ensure, output_topics, partition_count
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


def judging(config: Config, source: Source, health: SourceHealth) -> Callable[[SupervisedThread], None]:
    for monitor in source.monitors:
        build_monitor(monitor, config.name)  # a bad reference file fails now, not at a takeover
    return JudgeElection(config, source, health).work


class JudgeElection:
    def __init__(self, config: Config, source: Source, health: SourceHealth) -> None:
        self._config, self._source, self._health = config, source, health
        self._seat = TopicPartition(source.checkpoint_topic, 0)

    def work(self, shift: SupervisedThread) -> None:
        kafka = self._config.kafka
        with clients.admin(kafka) as admin, explained(admin):
            while not partition_count(admin, self._source.scores_topic):  # the scorer makes it
                if shift.stop.wait(0.2) or not shift.going():
                    return
            for topic in (checkpoint_topic(self._source), *output_topics(self._config)):
                ensure(admin, topic)
        member = shift.keep(clients.consumer(kafka, group_id=self._source.judge_id))
        member.subscribe([self._seat.topic])
        while shift.going():
            if self._elected(member):
                with ExitStack() as stack:
                    stack.callback(setattr, self._health, "judging", None)
                    self._judge(JudgeSession(self._config, self._source, stack), member, shift)
            elif client_patches.in_group(member):
                shift.working()
                shift.stop.wait(0.5)

    def _judge(self, term: "JudgeSession", member: KafkaConsumer, shift: SupervisedThread) -> None:
        self._health.judging = term.health
        log.info("judging %s", self._source.topic)
        while self._elected(member):
            shift.working()
            term.step()
            if not shift.going():
                term.commit()
                return
        log.info("another worker judges %s", self._source.topic)

    def _elected(self, member: KafkaConsumer) -> bool:
        member.poll(0 if client_patches.in_group(member) else 200)
        if elected := self._seat in member.assignment():
            member.seek(self._seat, 0)  # it is only a seat: nothing is read here
            member.pause(self._seat)
        return elected


class JudgeSession:
    """One spell as judge. Whatever it has not committed is worked out again by the next."""

    def __init__(self, config: Config, source: Source, stack: ExitStack) -> None:
        self._config, self._source = config, source
        self._outbox = stack.enter_context(
            closing(CheckedProducer(config.kafka, transactional_id=source.judge_id))
        )
        self._outbox.fence()  # first, or the last judge could commit after our read
        self._manifest, state = take_over(config.kafka, source)
        self._live = LiveJudge(
            source, {m.name: build_monitor(m, config.name) for m in source.monitors}, state
        )
        self._consumer = column_consumer(config.kafka)
        stack.callback(self._consumer.close, timeout_ms=1000)
        self._assign(len(self._consumer.partitions_for_topic(source.scores_topic)))
        self.health = Judging(checkpoint_s=time.time())
        self._alerts: list[Alert] = []
        self._unsent: list[tuple[str, Record]] = []  # windows and flagged events, with their topics
        self._unsent_bytes, self._active = 0, set[str]()  # the monitors that judged since the last commit
        self._committed_at, self._commit_cost_s = time.monotonic(), 0.0

    def step(self) -> None:
        live, merge = self._live, self._live.judge.merge
        if (partitions := client_patches.incarnation(self._consumer, self._source.scores_topic)[1]) > len(
            self._assigned
        ):
            self._assign(partitions)
        self._consumer.read_only(merge.wanted())
        fetched = self._consumer.fetch(timeout_ms=100 if self._alerts else 1000)
        with turn():
            for records in fetched:
                live.read(records)
            alerts, verdicts = live.advance()
            self._alerts += alerts
            for monitor, verdict in verdicts.items():
                self._collect(monitor, verdict)
        self.health.waits_for = merge.waits_for
        self.health.open_incidents = list(live.incidents.alerts.values())
        self.health.lag = {
            tp.partition: max(0, (self._consumer.highwater(tp) or 0) - live.feeds[tp.partition].position)
            for tp in self._assigned
        }
        if time.monotonic() >= self._committed_at + self._wait_s():
            self.commit()

    def commit(self) -> None:
        config, outbox, started = self._config, self._outbox, time.thread_time()
        with turn():
            for name in self._active:
                if window := self._live.judge.monitors[name].open_window():
                    self._queue_window(window)
            chunks = chunk_records(self._live.state(), after=self._manifest)
        outbox.begin()
        for alert in self._alerts:
            outbox.send(config.alerts_topic, *alert_record(alert))
        for topic, record in self._unsent:
            outbox.send(topic, *record, partition=0 if topic == config.windows_topic else None)
        for chunk in chunks:
            outbox.send(self._source.checkpoint_topic, *chunk, partition=0)
        manifest = manifest_for(chunks, after=self._manifest, first_offset=outbox.settle()[-len(chunks)])
        outbox.send(self._source.checkpoint_topic, *manifest_record(manifest), partition=0)
        outbox.commit()
        for alert in self._alerts:
            log.info("%s %s: %s", alert.state, alert.kind, alert.summary)
        self._manifest, self._alerts, self._unsent, self._unsent_bytes, self._active = (
            manifest,
            [],
            [],
            0,
            set(),
        )
        self._committed_at, self._commit_cost_s = time.monotonic(), time.thread_time() - started
        self.health.checkpoint_s = time.time()

    def _wait_s(self) -> float:
        if self._alerts or self._unsent_bytes > MAX_UNSENT_BYTES:
            return ALERTS_WAIT_S
        return (
            min(IDLE_WAIT_S, max(EVENTS_WAIT_S, self._commit_cost_s / COMMIT_SHARE))
            if self._active
            else IDLE_WAIT_S
        )

    def _assign(self, partitions: int) -> None:
        self._live.widen(partitions)
        self._assigned = [TopicPartition(self._source.scores_topic, lane) for lane in self._live.feeds]
        self._consumer.assign(self._assigned)
        for partition in self._assigned:
            self._consumer.seek(partition, self._live.feeds[partition.partition].position)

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

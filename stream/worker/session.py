"""A judge's work, from a takeover until the next.

It takes over in one way, at start and after any error: fence the last judge, read the checkpoint, seek.
Whatever it has not committed is worked out again by the next.
"""

import time
from contextlib import ExitStack, suppress

import numpy as np

from monitors.monitor import Verdict
from stream.alerts.published import AlertParser
from stream.basics.clock import now_ms
from stream.basics.errors import Unavailable
from stream.cluster.consumer import Consumer
from stream.cluster.producer import CheckedProducer
from stream.cluster.reader import TopicReader
from stream.config.deployment import Config, Source
from stream.pipeline.live import LiveJudge
from stream.pipeline.references import build_monitor
from stream.pipeline.stored import await_commits, take_over
from stream.service.health import Judging
from stream.worker.actuals import JudgedActuals
from stream.worker.transactions import Transactions

# Seconds between commits: with alerts waiting, with events judged, and with only idle marks read.
ALERTS_WAIT_S, EVENTS_WAIT_S, IDLE_WAIT_S = 0.2, 2.0, 60.0
COMMIT_SHARE = 0.03  # of the time, at most, goes to checkpoints that carry no alert
RECONCILE_AGAIN_MS = 60_000


class JudgeSession:
    def __init__(self, config: Config, source: Source, stack: ExitStack) -> None:
        self._config, self._source = config, source
        producer = stack.enter_context(CheckedProducer(config.kafka, transactional_id=source.judge_id))
        producer.fence()  # first, or the last judge could commit after our read
        manifest, state = take_over(config.kafka, source)
        self._transactions = Transactions(config, source, producer, manifest)
        self._started_ms = self._reconcile_ms = now_ms()
        monitors = {monitor.name: build_monitor(monitor, config.name) for monitor in source.monitors}
        self._live = LiveJudge(source, monitors, state, now_ms=self._started_ms)
        self._actuals = JudgedActuals(config, source, self._live, state, stack)
        self._consumer = stack.enter_context(Consumer(config.kafka, source.scores_topic))
        self._assign(self._consumer.partition_count())
        self.health = Judging(checkpoint_s=time.time())
        self._active: set[str] = set()  # the monitors whose open window has changed since the last commit
        self._committed_at, self._commit_cost_s = time.monotonic(), 0.0
        self._advance()

    def step(self) -> str | None:
        """Judge what comes within a second. Returns what is wrong, if the judge is far behind."""
        live = self._live
        if (count := self._consumer.incarnation()[1]) > len(live.intake.partitions):
            self._assign(count)
        self._consumer.read_only(live.judge.merge.wanted())
        timeout_ms = 0 if self._actuals.holds_back else 100 if self._transactions.urgent else 1000
        idle_ms = (
            20 if any(self.health.lag.values()) else 1000
        )  # a fetch past a seek must not hold up the next
        for records in self._consumer.fetch(timeout_ms=timeout_ms, idle_ms=idle_ms):
            live.read(records)
            if (position := live.intake.partitions[records.partition].position) < records.next:
                self._consumer.seek(records.partition, position)
        self._actuals.read()
        self._advance()
        if live.judged_until_ms() > self._reconcile_ms and not self._transactions.alerts:
            self._reconcile()
        if time.monotonic() >= self._committed_at + self._wait_s():
            self.commit()
        return live.problem

    def commit(self) -> None:
        started = time.thread_time()
        for name in self._active:
            if window := self._live.judge.monitors[name].open_window():
                self.health.windows[name] = window
                self._transactions.add_window(window)
        pages = self._actuals.page_records()
        self._transactions.commit(self._live.state() | self._actuals.state(), pages)
        self._active = set()
        self._committed_at, self._commit_cost_s = time.monotonic(), time.thread_time() - started
        self.health.checkpoint_s = time.time()

    def _advance(self) -> None:
        live = self._live
        alerts, verdicts = live.advance(now_ms())
        self._transactions.alerts += alerts
        self._active |= verdicts.keys() | live.restarted
        live.restarted.clear()
        for monitor, verdict in verdicts.items():
            self._transactions.add_verdict(monitor, verdict)
            _count(self.health, monitor, verdict)
        waits_for = live.judge.merge.waits_for
        self.health.waits_for = waits_for if waits_for in live.intake.partitions else None
        self.health.open_incidents = live.open_incidents()
        self.health.lag = {
            number: max(0, self._consumer.high_watermark(number) - partition.position)
            for number, partition in live.intake.partitions.items()
        }

    def _reconcile(self) -> None:
        """First once it has caught up, since a judge that lost its checkpoint may find its incidents again.

        Then at doubling intervals, since in a rollout the old config's judges may go on for a while.
        """
        config, topic = self._config, self._config.alerts_topic
        self._reconcile_ms = now_ms() + max(RECONCILE_AGAIN_MS, now_ms() - self._started_ms)
        with suppress(Unavailable):
            await_commits(config.kafka, topic, timeout_s=1)
            with TopicReader(config.kafka, topic) as reader:
                published = (each.alert for each in AlertParser(topic, config.name).alerts(reader.records()))
                is_first = self._source.topic == min(monitor.topic for monitor in config.monitors)
                others = [monitor.name for monitor in config.monitors] if is_first else None
                self._transactions.alerts += self._live.reconcile(published, others)

    def _wait_s(self) -> float:
        if self._transactions.urgent:
            return ALERTS_WAIT_S
        if not self._active:
            return IDLE_WAIT_S
        return min(IDLE_WAIT_S, max(EVENTS_WAIT_S, self._commit_cost_s / COMMIT_SHARE))

    def _assign(self, count: int) -> None:
        self._live.widen(count, now_ms())
        self._consumer.assign(
            {number: each.position for number, each in self._live.intake.partitions.items()}
        )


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

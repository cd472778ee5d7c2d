"""One source's part of a judge: its monitors, and what they have yet to publish."""

import time
from collections.abc import Iterable
from contextlib import ExitStack

import numpy as np

from monitors.alert import Alert
from monitors.monitor import Verdict
from stream.basics.clock import now_ms
from stream.basics.messages import Messages
from stream.basics.turns import turn
from stream.cluster.topic_view import TopicView
from stream.config.deployment import Config, Source
from stream.pipeline.live import LiveJudge
from stream.pipeline.references import build_monitor
from stream.pipeline.stored import Checkpoint
from stream.service.health import Judging
from stream.worker.actuals import JudgedActuals
from stream.worker.transactions import Unpublished

EVENTS_WAIT_S, IDLE_WAIT_S = 2.0, 60.0  # between commits: with events judged, and with only idle marks read
COMMIT_SHARE = 0.03  # of the time, at most, goes to checkpoints that carry no alert
RECONCILE_AGAIN_MS = 60_000


class SourceJudge:
    def __init__(
        self, config: Config, source: Source, saved: Checkpoint, consumer: TopicView,
        partitions: int, room: int, stack: ExitStack,
    ) -> None:  # fmt: skip
        self.source, self._config, self._consumer = source, config, consumer
        manifest, state = saved
        self.unpublished = Unpublished(config, source, manifest)
        self.health = Judging(checkpoint_s=time.time())
        self._started_ms = self._reconcile_ms = now_ms()
        monitors = {monitor.name: build_monitor(monitor, config.name) for monitor in source.monitors}
        self.live = LiveJudge(source, monitors, state, now_ms=self._started_ms)
        self.live.judge.merge.capacity = room
        self.actuals = JudgedActuals(config, source, self.live, state, stack)
        self._active: set[str] = set()  # the monitors whose open window has changed since the last commit
        self._committed_at, self._commit_cost_s = -IDLE_WAIT_S, 0.0
        self._assign(partitions)
        self.step([])

    def step(self, fetched: Iterable[Messages]) -> None:
        live, consumer = self.live, self._consumer
        for records in fetched:
            live.read(records)
            if (position := live.intake.partitions[records.partition].position) < records.next:
                consumer.seek(records.partition, position)
        self.actuals.read()
        self._advance()
        if (count := consumer.incarnation()[1]) > len(live.intake.partitions):
            self._assign(count)
        consumer.read_only(live.judge.merge.wanted())
        self.stepped_at = time.monotonic()

    def commit_at(self, busy_sources: int) -> float:
        """When its checkpoint is due, alerts apart. The busy sources share the time for that."""
        if not self._active:
            return self._committed_at + IDLE_WAIT_S
        wait_s = max(EVENTS_WAIT_S, busy_sources * self._commit_cost_s / COMMIT_SHARE)
        return self._committed_at + min(IDLE_WAIT_S, wait_s)

    @property
    def is_busy(self) -> bool:
        return bool(self._active)

    def seal(self) -> Unpublished:
        """All that the next commit must hold for this source. If that commit fails, this judge is dropped."""
        started = time.thread_time()
        for name in self._active:
            if window := self.live.judge.monitors[name].open_window():
                self.health.windows[name] = window
                self.unpublished.add_window(window)
        pages = self.actuals.page_records()
        self.unpublished.seal(self.live.state() | self.actuals.state(), pages)
        self._active = set()
        self._committed_at, self._commit_cost_s = time.monotonic(), time.thread_time() - started
        return self.unpublished

    @property
    def wants_to_reconcile(self) -> bool:
        """First once it has caught up, since a judge that lost its checkpoint may find its incidents again.

        Then at doubling intervals, since in a rollout the old config's judges may go on for a while.
        """
        if now_ms() < self._reconcile_ms or self.unpublished.alerts:
            return False
        return self.live.judged_until_ms() > self._reconcile_ms

    def reconcile(self, published: list[Alert]) -> None:
        monitors = self._config.monitors
        is_first = self.source.topic == min(monitor.topic for monitor in monitors)
        others = [monitor.name for monitor in monitors] if is_first else None
        self.unpublished.alerts += self.live.reconcile(published, others)
        self._reconcile_ms = now_ms() + max(RECONCILE_AGAIN_MS, now_ms() - self._started_ms)

    def _advance(self) -> None:
        live = self.live
        with turn():
            alerts, verdicts = live.advance(now_ms())
        self.unpublished.alerts += alerts
        self._active |= verdicts.keys() | live.restarted
        live.restarted.clear()
        for monitor, verdict in verdicts.items():
            self.unpublished.add_verdict(monitor, verdict)
            _count(self.health, monitor, verdict)
        waits_for = live.judge.merge.waits_for
        self.health.waits_for = waits_for if waits_for in live.intake.partitions else None
        self.health.open_incidents = live.open_incidents()
        self.health.lag = {
            number: max(0, self._consumer.high_watermark(number) - partition.position)
            for number, partition in live.intake.partitions.items()
        }

    def _assign(self, count: int) -> None:
        self.live.widen(count, now_ms())
        self._consumer.assign({number: each.position for number, each in self.live.intake.partitions.items()})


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

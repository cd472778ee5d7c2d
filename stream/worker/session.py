"""A judge's work on a set of sources, from a takeover until the next.

It takes over in one way, at start and after any error: fence the last judge, read the checkpoints, seek.
Whatever it has not committed is worked out again by the next.
"""

import logging
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress

from stream.alerts.published import AlertParser
from stream.basics.errors import Failure, Unavailable
from stream.cluster.admin import Admin
from stream.cluster.consumer import SharedConsumer
from stream.cluster.producer import CheckedProducer
from stream.cluster.reader import TopicReader
from stream.cluster.topics import checkpoint_topic
from stream.config.deployment import Config, Source, SourceSet
from stream.pipeline.merge import room_of_each
from stream.pipeline.stored import Checkpoints, await_commits
from stream.service.health import WorkerHealth
from stream.worker.source_judge import EVENTS_WAIT_S, SourceJudge
from stream.worker.transactions import commit

log = logging.getLogger(__name__)

ALERTS_WAIT_S = 0.2  # between commits
MOST_IN_COMMIT = 20  # sources with nothing urgent, so that no alert waits long behind them
STEP_EVERY_S = 10.0  # for a source with no record, which may have stalled
RETRY_S, RECONCILE_S = 5.0, 5.0


class JudgeSession:
    def __init__(self, config: Config, sources: SourceSet, health: WorkerHealth, stack: ExitStack) -> None:
        self._config, self._sources, self._health, self._stack = config, sources, health, stack
        self._producer = stack.enter_context(CheckedProducer(config.kafka, transactional_id=sources.judge_id))
        self._producer.fence()  # first, or the last judge could commit after our read
        self._consumer = stack.enter_context(SharedConsumer(config.kafka))
        self._judges: dict[str, SourceJudge] = {}  # by scores topic
        self._waiting = list(sources.sources)  # to be taken over
        self._committed_at = self._retry_at = self._reconcile_at = 0.0
        stack.callback(self._leave)

    def take_over(self, going: Callable[[], bool]) -> None:
        """Those that it can. Each is committed at once, which shows that the worker is ready."""
        if not self._waiting or time.monotonic() < self._retry_at:
            return
        with Checkpoints(self._config.kafka) as checkpoints:
            checkpoints.admin.ensure_each(list(map(checkpoint_topic, self._waiting)))
            tried = (self._take(source, checkpoints) for source in self._waiting if going())
            taken = [judge for judge in tried if judge]
        for start in range(0, len(taken), MOST_IN_COMMIT):
            self._commit(taken[start : start + MOST_IN_COMMIT])
        for judge in taken:
            self._judges[judge.source.scores_topic] = judge
            self._health.sources[judge.source.topic].judging = judge.health
            self._waiting.remove(judge.source)
            log.info("judging %s", judge.source.topic)
        self._retry_at = time.monotonic() + RETRY_S

    def step(self) -> None:
        """Judge what comes within a second."""
        judges = self._judges.values()
        timeout_ms = 100 if any(judge.unpublished.urgent for judge in judges) else 1000
        timeout_ms *= not any(judge.actuals.holds_back for judge in judges)
        behind = any(
            any(judge.health.lag.values()) for judge in judges
        )  # its seeks must not wait for a fetch
        fetched = self._consumer.groups(timeout_ms=timeout_ms, idle_ms=20 if behind else 1000)
        overdue_at = time.monotonic() - STEP_EVERY_S * self._sources.is_shared
        for topic, judge in self._judges.items():
            if topic in fetched or judge.stepped_at <= overdue_at:
                judge.step(records for group in fetched.get(topic, ()) for records in group.partitions)
                self._health.note("events", judge.source.topic, judge.live.problem)
        if not self._sources.is_shared:
            for failure in self._consumer.broken.values():
                raise failure
        self._reconcile()
        self._commit(self._due())

    def finish(self) -> None:
        self._commit([judge for judge in self._judges.values() if judge.is_busy or judge.unpublished.urgent])

    def _take(self, source: Source, checkpoints: Checkpoints) -> SourceJudge | None:
        try:
            partitions = checkpoints.admin.partition_count(source.scores_topic)  # the scorer makes it
            saved = partitions and checkpoints.take_over(source, self._sources.judge_id)
        except Failure as failure:
            if not self._sources.is_shared or isinstance(failure, Unavailable):
                raise
            self._health.note("events", source.topic, failure)
            return None
        if not saved:
            return None
        consumer, room = self._consumer.topic(source.scores_topic), room_of_each(len(self._sources.sources))
        return SourceJudge(self._config, source, saved, consumer, partitions, room, self._stack)

    def _due(self) -> list[SourceJudge]:
        now, judges = time.monotonic(), self._judges.values()
        if now < self._committed_at + ALERTS_WAIT_S:
            return []
        if urgent := [judge for judge in judges if judge.unpublished.urgent]:
            return urgent
        if now < self._committed_at + EVENTS_WAIT_S:
            return []
        busy = sum(judge.is_busy for judge in judges)
        due = [judge for judge in judges if judge.commit_at(busy) <= now]
        return sorted(due, key=lambda judge: judge.commit_at(busy))[:MOST_IN_COMMIT]

    def _commit(self, judges: list[SourceJudge]) -> None:
        if judges:
            commit(self._producer, [judge.seal() for judge in judges], self._sources.judge_id)
            self._committed_at = time.monotonic()
            for judge in judges:
                judge.health.checkpoint_s = time.time()

    def _reconcile(self) -> None:
        if time.monotonic() < self._reconcile_at:
            return
        if due := [judge for judge in self._judges.values() if judge.wants_to_reconcile]:
            config, topic = self._config, self._config.alerts_topic
            self._reconcile_at = time.monotonic() + RECONCILE_S
            with suppress(Unavailable):
                with Admin(config.kafka) as admin:
                    await_commits(admin, topic, timeout_s=1)
                with TopicReader(config.kafka, topic) as reader:
                    published = AlertParser(topic, config.name).alerts(reader.records())
                    latest = {each.alert.incident: each.alert for each in published}
                for judge in due:
                    judge.reconcile(list(latest.values()))

    def _leave(self) -> None:
        for source in self._sources.sources:
            self._health.sources[source.topic].judging = None
            self._health.note("events", source.topic, None)

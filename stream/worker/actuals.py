"""What a worker adds for a source whose monitors join actuals. For any other, this does nothing."""

import logging
from contextlib import ExitStack, suppress
from typing import Any

from stream.basics.clock import now_ms
from stream.basics.errors import Unavailable
from stream.cluster.admin import Admin
from stream.cluster.consumer import Consumer
from stream.cluster.reader import TopicReader
from stream.cluster.topics import waiting_predictions_topic
from stream.config.actuals import ActualsSource, actuals_sources, waiting_topic
from stream.config.deployment import Config, Source, SourceSet
from stream.pipeline.actuals import PARTITIONS, ActualsIntake
from stream.pipeline.actuals_pages import Pages
from stream.pipeline.live import LiveJudge
from stream.pipeline.records import Record
from stream.pipeline.stored import OPEN_TRANSACTION_S, await_commits
from stream.service.health import SourceHealth, WorkerHealth
from stream.service.supervised import SupervisedThread, Work
from stream.worker.scoring import ScorerLoop
from stream.worker.start import Preparation

log = logging.getLogger(__name__)


def actuals_scoring(config: Config, source: ActualsSource) -> Work:
    """A worker is ready without its actuals topic, whose absence the monitors report by themselves."""
    preparation, health = Preparation(config, [source]), WorkerHealth({source.topic: SourceHealth()})

    def work(thread: SupervisedThread) -> None:
        with Admin(config.kafka) as admin:
            if not admin.partition_count(source.topic):
                log.warning("topic %s does not exist; judging without actuals until it does", source.topic)
                with suppress(Unavailable):
                    preparation.prepare(admin)  # which notes that all the topic will ever hold is new
            while not admin.partition_count(source.topic):
                thread.working()
                if thread.stop.wait(1) or not thread.going():
                    return
        ScorerLoop(config, SourceSet.alone(source), health, preparation, thread, always_mark=True).work()

    return work


class JudgedActuals:
    """A judge's readers of actuals, and its pages of waiting predictions."""

    def __init__(
        self, config: Config, source: Source, live: LiveJudge, state: dict[str, Any] | None, stack: ExitStack
    ) -> None:
        judge = live.judge
        self._live, self._pages = live, Pages(source, judge.monitors)
        self._readers: list[tuple[ActualsIntake, Consumer]] = []
        self._topics = actuals_sources(source)
        if self._topics:
            with Admin(config.kafka) as admin:
                admin.ensure(waiting_predictions_topic(source))
                for topic in self._topics:
                    self._open(config, topic, admin, (state or {}).get("actuals", {}), stack)
                await_commits(admin, waiting_topic(source), OPEN_TRANSACTION_S)
            with TopicReader(config.kafka, waiting_topic(source)) as reader:
                self._pages.restore(
                    pair for each in reader for pair in zip(each.keys, each.values, strict=True)
                )
        read = {number for intake, _ in self._readers for number in intake.partitions}
        for number in judge.merge.partitions.keys() - read:
            if number >= PARTITIONS:  # its topic has left the config
                del judge.merge.partitions[number]

    @property
    def holds_back(self) -> bool:
        """Whether predictions wait for actuals, which are then what is worth waiting for."""
        return any(intake.holds_back for intake, _ in self._readers)

    def read(self) -> None:
        for intake, consumer in self._readers:
            if (count := consumer.incarnation()[1]) > len(intake.partitions):
                intake.widen(count)
                consumer.assign(intake.positions())
            consumer.read_only(intake.wanted())
            waited_for = intake.holds_back
            for records in consumer.fetch(
                timeout_ms=100 if waited_for else 0, idle_ms=20 if waited_for else 1000
            ):
                if (position := intake.take(records)) < records.next:
                    consumer.seek(records.partition, position)
            intake.keep_pace(self._live.intake, now_ms())

    def page_records(self) -> list[Record]:
        return self._pages.records()

    def state(self) -> dict[str, Any]:
        pairs = zip(self._topics, self._readers, strict=True)
        return {"actuals": {source.topic: intake.state() for source, (intake, _) in pairs}}

    def _open(
        self, config: Config, source: ActualsSource, admin: Admin, saved: dict[str, Any], stack: ExitStack
    ) -> None:
        count = admin.partition_count(source.topic)
        intake = ActualsIntake(source, self._live.judge, awaited=count > 0)
        if source.topic in saved:
            intake.restore(saved[source.topic])
        intake.widen(admin.ensure_scores_topic(source, partitions=max(count, 1)))
        consumer = stack.enter_context(Consumer(config.kafka, source.scores_topic))
        consumer.assign(intake.positions())
        self._readers.append((intake, consumer))

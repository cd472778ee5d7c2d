"""A worker stands for judge of a set of sources, and judges while it leads their group."""

import logging
from contextlib import ExitStack

from stream.basics.errors import Failure
from stream.cluster.admin import Admin
from stream.cluster.diagnosis import require_coordinator
from stream.cluster.election import Election
from stream.cluster.topics import checkpoint_topic, output_topics
from stream.config.deployment import Config, SourceSet
from stream.pipeline.references import file_references
from stream.service.health import WorkerHealth
from stream.service.supervised import SupervisedThread
from stream.worker.session import JudgeSession

log = logging.getLogger(__name__)


class JudgeElection:
    def __init__(self, config: Config, sources: SourceSet, health: WorkerHealth) -> None:
        self._config, self._sources, self._health = config, sources, health
        for monitor in (monitor for source in sources.sources for monitor in source.monitors):
            file_references(monitor)  # a bad reference file fails now, not at a takeover

    def work(self, thread: SupervisedThread) -> None:
        config, sources = self._config, self._sources
        with Admin(config.kafka) as admin:
            while not self._has_scores_topic(admin):
                if thread.stop.wait(0.2) or not thread.going():
                    return
            admin.ensure(*output_topics(config))
            if not sources.is_shared:
                admin.ensure(checkpoint_topic(sources.sources[0]))
            require_coordinator(admin, "group", sources.judge_id)
            require_coordinator(admin, "transaction", sources.judge_id)  # or it could stand by in vain
        topic = config.alerts_topic if sources.is_shared else sources.sources[0].checkpoint_topic
        election = thread.keep(Election(config.kafka, topic, sources.judge_id))
        while thread.going():
            if (role := election.poll()) == "leader":
                with ExitStack() as stack:
                    self._judge(JudgeSession(config, sources, self._health, stack), election, thread)
            elif role == "standby":
                thread.working()
                thread.stop.wait(0.5)

    def _has_scores_topic(self, admin: Admin) -> bool:
        """The scorer makes them."""
        found = admin.describe(source.scores_topic for source in self._sources.sources)
        return any(isinstance(each, Failure) or each.partitions for each in found.values())

    def _judge(self, session: JudgeSession, election: Election, thread: SupervisedThread) -> None:
        while election.poll() == "leader":
            session.take_over(thread.going)
            thread.working()
            session.step()
            if not thread.going():
                session.finish()
                return
        log.info("another worker judges %s", self._sources.name)

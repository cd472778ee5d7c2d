"""A worker stands for judge of one source, and judges while its group gives it the checkpoint topic."""

import logging
from contextlib import ExitStack

from stream.cluster.admin import Admin
from stream.cluster.diagnosis import require_coordinator
from stream.cluster.election import Election
from stream.cluster.topics import checkpoint_topic, output_topics
from stream.config.deployment import Config, Source
from stream.pipeline.references import build_monitor
from stream.service.health import STALL, WorkerHealth
from stream.service.supervised import SupervisedThread
from stream.worker.session import JudgeSession

log = logging.getLogger(__name__)


class JudgeElection:
    def __init__(self, config: Config, source: Source, health: WorkerHealth) -> None:
        self._config, self._source, self._health = config, source, health.sources[source.topic]
        self._problems, self._stall = health.problems, f"{STALL}{source.topic}"
        for monitor in source.monitors:
            build_monitor(monitor, config.name)  # a bad reference file fails now, not at a takeover

    def work(self, thread: SupervisedThread) -> None:
        kafka, source = self._config.kafka, self._source
        with Admin(kafka) as admin:
            require_coordinator(admin, "group", source.judge_id)
            require_coordinator(admin, "transaction", source.judge_id)  # or it could stand by in vain
            while not admin.partition_count(source.scores_topic):  # the scorer makes it
                if thread.stop.wait(0.2) or not thread.going():
                    return
            admin.ensure(checkpoint_topic(source), *output_topics(self._config))
        election = thread.keep(Election(kafka, source.checkpoint_topic, source.judge_id))
        while thread.going():
            if (role := election.poll()) == "leader":
                with ExitStack() as stack:
                    stack.callback(setattr, self._health, "judging", None)
                    stack.callback(self._problems.pop, self._stall, None)
                    self._judge(JudgeSession(self._config, source, stack), election, thread)
            elif role == "standby":
                thread.working()
                thread.stop.wait(0.5)

    def _judge(self, session: JudgeSession, election: Election, thread: SupervisedThread) -> None:
        session.commit()  # the worker is ready only once it has shown that it can
        self._health.judging = session.health
        log.info("judging %s", self._source.topic)
        while election.poll() == "leader":
            thread.working()
            if problem := session.step():
                self._problems[self._stall] = problem
            else:
                self._problems.pop(self._stall, None)
            if not thread.going():
                session.commit()
                return
        log.info("another worker judges %s", self._source.topic)

"""A worker: a scorer and a candidate judge for each source, and the watchdog over them."""

import logging
import threading
import time
from contextlib import suppress

from stream.basics.errors import Failure
from stream.cluster import clients
from stream.cluster.failures import Unavailable, explained
from stream.cluster.topics import ensure, output_topics
from stream.config.deployment import Config
from stream.service.health import SourceHealth, WorkerHealth
from stream.service.supervised import SupervisedThread
from stream.worker.judging import judging
from stream.worker.scoring import scoring

log = logging.getLogger(__name__)

STUCK_S = 120.0  # well past every timeout that the clients are given
STOP_S = 10.0
BRIEF_S = 4.0  # trouble that passes sooner, such as an election, is not logged


class Worker:
    def __init__(self, config: Config) -> None:
        self._config = config
        self.health = WorkerHealth({source.topic: SourceHealth() for source in config.sources})
        self.stop = threading.Event()
        self._shifts = [
            SupervisedThread(
                f"{role} of {source.topic}",
                work(config, source, self.health.sources[source.topic]),
                self.health,
                self.stop,
            )
            for source in config.sources
            for role, work in (("scorer", scoring), ("judge", judging))
        ]
        self._ready, self._reported, self._troubled_for = False, set[str](), 0.0

    def connect(self) -> None:
        """Fail at once on a wrong address, password or ACL. From here on, an outage is waited out."""
        with clients.admin(self._config.kafka) as admin, suppress(Unavailable), explained(admin):
            for topic in output_topics(self._config):
                ensure(admin, topic)

    def run(self) -> None:
        """Work until `stop` is set, or until something fails that waiting would not mend."""
        for shift in self._shifts:
            shift.start()
        try:
            while not self.stop.wait(pause_s := 1 if self._ready else 0.05):
                self._watch()
                self._report(pause_s)
        finally:
            self.stop.set()
            deadline = time.monotonic() + STOP_S
            for shift in self._shifts:
                shift.join(max(0.0, deadline - time.monotonic()))
        for shift in self._shifts:
            if shift.failure:
                raise shift.failure

    def _watch(self) -> None:
        for shift in self._shifts:
            if time.monotonic() - shift.alive_at > STUCK_S:
                self.stop.wait(5)  # the whole process may have been frozen, and only just thawed
                if time.monotonic() - shift.alive_at > STUCK_S:
                    raise Failure(f"the {shift.name} has hung for {STUCK_S:.0f} s; exiting to be restarted")

    def _report(self, waited_s: float) -> None:
        """An outage is logged once, however many threads meet it and however its symptoms change."""
        problems = dict(self.health.problems)
        self._troubled_for = self._troubled_for + waited_s if problems else 0
        kinds = {"Kafka" if "Kafka" in problem else problem: problem for problem in problems.values()}
        if self._troubled_for >= BRIEF_S:
            for kind in kinds.keys() - self._reported:
                log.warning("%s; waiting", kinds[kind])
                self._reported.add(kind)
        if self._reported and not problems:
            log.info("working again")
            self._reported.clear()
        if not self._ready and not self.health.starting:
            self._ready = True
            log.info("ready: alerts go to %s", self._config.alerts_topic)

"""One thread's work, and its single way to recover: drop every client and all memory, and begin again."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack

from kafka import KafkaConsumer, errors

from stream.basics.errors import Failure
from stream.cluster.failures import Unavailable, failure_of
from stream.service.health import WorkerHealth

log = logging.getLogger(__name__)

RETRY_S = 1.0


class BeginAgain(Exception):
    """Nothing is wrong, but what the work began with has changed."""


class SupervisedThread(threading.Thread):
    """Runs `work` until the worker stops. `work` puts its clients on `self.clients`, and calls `going`."""

    def __init__(
        self,
        name: str,
        work: Callable[["SupervisedThread"], None],
        health: WorkerHealth,
        stop: threading.Event,
    ) -> None:
        super().__init__(name=name, daemon=True)
        self._work, self._health, self.stop = work, health, stop
        self.clients = ExitStack()
        self.alive_at = time.monotonic()
        self.failure: BaseException | None = None  # what ended it, if waiting would not help
        health.starting.add(name)

    def going(self) -> bool:
        """Whether to take another turn. The watchdog ends a worker whose thread stops asking."""
        self.alive_at = time.monotonic()
        return not self.stop.is_set()

    def working(self) -> None:
        self._health.starting.discard(self.name)
        self._health.problems.pop(self.name, None)

    def troubled(self, problem: str) -> None:
        self._health.problems[self.name] = problem

    def keep(self, consumer: KafkaConsumer) -> KafkaConsumer:
        self.clients.callback(consumer.close, timeout_ms=1000)
        return consumer

    def run(self) -> None:
        try:
            while self.going():
                self._attempt()
        except BaseException as error:
            self.failure = error
            self.stop.set()

    def _attempt(self) -> None:
        try:
            with self.clients:
                self._work(self)
        except BeginAgain as change:
            log.info("%s", change)
        except (errors.KafkaError, Unavailable) as error:
            failure = error if isinstance(error, Failure) else failure_of(error)
            if not isinstance(failure, Unavailable):
                raise failure from None
            log.debug("%s begins again", self.name, exc_info=error)
            self.troubled(str(failure))
            self.stop.wait(RETRY_S)

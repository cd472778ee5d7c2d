"""Threads with one way to recover (drop every client and all memory, and begin again), and a watchdog."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from typing import TypeVar

from stream.basics.errors import Failure, Unavailable

log = logging.getLogger(__name__)

RETRY_S = 1.0
AFTER_BUG_S = 30.0
STUCK_S = 120.0  # well past every timeout that the clients are given
STOP_S = 15.0  # for a request in flight and its commit
BRIEF_S = 4.0  # trouble that passes sooner, such as an election, is not logged

Client = TypeVar("Client")
Work = Callable[["SupervisedThread"], None]


@dataclass(kw_only=True)
class ThreadHealth:
    starting: set[str] = field(default_factory=set)  # the threads that have not worked yet
    problems: dict[str, str] = field(default_factory=dict)  # by thread, in one line; empty when healthy

    def unready(self) -> dict[str, str]:
        """Why each thread that is not working is not."""
        return dict.fromkeys(self.starting, "starting") | self.problems


class BeginAgain(Exception):
    """Nothing is wrong, but what the work began with has changed."""


class SupervisedThread(threading.Thread):
    """Runs `work` until `stop` is set, and again after an error that it `waits_out`. Any other sets `stop`.

    `work` hands its clients to `keep`, and calls `going` on every turn.
    """

    def __init__(
        self, name: str, work: Work, health: ThreadHealth, stop: threading.Event,
        waits_out: type[Exception] = Unavailable,
    ) -> None:  # fmt: skip
        super().__init__(name=name, daemon=True)
        self._work, self._health, self.stop, self._waits_out = work, health, stop, waits_out
        self.clients = ExitStack()
        self.alive_at = time.monotonic()
        self.failure: BaseException | None = None  # what ended it
        health.starting.add(name)

    def going(self) -> bool:
        """Whether to take another turn. The watchdog ends a process whose thread stops asking."""
        self.alive_at = time.monotonic()
        return not self.stop.is_set()

    def working(self) -> None:
        self._health.starting.discard(self.name)
        self._health.problems.pop(self.name, None)

    def troubled(self, problem: str) -> None:
        self._health.problems[self.name] = problem

    def keep(self, client: AbstractContextManager[Client]) -> Client:
        """Close it when this attempt at the work ends."""
        return self.clients.enter_context(client)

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
        except self._waits_out as error:
            expected = isinstance(error, Failure)
            log.log(
                logging.DEBUG if expected else logging.ERROR, "%s begins again", self.name, exc_info=error
            )
            self.troubled(str(error) if expected else "an internal error, whose cause is in the log")
            self.stop.wait(RETRY_S if expected else AFTER_BUG_S)


class Supervisor:
    """Runs a process's threads, logs their trouble, and fails if one of them hangs."""

    def __init__(self, health: ThreadHealth, stop: threading.Event) -> None:
        self._health, self._stop = health, stop
        self._threads: list[SupervisedThread] = []
        self._reported, self._troubled_s = set[str](), 0.0

    def add(self, name: str, work: Work, *, waits_out: type[Exception] = Unavailable) -> None:
        self._threads.append(SupervisedThread(name, work, self._health, self._stop, waits_out))

    def run(self, *, ready: str) -> None:
        """Until `stop` is set, or until something fails that waiting would not mend. Logs `ready` once."""
        for thread in self._threads:
            thread.start()
        try:
            self._watch(ready)
        finally:
            self._stop.set()
            deadline = time.monotonic() + STOP_S
            for thread in self._threads:
                thread.join(max(0.0, deadline - time.monotonic()))
        for thread in self._threads:
            if thread.failure:
                raise thread.failure

    def _watch(self, ready: str) -> None:
        started = False
        while not self._stop.wait(pause_s := 1 if started else 0.05):
            for thread in self._threads:
                self._check_alive(thread)
            self._report(pause_s)
            if not started and (started := not self._health.starting):
                log.info("ready: %s", ready)

    def _check_alive(self, thread: SupervisedThread) -> None:
        if time.monotonic() - thread.alive_at > STUCK_S:
            self._stop.wait(5)  # the whole process may have been frozen, and only just thawed
            if time.monotonic() - thread.alive_at > STUCK_S:
                raise Failure(f"the {thread.name} has hung for {STUCK_S:.0f} s; exiting to be restarted")

    def _report(self, waited_s: float) -> None:
        """An outage is logged once, however many threads meet it and however its symptoms change."""
        problems = dict(self._health.problems)
        self._troubled_s = self._troubled_s + waited_s if problems else 0
        kinds = {"Kafka" if "Kafka" in problem else problem: problem for problem in problems.values()}
        if self._troubled_s >= BRIEF_S:
            for kind in kinds.keys() - self._reported:
                log.warning("%s; waiting", kinds[kind])
                self._reported.add(kind)
        if self._reported and not problems:
            log.info("working again")
            self._reported.clear()

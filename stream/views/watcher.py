"""Keeps a board up to date for as long as somebody looks at it. Unwatched, it has no thread and no board."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from stream.basics.errors import Failure
from stream.config.deployment import Config
from stream.views.board import Board
from stream.views.board_reader import BoardReader

log = logging.getLogger(__name__)

KEEP_WINDOWS, ALL_WINDOWS = 720, 36_000  # for one monitor, and for all together
REFRESH_S = 1
CURRENT_S = 5  # a board that was last read longer ago is out of date
FIRST_READ_S = 2  # how long a first request waits, which spares it an empty page
UNWATCHED_S = 90  # a browser lets a hidden tab ask once a minute


@dataclass
class BoardState:
    board: Board
    read_s: float = -CURRENT_S  # when the topics' ends were last reached, on the monotonic clock
    complete: bool = False  # whether older windows have been read too
    problem: str = ""
    settled: threading.Event = field(default_factory=threading.Event)

    @property
    def current(self) -> bool:
        return not self.problem and time.monotonic() - self.read_s < CURRENT_S


class Watcher:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._keep = min(KEEP_WINDOWS, max(ALL_WINDOWS // len(config.monitors), 2))
        self._lock = threading.Lock()
        self._state: BoardState | None = None
        self._looked_s = 0.0
        self._closed = threading.Event()

    @contextmanager
    def look(self) -> Iterator[BoardState]:
        """The board, which holds still meanwhile."""
        with self._lock:
            self._looked_s = time.monotonic()
            if self._state is None:
                self._state = BoardState(Board(self._config, keep=self._keep))
                threading.Thread(target=self._run, args=[self._state], name="page", daemon=True).start()
            state = self._state
        state.settled.wait(FIRST_READ_S)
        with self._lock:
            yield state

    def close(self) -> None:
        self._closed.set()

    def _run(self, state: BoardState) -> None:
        while self._wanted(state):
            try:
                self._follow(state)
            except Failure as failure:
                state.problem = str(failure)
            except Exception:
                log.exception("the live page could not read its topics")
                state.problem = "an internal error, whose cause is in the log"
            state.settled.set()
            self._closed.wait(2 * REFRESH_S)

    def _follow(self, state: BoardState) -> None:
        # Until this board has caught up, the page keeps the one from before the error.
        board = Board(self._config, keep=self._keep)
        with BoardReader(self._config, board, self._lock) as reader:
            while self._wanted(state):
                reader.read_new()
                state.complete = not reader.read_older()
                state.board, state.read_s, state.problem = board, time.monotonic(), ""
                if state.complete:
                    state.settled.set()
                    self._closed.wait(REFRESH_S)

    def _wanted(self, state: BoardState) -> bool:
        with self._lock:
            if self._state is state and time.monotonic() - self._looked_s > UNWATCHED_S:
                self._state = None
            return self._state is state and not self._closed.is_set()

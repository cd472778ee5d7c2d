"""A monitor's present state. It is `normal` only on fresh evidence."""

from contextlib import nullcontext
from datetime import UTC, datetime
from typing import Literal

from pydantic import BaseModel

from monitors.alert import Alert
from monitors.words import duration
from stream.basics import clock
from stream.config.deployment import Config
from stream.views.board import Board, LatestWindow, LiveHistory
from stream.views.board_reader import BoardReader
from stream.views.timeline import merged

State = Literal["firing", "unknown", "no_data", "stale", "behind", "warming_up", "normal"]
STALE_MS = 120_000  # a judge with events publishes every few seconds
BEHIND_MS = 300_000
WINDOWS = 2  # that give the flag rate: alone, a window that has just opened says little


class MonitorStatus(BaseModel):
    monitor: str
    topic: str
    state: State
    note: str  # why the figures may be out of date; empty when they are fresh
    open_incidents: list[Alert]  # the last alert of each
    updated: datetime | None = None
    warm_up: float = 0
    events_seen: int = 0
    flag_rate: float | None = None
    expected_flag_rate: float | None = None
    threshold: float | None = None

    @property
    def label(self) -> str:
        words = self.state.replace("_", " ")
        return f"{words} {int(self.warm_up * 100)}%" if self.state == "warming_up" else words

    @property
    def tone(self) -> str:
        if self.open_incidents:
            return self.open_incidents[0].severity
        return {"normal": "normal", "warming_up": "data"}.get(self.state, "muted")


def read_statuses(config: Config) -> list[MonitorStatus]:
    board = Board(config, keep=WINDOWS)
    with BoardReader(config, board, nullcontext()) as reader:
        reader.read_new()
        while reader.read_older():
            pass
    return [status_of(history, now_ms=clock.now_ms()) for history in board.monitors.values()]


def status_of(history: LiveHistory, *, now_ms: int, current: bool = True) -> MonitorStatus:
    """`current` says whether the topics have been read to their ends just now."""
    state, note = _state(history.latest, now_ms) if current else ("unknown", "")
    incidents = [incident.cause for incident in history.incidents.open()]
    status = MonitorStatus(
        monitor=history.config.name,
        topic=history.config.topic,
        state="firing" if incidents else state,
        note=note,
        open_incidents=incidents,
    )
    if latest := history.latest:
        point = merged(history.last(WINDOWS))
        status.updated = datetime.fromtimestamp(latest.published_ms / 1000, UTC)
        status.warm_up, status.events_seen = latest.window.warm_up, latest.window.events_seen
        status.flag_rate, status.expected_flag_rate = point.mean("flag_rate"), point.mean("expected")
        status.threshold = point.mean("threshold")
    return status


def _state(latest: LatestWindow | None, now_ms: int) -> tuple[State, str]:
    if latest is None:
        return "no_data", "No recent window: the topic is quiet, or no worker is judging it."
    if (age := now_ms - latest.published_ms) > STALE_MS:
        return "stale", f"Nothing new for {duration(age)}: the topic is quiet, or no worker is judging it."
    if (lag := latest.published_ms - (latest.window.end_ms or latest.published_ms)) > BEHIND_MS:
        return "behind", f"The latest events that were judged are {duration(lag)} old."
    return "warming_up" if latest.window.warm_up < 1 else "normal", ""

"""A monitor's present state. It is `normal` only on fresh evidence."""

from collections.abc import Sequence
from contextlib import nullcontext
from datetime import UTC, datetime
from itertools import groupby
from typing import Any, Literal, get_args

from msgspec.structs import asdict
from pydantic import BaseModel

from monitors.alert import Alert
from monitors.window import Sensitivity
from monitors.words import counted, duration
from stream.basics import clock
from stream.config.deployment import Config
from stream.views.board import Board, LatestWindow, LiveHistory
from stream.views.board_reader import BoardReader
from stream.views.incidents import to_ms
from stream.views.timeline import ChartPoint, merged
from stream.views.words import catchable

State = Literal["firing", "unknown", "no_data", "stale", "behind", "warming_up", "normal"]  # the worst first
Trouble = Literal["critical", "firing", "not-normal"]
STALE_MS = 120_000  # a judge with events publishes every few seconds
BEHIND_MS = 300_000
WINDOWS = 2  # that give the flag rate: alone, a window that has just opened says little
QUIET = "the topic is quiet, or no worker is judging it"


class MonitorStatus(BaseModel):
    monitor: str
    topic: str
    state: State
    note: str  # why the figures may be out of date or missing; empty when they are fresh
    open_incidents: list[Alert]  # the last alert of each
    updated: datetime | None = None
    warm_up: float = 0
    warm_up_events: int | None = None  # that it still needs
    warm_up_ms: int | None = None
    events_seen: int = 0
    flag_rate: float | None = None
    expected_flag_rate: float | None = None
    threshold: float | None = None
    thresholds: dict[str, float] = {}  # by model version, or under "" for a monitor with none
    sensitivity: dict[str, Any] | None = None  # the smallest change that would be caught
    accuracy: float | None = None  # over the latest actuals, as are precision, recall and confusion
    expected_accuracy: float | None = None
    estimated_accuracy: float | None = None
    precision: float | None = None  # of a binary model's class 1
    recall: float | None = None
    completeness: float | None = None
    confusion: dict[str, dict[str, int]] = {}  # by actual class, and then by predicted class

    @property
    def label(self) -> str:
        words = self.state.replace("_", " ")
        return f"{words} {int(self.warm_up * 100)}%" if self.state == "warming_up" else words

    @property
    def outlook(self) -> str:
        """What it can see, in a sentence."""
        if self.warm_up_events:
            time = f", which will take about {duration(self.warm_up_ms)}" if self.warm_up_ms else ""
            return f"Its warm-up needs {counted(self.warm_up_events, 'more event')}{time}."
        if self.sensitivity:
            return f"Smallest change that it would catch: {catchable(Sensitivity(**self.sensitivity))}."
        return ""

    @property
    def tone(self) -> str:
        if self.open_incidents:
            return self.open_incidents[0].severity
        return {"normal": "normal", "warming_up": "data"}.get(self.state, "unsure")

    def shows(self, trouble: Trouble) -> bool:
        return self.state != "normal" if trouble == "not-normal" else trouble in (self.state, self.tone)


def read_statuses(config: Config) -> list[MonitorStatus]:
    board = Board(config, keep=WINDOWS)
    with BoardReader(config, board, nullcontext()) as reader:
        reader.read_new()
        while reader.read_older():
            pass
    return [status_of(history, now_ms=clock.now_ms()) for history in board.monitors.values()]


def status_of(history: LiveHistory, *, now_ms: int, current: bool = True) -> MonitorStatus:
    """`current` says whether the topics have been read to their ends just now."""
    state, note = _state(history.latest, now_ms) if current else ("unknown", "Kafka cannot be read just now.")
    incidents = [incident.cause for incident in history.incidents.open()]
    status = MonitorStatus(
        monitor=history.config.name,
        topic=history.config.topic,
        state="firing" if incidents else state,
        note=note,
        open_incidents=incidents,
    )
    if latest := history.latest:
        status.updated = datetime.fromtimestamp(latest.published_ms / 1000, UTC)
        status.warm_up, status.events_seen = latest.window.warm_up, latest.window.events_seen
        status.warm_up_events, status.warm_up_ms = latest.window.warm_up_events, latest.window.warm_up_ms
        if sensitivity := latest.window.sensitivity:
            status.sensitivity = asdict(sensitivity)
    if status.warm_up == 1 and (points := _since_rebaseline(history)):
        point = merged(points)
        status.flag_rate, status.expected_flag_rate = point.mean("flag_rate"), point.mean("expected")
        status.threshold, status.thresholds = point.mean("threshold"), point.threshold_by_version()
        status.estimated_accuracy = point.mean("estimated_accuracy")
    elif status.state == "normal":
        status.note = "It has been rebaselined, so its flag rate is left out until the next window begins."
    if accuracy := history.accuracy:
        status = status.model_copy(update={**accuracy.shares(), "confusion": accuracy.confusion})
    return status


def trouble_first(statuses: Sequence[MonitorStatus]) -> list[MonitorStatus]:
    return sorted(
        statuses, key=lambda status: (get_args(State).index(status.state), status.tone != "critical")
    )


def in_words(statuses: Sequence[MonitorStatus]) -> list[tuple[str, str]]:
    """A tone and a phrase for each state that any monitor is in, such as `fraud firing` and `19 normal`."""
    phrases = []
    for state, grouped in groupby(trouble_first(statuses), lambda status: status.state):
        first, *others = grouped
        who = f"{len(others) + 1:,}" if others else first.monitor
        phrases.append((first.tone, f"{who} {state.replace('no_', 'with no ').replace('_', ' ')}"))
    return phrases


def _state(latest: LatestWindow | None, now_ms: int) -> tuple[State, str]:
    if latest is None:
        return "no_data", f"No recent window: {QUIET}."
    window, age = latest.window, now_ms - latest.published_ms
    if age > STALE_MS:
        return "stale", f"Nothing new for {duration(age)}: {QUIET}."
    if age < -STALE_MS:
        return "unknown", f"The latest window is dated {duration(-age)} ahead: check the clocks."
    if (lag := now_ms - (window.last_event_ms or window.end_ms or now_ms)) > BEHIND_MS:
        return "behind", f"The latest events that were judged are {duration(lag)} old."
    return "warming_up" if window.warm_up < 1 else "normal", ""


def _since_rebaseline(history: LiveHistory) -> list[ChartPoint]:
    """The latest windows, less any whose flags came from a reference that has been given up."""
    endings = (incident.resolution for incident in history.incidents.by_id.values())
    times = [to_ms(end.time) for end in endings if end and end.time and end.resolution == "rebaselined"]
    return [p for p in history.last(WINDOWS) if not p.timed or p.start >= max(times, default=p.start)]

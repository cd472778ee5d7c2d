"""The page that `replay --report` writes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby, zip_longest

import numpy as np

from monitors.alert import Alert
from monitors.events import Events
from monitors.window import Window
from monitors.words import place
from stream.config.monitor import MonitorConfig
from stream.views.charts import Chart
from stream.views.incidents import IncidentRecord, Incidents
from stream.views.pages import render
from stream.views.panel import POINTS, Panel
from stream.views.segments import SegmentIndex
from stream.views.timeline import ChartPoint, point_of, thinned

RECENT = 200  # the newest windows stay whole, so that a short incident's close-up is sharp
KEEP_RESOLVED = 500
WORST_EVENTS = 10


@dataclass(frozen=True)
class WorstEvent:
    score: float
    time: int  # NO_TIME is negative
    partition: int
    offset: int
    id: str
    predicted: str
    segment: str


class ReplayHistory:
    """One monitor's replay. Older windows merge as newer ones come, so its size has a limit."""

    def __init__(self, config: MonitorConfig) -> None:
        self.config = config
        self.warm_up = 0.0
        self.events_seen = 0
        self.worst: list[WorstEvent] = []
        self.incidents = Incidents(keep_resolved=KEEP_RESOLVED)
        self._index = SegmentIndex()
        self._points: list[ChartPoint] = []
        self._close_ups: dict[str, list[Chart]] = {}

    def add_window(self, window: Window) -> None:
        self.warm_up, self.events_seen = max(self.warm_up, window.warm_up), window.events_seen
        self._points.append(point_of(window, self._index, steps=self.config.window.steps))
        if len(self._points) > POINTS + 2 * RECENT:
            self._compact()

    def add_events(self, events: Events) -> None:
        bar = self.worst[-1].score if len(self.worst) == WORST_EVENTS else np.inf
        rows = np.flatnonzero(events.score < bar)
        rows = rows[np.argsort(events.score[rows], kind="stable")[:WORST_EVENTS]]
        found = [_worst_event(events, row) for row in rows.tolist()]
        self.worst = sorted(self.worst + found, key=lambda event: event.score)[:WORST_EVENTS]

    @property
    def tone(self) -> str:
        severities = {incident.cause.severity for incident in self.incidents.ranked()}
        if severities:
            return "critical" if "critical" in severities else "warning"
        return "normal" if self.warm_up == 1 else "muted"

    def panel(self) -> Panel:
        return Panel(self.config, self._points, self._index.names, self.incidents)

    def close_up(self, incident: IncidentRecord) -> list[Chart]:
        return self._close_ups.get(incident.cause.incident) or self.panel().close_up(incident)

    def _compact(self) -> None:
        older, recent = self._points[:-RECENT], self._points[-RECENT:]
        self._close_ups = {
            name: self.close_up(incident)
            for name, incident in self.incidents.by_id.items()
            if incident.span and incident.span[1] < recent[RECENT // 2].start
        }
        runs = groupby(older, lambda point: point.timed)
        self._points = [point for _, run in runs for point in thinned(list(run), POINTS)] + recent


def _worst_event(events: Events, row: int) -> WorstEvent:
    columns = events.predicted, events.segment, events.version
    predicted, segment, version = (labels.names[labels.codes[row]] if labels else "" for labels in columns)
    return WorstEvent(
        score=float(events.score[row]),
        time=int(events.time[row]),
        partition=int(events.partition[row]),
        offset=int(events.offset[row]),
        id="" if events.id is None else events.id[row].decode(errors="replace"),
        predicted=predicted,
        segment=place(segment, version),
    )


class ReplayReport:
    """Takes a replay's results as they come."""

    def __init__(self, monitors: Sequence[MonitorConfig], *, source: str, unit: str | None = None) -> None:
        """`unit` is what the offsets of a file count."""
        self._source, self._unit = source, unit
        self._histories = {monitor.name: ReplayHistory(monitor) for monitor in monitors}

    def add(
        self,
        monitor: str,
        *,
        events: Events | None = None,
        windows: Iterable[Window] = (),
        alerts: Iterable[Alert] = (),
        positions: Iterable[tuple[int, int]] = (),
    ) -> None:
        """The keywords are those of a `Verdict`."""
        history = self._histories[monitor]
        if events:
            history.add_events(events)
        for alert, position in zip_longest(alerts, positions):
            history.incidents.add(alert, position)
        for window in windows:
            history.add_window(window)

    def html(self, *, notes: Sequence[str] = ()) -> str:
        histories = self._histories.values()
        return render("replay.html", source=self._source, unit=self._unit, notes=notes, histories=histories)

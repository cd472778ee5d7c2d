"""The page that `replay --report` writes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, zip_longest
from typing import Literal

from monitors.alert import Alert
from monitors.events import Events
from monitors.window import Window
from monitors.words import counted
from stream.config.monitor import MonitorConfig
from stream.views.accuracy import AccuracyView
from stream.views.charts import Chart
from stream.views.incidents import IncidentRecord, Incidents
from stream.views.pages import render
from stream.views.panel import POINTS, Panel
from stream.views.segments import SegmentIndex
from stream.views.timeline import ChartPoint, point_of, thinned
from stream.views.worst_events import WorstEvents

RECENT = 200  # the newest windows stay whole, so that a short incident's close-up is sharp
FINEST_POINTS = 45_000  # to zoom into, shared by the monitors: a month of one monitor's minutes
KEEP_RESOLVED = 500
SHOWN, FEWEST_SHOWN = 60, 10  # incidents: the monitors share one allowance, which keeps the file small


@dataclass(frozen=True, kw_only=True)
class DrillResult:
    outcome: Literal["caught", "missed", "inconclusive"]
    result: str  # the outcome, with its figures
    injected: str  # what went in, and from when
    start: int  # a position among the monitor's events
    start_ms: int | None


@dataclass(frozen=True, kw_only=True)
class Conclusion:
    facts: Sequence[tuple[str, str]] = ()  # label and text
    warnings: Sequence[str] = ()
    failure: str | None = None
    drill: DrillResult | None = None


class ReplayHistory:
    """One monitor's replay. Older windows merge as newer ones come, so its size has a limit."""

    def __init__(self, config: MonitorConfig, finest_points: int) -> None:
        self.config = config
        self.last: Window | None = None
        self.warmed_up = False
        self.worst = WorstEvents(both_ends=config.score.kind == "value")
        self.incidents = Incidents(keep_resolved=KEEP_RESOLVED)
        self.conclusion = Conclusion()
        self._index = SegmentIndex()
        self._points: list[ChartPoint] = []
        self._finest: list[ChartPoint] = []
        self._finest_points = finest_points
        self._close_ups: dict[str, list[Chart]] = {}

    def add_window(self, window: Window) -> None:
        self.last, self.warmed_up = window, self.warmed_up or window.warm_up == 1
        self.incidents.follow(window)
        point = point_of(window, self._index, steps=self.config.window.steps, size=self.config.window.size)
        self._points.append(point)
        self._finest.append(point.light())
        if len(self._points) > POINTS + 2 * RECENT:
            self._compact()
        if len(self._finest) > self._finest_points:
            self._finest = _thinned_runs(self._finest, self._finest_points * 3 // 4)

    @property
    def outcome(self) -> tuple[str, str]:
        """A tone and a few words. Green is only for a real history that was judged and held nothing."""
        if self.conclusion.failure:
            return "critical", "failed"
        if drill := self.conclusion.drill:
            tones = {"caught": "data", "missed": "critical", "inconclusive": "warning"}
            return tones[drill.outcome], f"drill {drill.outcome}"
        if total := self.incidents.total:
            critical = any(incident.cause.severity == "critical" for incident in self.incidents.ranked())
            return "critical" if critical else "warning", counted(total, "incident")
        return ("normal", "no incidents") if self.warmed_up else ("unsure", "warm-up not finished")

    def gravest(self, limit: int) -> list[IncidentRecord]:
        """The critical incidents and then the latest, in the order in which they fired."""
        ranked = sorted(self.incidents.ranked(), key=lambda incident: incident.cause.severity != "critical")
        chosen = {incident.id for incident in ranked[:limit]}
        return [incident for incident in self.incidents.by_id.values() if incident.id in chosen]

    def panel(self) -> Panel:
        marker = None
        if drill := self.conclusion.drill:
            marker = drill.start if drill.start_ms is None else drill.start_ms, "drill starts"
        figures = self.last.accuracy if self.last else None
        accuracy = AccuracyView(figures, figures.total) if figures else None
        names = self._index.names
        return Panel(self.config, self._points, names, self.incidents, accuracy, self._finest, marker)

    def close_up(self, incident: IncidentRecord) -> list[Chart]:
        return self._close_ups.get(incident.id) or self.panel().close_up(incident)

    def _compact(self) -> None:
        older, recent = self._points[:-RECENT], self._points[-RECENT:]
        self._close_ups = {
            name: self.close_up(incident)
            for name, incident in self.incidents.by_id.items()
            if incident.span and incident.span[1] < recent[RECENT // 2].start
        }
        self._points = _thinned_runs(older, POINTS) + recent


def _thinned_runs(points: Sequence[ChartPoint], limit: int) -> list[ChartPoint]:
    runs = groupby(points, lambda point: point.timed)
    return [point for _, run in runs for point in thinned(list(run), limit)]


class ReplayReport:
    """Takes a replay's results as they come."""

    def __init__(self, monitors: Sequence[MonitorConfig], *, source: str, unit: str | None = None) -> None:
        """`unit` is what the offsets of a file count."""
        self._source, self._unit = source, unit
        finest = max(FINEST_POINTS // len(monitors), POINTS)
        self._histories = {monitor.name: ReplayHistory(monitor, finest) for monitor in monitors}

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
            history.worst.add(events)
        for alert, position in zip_longest(alerts, positions):
            history.incidents.add(alert, position)
        for window in windows:
            history.add_window(window)

    def conclude(
        self,
        monitor: str,
        *,
        facts: Sequence[tuple[str, str]] = (),
        warnings: Sequence[str] = (),
        failure: str | None = None,
        drill: DrillResult | None = None,
    ) -> None:
        conclusion = Conclusion(facts=facts, warnings=warnings, failure=failure, drill=drill)
        self._histories[monitor].conclusion = conclusion

    def html(
        self,
        *,
        warnings: Sequence[str] = (),
        explain: Callable[[list[IncidentRecord]], Mapping[str, Sequence[str]]] = lambda _: {},
        arguments: Sequence[str] = (),
    ) -> str:
        """`warnings` are about the whole input.

        `explain` gives sentences on the causes of the incidents that are shown, by their ids. `arguments` are
        what `driftwire explain INCIDENT` needs to repeat this replay.
        """
        histories = list(self._histories.values())
        limit = max(SHOWN // len(histories), FEWEST_SHOWN)
        shown = {history.config.name: history.gravest(limit) for history in histories}
        return render(
            "replay.html",
            source=self._source,
            unit=self._unit,
            warnings=warnings,
            histories=histories,
            drill=any(history.conclusion.drill for history in histories),
            limit=limit,
            shown=shown,
            causes=explain([incident for incidents in shown.values() for incident in incidents]),
            arguments=arguments or [self._source] * bool(self._unit),
        )

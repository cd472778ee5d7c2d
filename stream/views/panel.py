"""What a page shows of one monitor. The live page and the replay report both draw from here."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from stream.config.monitor import MonitorConfig
from stream.views.accuracy import AccuracyView
from stream.views.charts import Chart, against_reference
from stream.views.incidents import IncidentRecord, Incidents
from stream.views.over_time import COLOURS, OverTime
from stream.views.segments import SegmentFigures, figures_of
from stream.views.timeline import ChartPoint, in_sequence, merged, thinned

POINTS = 800  # in a monitor's charts
SMALL_POINTS = 100  # in a segment's or an incident's
FEWEST_POINTS, POINT_EVENTS = 40, 100  # slow traffic is drawn in fewer points, of about so many events
CLASS_POINTS, CLASS_EVENTS = 200, 1000
FINER = 8  # times as many points, at each level of zoom
LATEST_WINDOWS = 5  # that stand for the present
SCORE_KINDS = ("drift", "stuck", "flag_rate", "release")  # the incidents that show in the scores


@dataclass(frozen=True)
class SegmentRow:
    name: str
    column: int
    figures: SegmentFigures  # over all the points
    latest: SegmentFigures
    incidents: list[IncidentRecord]

    @property
    def firing(self) -> IncidentRecord | None:
        return next((incident for incident in self.incidents if not incident.resolution), None)


@dataclass
class Panel:
    config: MonitorConfig
    points: Sequence[ChartPoint]
    segment_names: Sequence[str]  # by column
    incidents: Incidents
    accuracy: AccuracyView | None = None
    finest: Sequence[ChartPoint] = ()  # the same span in finer steps, where `points` have been thinned
    marker: tuple[float, str] | None = None

    @property
    def scored(self) -> bool:
        """A monitor of classes alone has no scores, flags or threshold."""
        return self.config.score.kind != "none"

    @property
    def noun(self) -> str:
        return "value" if self.config.score.kind == "value" else "score"

    @cached_property
    def total(self) -> ChartPoint:
        return merged(self.points)

    @cached_property
    def latest(self) -> ChartPoint:
        return merged(self.points[-LATEST_WINDOWS:])

    @property
    def threshold_label(self) -> str:
        return "mean threshold" if self.config.segment_by else "threshold"

    def score_charts(self) -> list[Chart]:
        """Flags are the lowest scores only, so for values, which may stray either way, they come second."""
        draws = (OverTime.flag_rate, self._scores) if self.scored else ()
        charts = [_zoomable(draw, self._levels) for draw in draws]
        return charts[::-1] if self.noun == "value" else charts

    def classes(self) -> Chart | None:
        """It starts a level coarser, since it takes more events to tell several shares apart."""
        if not (names := self._class_names(self.incidents.ranked())):
            return None
        points, levels = self._levels[0].points, self._levels
        if len(coarser := thinned(points, _limit(points, CLASS_POINTS, CLASS_EVENTS))) < len(points):
            levels = [OverTime(coarser, self.incidents.ranked(), self.marker), *levels]
        return _zoomable(lambda level: level.classes(names), levels)

    def volume(self) -> Chart | None:
        """With no times every window holds as many events, so only invalid ones are worth a chart."""
        telling = self.total.timed or self.total.count("invalid")
        return _zoomable(OverTime.volume, self._levels) if telling else None

    def accuracy_charts(self) -> list[Chart]:
        return (
            self.accuracy.charts(self._drawable, self.incidents.ranked(), self.marker)
            if self.accuracy
            else []
        )

    def histograms(self, point: ChartPoint, label: str, colour: str = "data") -> list[Chart]:
        """The point's scores against the reference: for each model version, against its own."""
        whose = "All segments' " if self.config.segment_by else ""
        title, thresholds = f"{whose}{self.noun} distribution".capitalize(), point.threshold_by_version()
        charts = (
            against_reference(
                histogram,
                title=f"{title} of {version}" if version else title,
                noun=self.noun,
                label=label,
                colour=colour,
                threshold=None if self.config.segment_by else thresholds.get(version),
            )
            for version, histogram in point.histograms.items()
        )
        return [chart for chart in charts if chart and self.scored]

    @cached_property
    def segments(self) -> list[SegmentRow]:
        """The worst first: those that are firing, those that have fired, then by flag rate."""
        incidents = defaultdict(list)
        for incident in self.incidents.ranked():
            for column in self._columns[incident.segment]:
                incidents[column].append(incident)
        total, latest = self.total.segments, self.latest.segments
        rows = [
            SegmentRow(name, at, figures_of(total, at), figures_of(latest, at), incidents[at])
            for at, name in enumerate(self.segment_names)
            if name
        ]
        return sorted(rows, key=lambda row: (not row.firing, not row.incidents, -row.figures.least_flag_rate))

    def matching(self, text: str) -> list[SegmentRow]:
        return [row for row in self.segments if text.strip().casefold() in row.name.casefold()]

    def segment_charts(self, row: SegmentRow) -> list[Chart]:
        return self._segment(OverTime(self._coarse, row.incidents), row.column)

    def close_up(self, incident: IncidentRecord) -> list[Chart]:
        """The time around an incident, and its scores against the reference."""
        if not incident.span or not self.points:
            return []
        if incident.cause.kind in ("accuracy", "actuals"):
            return self.accuracy.charts(self._drawable, [incident]) if self.accuracy else []
        (start, end), last = incident.span, self._drawable[-1]
        during = [point for point in self._drawable if point.end > start and point.start <= end]
        margin = max((min(end, last.end) - start) / 2, 10 * last.size)
        around = [p for p in self._drawable if p.end > start - margin and p.start < end + margin]
        if not around:
            return []
        over_time = OverTime(thinned(around, _limit(around, SMALL_POINTS)), [incident], self.marker)
        names, kind = self._class_names([incident]), incident.cause.kind
        classes = (
            [over_time.classes(names)] if names and (kind == "class_mix" or incident.overall.classes) else []
        )
        if kind not in SCORE_KINDS or not during or not self.scored:
            return classes or [over_time.volume()]
        within = merged([p for p in during if start <= p.start and p.end <= end] or during)
        histograms = self.histograms(within, "incident", incident.cause.severity)
        return [*self._trouble(over_time, incident), *histograms, *classes]

    def _trouble(self, over_time: OverTime, incident: IncidentRecord) -> list[Chart]:
        """The charts in which an incident of the scores shows best."""
        cause = incident.cause
        if cause.segment and (columns := self._columns[incident.segment]):
            return self._segment(over_time, columns[-1])
        flags_show_it = cause.kind == "flag_rate" or (cause.direction == "low" and self.noun == "score")
        return [over_time.flag_rate() if flags_show_it else self._scores(over_time)]

    def _scores(self, over_time: OverTime) -> Chart:
        versions = self.total.thresholds.names[-len(COLOURS) :]
        return over_time.scores(f"{self.noun}s".capitalize(), self.threshold_label, versions)

    def _segment(self, over_time: OverTime, column: int) -> list[Chart]:
        if not self.scored:
            return [over_time.segment_share(column)]
        return over_time.segment(column, f"{self.noun}s".capitalize())

    def _class_names(self, incidents: Sequence[IncidentRecord]) -> list[str]:
        """Those that incidents name, then the commonest. Of two classes, the rarer tells all."""
        mix = self.total.classes
        commonest = sorted(mix.names, key=lambda name: (-mix.get(name, 1), -mix.get(name, 0)))
        if len(commonest) == 2:
            return commonest[1:]
        alerts = [incident.overall for incident in incidents if incident.cause.kind != "accuracy"]
        named = [part.name for alert in alerts for part in alert.classes]
        return [name for name in dict.fromkeys(named + commonest) if name in mix.names][: len(COLOURS)]

    @cached_property
    def _levels(self) -> list[OverTime]:
        """The whole span, in ever finer steps."""
        finest, limits = in_sequence(self.finest) or self._drawable, [_limit(self.points, POINTS)]
        while limits[-1] < len(finest):
            limits.append(limits[-1] * FINER)
        by_length = {len(level): level for level in (thinned(finest, limit) for limit in limits)}
        return [OverTime(level, self.incidents.ranked(), self.marker) for level in by_length.values()]

    @cached_property
    def _columns(self) -> dict[str, list[int]]:
        """By an incident's segment. One that names no version is about all of its segment's."""
        columns = defaultdict(list)
        for column, name in enumerate(self.segment_names):
            for key in {name, name.rpartition(", version ")[0]} - {""}:
                columns[key].append(column)
        return columns

    @cached_property
    def _drawable(self) -> list[ChartPoint]:
        return in_sequence(self.points)

    @cached_property
    def _coarse(self) -> list[ChartPoint]:
        return thinned(self._drawable, _limit(self.points, SMALL_POINTS))


def _zoomable(draw: Callable[[OverTime], Chart], levels: Sequence[OverTime]) -> Chart:
    whole, *finer = map(draw, levels)
    return whole.with_finer(finer)


def _limit(points: Sequence[ChartPoint], most: int, point_events: int = POINT_EVENTS) -> int:
    events = sum(point.count("events") + point.count("invalid") for point in points)
    return min(max(events // point_events, FEWEST_POINTS), most)

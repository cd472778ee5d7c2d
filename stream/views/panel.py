"""What a page shows of one monitor. The live page and the replay report both draw from here."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from stream.config.monitor import MonitorConfig
from stream.views.charts import Chart, OverTime, against_reference
from stream.views.incidents import IncidentRecord, Incidents
from stream.views.segments import SegmentFigures, figures_of
from stream.views.timeline import ChartPoint, merged, thinned

POINTS = 800  # in a monitor's charts
SMALL_POINTS = 100  # in a segment's or an incident's
SCORE_KINDS = ("drift", "stuck", "flag_rate", "release")  # the incidents that show in the scores


@dataclass(frozen=True)
class SegmentRow:
    name: str
    column: int
    figures: SegmentFigures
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

    @cached_property
    def total(self) -> ChartPoint:
        return merged(self.points)

    @cached_property
    def over_time(self) -> OverTime:
        return OverTime(thinned(self._drawable, POINTS), self.incidents.ranked())

    @cached_property
    def segments(self) -> list[SegmentRow]:
        """The worst first: those that are firing, those that have fired, then by flag rate."""
        incidents = defaultdict(list)
        for incident in self.incidents.ranked():
            for column in self._columns[incident.segment]:
                incidents[column].append(incident)
        rows = [
            SegmentRow(name, column, figures_of(self.total.segments, column), incidents[column])
            for column, name in enumerate(self.segment_names)
            if name
        ]
        return sorted(rows, key=lambda row: (not row.firing, not row.incidents, -row.figures.least_flag_rate))

    def matching(self, text: str) -> list[SegmentRow]:
        return [row for row in self.segments if text.strip().casefold() in row.name.casefold()]

    def segment_charts(self, row: SegmentRow) -> list[Chart]:
        return OverTime(self._coarse, row.incidents).segment(row.column)

    def histogram(self, label: str, *, last: int = 0) -> Chart | None:
        """The scores of the last few points, or of all, against the reference."""
        point = merged(self.points[-last:])
        return against_reference(
            point.histogram,
            title="Score distribution",
            label=label,
            colour="data",
            threshold=point.mean("threshold"),
        )

    def close_up(self, incident: IncidentRecord) -> list[Chart]:
        """The time around an incident, and its scores against the reference."""
        if not incident.span or not self.points:
            return []
        start, end = incident.span
        during = [point for point in self._drawable if point.end > start and point.start <= end]
        margin = max((min(end, self.points[-1].end) - start) / 2, 10 * self.points[-1].size)
        around = [p for p in self._drawable if p.end > start - margin and p.start < end + margin]
        if not around:
            return []
        charts = OverTime(thinned(around, SMALL_POINTS), [incident])
        if incident.cause.kind not in SCORE_KINDS or not during:
            return [charts.volume()]
        histogram = against_reference(
            merged([p for p in during if start <= p.start and p.end <= end] or during).histogram,
            title="All segments' scores" if incident.cause.segment else "Score distribution",
            label="incident",
            colour=incident.cause.severity,
            threshold=None if incident.cause.segment else incident.cause.threshold,
        )
        columns = self._columns[incident.segment] if incident.cause.segment else []
        over_time = charts.segment(columns[-1]) if columns else [charts.flag_rate()]
        return [*over_time, histogram] if histogram else over_time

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
        """Windows from before the first event with a time have no place on a time axis."""
        return [point for point in self.points if point.timed == self.points[-1].timed]

    @cached_property
    def _coarse(self) -> list[ChartPoint]:
        return thinned(self._drawable, SMALL_POINTS)

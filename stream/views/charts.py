"""What each chart shows, as the plain data that assets/charts.js draws."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import median
from typing import Literal

import numpy as np

from monitors.words import duration
from stream.views.incidents import IncidentRecord
from stream.views.segments import EMPTY, figures_of
from stream.views.timeline import ChartPoint, Histogram

Values = Sequence[float | None]
Unit = Literal["time", "number", "count", "percent"]


@dataclass(frozen=True)
class Series:
    label: str
    look: Literal["line", "dashed", "area", "band", "dot"]
    colour: str  # a variable of the stylesheet
    values: Values
    upper: Values = ()  # of a band


@dataclass(frozen=True, kw_only=True)
class Chart:
    title: str
    x: Sequence[float]
    x_unit: Unit = "number"
    x_label: str = ""
    y_unit: Unit = "number"
    stepped: bool = True  # each value holds until the next x
    series: Sequence[Series]
    shades: Sequence[tuple[float, float, str]] = ()  # from, to and severity
    threshold: float | None = None  # a position on x
    ceiling: float | None = None  # the most that y makes room for


def rounded(values: Iterable[float | None]) -> list[float | None]:
    """Five digits are more than a chart can show, and keep a page small."""
    return [float(f"{v:.5g}") if v is not None and math.isfinite(v) else None for v in values]


class OverTime:
    """The charts of a run of points, with incidents shaded. Lines break where no window was published."""

    def __init__(self, points: Sequence[ChartPoint], incidents: Iterable[IncidentRecord]) -> None:
        self._last = points[-1]
        self._x: list[float] = []
        self._points: list[ChartPoint | None] = []
        for point, following in zip(points, [*points[1:], None], strict=True):
            self._x.append(point.start)
            self._points.append(point)
            if following is None or following.start - point.end >= point.step:
                self._x += [point.end, point.end]
                self._points += [point, None]
        first = points[0].start
        spans = [(*span, incident.cause.severity) for incident in incidents if (span := incident.span)]
        self._shades = sorted({(max(start, first), end, tone) for start, end, tone in spans if end >= first})

    def flag_rate(self) -> Chart:
        label = "expected" if self._last.step == self._last.size else "expected of one window"
        rates, highs = self._rates("flag_rate"), self._rates("high")
        band = Series(label, "band", "normal", self._rates("low"), highs)
        chart = self._chart("Flag rate", "percent", band, Series("flagged", "line", "data", rates))
        # The band of one nearly empty window would flatten all the rest.
        usual = median([high for high in highs if high] or [0])
        return replace(chart, ceiling=max([1.5 * usual, *filter(None, rates)]) or None)

    def scores(self) -> Chart:
        return self._chart(
            "Scores",
            "number",
            Series("5 to 95%", "band", "data-faint", self._means("p5"), self._means("p95")),
            Series("25 to 75%", "band", "data", self._means("p25"), self._means("p75")),
            Series("median", "line", "data", self._means("p50")),
            Series("threshold", "dashed", "ink", self._means("threshold")),
        )

    def volume(self) -> Chart:
        series = [Series("scored", "area", "data", self._counts("events"))]
        if any(invalid := self._counts("invalid")):
            series.append(Series("invalid", "area", "critical", invalid))
        title = f"Events per {duration(self._last.step)}" if self._last.timed else "Events"
        return self._chart(title, "count", *series)

    def segment(self, column: int) -> list[Chart]:
        figures = [figures_of(p.segments if p else EMPTY, column) for p in self._points]
        return [
            self._chart(
                "Flag rate",
                "percent",
                Series("this segment", "line", "data", rounded(t.flag_rate for t in figures)),
                Series("whole monitor", "dashed", "muted", self._rates("flag_rate")),
            ),
            self._chart(
                "Scores",
                "number",
                Series("mean", "line", "data", rounded(t.mean_score for t in figures)),
                Series("threshold", "dashed", "ink", rounded(t.threshold for t in figures)),
            ),
        ]

    def _means(self, name: str) -> Values:
        return rounded(point.mean(name) if point else None for point in self._points)

    def _rates(self, name: str) -> Values:
        """Without the point in which the warm-up ended, if it judged only a handful of its events."""
        telling = (
            p if p and p.count("judged") >= min(30, p.count("events") / 2) else None for p in self._points
        )
        return rounded(point.mean(name) if point else None for point in telling)

    def _counts(self, name: str) -> Values:
        return [point.count(name) if point else None for point in self._points]

    def _chart(self, title: str, unit: Unit, *series: Series) -> Chart:
        timed = self._last.timed
        return Chart(
            title=title,
            x=self._x,
            x_unit="time" if timed else "count",
            x_label="" if timed else "event",
            y_unit=unit,
            series=series,
            shades=self._shades,
        )


def against_reference(
    histogram: Histogram, *, title: str, label: str, colour: str, threshold: float | None
) -> Chart | None:
    """Each bin's share of the scores and of the reference. The open-ended bins get an average width."""
    edges, total = histogram.edges, histogram.counts.sum()
    if len(edges) < 2 or not total:
        return None
    width = (edges[-1] - edges[0]) / (len(edges) - 1)
    shares = {
        "reference": ("muted", np.array(histogram.reference)),
        label: (colour, histogram.counts / total),
    }
    return Chart(
        title=title,
        x=[edges[0] - width, *edges, edges[-1] + width],
        x_label="score",
        y_unit="percent",
        series=[Series(name, "area", c, rounded([*s, s[-1]])) for name, (c, s) in shares.items() if len(s)],
        threshold=threshold,
    )

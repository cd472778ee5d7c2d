"""The charts of a run of points."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import cycle
from statistics import median
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitors.windowing.band import expected_band
from monitors.windowing.classes import MOST_CLASSES
from monitors.words import duration
from stream.views.charts import Chart, Series, Unit, Values, rounded
from stream.views.incidents import IncidentRecord
from stream.views.segments import figures_of
from stream.views.timeline import ChartPoint, counts_in, means_in, ratio

COLOURS = ("data", "second", "third", "fourth", "fifth")
RATE_UNITS = (("second", 1000), ("minute", 60_000), ("hour", 3_600_000), ("day", 86_400_000))
FEW = 30  # events, whose rate is mostly chance
RATE_DIGITS = 3


class Axis:
    """Time, or the count of events, as a run of spans with incidents shaded. Lines break between spans."""

    def __init__(
        self,
        spans: Sequence[tuple[int, int]],
        steps: Sequence[int],
        timed: bool,
        incidents: Iterable[IncidentRecord],
        marker: tuple[float, str] | None,
    ) -> None:
        self._timed, self._marker = timed, marker
        self._x: list[float] = []
        self._rows: list[int] = []  # the span at each x, or one past the last where a line breaks
        for row, ((start, end), following) in enumerate(zip(spans, [*spans[1:], None], strict=True)):
            self._x.append(start)
            self._rows.append(row)
            if following is None or following[0] > end:
                self._x += [end, end]
                self._rows += [row, len(spans)]
        first = spans[0][0]
        shades = [(*span, incident.cause.severity) for incident in incidents if (span := incident.span)]
        self._shades = sorted({(max(start, first), end, tone) for start, end, tone in shades if end >= first})
        extremes = sorted({min(steps), max(steps)})
        self._step = " to ".join(map(duration, extremes)) if timed else f"{extremes[-1]:,} events"

    def drawn(self, values: Any, digits: int = 5) -> Values:
        """From one value for each span to one for each x."""
        return rounded(np.append(np.array(values, np.float64), np.nan)[self._rows], digits)

    def chart(self, title: str, unit: Unit, *series: Series, from_zero: bool = True) -> Chart:
        return Chart(
            title=title,
            x=self._x,
            x_unit="time" if self._timed else "count",
            x_label="" if self._timed else "event",
            y_unit=unit,
            from_zero=from_zero,
            step=self._step,
            series=series,
            shades=self._shades,
            marker=self._marker,
        )


class OverTime:
    def __init__(
        self,
        points: Sequence[ChartPoint],
        incidents: Iterable[IncidentRecord],
        marker: tuple[float, str] | None = None,
    ) -> None:
        spans, steps = [(point.start, point.end) for point in points], [point.step for point in points]
        axis = Axis(spans, steps, points[-1].timed, incidents, marker)
        self._drawn, self._chart = axis.drawn, axis.chart
        self.points, self._sums = points, np.array([point.sums for point in points])

    def flag_rate(self) -> Chart:
        rates, lows, highs = map(self._rates, (self._mean("flag_rate"), *self._band()))
        band = Series("expected", "band", "normal", lows, highs)
        chart = self._chart("Flag rate", "percent", band, Series("flagged", "line", "data", rates))
        # The band of one nearly empty window would flatten all the rest.
        usual = median([high for high in highs if high] or [0])
        return replace(chart, ceiling=max([1.5 * usual, *filter(None, rates)]) or None)

    def scores(self, title: str, threshold: str, versions: Sequence[str]) -> Chart:
        """`threshold` is that line's label. Each of the versions has its own."""
        p5, p25, p50, p75, p95 = (self._drawn(self._mean(f"p{level}"), 4) for level in (5, 25, 50, 75, 95))
        thresholds = [
            Series(f"{threshold} of {version}", "dashed", colour, self._drawn(self._threshold(version)))
            for version, colour in zip(versions, cycle(("ink", *COLOURS[1:])))
        ]
        return self._chart(
            title,
            "number",
            Series("5 to 95%", "band", "data-faint", p5, p95),
            Series("25 to 75%", "band", "data", p25, p75),
            Series("median", "line", "data", p50),
            *thresholds or [Series(threshold, "dashed", "ink", self._drawn(self._mean("threshold")))],
        )

    def classes(self, names: Sequence[str]) -> Chart:
        series = []
        for name, colour in zip(names, COLOURS, strict=False):
            events, usual, out_of = (
                np.array([point.classes.get(name, column) for point in self.points]) for column in range(3)
            )
            listed = np.array(
                [
                    name in point.classes.names or len(point.classes.names) < MOST_CLASSES
                    for point in self.points
                ]
            )
            shares = ratio(events, self._count("classified") * listed), ratio(usual, out_of)
            series.append(Series(name, "paired", colour, *(self._drawn(s, RATE_DIGITS) for s in shares)))
        probabilities = self._mean("probability"), self._mean("usual_probability")
        if np.isfinite(probabilities[0]).any():
            lines = (self._drawn(each, RATE_DIGITS) for each in probabilities)
            series.append(Series("mean probability", "paired", COLOURS[len(series) % len(COLOURS)], *lines))
        return self._chart("Class mix", "percent", *series)

    def volume(self) -> Chart:
        """A rate, so that it means the same at any step."""
        title, lengths = "Events", np.ones(len(self.points))
        if self.points[-1].timed:
            unit, lengths = self._lengths()
            title = f"Events per {unit}"
        series = [Series("valid", "area", "data", self._drawn(self._count("events") / lengths, RATE_DIGITS))]
        if (invalid := self._count("invalid")).any():
            series.append(Series("invalid", "area", "critical", self._drawn(invalid / lengths, RATE_DIGITS)))
        return self._chart(title, "count", *series)

    def segment(self, column: int, title: str) -> list[Chart]:
        figures = [figures_of(point.segments, column) for point in self.points]
        return [
            self._chart(
                "Flag rate",
                "percent",
                Series("this segment", "line", "data", self._drawn([f.flag_rate for f in figures])),
                Series("whole monitor", "dashed", "muted", self._rates(self._mean("flag_rate"))),
            ),
            self._chart(
                title,
                "number",
                Series("mean", "line", "data", self._drawn([f.mean_score for f in figures])),
                Series("threshold", "dashed", "ink", self._drawn([f.threshold for f in figures])),
            ),
        ]

    def segment_share(self, column: int) -> Chart:
        events = np.array([figures_of(point.segments, column).events for point in self.points])
        shares = self._drawn(ratio(events, self._count("events")), RATE_DIGITS)
        return self._chart("Share of the events", "percent", Series("this segment", "area", "data", shares))

    def _band(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """That of the step which is drawn. Several windows together stray less than each alone."""
        lows, highs = self._mean("low"), self._mean("high")
        known = self._mean("expected"), self._count("independent"), self._mean("reference_events")
        for row, (point, *figures) in enumerate(zip(self.points, *known, strict=True)):
            if point.step > point.size and all(figure > 0 for figure in figures):
                lows[row], highs[row] = expected_band(*figures)
        return lows, highs

    def _lengths(self) -> tuple[str, NDArray[Any]]:
        """The shortest unit of time that usually holds an event, and each point's length in that unit."""
        ms = np.array([point.end - point.start for point in self.points], np.float64)
        events = self._count("events") + self._count("invalid")
        per_ms = events.sum() / (self.points[-1].end - self.points[0].start)
        unit, size = next((unit for unit in RATE_UNITS if per_ms * unit[1] >= 1), RATE_UNITS[-1])
        if events[-1] < FEW and ms[-1] < self.points[-1].step / 2:  # a window that has just opened
            ms[-1] = np.nan
        return unit, ms / size

    def _threshold(self, version: str) -> NDArray[Any]:
        judged, sums = (np.array([p.thresholds.get(version, at) for p in self.points]) for at in (0, 1))
        return ratio(sums, judged)

    def _mean(self, name: str) -> NDArray[Any]:
        return means_in(self._sums, name)

    def _count(self, name: str) -> NDArray[Any]:
        return counts_in(self._sums, name)

    def _rates(self, rates: NDArray[Any]) -> Values:
        """Without the point in which the warm-up ended, if it judged only a handful of its events."""
        telling = self._count("judged") >= np.minimum(FEW, self._count("events") / 2)
        return self._drawn(np.where(telling, rates, np.nan), RATE_DIGITS)

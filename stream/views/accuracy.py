"""What the pages, `status` and the metrics show of a model's measured accuracy."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from monitors.actuals.figures import AccuracyFigures, ClassFigures, IncidentCost, Measured, Period
from stream.views.charts import Chart, Series, rounded
from stream.views.incidents import IncidentRecord
from stream.views.over_time import Axis
from stream.views.timeline import ChartPoint, ratio

OTHERS = "(others)"


@dataclass(frozen=True)
class AccuracyView:
    figures: AccuracyFigures
    measured: Measured  # the recent actuals or all, whichever the headline is about

    @property
    def positive(self) -> ClassFigures | None:
        """A binary model's class 1."""
        return next((each for each in self.measured.classes if each.name == self.figures.positive), None)

    @property
    def confusion(self) -> dict[str, dict[str, int]]:
        """Counts by actual class, and then by predicted class."""
        names = [*(each.name for each in self.measured.classes), OTHERS]
        rows = zip(names, self.measured.confusion, strict=False)
        return {actual: dict(zip(names, row, strict=False)) for actual, row in rows}

    @property
    def completeness(self) -> float | None:
        """The share of the predictions that have an actual so far."""
        sizes = [period.end - period.start for period in self.figures.periods]
        shares = [period.completeness for period in self.figures.periods]
        return float(np.average(shares, weights=sizes)) if any(sizes) else None

    def shares(self) -> dict[str, float | None]:
        """The headline figures, as `status` and the metrics name them."""
        positive = self.positive
        shares = {
            "accuracy": self.measured.accuracy,
            "expected_accuracy": self.figures.expected,
            "precision": positive.precision if positive else None,
            "recall": positive.recall if positive else None,
        }
        values = {name: share.value if share else None for name, share in shares.items()}
        return values | {"completeness": self.completeness}

    def cost_of(self, incident: IncidentRecord) -> IncidentCost | None:
        costs = (cost for cost in self.figures.incidents if cost.incident == incident.id and cost.during)
        return next(costs, None)

    def charts(
        self,
        points: Sequence[ChartPoint],
        incidents: Sequence[IncidentRecord],
        marker: tuple[float, str] | None = None,
    ) -> list[Chart]:
        """Accuracy and completeness by the time of the prediction. `points` give the estimate."""
        timed = points[-1].timed
        periods = [period for period in self.figures.periods if (period.start_ms is not None) == timed]
        if not periods:
            return []
        spans = [_span(period) for period in periods]
        axis = Axis(spans, [end - start for start, end in spans], timed, incidents, marker)
        value, low, high = (
            axis.drawn([getattr(period.accuracy, name, None) for period in periods], 3)
            for name in ("value", "low", "high")
        )
        series = [
            Series("95% interval", "band", "data", low, high),
            Series("measured", "line", "data", value),
        ]
        if any(estimates := axis.drawn(_estimates(points, spans), 3)):
            series.append(Series("estimate from scores", "line", "second", estimates))
        if expected := self.figures.expected:
            series.append(Series("expected", "dashed", "ink", rounded([expected.value] * len(value), 3)))
        complete = axis.drawn([period.completeness for period in periods], 3)
        return [
            axis.chart("Accuracy", "percent", *series, from_zero=False),
            axis.chart("Predictions with an actual", "percent", Series("so far", "area", "data", complete)),
        ]


def _span(period: Period) -> tuple[int, int]:
    if period.start_ms is None or period.end_ms is None:
        return period.start, period.end
    return period.start_ms, period.end_ms


def _estimates(points: Sequence[ChartPoint], spans: Sequence[tuple[int, int]]) -> Sequence[float]:
    """The mean in each span. A point that lies across two is shared between them."""
    estimates = np.array([point.mean("estimated_accuracy") for point in points], np.float64)
    weights = np.array([point.count("events") for point in points]) * np.isfinite(estimates)
    edges = [edge for point in points for edge in (point.start, point.end)]
    sums, totals = (
        np.diff(np.interp(spans, edges, np.append(0, each.cumsum()).repeat(2)[1:-1])).ravel()
        for each in (np.nan_to_num(estimates) * weights, weights)
    )
    return list(ratio(sums, totals))

"""The page that `calibrate --report` writes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitors.scoring.alignment import alignment_likelihood
from monitors.scoring.settings import AlignmentScore
from stream.views.charts import Chart, Series, rounded
from stream.views.pages import render

BINS = 60
CURVE_POINTS = 400


@dataclass(frozen=True, kw_only=True)
class PrecisionRecall:
    """Precision against recall at every cut, in any order, and the chosen point."""

    recall: NDArray[Any]
    precision: NDArray[Any]
    chosen_recall: float
    chosen_precision: float


@dataclass(frozen=True, kw_only=True)
class ReportTable:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    chosen: int | None = None  # the row to mark


@dataclass(frozen=True, kw_only=True)
class CalibrationReport:
    source: str  # where the data came from
    score: str  # the chosen score's name
    threshold: float  # lower scores are flagged
    normal: NDArray[Any]  # the scores of the normal events
    outliers: NDArray[Any] | None = None
    curve: PrecisionRecall | None = None
    likelihood: AlignmentScore | None = None
    figures: Mapping[str, str] = field(default_factory=dict)  # the headline figures, by label
    tables: Sequence[ReportTable] = ()
    notes: Sequence[str] = ()  # how the threshold was chosen and measured
    warnings: Sequence[str] = ()
    config: str = ""  # the lines to paste

    def html(self) -> str:
        scores = self.normal if self.outliers is None else np.concatenate([self.normal, self.outliers])
        # A few wild scores would squeeze the rest into one bin.
        low, high = np.quantile(scores, [0.001, 0.999]).tolist()
        low, high = min(low, self.threshold), max(high, self.threshold)
        high = max(high, low + 1e-3 * (abs(low) or 1))  # all scores may be the same
        charts = [self._histograms(low, high)]
        if self.curve:
            charts.append(_precision_recall(self.curve))
        if self.likelihood and self.likelihood.tau is not None:
            charts.append(
                _likelihood(self.likelihood, self.likelihood.tau, np.linspace(low, high, CURVE_POINTS))
            )
        return render("calibration.html", report=self, charts=charts)

    def _histograms(self, low: float, high: float) -> Chart:
        edges = np.linspace(low, high, BINS + 1)
        series = []
        for label, colour, scores in ("normal", "data", self.normal), ("outliers", "critical", self.outliers):
            if scores is not None and len(scores):
                shares = np.histogram(np.clip(scores.astype(float), low, high), edges)[0] / len(scores)
                series.append(Series(label, "area", colour, rounded([*shares, shares[-1]])))
        return Chart(
            title="Score distribution",
            x=edges.tolist(),
            x_label="score",
            y_unit="percent",
            series=series,
            marker=(self.threshold, "threshold"),
        )


def _precision_recall(curve: PrecisionRecall) -> Chart:
    order = np.lexsort((-curve.precision, curve.recall))
    rows = order[np.unique(np.linspace(0, len(order) - 1, CURVE_POINTS).astype(int))]
    chosen = curve.chosen_recall, curve.chosen_precision
    points = [*zip(curve.recall[rows].tolist(), curve.precision[rows].tolist(), strict=True), chosen]
    points.sort(key=lambda point: (point[0], -point[1]))
    return Chart(
        title="Precision against recall",
        x=[recall for recall, _ in points],
        x_unit="percent",
        x_label="recall",
        y_unit="percent",
        stepped=False,
        series=[
            Series("precision", "line", "data", rounded([None if p is chosen else p[1] for p in points])),
            Series("chosen", "dot", "critical", rounded([p[1] if p is chosen else None for p in points])),
        ],
    )


def _likelihood(score: AlignmentScore, tau: float, alignments: NDArray[Any]) -> Chart:
    likelihoods = alignment_likelihood(alignments, tau=tau, k=score.k)
    return Chart(
        title="Outlier likelihood",
        x=alignments.tolist(),
        x_label="alignment",
        y_unit="percent",
        stepped=False,
        series=[
            Series("likelihood", "line", "data", rounded(likelihoods)),
            Series("epsilon", "dashed", "critical", [score.epsilon] * len(alignments)),
        ],
        marker=None if score.cut is None else (score.cut, "threshold"),
    )

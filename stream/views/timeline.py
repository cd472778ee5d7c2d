"""A monitor's windows as points to draw. A point holds sums only, so that two merge by adding."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, count, groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitors.window import QUANTILES, Window
from stream.views.segments import SegmentIndex, add_tables

COUNTS = ("events", "judged", "invalid", "late")
MEANS = ("flag_rate", "expected", "low", "high", "threshold", *(f"p{q * 100:.0f}" for q in QUANTILES))
# Windows to a point. Each divides the next, and with windows of 1m they give 1h, 4h, 12h and 1d.
STEPS = (1, 2, 4, 12, 60, 120, 240, 720, 1440)


@dataclass(frozen=True, slots=True)
class Histogram:
    edges: list[float]
    reference: list[float]
    counts: NDArray[Any]


@dataclass(frozen=True, slots=True)
class ChartPoint:
    """One window, or several. Positions are in UTC ms where `timed`, and otherwise in events."""

    timed: bool
    start: int
    end: int
    size: int  # of one window, or of the step by which it slides
    step: int  # of this point, had every window in it held events
    counts: NDArray[Any]  # at COUNTS
    sums: NDArray[Any]  # at MEANS, each times its weight
    weights: NDArray[Any]
    histogram: Histogram
    segments: NDArray[Any]  # a table of `SegmentIndex`

    def count(self, name: str) -> int:
        return round(float(self.counts[COUNTS.index(name)]))

    def mean(self, name: str) -> float | None:
        at = MEANS.index(name)
        return float(self.sums[at] / self.weights[at]) if self.weights[at] else None


def point_of(window: Window, index: SegmentIndex, *, steps: int = 1) -> ChartPoint:
    """An event is in `steps` sliding windows, so each stands for its last step and its share of events."""
    if window.start_ms is None or window.end_ms is None:
        start, end, steps = window.events_seen - window.count - window.invalid, window.events_seen, 1
    else:
        start, end = window.end_ms - (window.end_ms - window.start_ms) // steps, window.end_ms
    rates = [window.flag_rate, window.expected_flag_rate, *(window.expected_band or (None, None))]
    means = np.array([*rates, window.threshold, *(window.quantiles or [np.nan] * len(QUANTILES))], np.float64)
    weights = np.array([window.judged] * 5 + [window.count] * len(QUANTILES)) * np.isfinite(means)
    return ChartPoint(
        timed=window.start_ms is not None,
        start=start,
        end=end,
        size=max(end - start, 1),
        step=max(end - start, 1),
        counts=np.array([window.count, window.judged, window.invalid, window.late]) / steps,
        sums=np.where(weights, means, 0) * weights,
        weights=weights,
        histogram=Histogram(window.histogram_edges, window.reference_histogram, np.array(window.histogram)),
        segments=index.table(window.segments) / steps,
    )


def merged(points: Sequence[ChartPoint], *, step: int = 0) -> ChartPoint:
    """Neighbouring points as one. Its histogram has the last one's bins, which a rebaseline moves."""
    last = points[-1]
    bins = last.histogram
    same_bins = [point.histogram.counts for point in points if point.histogram.edges == bins.edges]
    return ChartPoint(
        timed=last.timed,
        start=points[0].start,
        end=last.end,
        size=max(point.size for point in points),
        step=step or last.end - points[0].start,
        counts=np.add.reduce([point.counts for point in points]),
        sums=np.add.reduce([point.sums for point in points]),
        weights=np.add.reduce([point.weights for point in points]),
        histogram=Histogram(bins.edges, bins.reference, np.add.reduce(same_bins)),
        segments=add_tables([point.segments for point in points]),
    )


def thinned(points: Sequence[ChartPoint], limit: int) -> list[ChartPoint]:
    """At most `limit` points of one step, the finest that fits."""
    widest = max((point.step for point in points), default=0)
    size = max((point.size for point in points), default=0)
    if widest == size and len(points) <= limit:
        return list(points)
    steps = (size * windows for windows in chain(STEPS, (STEPS[-1] << n for n in count(1))))
    step = next(s for s in steps if s >= widest and len({point.start // s for point in points}) <= limit)
    groups = (list(group) for _, group in groupby(points, lambda point: point.start // step))
    return [g[0] if len(g) == 1 and g[0].step == step else merged(g, step=step) for g in groups]

"""A monitor's windows as points to draw. A point holds sums only, so that two merge by adding."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, count, groupby
from operator import mul
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitors.window import QUANTILES, VersionScores, Window
from stream.views.named_sums import NamedSums, shared
from stream.views.segments import EMPTY, SegmentIndex, add_tables, thresholds_by_version

COUNTS = ("events", "judged", "invalid", "late", "independent", "classified")
PER_JUDGED = ("flag_rate", "expected", "low", "high", "threshold", "reference_events", "estimated_accuracy")
PER_EVENT = ("probability", "usual_probability")
MEANS = (*PER_JUDGED, *PER_EVENT, *(f"p{level * 100:.0f}" for level in QUANTILES))
QUANTILE_SUMS = slice(len(COUNTS) + len(MEANS) - len(QUANTILES), len(COUNTS) + len(MEANS))
PERCENTILES = np.arange(1, 100) / 100
TO_PERCENTILES = np.array([np.interp(PERCENTILES, QUANTILES, row) for row in np.eye(len(QUANTILES))])
# Windows to a point. Each divides the next, and with windows of 1m they give 1h, 4h, 12h and 1d.
STEPS = (1, 2, 4, 12, 60, 120, 240, 720, 1440)
MOST_VERSIONS = 6  # that keep a histogram in a merged point
NO_HISTOGRAMS: Mapping[str, "Histogram"] = {}


@dataclass(frozen=True, slots=True)
class Histogram:
    edges: tuple[float, ...]
    reference: tuple[float, ...]
    counts: NDArray[Any]


@dataclass(frozen=True, slots=True)
class ChartPoint:
    """One window, or several. Positions are in UTC ms where `timed`, and otherwise in events."""

    timed: bool
    start: int
    end: int
    last_event: int
    size: int  # of one window, or of the step by which it slides
    step: int  # of this point, had every window in it held events
    sums: NDArray[Any]  # COUNTS, then MEANS times their weights, then those weights
    thresholds: NamedSums  # by version: the events judged, and the sum of their thresholds
    classes: NamedSums  # by class: its events, as many as are usual, and the events that those are out of
    histograms: Mapping[str, Histogram]  # by version, or under "" for a monitor with none
    segments: NDArray[Any]  # a table of `SegmentIndex`

    def count(self, name: str) -> int:
        return round(float(counts_in(self.sums, name)))

    def mean(self, name: str) -> float | None:
        value = float(means_in(self.sums, name))
        return None if np.isnan(value) else value

    def threshold_by_version(self) -> dict[str, float]:
        """Under "" for a monitor with no versions."""
        if self.thresholds.names:
            return {version: total / judged for version, (judged, total) in self.thresholds.items() if judged}
        return {} if (threshold := self.mean("threshold")) is None else {"": threshold}

    def light(self) -> "ChartPoint":
        """With only what the charts of the whole monitor over time need."""
        return replace(self, histograms=NO_HISTOGRAMS, segments=EMPTY)


def counts_in(sums: NDArray[Any], name: str) -> NDArray[Any]:
    """`sums` are those of one point, or of one in each row."""
    return sums[..., COUNTS.index(name)]


def means_in(sums: NDArray[Any], name: str) -> NDArray[Any]:
    at = len(COUNTS) + MEANS.index(name)
    return ratio(sums[..., at], sums[..., at + len(MEANS)])


def ratio(sums: NDArray[Any], weights: NDArray[Any]) -> NDArray[Any]:
    """NaN where there is no weight."""
    ratios: NDArray[Any] = sums / np.where(weights, weights, np.nan)
    return ratios


def point_of(window: Window, index: SegmentIndex, *, steps: int = 1, size: int = 0) -> ChartPoint:
    """An event is in `steps` sliding windows, so each stands for its last step and its share of events.

    `size` is the configured one, in ms, where a window may have been made longer.
    """
    if window.start_ms is None or window.end_ms is None:
        start, end = window.events_seen - window.count - window.invalid, window.events_seen
        steps, size = 1, 0
    else:
        start, end = window.end_ms - (window.end_ms - window.start_ms) // steps, window.end_ms
    return ChartPoint(
        timed=window.start_ms is not None,
        start=start,
        end=end,
        last_event=window.last_event_ms or end - 1,
        size=size // steps or max(end - start, 1),
        step=max(end - start, 1),
        sums=_sums(window, steps),
        thresholds=thresholds_by_version(window.segments),
        classes=_classes(window, steps),
        histograms=_histograms(window),
        segments=index.table(window.segments) / steps,
    )


def _sums(window: Window, steps: int) -> NDArray[Any]:
    mix = window.classes
    optional = window.independent or 0, mix.events if mix else 0
    counts = window.count, window.judged, window.invalid, window.late, *optional
    rates = [window.flag_rate, window.expected_flag_rate, *(window.expected_band or (None, None))]
    others = window.threshold, window.reference_events, window.estimated_accuracy
    probabilities = (mix.mean_probability, mix.usual_mean_probability) if mix else (None, None)
    quantiles: Sequence[float | None] = window.quantiles or [None] * len(QUANTILES)
    known = [*rates, *others, *probabilities, *quantiles]
    means = [mean or 0 for mean in known]
    weights = [window.judged] * len(PER_JUDGED) + [window.count] * (len(MEANS) - len(PER_JUDGED))
    weights = [0 if mean is None else weight for mean, weight in zip(known, weights, strict=True)]
    return np.array([*(count / steps for count in counts), *map(mul, means, weights), *weights])


def _classes(window: Window, steps: int) -> NamedSums:
    if not (mix := window.classes):
        return NamedSums.none()
    usual, known = (mix.usual, mix.events) if mix.usual else ([0.0] * len(mix.name), 0)
    return NamedSums.of(
        mix.name, np.array([mix.count, usual, [1] * len(usual)]).T * (1, known, known) / steps
    )


def _histograms(window: Window) -> dict[str, Histogram]:
    by_version: dict[str, VersionScores | Window] = {each.version: each for each in window.versions}
    return {
        version: Histogram(
            shared(*each.histogram_edges), shared(*each.reference_histogram), np.array(each.histogram)
        )
        for version, each in (by_version or {"": window}).items()
        if each.histogram_edges
    }


def merged(points: Sequence[ChartPoint]) -> ChartPoint:
    """Neighbouring points as one."""
    first, last = points[0], points[-1]
    return ChartPoint(
        timed=last.timed,
        start=first.start,
        end=last.end,
        last_event=last.last_event,
        size=max(point.size for point in points),
        step=last.end - first.start,
        sums=np.add.reduce([point.sums for point in points]),
        thresholds=NamedSums.total([point.thresholds for point in points]),
        classes=NamedSums.total([point.classes for point in points]),
        histograms=_added_histograms(points),
        segments=add_tables([point.segments for point in points]),
    )


def _added_histograms(points: Sequence[ChartPoint]) -> dict[str, Histogram]:
    """Each has its version's last bins, which a rebaseline moves."""
    by_version = defaultdict(list)
    for point in points:
        for version, histogram in point.histograms.items():
            by_version[version].append(histogram)
    added = {}
    for version, (*earlier, last) in list(by_version.items())[-MOST_VERSIONS:]:
        counts = sum((each.counts for each in earlier if each.edges == last.edges), last.counts)
        added[version] = replace(last, counts=counts)
    return added


def in_sequence(points: Iterable[ChartPoint]) -> list[ChartPoint]:
    """The points as a chart can draw them: on one axis, with no overlap, and up to the last event.

    Windows overlap where `window.size` was changed. The longer one then gives way.
    """
    sequence: list[ChartPoint] = []
    for point in points:
        if sequence and sequence[-1].timed != point.timed:
            sequence = []
        if sequence and point.start < sequence[-1].end:
            before = sequence.pop()
            border = before.end if point.step > before.step else point.start
            if before.start < border < point.end:
                sequence.append(replace(before, end=border))
                point = replace(point, start=border)
            else:
                point = replace(merged([before, point]), step=point.step)
        sequence.append(point)
    if sequence and (last := sequence[-1]).start <= last.last_event < last.end:
        sequence[-1] = replace(last, end=last.last_event + 1)
    return sequence


def thinned(points: Sequence[ChartPoint], limit: int) -> list[ChartPoint]:
    """At most `limit` points of one step, the finest that fits."""
    widest = max((point.step for point in points), default=0)
    size = max((point.size for point in points), default=0)
    if widest == size and len(points) <= limit:
        return list(points)
    steps = (size * windows for windows in chain(STEPS, (STEPS[-1] << n for n in count(1))))
    step = next(s for s in steps if s >= widest and len({point.start // s for point in points}) <= limit)
    result = []
    for index, grouped in groupby(points, lambda point: point.start // step):
        group = list(grouped)
        start, end = max(index * step, points[0].start), min((index + 1) * step, points[-1].end)
        point = _pooled(group) if group[1:] else group[0]
        fits = (point.start, point.end, point.step) == (start, end, step)
        result.append(point if fits else replace(point, start=start, end=end, step=step))
    return result


def _pooled(points: Sequence[ChartPoint]) -> ChartPoint:
    """Merged, with the quantiles of all their scores. A mean of small windows' own would be too narrow."""
    point, sums = merged(points), np.array([point.sums for point in points])
    scored = sums[sums[:, -1] > 0]
    if len(scored):
        weights = scored[:, -1]
        percentiles = (scored[:, QUANTILE_SUMS] / weights[:, None] @ TO_PERCENTILES).ravel()
        order = percentiles.argsort()
        below = weights.repeat(len(PERCENTILES))[order].cumsum()
        quantiles = percentiles[order[below.searchsorted(below[-1] * np.array(QUANTILES))]]
        point.sums[QUANTILE_SUMS] = quantiles * weights.sum()
    return point

"""Cutting events into windows. One closes with the first event past its end; an empty one is skipped."""

import math
from itertools import pairwise

import numpy as np

from monitors.baseline.baseline import Baseline
from monitors.events import NO_TIME
from monitors.reference import shortest
from monitors.saved import Saved, Tree, keys
from monitors.settings import Rules
from monitors.statistics.counts import rounded
from monitors.statistics.fit import LEVELS, MEDIAN
from monitors.statistics.rows import Bools, Floats, Ints, Rows, Scores
from monitors.window import QUANTILES, Segments, Window
from monitors.windowing.pane import SAMPLE, Pane, highest_lot

EDGES = 41
BUSIEST = 32  # slots, whose references make the reference histogram


class Windows(Saved):
    saved = keys("step", "steps", "timed", "edges", "shares", "warmed")

    def __init__(self, rules: Rules, baseline: Baseline) -> None:
        self.rules, self.baseline = rules, baseline
        self.step, self.steps, self.timed = 0, 1, False  # a step is of time, or else of events
        self.panes: list[Pane] = []  # of the open window; the last is being filled
        self.edges: list[float] = []
        self.shares: list[float] = []  # the reference's, in each bin
        self.warmed = 0  # scored events since the monitor last had no reference
        if given := sorted(baseline.given.values(), key=lambda reference: -reference.count)[:BUSIEST]:
            quantiles = np.array([reference.quantiles for reference in given], np.float32)
            self._fit_histogram(quantiles, np.array([reference.count for reference in given]))

    def state(self) -> Tree:
        return super().state() | {"panes": [pane.state() for pane in self.panes]}

    def restore(self, tree: Tree) -> None:
        super().restore(tree)
        self.panes = [Pane.restored(pane) for pane in tree["panes"]]

    def add(self, rows: Rows, late: Bools | None) -> list[Window]:
        """Count the rows, and return the windows that they close."""
        untimed = int(np.searchsorted(rows.time, NO_TIME, "right"))
        if 0 < untimed < len(rows):
            parts = slice(untimed), slice(untimed, None)
            return [w for part in parts for w in self.add(rows[part], None if late is None else late[part])]
        closed = self._shape(timed=not untimed)
        clock, edges = rows.time if self.timed else rows.position, np.array(self.edges, np.float32)
        for start, stop in pairwise(_bounds(clock, self.step)):
            index = int(clock[start]) // self.step
            if not self.panes or self.panes[-1].index < index:
                closed += self._close_before(index)
                self.panes.append(Pane(index, len(edges), len(self.baseline.table)))
            pane, part = self.panes[-1], slice(start, stop)
            self.warmed -= pane.count
            names, room = self.baseline.reasons.names, SAMPLE // self.steps
            pane.add(rows[part], None if late is None else late[part], edges=edges, names=names, room=room)
            self.warmed += pane.count
        return closed

    def open_window(self) -> Window | None:
        return self._window(self.panes[-1].index, closed=False) if self.panes else None

    def finish(self) -> list[Window]:
        last = [self._window(self.panes[-1].index, closed=True)] if self.panes else []
        self.panes = []
        return last

    def follow_references(self) -> None:
        """Fit the histogram to the references. Its edges move only for one that lies outside them."""
        references, volume = self.baseline.references, self.baseline.table.volume
        slots = np.flatnonzero(references.count)
        slots = slots[np.argsort(-volume[slots], kind="stable")[:BUSIEST]]
        if len(slots):
            self._fit_histogram(references.quantiles[slots], volume[slots] + 1)
        else:
            self.warmed = 0
            self._set_edges([], [])

    def _fit_histogram(self, quantiles: Scores, weights: Ints) -> None:
        edges, medians = self.edges, quantiles[:, MEDIAN]
        if not edges or medians.min() < edges[0] or medians.max() > edges[-1]:
            edges = _edges(float(quantiles[:, 3].min()), float(quantiles[:, -4].max()))
        below = [np.interp(np.nextafter(edges, -np.inf), row, LEVELS) for row in quantiles]
        shares = np.diff(np.average(below, axis=0, weights=weights), prepend=0, append=1)
        self._set_edges(edges, shares.round(5).tolist())

    def _set_edges(self, edges: list[float], shares: list[float]) -> None:
        for pane in self.panes if edges != self.edges else []:
            pane.rebin(np.array(edges, np.float32), SAMPLE // self.steps)
        self.edges, self.shares = edges, shares

    def _shape(self, *, timed: bool) -> list[Window]:
        """End the open window where times begin, or where the settings have been edited."""
        settings = self.rules.window
        shape = (
            (settings.size // settings.steps, settings.steps, True) if timed else (settings.events, 1, False)
        )
        closed = self.finish() if shape != (self.step, self.steps, self.timed) else []
        self.step, self.steps, self.timed = shape
        return closed

    def _close_before(self, index: int) -> list[Window]:
        closed, last = [], self.panes[-1].index if self.panes else index
        while self.panes and last < index:
            closed.append(self._window(last, closed=True))
            last += 1
            self.panes = [pane for pane in self.panes if pane.index > last - self.steps]
        return closed

    def _whole(self) -> Pane:
        if len(self.panes) == 1:
            return self.panes[0]
        whole = Pane(edges=len(self.edges))
        for pane in self.panes:
            whole.merge(pane)
        return whole

    def _window(self, last: int, *, closed: bool) -> Window:
        """The window whose last step has the index `last`."""
        pane, baseline = self._whole(), self.baseline
        counts, judged = pane.counts, int(pane.counts.judged.sum())
        rate, expected = counts.flag_rate(), counts.mean(baseline.thresholds.expected)
        highest = highest_lot(max(pane.count for pane in self.panes), SAMPLE // self.steps)
        independent = judged / baseline.traffic.inflation
        progress = min(round(self.warmed / self.rules.reference.events, 4), 0.99)
        return Window(
            monitor=self.rules.name,
            start_ms=(last + 1 - self.steps) * self.step if self.timed else None,
            end_ms=(last + 1) * self.step if self.timed else None,
            closed=closed,
            events_seen=pane.seen,
            warm_up=1.0 if self.edges else progress,
            count=pane.count,
            judged=judged,
            flags=int(counts.flags.sum()),
            flag_rate=rate,
            flag_rate_interval=None if rate is None else wilson(rate, independent, 1.96),
            expected_flag_rate=expected,
            expected_band=None if expected is None else _band(expected, independent, baseline.certainty),
            threshold=counts.mean_threshold(),
            quantiles=_quantiles(np.concatenate([pane.drawn(highest) for pane in self.panes])),
            histogram_edges=self.edges,
            histogram=pane.histogram.tolist() if self.edges else [],
            reference_histogram=self.shares,
            invalid=counts.invalid,
            invalid_reasons=dict(sorted(pane.reasons.items())),
            late=pane.late,
            segments=self._segments(pane),
        )

    def _segments(self, pane: Pane) -> Segments | None:
        table, counts = self.baseline.table, pane.counts
        slots = (np.flatnonzero(counts.events[1:]) + 1).tolist()
        if not any(table.segments[slot] or table.versions[slot] for slot in slots):
            return None
        thresholds = np.where(counts.judged[slots] > 0, _six_digits(counts.threshold[slots]), None)  # type: ignore[call-overload]
        return Segments(
            segment=[table.segments[slot] for slot in slots],
            version=[table.versions[slot] for slot in slots],
            count=counts.events[slots].tolist(),
            judged=counts.judged[slots].tolist(),
            flags=counts.flags[slots].tolist(),
            threshold=thresholds.tolist(),
            mean_score=_six_digits(pane.totals[slots] / counts.events[slots]).tolist(),
        )


def wilson(rate: float, events: float, z: float) -> tuple[float, float]:
    """
    >>> wilson(0.05, 1000, 1.96)
    (0.03813, 0.065314)
    """
    spread = z * math.sqrt(rate * (1 - rate) / events + (z / events) ** 2 / 4)
    middle, scale = rate + z * z / events / 2, 1 + z * z / events
    return max(round((middle - spread) / scale, 6), 0.0), min(round((middle + spread) / scale, 6), 1.0)


def _band(expected: float, events: float, reference_events: float) -> tuple[float, float]:
    """Holds 99 in 100 normal windows, given the error of the reference as well as their own."""
    low, high = wilson(expected, 1 / (1 / events + 1 / reference_events), 2.58)
    return (0.0 if expected * events < 5 else low), high


def _bounds(clock: Ints, step: int) -> list[int]:
    if clock[0] // step == clock[-1] // step:
        return [0, len(clock)]
    index = clock // step
    return [0, *(np.flatnonzero(index[1:] != index[:-1]) + 1).tolist(), len(clock)]


def _edges(low: float, high: float) -> list[float]:
    """Round numbers, with more room below the reference than above it."""
    span = max(high - low, abs(high) * 1e-4) or 1.0
    step = float(f"{1.4 * span / (EDGES - 1):.2g}")
    first = math.floor((low - 0.3 * span) / step)
    return shortest((step * np.arange(first, first + EDGES)).clip(-3e38, 3e38))


def _quantiles(sample: Scores) -> list[float]:
    ordered, last = np.sort(sample), len(sample) - 1
    places = [divmod(level * last, 1) for level in QUANTILES if len(sample)]
    ends = [(ordered.item(int(at)), ordered.item(min(int(at) + 1, last)), part) for at, part in places]
    return [rounded(low + (high - low) * part) + 0.0 for low, high, part in ends]


def _six_digits(values: Floats | Scores) -> Floats:
    wide = values.astype(np.float64)
    scale = 10 ** (5 - np.floor(np.log10(np.abs(wide).clip(1e-15))))
    short: Floats = np.rint(wide * scale) / scale
    return short

"""Cutting events into windows. One closes with the first event past its end; an empty one is skipped."""

from itertools import pairwise
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from monitors.baseline.baseline import Baseline
from monitors.events import NO_TIME
from monitors.saved import Saved, Tree, keys
from monitors.settings import Rules
from monitors.statistics.counts import rounded
from monitors.statistics.rows import Bools, Floats, Ints, Rows, Scores
from monitors.window import QUANTILES, Segments, VersionScores, Window
from monitors.windowing.band import expected_band, wilson
from monitors.windowing.bins import (
    MOST_VERSIONS,
    NO_BINS,
    Binning,
    bins_of,
    given_bins,
    learned_slots,
    slots_by_version,
)
from monitors.windowing.classes import ClassLister
from monitors.windowing.pane import SAMPLE, Pane, highest_lot, histogram

# Where windows are only drawn: once so many have averaged so few events, they become so many times as long.
MANY_WINDOWS, FEW_EVENTS, STRETCH = 2000, 25, 4


class Windows(Saved):
    saved = keys("step", "steps", "timed", "edges", "shares", "warmed")

    def __init__(self, rules: Rules, baseline: Baseline) -> None:
        self.rules, self.baseline = rules, baseline
        self.step, self.steps, self.timed = 0, 1, False  # a step is of time, or else of events
        self.panes: list[Pane] = []  # of the open window; the last is being filled
        self._given = given_bins(baseline)
        self.edges, self.shares = self._given
        self.by_version: dict[str, Binning] = {}
        self.warmed = 0  # scored events since the monitor last had no reference
        self.only_drawn = False  # a report sets it, since nearly empty windows cost much and show only chance
        self._stretch, self._closed = 1, 0

    def state(self) -> Tree:
        by_version = {version: [list(part) for part in bins] for version, bins in self.by_version.items()}
        return super().state() | {"panes": [pane.state() for pane in self.panes], "by_version": by_version}

    def restore(self, tree: Tree) -> None:
        super().restore(tree)
        self.panes = [Pane.restored(pane) for pane in tree["panes"]]
        self.by_version = {version: Binning(*bins) for version, bins in tree.get("by_version", {}).items()}
        if "by_version" not in tree:
            self._follow_versions(learned_slots(self.baseline))

    def add(self, rows: Rows, late: Bools | None, estimates: Floats | None = None) -> list[Window]:
        """Count the rows, and return the windows that they close. `estimates` are of accuracy, or NaN."""
        untimed = int(np.searchsorted(rows.time, NO_TIME, "right"))
        if 0 < untimed < len(rows):
            parts = slice(untimed), slice(untimed, None)
            return [
                w for part in parts for w in self.add(rows[part], _cut(late, part), _cut(estimates, part))
            ]
        closed = self._shape(timed=not untimed)
        clock, edges = rows.time if self.timed else rows.position, np.array(self.edges, np.float32)
        classes, versions = ClassLister(self.baseline), self._versions(rows.slot)
        for start, stop in pairwise(_bounds(clock, self.step)):
            index = int(clock[start]) // self.step
            if not self.panes or self.panes[-1].index < index:
                closed += self._close_before(index, classes)
                self.panes.append(Pane(index, len(edges), len(self.baseline.table)))
            pane, part = self.panes[-1], slice(start, stop)
            self.warmed -= pane.count
            names, room = self.baseline.reasons.names, SAMPLE // self.steps
            pane.add(rows[part], _cut(late, part), edges=edges, names=names, room=room)
            self.warmed += pane.count
            if estimates is not None:
                pane.add_estimates(estimates[part])
            for version, own, own_edges in versions:
                if len(scores := rows.score[part][own[part]]):
                    pane.add_version(version, histogram(scores, own_edges))
        return closed

    def open_window(self) -> Window | None:
        """It alone says what is left of the warm-up: a run may go on past a closed window's end."""
        if not self.panes:
            return None
        window, (events, ms) = self._latest(closed=False), self.baseline.warm_up_left()
        progress = self._progress(self.rules.reference.events - events) if events else 1.0
        return replace(window, warm_up=progress, warm_up_events=events, warm_up_ms=ms)

    def finish(self) -> list[Window]:
        last = [self._latest(closed=True)] if self.panes else []
        self.panes = []
        return last

    def follow_references(self) -> None:
        """Fit the histograms to the references."""
        slots = learned_slots(self.baseline)
        edges, self.shares = bins_of(self.baseline, slots, self.edges)
        for pane in self.panes if edges != self.edges else []:
            pane.rebin(np.array(edges, np.float32), SAMPLE // self.steps)
        self.edges, self.warmed = edges, self.warmed if edges else 0
        self._follow_versions(slots)

    def _follow_versions(self, learned: Ints) -> None:
        """A version whose edges move starts its histogram again."""
        by_version = slots_by_version(self.baseline, learned)
        busiest = list(by_version.items())[:MOST_VERSIONS] if any(by_version) else []
        before = {version: self._bins_of(version).edges for version, _ in busiest}
        self.by_version = {v: bins_of(self.baseline, np.array(slots), before[v]) for v, slots in busiest}
        kept = [version for version, bins in self.by_version.items() if bins.edges == before[version]]
        for pane in self.panes:
            pane.by_version = {v: counts for v, counts in pane.by_version.items() if v in kept}

    def _bins_of(self, version: str) -> Binning:
        given = version and [version] == self.baseline.given_for
        return self.by_version.get(version, self._given if given else NO_BINS)

    def _versions(self, slot: Ints) -> list[tuple[str, Bools, Scores]]:
        """Each version that has bins, with which of these rows are its own, and its edges."""
        if not any(self.baseline.table.releases):
            return []
        present = np.flatnonzero(np.bincount(slot)[1:]) + 1
        return [
            (version, np.isin(slot, slots, kind="table"), np.array(edges, np.float32))
            for version, slots in slots_by_version(self.baseline, present).items()
            if (edges := self._bins_of(version).edges)
        ]

    def _shape(self, *, timed: bool) -> list[Window]:
        """End the open window where times begin, or where the settings have been edited."""
        settings = self.rules.window
        sparse = self._closed >= max(MANY_WINDOWS, self.baseline.seen / FEW_EVENTS)
        if self.only_drawn and sparse and settings.steps == 1:
            self._stretch = STRETCH
        step = self._stretch * settings.size // settings.steps
        shape = (step, settings.steps, True) if timed else (settings.events, 1, False)
        closed = self.finish() if shape != (self.step, self.steps, self.timed) else []
        self.step, self.steps, self.timed = shape
        return closed

    def _close_before(self, index: int, classes: ClassLister) -> list[Window]:
        closed, last = [], self.panes[-1].index if self.panes else index
        while self.panes and last < index:
            closed.append(self._window(last, classes, closed=True))
            last, self._closed = last + 1, self._closed + 1
            self.panes = [pane for pane in self.panes if pane.index > last - self.steps]
        return closed

    def _latest(self, *, closed: bool) -> Window:
        return self._window(self.panes[-1].index, ClassLister(self.baseline), closed=closed)

    def _whole(self) -> Pane:
        if len(self.panes) == 1:
            return self.panes[0]
        whole = Pane(edges=len(self.edges))
        for pane in self.panes:
            whole.merge(pane)
        return whole

    def _window(self, last: int, classes: ClassLister, *, closed: bool) -> Window:
        """The window whose last step has the index `last`."""
        pane, baseline = self._whole(), self.baseline
        counts, judged = pane.counts, int(pane.counts.judged.sum())
        rate, expected = counts.flag_rate(), counts.mean(baseline.thresholds.expected)
        highest = highest_lot(max(pane.count for pane in self.panes), SAMPLE // self.steps)
        independent = judged / baseline.traffic.inflation
        learned = self.edges if baseline.scored else baseline.mix.started.any()
        return Window(
            monitor=self.rules.name,
            start_ms=(last + 1 - self.steps) * self.step if self.timed else None,
            end_ms=(last + 1) * self.step if self.timed else None,
            closed=closed,
            events_seen=pane.seen,
            warm_up=1.0 if learned else self._progress(self.warmed),
            count=pane.count,
            judged=judged,
            flags=int(counts.flags.sum()),
            flag_rate=rate,
            flag_rate_interval=None if rate is None else wilson(rate, independent, 1.96),
            expected_flag_rate=expected,
            expected_band=None
            if expected is None
            else expected_band(expected, independent, baseline.certainty),
            threshold=counts.mean_threshold(),
            quantiles=_quantiles(np.concatenate([pane.drawn(highest) for pane in self.panes])),
            histogram_edges=self.edges,
            histogram=pane.histogram.tolist() if self.edges else [],
            reference_histogram=self.shares,
            invalid=counts.invalid,
            invalid_reasons=dict(sorted(pane.reasons.items())),
            late=pane.late,
            segments=self._segments(pane),
            last_event_ms=None if pane.time == NO_TIME else pane.time,
            independent=rounded(independent),
            reference_events=rounded(baseline.certainty),
            versions=[self._version(version, counts) for version, counts in sorted(pane.by_version.items())],
            estimated_accuracy=pane.estimated_accuracy(),
            classes=classes.counts(pane),
        )

    def _progress(self, gathered: int) -> float:
        return min(round(gathered / self.rules.reference.events, 4), 0.99)

    def _version(self, version: str, counts: Ints) -> VersionScores:
        edges, shares = self._bins_of(version)
        return VersionScores(
            version=version, histogram_edges=edges, histogram=counts.tolist(), reference_histogram=shares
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


def _cut(column: NDArray[Any] | None, part: slice) -> NDArray[Any] | None:
    return None if column is None else column[part]


def _bounds(clock: Ints, step: int) -> list[int]:
    if clock[0] // step == clock[-1] // step:
        return [0, len(clock)]
    index = clock // step
    return [0, *(np.flatnonzero(index[1:] != index[:-1]) + 1).tolist(), len(clock)]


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

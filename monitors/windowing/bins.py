"""The bins of a window's histograms: the whole monitor's, and each model version's own."""

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from monitors.baseline.baseline import Baseline
from monitors.reference import shortest
from monitors.statistics.fit import LEVELS, MEDIAN
from monitors.statistics.rows import Ints, Scores

EDGES = 41
BUSIEST = 32  # slots, whose references make a reference histogram
MOST_VERSIONS = 8  # the busiest


class Binning(NamedTuple):
    edges: list[float]
    shares: list[float]  # the references', in each bin


NO_BINS = Binning([], [])


def given_bins(baseline: Baseline) -> Binning:
    given = sorted(baseline.given.values(), key=lambda reference: -reference.count)[:BUSIEST]
    quantiles = np.array([reference.quantiles for reference in given], np.float32)
    return _fitted([], quantiles, np.array([reference.count for reference in given]))


def learned_slots(baseline: Baseline) -> Ints:
    """Those that have a reference, the busiest first."""
    slots = np.flatnonzero(baseline.references.count)
    return slots[np.argsort(-baseline.table.volume[slots], kind="stable")]


def bins_of(baseline: Baseline, slots: Ints, edges: list[float]) -> Binning:
    """`edges` are the present ones, which move only for a reference that lies outside them."""
    slots = slots[:BUSIEST]
    return _fitted(edges, baseline.references.quantiles[slots], baseline.table.volume[slots] + 1)


def slots_by_version(baseline: Baseline, slots: Ints) -> dict[str, list[int]]:
    by_version = defaultdict(list)
    for slot in slots.tolist():
        by_version[baseline.table.versions[slot]].append(slot)
    return by_version


def _fitted(edges: list[float], quantiles: Scores, weights: Ints) -> Binning:
    if not len(quantiles):
        return NO_BINS
    medians = quantiles[:, MEDIAN]
    if not edges or medians.min() < edges[0] or medians.max() > edges[-1]:
        edges = _edges(float(quantiles[:, 3].min()), float(quantiles[:, -4].max()))
    below = [np.interp(np.nextafter(edges, -np.inf), row, LEVELS) for row in quantiles]
    shares = np.diff(np.average(below, axis=0, weights=weights), prepend=0, append=1)
    return Binning(edges, shares.round(5).tolist())


def _edges(low: float, high: float) -> list[float]:
    """Round numbers, with more room below the reference than above it."""
    span = max(high - low, abs(high) * 1e-4) or 1.0
    step = float(f"{1.4 * span / (EDGES - 1):.2g}")
    first = math.floor((low - 0.3 * span) / step)
    return shortest((step * np.arange(first, first + EDGES)).clip(-3e38, 3e38))

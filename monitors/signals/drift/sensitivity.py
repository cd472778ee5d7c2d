"""The smallest fall of the scores that the charts would now catch, and how soon."""

import math

import numpy as np

from monitors.baseline.baseline import Baseline
from monitors.statistics.charts import Charts
from monitors.statistics.cusum import FULL
from monitors.statistics.fit import LEVELS, LOW
from monitors.statistics.ranks import BINS, CUTS
from monitors.statistics.rows import Floats
from monitors.window import Sensitivity

SHARES = np.arange(1, 101) / 100  # of the events, that move into the reference's lowest twentieth
HALF = 49
HORIZON = 5000  # events; a change that takes longer does not count as caught


def sensitivity(charts: Charts, baseline: Baseline) -> Sensitivity | None:
    """For a change in all segments, which are taken to be like the busiest. None before any reference."""
    if not (volumes := baseline.volumes * (baseline.references.count > 0)).any():
        return None
    delays = _delays(charts, baseline, slot=int(volumes.argmax()))
    half = math.ceil(delays[HALF]) if math.isfinite(delays[HALF]) else None
    if not (caught := np.flatnonzero(delays <= HORIZON)).size:
        return Sensitivity(share=None, events=None, ms=None, half_events=half)
    events, rate = math.ceil(delays[caught[0]]), baseline.traffic.rate
    ms = round(events / rate) if rate else None
    return Sensitivity(share=float(SHARES[caught[0]]), events=events, ms=ms, half_events=half)


def _delays(charts: Charts, baseline: Baseline, slot: int) -> Floats:
    """For each of SHARES, the events that the quickest chart takes to reach its limit at its mean pace."""
    quantiles, radius = baseline.references.quantiles[slot], baseline.references.radius[slot]
    usual, moved = _masses(0, 1), _masses(0, LEVELS[LOW])
    if len(tie := LEVELS[quantiles == quantiles[LOW]]) > 1:  # tied events are spread over all of their ranks
        untied = tie[0] / LEVELS[LOW]
        moved = untied * _masses(0, max(tie[0], LEVELS[1])) + (1 - untied) * _masses(tie[0], tie[-1])
    # Where the twentieth is narrow, a moved event often passes for a copy of the one before.
    width = float(quantiles[LOW]) - float(quantiles[1])
    near = min(2 * float(radius) / width, 1) if width > 0 else 0
    masses = (1 - SHARES[:, None]) * usual + (SHARES * (1 - near * SHARES))[:, None] * moved
    steps = charts.forward[:, charts.columns(np.full(BINS, slot), np.arange(BINS, dtype=np.uint8))]
    pace = (masses[:, None] * steps).sum(axis=2).max(axis=1) * baseline.traffic.evidence_share
    return np.where(pace > 0, FULL / pace.clip(1e-9), np.inf)


def _masses(low: float, high: float) -> Floats:
    """By bin, for ranks that are spread evenly between these."""
    masses: Floats = np.diff(((CUTS - low) / (high - low)).clip(0, 1), prepend=0, append=1)
    return masses

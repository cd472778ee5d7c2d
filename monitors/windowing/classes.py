"""The classes that a window lists."""

import numpy as np

from monitors.baseline.baseline import Baseline
from monitors.baseline.mix import PROBABILITY
from monitors.saved import padded
from monitors.statistics.rows import Floats, Ints
from monitors.window import ClassCounts
from monitors.windowing.pane import MILLION, Pane

COMMONEST, MOVED = 24, 8
MOST_CLASSES = COMMONEST + MOVED


def class_counts(pane: Pane, baseline: Baseline) -> ClassCounts | None:
    if not (events := int(pane.classes[1:].sum())):
        return None
    usual, blend = baseline.mix.usual(pane.counts.events), baseline.mix.blend(pane.counts.events)
    counts = padded(pane.classes, 0 if usual is None else len(usual))
    shares = counts / events if usual is None else padded(usual, len(counts))
    codes = _listed(counts / events, shares)
    return ClassCounts(
        events=events,
        name=[baseline.classes.names[code] for code in codes.tolist()],
        count=counts[codes].tolist(),
        usual=None if usual is None else shares[codes].round(6).tolist(),
        mean_probability=round(pane.probabilities / events / MILLION, 6) or None,
        usual_mean_probability=None if blend is None else round(float(blend[PROBABILITY]), 6) or None,
    )


def _listed(shares: Floats, usual: Floats) -> Ints:
    """The codes of the usually commonest classes, and of those furthest from their usual share."""
    codes = np.flatnonzero(shares[1:] + usual[1:]) + 1
    if len(codes) <= MOST_CLASSES:
        return codes
    codes, rest = np.split(codes[np.argsort(-usual[codes], kind="stable")], [COMMONEST])
    moved = np.argsort(-np.abs(shares - usual)[rest], kind="stable")[:MOVED]
    return np.concatenate([codes, rest[moved]])

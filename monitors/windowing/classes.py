"""The classes that a window lists."""

import numpy as np

from monitors.baseline.baseline import Baseline
from monitors.saved import padded
from monitors.statistics.class_columns import PROBABILITY
from monitors.statistics.rows import Floats, Ints
from monitors.window import ClassCounts
from monitors.windowing.pane import MILLION, Pane

COMMONEST, MOVED = 24, 8
MOST_CLASSES = COMMONEST + MOVED
REMEMBERED = 64


class ClassLister:
    """Good for as long as the baseline learns nothing. The many windows of a slow topic share its work."""

    def __init__(self, baseline: Baseline) -> None:
        self._baseline = baseline
        self._known: dict[bytes, tuple[Floats | None, float | None]] = {}

    def counts(self, pane: Pane) -> ClassCounts | None:
        if not (events := int(pane.classes[1:].sum())):
            return None
        usual, usual_probability = self._usual(pane.counts.events)
        counts = padded(pane.classes, 0 if usual is None else len(usual))
        shares = counts / events if usual is None else padded(usual, len(counts))
        codes = _listed(counts / events, shares)
        return ClassCounts(
            events=events,
            name=[self._baseline.classes.names[code] for code in codes.tolist()],
            count=counts[codes].tolist(),
            usual=None if usual is None else shares[codes].tolist(),
            mean_probability=round(pane.probabilities / events / MILLION, 6) or None,
            usual_mean_probability=usual_probability,
        )

    def _usual(self, by_slot: Ints) -> tuple[Floats | None, float | None]:
        """The shares by class and the mean probability, of traffic that is spread over the slots so."""
        weights, mix = by_slot // np.gcd.reduce(by_slot), self._baseline.mix
        if (key := weights.tobytes()) not in self._known:
            if len(self._known) == REMEMBERED:
                self._known.clear()
            usual, blend = mix.usual(weights), mix.blend(weights)
            probability = None if blend is None else round(float(blend[PROBABILITY]), 6) or None
            self._known[key] = None if usual is None else usual.round(6), probability
        return self._known[key]


def _listed(shares: Floats, usual: Floats) -> Ints:
    """The codes of the usually commonest classes, and of those furthest from their usual share."""
    codes = np.flatnonzero(shares[1:] + usual[1:]) + 1
    if len(codes) <= MOST_CLASSES:
        return codes
    codes, rest = np.split(codes[np.argsort(-usual[codes], kind="stable")], [COMMONEST])
    moved = np.argsort(-np.abs(shares - usual)[rest], kind="stable")[:MOVED]
    return np.concatenate([codes, rest[moved]])

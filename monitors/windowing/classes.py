"""The classes that a window lists."""

import numpy as np

from monitors.saved import padded
from monitors.statistics.rows import Floats, Ints
from monitors.window import ClassCounts

COMMONEST, MOVED = 24, 8
MOST_CLASSES = COMMONEST + MOVED


def class_counts(names: list[str], counts: Ints, usual: Floats | None) -> ClassCounts | None:
    """The usually commonest classes, then those furthest from their usual share. Arrays are by code."""
    if not (events := int(counts[1:].sum())):
        return None
    counts = padded(counts, 0 if usual is None else len(usual))
    shares = counts / events if usual is None else padded(usual, len(counts))
    codes = np.flatnonzero(counts[1:] + shares[1:]) + 1
    if len(codes) > MOST_CLASSES:
        codes, rest = np.split(codes[np.argsort(-shares[codes], kind="stable")], [COMMONEST])
        moved = np.abs(counts[rest] / events - shares[rest])
        codes = np.concatenate([codes, rest[np.argsort(-moved, kind="stable")[:MOVED]]])
    return ClassCounts(
        events=events,
        name=[names[code] for code in codes.tolist()],
        count=counts[codes].tolist(),
        usual=None if usual is None else shares[codes].round(6).tolist(),
    )

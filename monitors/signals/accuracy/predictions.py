"""What is kept of a prediction until it has been judged against its actual.

Texts are held as their CRC-32, which needs no table and so ignores where a batch was cut. 0 is a blank.
"""

from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from monitors.events import Categorical, Events
from monitors.saved import Tree
from monitors.statistics.rows import Ints, Rows

Table = NDArray[np.void]
Codes = NDArray[np.uint32]
NOT_JUDGED, UNFLAGGED, FLAGGED = range(3)
PREDICTION = np.dtype(
    [
        ("key", "u8"),  # the hash of its id, while it waits
        ("position", "i8"),
        ("time", "i8"),
        ("score", "f4"),
        ("flag", "u1"),
        ("segment", "u4"),
        ("predicted", "u4"),
        ("actual", "u4"),
    ]
)


def predictions(events: Events, rows: Rows, chosen: Ints) -> Table:
    """The chosen events of a run."""
    table = np.zeros(len(chosen), PREDICTION)
    score, threshold = rows.score[chosen], rows.threshold[chosen]
    table["position"], table["time"], table["score"] = rows.position[chosen], rows.time[chosen], score
    table["flag"] = (~np.isnan(threshold)).view(np.uint8) + (score < threshold)
    for name, texts in (
        ("segment", events.segment),
        ("predicted", events.predicted),
        ("actual", events.actual),
    ):
        if texts is not None:
            table[name] = codes_of(texts[chosen])
    return table


def code_of(text: str) -> int:
    return crc32(text.encode(errors="replace"))


def codes_of(texts: Categorical) -> Codes:
    used = np.flatnonzero(np.bincount(texts.codes))
    codes = np.zeros(len(texts.names), np.uint32)
    codes[used] = [code_of(texts.names[name]) for name in used.tolist()]
    return codes[texts.codes]


def table_to_tree(table: Table) -> Tree:
    return {name: table[name].copy() for name in table.dtype.names or ()}


def table_from_tree(tree: Tree, kind: np.dtype[Any] = PREDICTION) -> Table:
    table = np.zeros(len(tree["time"]), kind)
    for name in tree.keys() & set(kind.names or ()):
        table[name] = tree[name]
    return table

"""The text of JSON arrays as numbers, with no Python float for each.

simdjson flattens whatever it is given, so every shape is verified here. An array that is not a regular
one of plain numbers is handed back, for the careful path to read or refuse.
"""

import math
import secrets
import threading
from collections.abc import Sequence
from itertools import repeat
from typing import Any

import numpy as np
import simdjson
from numpy.typing import NDArray

from monitors.events import Labels
from stream.spans import Spans

Positions = NDArray[np.intp]
_FENCE = 2**40 + secrets.randbits(40)  # stands between rows; random, so that no message holds it
_NUMBERS_AND_SPACE = b"0123456789+-.eE \t\r\n"


class _Local(threading.local):
    def __init__(self) -> None:
        self.parser: Any = simdjson.Parser()


_local = _Local()


def flattened(text: bytes) -> memoryview | bytes:
    """The numbers of a JSON array as packed float64; nothing if it holds anything else."""
    try:
        return memoryview(_local.parser.parse(text).as_buffer(of_type="d"))
    except (ValueError, TypeError, RuntimeError):
        return b""


def middle_arrays(messages: Spans) -> Spans:
    """Each message from the last `[` before its middle to the next `]`, if that is a third of it or more.

    A long message is usually mostly one array. Only parsing both it and the rest proves that the cut was
    right, and an array that parses is flat, since it has just one closing bracket.

    >>> list(middle_arrays(Spans.of([b'{"a":[1,2,3,4]}', b'{"a":1}'])))
    [b'[1,2,3,4]', None]
    """
    data, starts, sizes = messages.data, messages.starts, messages.sizes.clip(0)
    opens = np.array(list(map(data.rfind, repeat(b"["), starts.tolist(), (starts + sizes // 2).tolist())))
    closes = np.array(
        list(map(data.find, repeat(b"]"), opens.tolist(), np.where(opens < 0, 0, starts + sizes).tolist()))
    )
    lengths = closes + 1 - opens
    return Spans(data, opens, np.where((closes >= 0) & (3 * lengths >= sizes), lengths, -1))


def flat_rows(texts: Sequence[Any]) -> NDArray[np.float64] | None:
    """Arrays as a matrix, in one call; None unless all are flat, equally long, and hold two numbers or more.

    Each text is valid JSON, or comes from `middle_arrays`, so it closes no bracket that it did not open.

    >>> flat_rows([b"[1,2]", b"[3,4]"]).tolist(), flat_rows([b"[1]", b"[2,3,4]"]), flat_rows([b"[1,[2]]"])
    ([[1.0, 2.0], [3.0, 4.0]], None, None)
    """
    joined = (b",%d," % _FENCE).join([b"[0", *texts, b"0]"])
    if np.count_nonzero(np.frombuffer(joined, np.uint8) == ord("[")) != len(texts) + 1:
        return None
    numbers = np.frombuffer(flattened(joined))[2:-1]
    if len(numbers) % len(texts) or len(numbers) < 3 * len(texts):
        return None
    rows = numbers.reshape(len(texts), -1)
    return rows[:, :-1].copy() if (rows[:, -1] == _FENCE).all() else None


def parse_arrays(texts: Sequence[Any]) -> tuple[list[tuple[Positions, NDArray[np.float64]]], list[int]]:
    """Texts that are each valid JSON, parsed in one call for each shape among them.

    Gives the positions and stacked numbers of each shape, and the positions that were handed back.

    >>> parse_arrays([b"[1,2]", b"[1,[2]]", b"[3, 4]"])
    ([(array([0, 2]), array([[1., 2.],
           [3., 4.]]))], [1])
    """
    if (rows := flat_rows(texts)) is not None:
        return [(np.arange(len(texts)), rows)], []
    stacks, others = [], []
    joined = b"[%b]" % b",".join(texts)
    for outline, positions in _by_outline(texts, joined).items():
        if (shape := _shape(outline)) is None:
            others += positions.tolist()
            continue
        alike = texts if len(positions) == len(texts) else [texts[at] for at in positions.tolist()]
        size = 8 * math.prod(shape)
        numbers = flattened(joined if alike is texts else b"[%b]" % b",".join(alike))
        if len(numbers) != size * len(alike):  # an empty array, or a number beyond float64
            apart = [flattened(b"[%b]" % text) for text in alike]
            whole = np.array([len(part) == size for part in apart])
            others += positions[~whole].tolist()
            positions, numbers = positions[whole], b"".join(part for part in apart if len(part) == size)
        if len(positions):
            stacks.append((positions, np.frombuffer(numbers).reshape(len(positions), *shape)))
    return stacks, others


def _by_outline(texts: Sequence[Any], joined: bytes) -> dict[bytes, Positions]:
    """Positions by what is left of a text without its numbers, such as `[[,,],[,,]]`."""
    outlines, first = (bytes(text).translate(None, _NUMBERS_AND_SPACE) for text in (joined, texts[0]))
    if len(outlines) == (len(first) + 1) * len(texts) + 1 and outlines[1:-1] + b"," == (first + b",") * len(
        texts
    ):
        return {first: np.arange(len(texts))}
    apart: Any = b"\0".join(texts).translate(None, _NUMBERS_AND_SPACE).split(b"\0")
    kinds: Any = Labels.of(apart)
    return dict(zip(kinds.names, grouped(kinds.codes), strict=True))


def grouped(keys: NDArray[np.integer]) -> list[Positions]:
    """The positions of each distinct key, in the keys' order.

    >>> grouped(np.array([8, 4, 8]))
    [array([1]), array([0, 2])]
    """
    if not len(keys) or keys.min() == keys.max():
        return [np.arange(len(keys))] if len(keys) else []
    order = keys.argsort(kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)


def _shape(outline: bytes) -> tuple[int, ...] | None:
    if not outline:
        return ()
    width = outline.count(b",", 0, outline.find(b"]")) + 1
    row = b"[%b]" % (b"," * (width - 1))
    if outline == row:
        return (width,)
    rows = len(outline) // (len(row) + 1)
    return (rows, width) if rows and outline == b"[%b]" % b",".join([row] * rows) else None

"""The text of JSON arrays as numbers, with no Python float for each.

simdjson flattens whatever it is given, so every shape is verified here. An array that is not a regular
one of plain numbers is handed back, for the careful path to read or refuse.
"""

import math
import threading
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import simdjson
from numpy.typing import NDArray

Shape = tuple[int, ...]
LONG_BYTES = 256  # an array this long is worth a call of its own
REFUSALS = (ValueError, TypeError, RuntimeError, IndexError)  # all of which simdjson raises
_NUMBERS_AND_SPACE = b"0123456789+-.eE \t\r\n"


class _Local(threading.local):
    def __init__(self) -> None:
        self.parser: Any = simdjson.Parser()


_local = _Local()


def long_array_span(message: bytes) -> tuple[int, int] | None:
    """Where a message that is mostly one array probably holds it. Only parsing both parts proves it."""
    middle = len(message) // 2
    start = message.find(b"[", message.rfind(b":", 0, middle) + 1)
    stop = message.find(b"}", middle) % (len(message) + 1)
    quote = message.find(b'"', middle, stop)
    end = message.rfind(b"]", 0, stop if quote < 0 else quote) + 1
    return (start, end) if 0 <= start <= end - LONG_BYTES else None


def parse_array(text: bytes) -> NDArray[np.float64] | None:
    """One array of one or two dimensions.

    >>> parse_array(b"[[1, 2], [3, 4]]").shape, parse_array(b"[1, [2], 3]")
    ((2, 2), None)
    """
    try:
        array = _local.parser.parse(text)
        numbers = np.frombuffer(array.as_buffer(of_type="d"))
        if text.find(b"[", 1) < 0:
            return numbers
        rows = np.count_nonzero(np.frombuffer(text, np.uint8) == ord("[")) - 1
        if len(array) == rows and len(set(map(len, array))) == 1:
            return numbers.reshape(rows, -1)
    except (*REFUSALS, AttributeError):
        pass
    return None


def parse_arrays(
    texts: Sequence[Any],
) -> tuple[list[tuple[NDArray[np.intp], NDArray[np.float64]]], list[int]]:
    """Texts that are each valid JSON, parsed in one call for each shape among them.

    Gives the positions and stacked numbers of each shape, and the positions that were handed back.
    """
    stacks, others = [], []
    for outline, positions in _by_outline(texts).items():
        if (shape := _shape(outline) if len(outline) < 4096 else _shape.__wrapped__(outline)) is None:
            others += positions.tolist()
            continue
        alike = texts if len(positions) == len(texts) else list(map(texts.__getitem__, positions.tolist()))
        size = 8 * math.prod(shape)
        numbers = _flattened(b"[%b]" % b",".join(alike))
        if len(numbers) != size * len(alike):  # an empty array, or a number beyond float64
            apart = [_flattened(b"[%b]" % text) for text in alike]
            whole = np.array([len(part) == size for part in apart])
            others += positions[~whole].tolist()
            positions, numbers = positions[whole], b"".join(part for part in apart if len(part) == size)
        if len(positions):
            stacks.append((positions, np.frombuffer(numbers).reshape(len(positions), *shape)))
    return stacks, others


def _flattened(text: bytes) -> memoryview | bytes:
    try:
        return memoryview(_local.parser.parse(text).as_buffer(of_type="d"))
    except REFUSALS:
        return b""


def _by_outline(texts: Sequence[Any]) -> dict[bytes, NDArray[np.intp]]:
    """Positions by what is left of a text without its numbers, such as `[[,,],[,,]]`."""
    outlines = b"\0".join([*texts, b""]).translate(None, _NUMBERS_AND_SPACE)
    first = outlines[: outlines.find(b"\0") + 1]
    if len(outlines) == len(first) * len(texts) and outlines == first * len(texts):
        return {first[:-1]: np.arange(len(texts))}
    apart = outlines.split(b"\0")[:-1]
    codes = {outline: code for code, outline in enumerate(dict.fromkeys(apart))}
    coded = np.fromiter(map(codes.__getitem__, apart), np.intp, len(apart))
    groups = np.split(coded.argsort(kind="stable"), np.bincount(coded).cumsum()[:-1])
    return dict(zip(codes, groups, strict=True))


@lru_cache(256)
def _shape(outline: bytes) -> Shape | None:
    if not outline:
        return ()
    width = outline.count(b",", 0, outline.find(b"]")) + 1
    row = b"[%b]" % (b"," * (width - 1))
    if outline == row:
        return (width,)
    rows = len(outline) // (len(row) + 1)
    return (rows, width) if rows and outline == b"[%b]" % b",".join([row] * rows) else None

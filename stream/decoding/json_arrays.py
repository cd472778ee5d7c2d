"""The text of JSON arrays as numbers, with no Python float for each.

simdjson flattens whatever it is given, so every shape is verified here. An array that is not a regular
one of plain numbers is left out, for the reference decoder to read or refuse.
"""

import json
import math
import secrets
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import numpy as np
import simdjson
from numpy.typing import NDArray

from stream.basics.spans import STACK_BYTES, Positions, Spans, by_key, grouped, joined

_SEPARATOR = 2**40 + secrets.randbits(40)  # stands between rows; random, so that no message holds it
_NUMBERS_AND_SPACE = b"0123456789+-.eE \t\r\n"
_NOT_FINITE = b"NaNInfinity"
_IN_ARRAYS = bytes(byte in _NUMBERS_AND_SPACE + _NOT_FINITE + b"[,]" for byte in range(256))
_LONG_BYTES = 4096


class _Local(threading.local):
    def __init__(self) -> None:
        self.parser: Any = simdjson.Parser()


_local = _Local()


def flattened(text: bytes | memoryview, lengths: list[int] | None = None) -> memoryview | bytes:
    """The numbers of a JSON array as packed float64; nothing if it holds anything else but masked classes.

    If its items are arrays, `lengths` takes theirs.

    >>> np.frombuffer(flattened(b"[[1], -Infinity]")).tolist(), flattened(b"[1e-Infinity]")
    ([1.0, -inf], b'')
    """
    try:
        return _numbers(_local.parser.parse(text), lengths)
    except (ValueError, TypeError, RuntimeError):
        if b"-Infinity" not in (text := bytes(text)):
            return b""
    numbers = np.frombuffer(flattened(text.replace(b"-Infinity", b" -%d " % _SEPARATOR), lengths))
    return np.where(numbers == -_SEPARATOR, -np.inf, numbers).tobytes()


def _numbers(array: Any, lengths: list[int] | None) -> memoryview:
    if lengths is not None:
        lengths[:] = map(len, array)
    return memoryview(array.as_buffer(of_type="d"))


def middle_arrays(messages: Spans) -> Spans:
    """What lies from `[` to `]` around each message's middle, with no bracket between; None if nothing does.

    >>> list(middle_arrays(Spans.of([b'{"a":[1,2,3,4]}', b'{"a":1}'])))
    [b'[1,2,3,4]', None]
    """
    brackets = messages.places(ord("["), ord("]"))  # and the backslash between the two
    if not len(brackets):
        return Spans.of([None] * len(messages))
    after = brackets.searchsorted(messages.starts + messages.sizes // 2)
    opens, closes = brackets.take(after - 1, mode="clip"), brackets.take(after, mode="clip")
    found = (messages.octets.take(opens) == ord("[")) & (messages.octets.take(closes) == ord("]"))
    found &= (opens >= messages.starts) & (closes < messages.ends)
    return Spans(messages.data, opens, np.where(found, closes + 1 - opens, -1))


def parse_rows(arrays: Spans) -> Iterator[tuple[Positions, NDArray[np.float64]]]:
    """Texts with brackets only at their ends, as the positions and the matrix of each length among them.

    One that is not an array of numbers is left out.

    >>> [(at.tolist(), rows.tolist()) for at, rows in parse_rows(Spans.of([b"[1,2]", b"[,]", b"[3, 4]"]))]
    [([0, 2], [[1.0, 2.0], [3.0, 4.0]])]
    """
    for piece in arrays.pieces(STACK_BYTES):
        some = arrays[piece]
        if (rows := _together(some.between(some.starts + 1, some.ends - 1))) is None:
            rows = Spans.of([bytes(flattened(text)) for text in some.views()])
        for alike in grouped(rows.sizes):
            if rows.sizes[alike[0]]:
                yield alike + piece.start, _matrix(rows[alike])


def number_rows(insides: Spans) -> NDArray[np.float64] | None:
    """Numbers between commas, with no `[`, as a matrix; None unless they are that and equally many."""
    rows = _together(insides)
    return _matrix(rows) if rows is not None and rows.sizes.min() == rows.sizes.max() else None


def _together(insides: Spans) -> Spans | None:
    """Each one's packed numbers, by one call: long ones are an array each, and short ones have separators."""
    if insides.long:
        texts: list[Any] = insides.views()
        texts[0] = b"[[%b" % texts[0]
        texts[-1] = b"%b]]" % texts[-1]
        packed = flattened(b"],[".join(texts), lengths := list[int]())
        sizes = 8 * np.array(lengths)
        return Spans(memoryview(packed).cast("B"), sizes.cumsum() - sizes, sizes) if len(packed) else None
    text = joined(b" ", insides, b",%d," % _SEPARATOR).data
    text[0], text[-1] = b"[]"
    if not len(packed := flattened(text)):
        return None
    ends = 8 * np.flatnonzero(np.frombuffer(packed) == _SEPARATOR)
    starts = np.concatenate([[0], ends[:-1] + 8])
    return Spans(memoryview(packed).cast("B"), starts, ends - starts) if len(ends) == len(insides) else None


def _matrix(rows: Spans) -> NDArray[np.float64]:
    """Of equally long rows; with no copy if they are all of their buffer."""
    whole = len(rows) * rows.sizes[0] == len(rows.data)
    return np.frombuffer(rows.data if whole else rows.matrix()).reshape(len(rows), -1)


def parse_arrays(texts: Sequence[Any]) -> Iterator[tuple[Positions, NDArray[np.float64]]]:
    """Texts that are each valid JSON, as the positions and stacked numbers of each shape among them.

    >>> [(at.tolist(), rows.tolist()) for at, rows in parse_arrays([b"[1,2]", b"[1,[2]]", b"[3, 4]"])]
    [([0, 2], [[1.0, 2.0], [3.0, 4.0]])]
    """
    for outline, positions in _by_outline(texts).items():
        if (shape := _shape(outline)) is None:
            continue
        alike = texts if len(positions) == len(texts) else [texts[at] for at in positions.tolist()]
        size, numbers = 8 * math.prod(shape), flattened(b"[%b]" % b",".join(alike))
        if len(numbers) != size * len(alike):  # an empty array, or a number beyond float64
            apart = [flattened(b"[%b]" % text) for text in alike]
            positions = positions[[len(part) == size for part in apart]]
            numbers = b"".join(part for part in apart if len(part) == size)
        if len(positions):
            yield positions, np.frombuffer(numbers).reshape(len(positions), *shape)


def _by_outline(texts: Sequence[Any]) -> dict[bytes, Positions]:
    """Positions by what is left of a text without its numbers, such as `[[,,],[,,]]`."""
    outlines = b"\0".join([*texts, b""]).translate(None, _NUMBERS_AND_SPACE)
    first = outlines[: outlines.find(0) + 1]
    if texts and len(outlines) == len(first) * len(texts) and outlines == first * len(texts):
        return {first[:-1]: np.arange(len(texts))}
    return by_key(outlines.split(b"\0")[:-1])


def long_arrays(message: bytes) -> Iterator[tuple[slice, NDArray[np.float64]]]:
    """Where a large message has the text of a long, regular array of numbers, and those numbers."""
    numeric, end = message.translate(_IN_ARRAYS), 0
    while (start := numeric.find(b"\1" * _LONG_BYTES, end)) >= 0:
        end = stop if (stop := numeric.find(0, start)) >= 0 else len(message)
        place = slice(message.find(b"[", start, end), message.rfind(b"]", start, end) + 1)
        if 0 <= place.start < place.stop and (numbers := _in_pieces(message[place])) is not None:
            yield place, numbers


def _in_pieces(text: bytes) -> NDArray[np.float64] | None:
    """simdjson takes over ten times its input's size, so it gets a piece at a time."""
    shape = _shape(text.translate(None, _NUMBERS_AND_SPACE + _NOT_FINITE))
    try:
        msgspec.json.decode(text.replace(b"NaN", b"0").replace(b"Infinity", b"0"), type=msgspec.Raw)
        numbers, start, count = np.empty(shape or 0), 0, 0
        while start < len(text):
            end = comma if (comma := text.find(b",", start + STACK_BYTES)) >= 0 else len(text)
            piece = b"[%b]" % text[start:end].translate(None, b"[]")
            some = np.frombuffer(flattened(piece) or np.array(json.loads(piece), np.float64))
            numbers.reshape(-1)[count : count + len(some)] = some
            start, count = end + 1, count + len(some)
    except (msgspec.MsgspecError, ValueError, OverflowError, RecursionError):
        return None
    return numbers if shape and count == numbers.size else None


def _shape(outline: bytes) -> tuple[int, ...] | None:
    """None unless it is that of a number, or of a regular array of up to three axes."""
    depth, shape, item = len(outline) - len(outline.lstrip(b"[")), list[int](), b""
    for closed in range(1, min(depth, 3) + 1):
        length = outline.find(b"]" * closed) + closed - (depth - closed)  # of the first array at this depth
        shape.insert(0, max(length - 1, 0) // (len(item) + 1))
        item = b"[%b%b]" % ((item + b",") * (shape[0] - 1), item)
    return tuple(shape) if outline == item else None

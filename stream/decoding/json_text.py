"""One JSON message as Python values: the careful path, and the meaning that the fast one must match."""

import json
import re
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream.decoding.faults import MAX_NESTING, Unreadable
from stream.decoding.json_arrays import flattened, middle_arrays
from stream.spans import Spans

STRICT_REFUSALS = (msgspec.MsgspecError, ValueError, RecursionError)
SHALLOW_BYTES = 2 * MAX_NESTING - 2  # a message this short cannot be nested too deeply
_LONG_BYTES = 1024
_BAD_SYNTAX = ("JSON is malformed", "Input data was truncated")
_PYTHON_ONLY = re.compile(rb"NaN|Infinity|\xef\xbb\xbf|\\u")  # \\u may open a lone surrogate
_STRING = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"?', re.DOTALL)
_lenient = json.JSONDecoder(parse_int=lambda digits: int(digits) if len(digits) < 4000 else float(digits))


def read_json(message: bytes) -> Any:
    """JSON, also as Python writes it: with NaN, Infinity or a byte order mark.

    A long array of numbers may come back as a NumPy array.
    """
    if len(message) > _LONG_BYTES and (document := _around_long_array(message)) is not None:
        return document
    if may_nest_deeply(message) and _nesting(message) > MAX_NESTING:
        raise Unreadable("too_large", f"the JSON is nested more than {MAX_NESTING} deep")
    try:
        return msgspec.json.decode(message)
    except STRICT_REFUSALS as error:
        if str(error).startswith(_BAD_SYNTAX) and not _PYTHON_ONLY.search(message):
            raise Unreadable("undecodable", str(error)) from None
    try:
        return _lenient.decode(message.decode(errors="replace").removeprefix("\ufeff"))
    except json.JSONDecodeError as error:
        raise Unreadable("undecodable", f"JSON is malformed: {error.msg} (character {error.pos})") from None
    except RecursionError:
        raise Unreadable("undecodable", "JSON is malformed: brackets are left open") from None


def may_nest_deeply(message: bytes) -> bool:
    # The margin of one is for an array that was cut out.
    return len(message) > SHALLOW_BYTES and int(np.count_nonzero(_braced(message) == ord("{"))) >= MAX_NESTING


def _braced(message: bytes) -> NDArray[np.uint8]:
    """The bytes, with square brackets turned into curly ones."""
    return np.frombuffer(message, np.uint8) | np.uint8(0x20)


def _nesting(message: bytes) -> int:
    marks = _braced(_STRING.sub(b"", message))
    brackets = marks[(marks == ord("{")) | (marks == ord("}"))]
    return int(np.where(brackets == ord("{"), np.int8(1), np.int8(-1)).cumsum(dtype=np.int32).max(initial=0))


def _around_long_array(message: bytes) -> Any:
    """Parse the array apart, and the rest with a NaN in its place."""
    arrays = middle_arrays(whole := Spans.of([message]))
    (rest,), array = whole.with_gaps(arrays, b"NaN"), arrays[0] or b""
    if 2 * len(array) < _LONG_BYTES or rest.count(b"NaN") > 1 or b"Infinity" in rest or may_nest_deeply(rest):
        return None
    if not (packed := flattened(array)):
        return None
    unplaced = [np.frombuffer(packed)]
    try:
        document = json.JSONDecoder(parse_constant=lambda _: unplaced.pop()).decode(rest.decode())
    except ValueError:
        return None
    return None if unplaced else document

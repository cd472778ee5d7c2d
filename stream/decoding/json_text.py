"""One JSON message as Python values: the reference decoder, which the fast path must match."""

import json
import re
from typing import Any

import msgspec
import numpy as np

from stream.basics.faults import MAX_NESTING, Unreadable
from stream.decoding.json_arrays import flattened

STRICT_REFUSALS = (msgspec.MsgspecError, ValueError, RecursionError)
SHALLOW_BYTES = 2 * MAX_NESTING - 2  # a message this short cannot be nested too deeply
_LONG_BYTES = 1024
_BINARY_SIZE = b'"binary_data_size"'
_BAD_SYNTAX = ("JSON is malformed", "Input data was truncated")
_PYTHON_ONLY = re.compile(rb"NaN|Infinity|\xef\xbb\xbf|\\u")  # \\u may open a lone surrogate
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")  # a level down, and up
_NO_MARKS = bytes(set(range(256)) - set(b'[{]}"'))
_lenient = json.JSONDecoder(parse_int=lambda digits: int(digits) if len(digits) < 4000 else float(digits))


def read_json(message: bytes) -> Any:
    """JSON, also as Python writes it: with NaN, Infinity or a byte order mark.

    A long array of numbers may come back as a NumPy array.
    """
    if _BINARY_SIZE in message and (document := _with_binary_tensors(message)) is not None:
        return document
    if len(message) > _LONG_BYTES and (document := _around_long_array(message)) is not None:
        return document
    if too_deep(message):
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


def too_deep(message: bytes, *, margin: int = 0) -> bool:
    """Whether it is nested past the limit, or within `margin` of that."""
    if len(message) <= SHALLOW_BYTES:
        return False
    plain = message.replace(b"\\\\", b"").replace(b'\\"', b"") if b"\\" in message else message
    marks = plain.translate(_STEPS, _NO_MARKS)
    if marks.count(1) + margin <= MAX_NESTING:
        return False
    steps = b"".join(marks.replace(b'""', b"").split(b'"')[::2])
    return bool(np.frombuffer(steps, np.int8).cumsum(dtype=np.int32).max(initial=0) + margin > MAX_NESTING)


def _with_binary_tensors(message: bytes) -> Any:
    """As Triton writes it: each tensor's bytes follow the JSON, which gives their size."""
    try:
        _, end = _lenient.raw_decode(message.decode("latin-1"))  # in which a character is a byte
        if too_deep(head := message[:end]):
            return None
        document = _lenient.decode(head.decode(errors="replace"))
        for tensor in document.get("outputs") or document["inputs"]:
            if (size := tensor.get("parameters", {}).get("binary_data_size")) is not None:
                tensor["data"], end = message[end : end + size], end + size
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None
    return document if end == len(message) else None


def _around_long_array(message: bytes) -> Any:
    """Parse the array around its middle apart, and the rest with a NaN in its place."""
    start = message.rfind(b"[", 0, len(message) // 2)
    end = message.find(b"]", start) + 1
    if start < 0 or 2 * (end - start) < _LONG_BYTES or message.find(b"{", start, end) >= 0:
        return None
    rest, array = message[:start] + b"NaN" + message[end:], memoryview(message)[start:end]
    if rest.count(b"NaN") > 1 or b"Infinity" in rest or too_deep(rest, margin=1):
        return None
    if not len(packed := flattened(array)):
        return None
    unplaced = [np.frombuffer(packed)]
    if unplaced[0].max() >= 2**53:
        return None  # perhaps ids, which a float cannot hold
    try:
        document = json.JSONDecoder(parse_constant=lambda _: unplaced.pop()).decode(rest.decode())
    except ValueError:
        return None
    return None if unplaced else document

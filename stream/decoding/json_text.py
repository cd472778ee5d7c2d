"""One JSON message as Python values: the reference decoder, which the fast path must match."""

import json
import re
import secrets
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream.basics.faults import LARGE_BYTES, MAX_CONTAINERS, MAX_NESTING, MAX_VALUES, Unreadable
from stream.decoding.json_arrays import flattened, long_arrays

STRICT_REFUSALS = (msgspec.MsgspecError, ValueError, RecursionError)
SHALLOW_BYTES = 2 * MAX_NESTING - 2  # a message this short cannot be nested too deeply
_LONG_BYTES = 1024
_BINARY_SIZE = b'"binary_data_size"'
_BAD_SYNTAX = ("JSON is malformed", "Input data was truncated")
_PYTHON_ONLY = re.compile(rb"NaN|Infinity|\xef\xbb\xbf|\\u")  # \\u may open a lone surrogate
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")  # a level down, and up
_NO_MARKS = bytes(set(range(256)) - set(b'[{]}"'))
_NO_PUNCTUATION = bytes(set(range(256)) - set(b'[{,"'))
_PLACEHOLDER = str(10**30 + secrets.randbits(90))  # for an array; random, so that no message holds it


def _whole(digits: str) -> float:
    return int(digits) if len(digits) < 4000 else float(digits)


_lenient = json.JSONDecoder(parse_int=_whole)


def read_json(message: bytes) -> Any:
    """JSON, also as Python writes it: with NaN, Infinity or a byte order mark.

    A long array of numbers may come back as a NumPy array.
    """
    if message.find(_BINARY_SIZE) >= 0 and (document := _with_binary_tensors(message)) is not None:
        return document
    if len(message) > _LONG_BYTES and (document := _around_long_arrays(message)) is not None:
        return document
    if len(message) > SHALLOW_BYTES:
        _check_limits(message)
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
    marks = _unescaped(message).translate(_STEPS, _NO_MARKS)
    if marks.count(1) + margin <= MAX_NESTING:
        return False
    steps = _outside_strings(marks).view(np.int8)
    return bool(steps.cumsum(dtype=np.int32).max(initial=0) + margin > MAX_NESTING)


def _check_limits(message: bytes, *, margin: int = 0) -> None:
    if too_deep(message, margin=margin):
        raise Unreadable("too_large", f"the JSON is nested more than {MAX_NESTING} deep")
    if len(message) > LARGE_BYTES:
        marks = _outside_strings(_unescaped(message).translate(None, _NO_PUNCTUATION))
        if (commas := np.count_nonzero(marks == ord(","))) > MAX_VALUES or len(
            marks
        ) - commas > MAX_CONTAINERS:
            limits = f"{MAX_CONTAINERS:,} lists and objects, or {MAX_VALUES:,} values"
            raise Unreadable("too_large", f"beside regular arrays of numbers, the JSON has over {limits}")


def _unescaped(message: bytes) -> bytes:
    return message.replace(b"\\\\", b"").replace(b'\\"', b"") if b"\\" in message else message


def _outside_strings(text: bytes) -> NDArray[np.uint8]:
    octets = np.frombuffer(text, np.uint8)
    quotes = octets == ord('"')
    outside: NDArray[np.uint8] = octets[~(np.logical_xor.accumulate(quotes) | quotes)]
    return outside


def _with_binary_tensors(message: bytes) -> Any:
    """As Triton writes it: each tensor's bytes follow the JSON, which gives their size."""
    try:
        _, end = _lenient.raw_decode(message[:LARGE_BYTES].decode("latin-1"))  # a character for each byte
        document = read_json(message[:end]) if end < len(message) else {}
        for tensor in document.get("outputs") or document["inputs"]:
            if (size := tensor.get("parameters", {}).get("binary_data_size")) is not None:
                tensor["data"], end = message[end : end + size], end + size
    except (Unreadable, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None
    return document if end == len(message) else None


def _around_long_arrays(message: bytes) -> Any:
    """Parse them apart, and the rest with placeholders. One that is not met stood inside a string."""
    parts, unplaced, end = [], list[NDArray[np.float64]](), 0
    for place, numbers in (long_arrays if len(message) > LARGE_BYTES else _middle_array)(message):
        if not _may_be_ids(numbers):
            parts.append(message[end : place.start])
            unplaced.insert(0, numbers)
            end = place.stop
    if not unplaced:
        return None
    rest = f" {_PLACEHOLDER} ".encode().join([*parts, message[end:]])
    decoder = json.JSONDecoder(
        parse_int=lambda text: unplaced.pop() if text == _PLACEHOLDER else _whole(text)
    )
    try:
        _check_limits(rest, margin=max(numbers.ndim for numbers in unplaced))
        document = decoder.decode(rest.decode(errors="replace").removeprefix("\ufeff"))
    except (Unreadable, ValueError, RecursionError):
        return None
    return None if unplaced else document


def _middle_array(message: bytes) -> Iterator[tuple[slice, NDArray[np.float64]]]:
    """A quick look for the one array that is most of a message."""
    start = message.rfind(b"[", 0, len(message) // 2)
    end = message.find(b"]", start) + 1
    is_long = start >= 0 and 2 * (end - start) >= _LONG_BYTES and message.find(b"{", start, end) < 0
    if is_long and len(packed := flattened(memoryview(message)[start:end])):
        yield slice(start, end), np.frombuffer(packed)


def _may_be_ids(numbers: NDArray[np.float64]) -> bool:
    """A float does not hold every digit of a 64-bit integer."""
    return bool(2**53 <= numbers.max() < 2**64 or -(2**63) <= numbers.min() <= -(2**53))

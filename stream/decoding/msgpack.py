"""One MessagePack message as Python values."""

import re
import secrets
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream.basics.faults import MAX_OPENERS, Unreadable

_REFUSALS = (msgspec.MsgspecError, ValueError, TypeError, OverflowError, MemoryError)
_LONG_BYTES = 1200
# The head of a long array, perhaps that of its first row, and a float's tag.
_LONG_ARRAY = re.compile(rb"(\xdc..|\xdd\0...)([\x91-\x9f]|\xdc..|)([\xca\xcb])", re.DOTALL)
_OPENERS = bytes(range(0x80, 0xA0))  # of a short list or map, which takes 60 times its one byte as an object
_PLACEHOLDER = msgspec.msgpack.Ext(0, secrets.token_bytes(16))  # random, so that no message holds it
_PACKED_PLACEHOLDER = msgspec.msgpack.encode(_PLACEHOLDER)


def read_msgpack(value: bytes) -> Any:
    """A long array of floats may come back as a NumPy array."""
    if len(value) > _LONG_BYTES and (document := _around_long_array(value)) is not None:
        return document
    try:
        return _decoded(value)
    except RecursionError:
        raise Unreadable("too_large", "the MessagePack is nested too deeply") from None
    except _REFUSALS as error:
        raise Unreadable("undecodable", f"not MessagePack: {error}") from None


def _decoded(value: bytes, **options: Any) -> Any:
    if len(value) > MAX_OPENERS and len(value) - len(value.translate(None, _OPENERS)) > MAX_OPENERS:
        raise Unreadable("too_large", f"the MessagePack may hold over {MAX_OPENERS:,} lists and maps")
    return msgspec.msgpack.decode(value, **options)


def _floats(value: bytes, match: re.Match[bytes]) -> NDArray[np.floating] | None:
    """A view of the array that starts at the match; None unless all its items are like the first."""
    head, row_head, tag = match.groups()
    count, width = _length(head), _length(row_head) if row_head else 1
    step, start = 5 if tag == b"\xca" else 9, match.start(2)
    row_size = len(row_head) + width * step
    if not count * width or (end := start + count * row_size) > len(value):
        return None
    if not row_head:
        is_alike = value[start:end:step] == tag * count
        return np.ndarray(count, f">f{step - 1}", value, start + 1, (step,)) if is_alike else None
    rows = np.ndarray((count, row_size), np.uint8, value, start)
    if (rows[:, : len(row_head)] != list(row_head)).any() or (rows[:, len(row_head) :: step] != tag[0]).any():
        return None
    return np.ndarray((count, width), f">f{step - 1}", value, match.end(), (row_size, step))


def _length(head: bytes) -> int:
    return int.from_bytes(head[1:]) if len(head) > 1 else head[0] & 15


def _around_long_array(value: bytes) -> Any:
    """View the first such array in place, and decode the rest with a placeholder, which proves the cut."""
    if not (match := _LONG_ARRAY.search(value)):
        return None
    if (numbers := _floats(value, match)) is None:
        return None
    unplaced, end = (
        [numbers.astype(numbers.dtype.newbyteorder("="))],
        match.start(2) + len(numbers) * numbers.strides[0],
    )

    def place(code: int, data: memoryview) -> Any:
        return unplaced.pop() if data == _PLACEHOLDER.data else msgspec.msgpack.Ext(code, bytes(data))

    with suppress(RecursionError, *_REFUSALS):
        document = _decoded(value[: match.start()] + _PACKED_PLACEHOLDER + value[end:], ext_hook=place)
        return None if unplaced else document
    return None

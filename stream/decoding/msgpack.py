"""One MessagePack message as Python values."""

import re
import secrets
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np

from stream.basics.faults import Unreadable

_REFUSALS = (msgspec.MsgspecError, ValueError, TypeError, OverflowError, MemoryError)
_LONG_BYTES = 1200
_LONG_ARRAY = re.compile(rb"(?:\xdc(..)|\xdd(\0...))([\xca\xcb])", re.DOTALL)  # its length, and a float's tag
_PLACEHOLDER = msgspec.msgpack.Ext(0, secrets.token_bytes(16))  # random, so that no message holds it
_PACKED_PLACEHOLDER = msgspec.msgpack.encode(_PLACEHOLDER)


def read_msgpack(value: bytes) -> Any:
    """A long array of floats may come back as a NumPy array."""
    if len(value) > _LONG_BYTES and (document := _around_long_array(value)) is not None:
        return document
    try:
        return msgspec.msgpack.decode(value)
    except RecursionError:
        raise Unreadable("too_large", "the MessagePack is nested too deeply") from None
    except _REFUSALS as error:
        raise Unreadable("undecodable", f"not MessagePack: {error}") from None


def _around_long_array(value: bytes) -> Any:
    """View the first such array in place, and decode the rest with a placeholder, which proves the cut."""
    if not (match := _LONG_ARRAY.search(value)):
        return None
    count, tag, start = int.from_bytes(match[1] or match[2]), match[3], match.start(3)
    step = 5 if tag == b"\xca" else 9
    end = start + step * count
    if not count or end > len(value) or value[start:end:step] != tag * count:
        return None
    unplaced = [np.ndarray(count, f">f{step - 1}", value, start + 1, (step,)).astype(f"f{step - 1}")]

    def place(code: int, data: memoryview) -> Any:
        return unplaced.pop() if data == _PLACEHOLDER.data else msgspec.msgpack.Ext(code, bytes(data))

    with suppress(RecursionError, *_REFUSALS):
        document = msgspec.msgpack.decode(
            value[: match.start()] + _PACKED_PLACEHOLDER + value[end:], ext_hook=place
        )
        return None if unplaced else document
    return None

"""Each `format`, as a function from a batch of messages to its columns."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream.config.monitor import RAW_FORMATS, Format
from stream.config.registry import RegistryConfig
from stream.decoding import json_batch
from stream.decoding.decoded import Decoded, FastPath, Stack, Wanted, in_stacks
from stream.decoding.faults import MAX_MESSAGE_BYTES, Fault, Unreadable
from stream.decoding.json_arrays import grouped
from stream.decoding.json_text import read_json
from stream.decoding.shapes import DTYPES, unpack
from stream.errors import BadUsage
from stream.messages import Headers
from stream.spans import Spans, at_every_byte

ReadOne = Callable[[bytes, Sequence[Headers], int], Any]  # a value, and where its headers are if needed
SCHEMA_HEADER = "__value_schema_id"
_TOO_LARGE = Fault("too_large", f"the message is larger than {MAX_MESSAGE_BYTES // 2**20} MiB")


class Decoder:
    def __init__(self, format: Format, wanted: Wanted, registry: RegistryConfig | None) -> None:
        self._wanted, self._fast = wanted, _fast_path(format, wanted)
        self._read_one = document_reader(format, registry)

    def __call__(self, given: Sequence[bytes | None], headers: Sequence[Headers]) -> Decoded:
        decoded, values = Decoded(len(given), self._wanted), Spans.of(given)
        if (too_large := values.sizes > MAX_MESSAGE_BYTES).any():
            decoded.faults = dict.fromkeys(np.flatnonzero(too_large).tolist(), _TOO_LARGE)
            values = replace(values, sizes=np.where(too_large, -1, values.sizes))
        left = self._fast(values, decoded) if self._fast else range(len(values))
        present = [at for at in left if values.sizes.item(at) >= 0]
        decoded.read(present, lambda at: self._read_one(values[at] or b"", headers, at))
        return decoded


def _fast_path(format: Format, wanted: Wanted) -> FastPath | None:
    if format == "inference_protobuf":
        from stream.decoding import inference

        return inference.fast_path(wanted)
    if format in RAW_FORMATS:
        return partial(_add_raw, dtype=DTYPES[RAW_FORMATS[format]])
    return json_batch.fast_path(wanted) if format == "json" else None


def _add_raw(values: Spans, decoded: Decoded, *, dtype: str) -> list[int]:
    whole = (values.sizes > 0) & (values.sizes % np.dtype(dtype).itemsize == 0)
    positions = np.flatnonzero(whole)
    for alike in grouped(values.sizes[positions]):
        size = int(values.sizes[positions[alike[0]]])
        for part in in_stacks(positions[alike], size):
            numbers = unpack(at_every_byte(values.data, size)[values.starts[part]], dtype)
            decoded.stacks[()].append(Stack(part, numbers.reshape(len(part), -1)))
    return np.flatnonzero(~whole).tolist()


def document_reader(format: Format, registry: RegistryConfig | None) -> ReadOne:
    """What turns one message into Python values, or raises Unreadable."""
    if format == "schema_registry":
        if registry is None:
            raise BadUsage("format schema_registry needs a schema_registry section with its url")
        from stream.decoding.framed import FramedReader

        framed = FramedReader(registry)
        return lambda value, headers, at: framed.read(value, headers[at])
    if format == "inference_protobuf":
        from stream.decoding.inference import read_response

        return lambda value, _headers, _at: read_response(value)
    read = {"json": read_json, "msgpack": _read_msgpack}.get(format) or partial(_read_raw, format=format)
    return lambda value, _headers, _at: read(value)


def _read_msgpack(value: bytes) -> Any:
    try:
        return msgspec.msgpack.decode(value)
    except RecursionError:
        raise Unreadable("too_large", "the MessagePack is nested too deeply") from None
    except (msgspec.MsgspecError, ValueError, TypeError, OverflowError, MemoryError) as error:
        raise Unreadable("undecodable", f"not MessagePack: {error}") from None


def _read_raw(value: bytes, *, format: Format) -> NDArray[np.floating]:
    try:
        return unpack(value, DTYPES[RAW_FORMATS[format]])
    except ValueError:
        raise Unreadable("undecodable", f"{len(value)} bytes do not divide into {format} values") from None

"""Each `format`, as a function from a batch of messages to its columns."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import repeat
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from stream.basics.errors import BadUsage, Failure
from stream.basics.faults import MAX_MESSAGE_BYTES, Fault, Unreadable, require
from stream.basics.headers import Headers, HeaderTable
from stream.basics.messages import Messages
from stream.basics.spans import Positions, Spans, grouped
from stream.config.monitor import RAW_FORMATS, Format
from stream.config.registry import RegistryConfig
from stream.decoding.decoded import Decoded, FastPath, Wanted
from stream.decoding.json_batch import JsonReader
from stream.decoding.json_text import read_json
from stream.decoding.msgpack import read_msgpack
from stream.decoding.shapes import DTYPES, unpack

if TYPE_CHECKING:
    from stream.decoding.framed import FramedReader

ReadOne = Callable[[bytes, bytes | None], Any]  # given a value, and the header that names its schema
SCHEMA_HEADER = "__value_schema_id"
REFERENCE_BYTES = 2**19  # of messages, whose Python values are held at once
_TOO_LARGE = Fault("too_large", f"the message is larger than {MAX_MESSAGE_BYTES // 2**20} MiB")


class Decoder:
    def __init__(self, format: Format, wanted: Wanted, registry: RegistryConfig | None, topic: str) -> None:
        framed = _framed(registry, topic) if format == "schema_registry" else None
        self._is_framed = bool(framed)
        self._read_one = framed.read if framed else document_reader(format, registry)
        self._fast: Callable[..., Positions] | None = (
            framed.fast_path(wanted) if framed else _fast_path(format, wanted)
        )

    def __call__(self, values: Spans, headers: Sequence[Headers], decoded: Decoded) -> None:
        decoded.absent = values.sizes < 0
        too_large = values.sizes > MAX_MESSAGE_BYTES
        decoded.faults = dict.fromkeys(np.flatnonzero(too_large).tolist(), _TOO_LARGE)
        left = np.flatnonzero((values.sizes >= 0) & ~too_large)
        schemas = HeaderTable.of(headers).last(SCHEMA_HEADER) if self._is_framed else None
        if self._fast and len(left):
            fast = self._fast if schemas is None else partial(self._fast, names=schemas)
            left = fast(values, left, decoded)
        for some in values[left].pieces(REFERENCE_BYTES):
            self._read(values, schemas, left[some], decoded)

    def _read(self, values: Spans, schemas: Spans | None, positions: Positions, decoded: Decoded) -> None:
        documents, valid, read = [], [], self._read_one
        named = repeat(None) if schemas is None else schemas[positions]
        for at, value, schema in zip(positions.tolist(), values[positions], named, strict=False):
            try:
                documents.append(read(value, schema))
                valid.append(at)
            except Unreadable as error:
                decoded.faults[at] = error.fault
        decoded.add_documents(np.array(valid, np.int64), documents)


def _fast_path(format: Format, wanted: Wanted) -> FastPath | None:
    if format == "inference_protobuf":
        require("google.protobuf", extra="protobuf")
        from stream.decoding import inference_batch

        return inference_batch.fast_path(wanted)
    if format in RAW_FORMATS:
        return partial(_add_raw, dtype=DTYPES[RAW_FORMATS[format]])
    return JsonReader(wanted) if format == "json" else None


def _add_raw(values: Spans, positions: Positions, decoded: Decoded, *, dtype: str) -> Positions:
    sizes = values.sizes[positions]
    whole = (sizes > 0) & (sizes % np.dtype(dtype).itemsize == 0)
    for alike in map(positions[whole].take, grouped(sizes[whole])):
        decoded.add_packed((), alike, values[alike], dtype)
    return positions.compress(~whole)


def document_reader(format: Format, registry: RegistryConfig | None, topic: str | None = None) -> ReadOne:
    """What turns one message into Python values, or raises Unreadable."""
    if format == "schema_registry":
        return _framed(registry, topic).read
    if format == "inference_protobuf":
        from stream.decoding.inference import read_response

        return lambda value, _: read_response(value)
    read = {"json": read_json, "msgpack": read_msgpack}.get(format) or partial(_read_raw, format=format)
    return lambda value, _: read(value)


def check_schemas(registry: RegistryConfig | None, topic: str, recent: Iterable[Messages]) -> None:
    """Refuse a topic whose schema can never be read, since every message would become a dead letter."""
    records = (
        (value, named)
        for messages in recent
        for value, named in zip(
            messages.values, HeaderTable.of(messages.headers).last(SCHEMA_HEADER), strict=True
        )
        if value is not None
    )
    if cause := _framed(registry, topic).unusable(records):
        raise Failure(f"topic {topic} cannot be read: {cause}")


def _framed(registry: RegistryConfig | None, topic: str | None) -> "FramedReader":
    if registry is None:
        raise BadUsage("format schema_registry needs a schema_registry section with its url")
    from stream.decoding.framed import FramedReader

    return FramedReader(registry, topic)


def _read_raw(value: bytes, *, format: Format) -> NDArray[np.floating]:
    try:
        return unpack(value, DTYPES[RAW_FORMATS[format]])
    except ValueError:
        raise Unreadable("undecodable", f"{len(value)} bytes do not divide into {format} values") from None

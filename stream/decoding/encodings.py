"""Each `format`, as a function from a batch of messages to its columns."""

from collections.abc import Callable, Sequence
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream.config.monitor import RAW_FORMATS, Format
from stream.config.registry import RegistryConfig
from stream.decoding.decoded import STACK_BYTES, Decoded, Stack, Values, Wanted
from stream.decoding.faults import MAX_MESSAGE_BYTES, Fault, Unreadable, each
from stream.decoding.json_batch import JsonReader
from stream.decoding.json_text import read_json
from stream.decoding.shapes import DTYPES, unpack
from stream.errors import BadUsage
from stream.messages import Headers

ReadOne = Callable[[bytes, Sequence[Headers], int], Any]  # a value, and where its headers are if needed
SCHEMA_HEADER = "__value_schema_id"
_TOO_LARGE = Fault("too_large", f"the message is larger than {MAX_MESSAGE_BYTES // 2**20} MiB")


class Decoder:
    def __init__(self, format: Format, wanted: Wanted, registry: RegistryConfig | None) -> None:
        self._format, self._wanted = format, wanted
        self._json = JsonReader(wanted) if format == "json" else None
        self._read_one = None if format in RAW_FORMATS else document_reader(format, registry)

    def __call__(self, values: Values, headers: Sequence[Headers]) -> Decoded:
        lengths, absent = each(len, values, (TypeError,), 0)  # type: ignore[arg-type]
        sizes = np.fromiter(lengths, np.int64, len(lengths))
        if oversized := np.flatnonzero(sizes > MAX_MESSAGE_BYTES).tolist():
            values = [
                None if size > MAX_MESSAGE_BYTES else v for v, size in zip(values, lengths, strict=True)
            ]
        sizes[absent + oversized] = -1
        if self._json:
            decoded = self._json(values, sizes)
        else:
            decoded = Decoded(len(values), self._wanted)
            if read_one := self._read_one:
                decoded.read(
                    np.flatnonzero(sizes >= 0).tolist(), lambda at: read_one(values[at] or b"", headers, at)
                )
            else:
                _read_raw(values, sizes, self._format, decoded)
        decoded.faults.update(dict.fromkeys(oversized, _TOO_LARGE))
        return decoded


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
    read = read_json if format == "json" else _read_msgpack
    return lambda value, _headers, _at: read(value)


def _read_msgpack(value: bytes) -> Any:
    try:
        return msgspec.msgpack.decode(value)
    except RecursionError:
        raise Unreadable("too_large", "the MessagePack is nested too deeply") from None
    except (msgspec.MsgspecError, ValueError, TypeError, OverflowError, MemoryError) as error:
        raise Unreadable("undecodable", f"not MessagePack: {error}") from None


def _read_raw(values: Values, sizes: NDArray[np.int64], format: Format, decoded: Decoded) -> None:
    dtype = DTYPES[RAW_FORMATS[format]]
    order = sizes.argsort(kind="stable")
    for positions in np.split(order, np.flatnonzero(np.diff(sizes[order])) + 1):
        if not len(positions) or (size := int(sizes[positions[0]])) < 0:
            continue
        if size % int(dtype[-1]):
            fault = Fault("undecodable", f"{size} bytes are no whole number of {format} values")
            decoded.faults.update(dict.fromkeys(positions.tolist(), fault))
            continue
        step = STACK_BYTES // (size + 1) + 1
        for part in (positions[at : at + step] for at in range(0, len(positions), step)):
            data = b"".join([values[at] or b"" for at in part.tolist()])
            decoded.stacks[()].append(Stack(part, unpack(data, dtype).reshape(len(part), -1)))

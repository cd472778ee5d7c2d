"""Avro records of a registry's schema, as Python values.

fastavro makes a Python float of every number. So once a record has shown long arrays of floats, the next ones
are first tried with a schema in which each such array is a fixed number of bytes, for NumPy to view.
"""

import io
import json
from contextlib import suppress
from itertools import count
from typing import Any

import fastavro
import numpy as np

from stream.basics.faults import MAX_OPENERS, Unreadable
from stream.decoding.registry import Schema

LONG = 32  # floats
REMAKE_AFTER = 256  # records in a row that the fixed schema does not fit
_DTYPES = {"float": "<f4", "double": "<f8"}
_names = count()


class AvroReader:
    def __init__(self, schemas: dict[str, Schema]) -> None:
        self._schemas = [json.loads(schema["schema"]) for schema in schemas.values()]
        self._plain, self._fixed, self._misses = _parsed(self._schemas), None, 0

    def __call__(self, body: bytes) -> Any:
        if self._fixed:
            with suppress(Unreadable):
                record, self._misses = _read(body, self._fixed), 1
                return record
        record = _read(body, self._plain)
        if self._misses % REMAKE_AFTER == 0:
            *named, own = self._schemas
            self._fixed = _parsed([*named, fixed]) if (fixed := _with_fixed(own, record)) != own else None
        self._misses += 1
        return record


class _CountingFile(io.BytesIO):
    """Lengths and integers are read a byte at a time, and each may become a Python object."""

    single_bytes = 0

    def read(self, size: int | None = -1, /) -> bytes:
        self.single_bytes += size == 1
        if self.single_bytes > MAX_OPENERS:
            raise Unreadable(
                "too_large", f"the Avro record has over {MAX_OPENERS:,} bytes of lengths and integers"
            )
        return super().read(size)


def _parsed(schemas: list[Any]) -> Any:
    named: dict[str, Any] = {}
    return [fastavro.parse_schema(schema, named) for schema in schemas][-1]


def _read(body: bytes, schema: Any) -> Any:
    file = _CountingFile(body) if len(body) > MAX_OPENERS else io.BytesIO(body)
    try:
        record = fastavro.schemaless_reader(file, schema)
    except Unreadable:
        raise
    except Exception:  # the library has no one error for bad bytes
        raise Unreadable("undecodable", "the bytes do not fit their Avro schema") from None
    if file.tell() != len(body):
        raise Unreadable("undecodable", "bytes are left over after the Avro record")
    return record


def _with_fixed(schema: Any, value: Any) -> Any:
    """The schema, with this value's long arrays fixed at their length."""
    if isinstance(schema, list):
        return [_with_fixed(branch, value) for branch in schema]
    kind = schema.get("type") if isinstance(schema, dict) else None
    if kind == "record" and isinstance(value, dict):
        fields = schema.get("fields", [])
        types = [_with_fixed(field["type"], value.get(field["name"])) for field in fields]
        if types != [field["type"] for field in fields]:
            return schema | {
                "fields": [{"name": f["name"], "type": t} for f, t in zip(fields, types, strict=True)]
            }
    if kind == "array" and isinstance(value, list) and len(value) >= LONG and str(schema["items"]) in _DTYPES:
        dtype, opening = _DTYPES[schema["items"]], io.BytesIO()
        fastavro.schemaless_writer(opening, "long", len(value))
        size = opening.tell() + len(value) * np.dtype(dtype).itemsize + 1
        facts = {"logicalType": "driftwire", "dtype": dtype, "opening": opening.getvalue().hex()}
        return {"type": "fixed", "name": f"driftwire{next(_names)}", "size": size, **facts}
    return schema


def _floats(data: bytes, schema: Any, _: object) -> Any:
    """An array in one block is its length, its items, and a zero."""
    opening = bytes.fromhex(schema["opening"])
    if not data.startswith(opening) or data[-1]:
        raise ValueError("the array has another length")
    return np.frombuffer(data[len(opening) : -1], schema["dtype"])


fastavro.read.LOGICAL_READERS["fixed-driftwire"] = _floats

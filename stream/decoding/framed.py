"""Messages that name their schema in a registry: Avro, Protobuf and JSON Schema, in Confluent's framing."""

import re
import time
import uuid
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from stream.basics.errors import Failure
from stream.basics.faults import Fault, Unreadable, brief, require
from stream.basics.spans import Positions, Spans
from stream.config.registry import RegistryConfig
from stream.decoding.decoded import Decoded, FastPath, Wanted
from stream.decoding.json_batch import JsonReader
from stream.decoding.json_text import read_json
from stream.decoding.registry import Registry, Schema

# Ids are counted from 1, so one past a billion is chance, and not worth a request.
_ID = re.compile(rb"\x00[\x00-\x3f].{3}", re.DOTALL)
_ID_OR_GUID = re.compile(_ID.pattern + rb"|\x01.{16}", re.DOTALL)
_REFUSAL_KEPT_S = 60  # a schema that is unknown now may be registered later
_MAX_REFUSALS = 10_000
_UNUSABLE = "its schema cannot be used: "
_OPENINGS = 4  # that are tried in one batch


class _SchemaReader(NamedTuple):
    read: Callable[[bytes], Any]
    fast_path: Callable[[Wanted], FastPath | None] = lambda _: None
    start: Callable[[bytes], int | None] = lambda _: 0  # where in a body the fast path reads, if it can


class FramedReader:
    def __init__(self, config: RegistryConfig, topic: str | None = None) -> None:
        self._registry = Registry(config, topic)
        self._readers: dict[bytes, _SchemaReader] = {}  # by a schema's prefix; schemas never change
        self._refusals: dict[bytes, tuple[float, Fault]] = {}

    def read(self, value: bytes, named: bytes | None) -> Any:
        prefix, body = _opened(value, named)
        return self._reader(prefix).read(body)

    def unusable(self, recent: Iterable[tuple[bytes, bytes | None]]) -> str | None:
        """Why the subject's latest schema cannot be used, or that of each of the recent messages."""
        try:
            if latest := self._registry.latest():
                self._made(latest)
        except Unreadable as error:
            return error.fault.detail
        details = []
        for value, named in recent:
            try:
                self._reader(_opened(value, named)[0])
            except Unreadable as error:
                details.append(error.fault.detail)
            else:
                return None
        return next((detail for detail in details if detail.startswith(_UNUSABLE)), None)

    def fast_path(self, wanted: Wanted) -> Callable[..., Positions]:
        """A `FastPath` that also takes `names`, the headers that name a schema."""
        return partial(self._read_batch, cache(lambda prefix: self._reader(prefix).fast_path(wanted)))

    def _read_batch(
        self,
        path_of: Callable[[bytes], FastPath | None],
        values: Spans,
        positions: Positions,
        decoded: Decoded,
        *,
        names: Spans,
    ) -> Positions:
        """Messages that open alike go together, if their schema has a fast path."""
        left = list[Positions]()
        while len(positions) and len(left) < _OPENINGS:
            middle = int(positions[len(positions) // 2])
            value, named, alike, fast = values[middle], names[middle] or b"", positions == middle, None
            with suppress(Unreadable):
                prefix, body = _opened(value, named)
                skip = self._reader(prefix).start(body)
                start = len(value) - len(body) + (skip or 0)
                alike = names[positions].open_with(named) & (names.sizes[positions].clip(0) == len(named))
                alike &= values[positions].open_with(value[: max(start, 0)])
                fast = path_of(prefix) if skip is not None and start >= 0 else None
            some, positions = positions[alike], positions[~alike]
            if fast:
                some = fast(values.between(values.starts + start, values.ends), some, decoded)
            left.append(some)
        return np.sort(np.concatenate([*left, positions]))

    def _reader(self, prefix: bytes) -> _SchemaReader:
        return self._readers.get(prefix) or self._fetch(prefix)

    def _fetch(self, prefix: bytes) -> _SchemaReader:
        until, fault = self._refusals.get(prefix, (0, None))
        if fault and time.monotonic() < until:
            raise Unreadable(*fault)
        try:
            self._readers[prefix] = self._made(self._schema(prefix))
        except Unreadable as error:
            if len(self._refusals) >= _MAX_REFUSALS:
                self._refusals.clear()
            self._refusals[prefix] = time.monotonic() + _REFUSAL_KEPT_S, error.fault
            raise
        return self._readers[prefix]

    def _schema(self, prefix: bytes) -> Schema:
        if len(prefix) == 5:
            return self._registry.by_id(int.from_bytes(prefix))
        return self._registry.by_guid(uuid.UUID(bytes=prefix[1:]))

    def _made(self, schema: Schema) -> _SchemaReader:
        kind = schema.get("schemaType", "AVRO")
        if kind not in ("AVRO", "JSON", "PROTOBUF"):
            raise _unusable(f"its type is {brief(kind)}")
        if (schema.get("ruleSet") or {}).get("encodingRules"):
            raise _unusable("its rules encrypt or encode the whole message")
        if kind == "JSON":
            return _SchemaReader(read_json, JsonReader)
        try:
            schemas = self._registry.with_references(schema)
            if kind == "PROTOBUF":
                require("google.protobuf", extra="protobuf")
                from stream.decoding import inference_batch
                from stream.decoding.protobuf import ProtobufReader

                read = ProtobufReader(schemas)
                return _SchemaReader(read, inference_batch.fast_path, read.start_of_response)
            require("fastavro", extra="avro")
            from stream.decoding.avro import AvroReader

            return _SchemaReader(AvroReader(schemas))
        except Failure:
            raise
        except Unreadable as error:
            raise _unusable(f"it refers to another, and {error.fault.detail}") from None
        except Exception as error:  # the libraries have no one error for a bad schema
            raise _unusable(repr(str(error)[:200])) from None


def _unusable(cause: str) -> Unreadable:
    return Unreadable("unknown_schema", _UNUSABLE + cause)


def _opened(value: bytes, named: bytes | None) -> tuple[bytes, bytes]:
    """The schema's id, and the body. A header that names the schema holds what would open the value."""
    framed = named + value if named else value
    if not (match := (_ID_OR_GUID if named else _ID).match(framed)):
        raise Unreadable("undecodable", "the message does not start with a schema id")
    return match[0], framed[match.end() :]

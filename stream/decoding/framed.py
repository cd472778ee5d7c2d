"""Messages that name their schema in a registry: Avro, Protobuf and JSON Schema, in Confluent's framing."""

import re
import time
import uuid
from collections.abc import Callable
from typing import Any

import numpy as np

from stream.config.registry import RegistryConfig
from stream.decoding.decoded import Decoded, FastPath, Wanted
from stream.decoding.faults import Fault, Unreadable, require
from stream.decoding.json_batch import JsonReader
from stream.decoding.json_text import read_json
from stream.decoding.registry import Registry, Schema
from stream.errors import Failure
from stream.spans import Positions, Spans

# Ids are counted from 1, so one past a billion is chance, and not worth a request.
_ID = re.compile(rb"\x00[\x00-\x3f].{3}", re.DOTALL)
_ID_OR_GUID = re.compile(_ID.pattern + rb"|\x01.{16}", re.DOTALL)
_REFUSAL_KEPT_S = 60  # a schema that is unknown now may be registered later
_MAX_REFUSALS = 10_000
Read = Callable[[bytes], Any]


class FramedReader:
    def __init__(self, config: RegistryConfig) -> None:
        self._registry = Registry(config)
        self._readers: dict[bytes, Read] = {}  # by a schema's prefix; schemas never change
        self._refusals: dict[bytes, tuple[float, Fault]] = {}
        self._json: FastPath | None = None

    def read(self, value: bytes, named: bytes | None) -> Any:
        reader, body = self._opened(value, named)
        return reader(body)

    def read_batch(
        self, values: Spans, positions: Positions, decoded: Decoded, *, wanted: Wanted
    ) -> Positions:
        """The fast path, for the messages that open as the middle one does, if their format has one."""
        try:
            reader, body = self._opened(value := values[int(positions[len(positions) // 2])], None)
        except Unreadable:
            return positions
        fast, start = self._fast_path(reader, body, wanted)
        prefix = value[: len(value) - len(body) + start]
        if not fast:
            return positions
        alike, bodies = (
            values[positions].open_with(prefix),
            values.between(values.starts + len(prefix), values.ends),
        )
        return np.union1d(fast(bodies, positions[alike], decoded), positions[~alike])

    def _fast_path(self, reader: Any, body: bytes, wanted: Wanted) -> tuple[FastPath | None, int]:
        """With the place in the body from which it reads."""
        if reader is read_json:
            self._json = self._json or JsonReader(wanted)
            return self._json, 0
        if hasattr(reader, "start_of_response") and (start := reader.start_of_response(body)) is not None:
            from stream.decoding import inference_batch

            return inference_batch.fast_path(wanted), start
        return None, 0

    def _opened(self, value: bytes, named: bytes | None) -> tuple[Read, bytes]:
        """A header that names the schema holds what would otherwise stand before the body."""
        framed = named + value if named else value
        if not (match := (_ID_OR_GUID if named else _ID).match(framed)):
            raise Unreadable("undecodable", "the message does not start with a schema id")
        return self._readers.get(match[0]) or self._fetch(match[0]), framed[match.end() :]

    def _fetch(self, prefix: bytes) -> Read:
        until, fault = self._refusals.get(prefix, (0, None))
        if fault and time.monotonic() < until:
            raise Unreadable(*fault)
        name = f"ids/{int.from_bytes(prefix)}" if len(prefix) == 5 else f"guids/{uuid.UUID(bytes=prefix[1:])}"
        try:
            self._readers[prefix] = self._reader(self._registry.schema(f"/schemas/{name}"))
        except Unreadable as error:
            if len(self._refusals) >= _MAX_REFUSALS:
                self._refusals.clear()
            self._refusals[prefix] = time.monotonic() + _REFUSAL_KEPT_S, error.fault
            raise
        return self._readers[prefix]

    def _reader(self, schema: Schema) -> Read:
        kind = schema.get("schemaType", "AVRO")
        if kind == "JSON":
            return read_json
        try:
            schemas = self._registry.with_references(schema)
            if kind == "PROTOBUF":
                require("google.protobuf", extra="protobuf")
                from stream.decoding.protobuf import ProtobufReader

                return ProtobufReader(schemas)
            require("fastavro", extra="avro")
            from stream.decoding.avro import AvroReader

            return AvroReader(schemas)
        except (Failure, Unreadable):
            raise
        except Exception as error:  # the libraries have no one error for a bad schema
            raise Unreadable("unknown_schema", f"its schema cannot be used: {str(error)[:200]!r}") from None

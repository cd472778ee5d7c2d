"""Messages that name their schema in a registry: Avro, Protobuf and JSON Schema, in Confluent's framing."""

import io
import json
import re
import time
import uuid
from collections.abc import Callable
from typing import Any

from stream.config.registry import RegistryConfig
from stream.decoding.encodings import SCHEMA_HEADER
from stream.decoding.faults import Fault, Unreadable, require
from stream.decoding.json_text import read_json
from stream.decoding.registry import Registry, Schema
from stream.errors import Failure
from stream.messages import Headers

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

    def read(self, value: bytes, headers: Headers) -> Any:
        """A header that names the schema holds what would otherwise stand before the body."""
        named = dict(headers).get(SCHEMA_HEADER) if headers else None
        framed = named + value if named else value
        if not (match := (_ID_OR_GUID if named else _ID).match(framed)):
            raise Unreadable("undecodable", "the message does not start with a schema id")
        return (self._readers.get(match[0]) or self._fetch(match[0]))(framed[match.end() :])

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
                from stream.decoding.protobuf import protobuf_reader

                return protobuf_reader(schemas)
            return _avro_reader(schemas)
        except (Failure, Unreadable):
            raise
        except Exception as error:  # the libraries have no one error for a bad schema
            raise Unreadable("unknown_schema", f"its schema cannot be used: {str(error)[:200]!r}") from None


def _avro_reader(schemas: dict[str, Schema]) -> Read:
    avro = require("fastavro", extra="avro")
    named: dict[str, Any] = {}
    parsed = [avro.parse_schema(json.loads(schema["schema"]), named) for schema in schemas.values()][-1]

    def read(body: bytes) -> Any:
        file = io.BytesIO(body)
        try:
            record = avro.schemaless_reader(file, parsed)
        except Exception:  # nor for bad bytes
            raise Unreadable("undecodable", "the bytes do not fit their Avro schema") from None
        if file.tell() != len(body):
            raise Unreadable("undecodable", "bytes are left over after the Avro record")
        return record

    return read

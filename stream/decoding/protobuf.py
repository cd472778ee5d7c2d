"""Protobuf messages of a registry's schema, as Python values."""

import base64
import importlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory
from google.protobuf.message import DecodeError

from stream.decoding.faults import Unreadable
from stream.decoding.inference import read_response
from stream.decoding.registry import Schema

_WELL_KNOWN = ("any", "descriptor", "duration", "empty", "field_mask", "struct", "timestamp", "wrappers")


def protobuf_reader(schemas: dict[str, Schema]) -> Callable[[bytes], Any]:
    pool = descriptor_pool.DescriptorPool()
    known = set()
    for file in _files(schemas):
        if file.name not in known:
            # A registry does not list what it has built in, such as the options of confluent/meta.proto.
            file.dependency[:] = [name for name in file.dependency if name in known]
            del file.public_dependency[:]
            pool.Add(file)
            known.add(file.name)
    top = pool.FindFileByName(file.name).message_types_by_name
    types = [top[message.name] for message in file.message_type]

    def read(body: bytes) -> Any:
        try:
            descriptor, start = _message_type(types, body)
            if descriptor.name == "ModelInferResponse":
                return read_response(body[start:])
            return _values(message_factory.GetMessageClass(descriptor).FromString(body[start:]))
        except (DecodeError, IndexError, ValueError, TypeError, json_format.Error):
            raise Unreadable("undecodable", "the bytes do not fit their Protobuf schema") from None

    return read


def _files(schemas: dict[str, Schema]) -> Iterator[descriptor_pb2.FileDescriptorProto]:
    parse = descriptor_pb2.FileDescriptorProto.FromString
    for name in _WELL_KNOWN:
        yield parse(importlib.import_module(f"google.protobuf.{name}_pb2").DESCRIPTOR.serialized_pb)
    for name, schema in schemas.items():
        file = parse(base64.b64decode(schema["schema"]))
        file.name = name or "<value>"
        yield file


def _message_type(types: list[Any], body: bytes) -> tuple[Any, int]:
    """The body opens with a count of indexes, then the indexes into the file's nested messages."""
    count, at = _zigzag(body, 0)
    descriptor = types[0]
    for _ in range(count):
        index, at = _zigzag(body, at)
        descriptor, types = types[index], list(types[index].nested_types)
    return descriptor, at


def _zigzag(body: bytes, at: int) -> tuple[int, int]:
    low = body[at]
    number, at = (low, at + 1) if low < 128 else (low - 128 + 128 * body[at + 1], at + 2)
    if number % 2:
        raise ValueError("a message index is negative")
    return number // 2, at


def _values(message: Any) -> Any:
    if message.DESCRIPTOR.full_name.startswith("google.protobuf."):
        return json_format.MessageToDict(message)
    fields = message.DESCRIPTOR.fields
    return {
        f.name: _field(f, getattr(message, f.name))
        for f in fields
        if not f.has_presence or message.HasField(f.name)
    }


def _field(field: Any, value: Any) -> Any:
    if field.message_type and field.message_type.GetOptions().map_entry:
        # A map has no order of its own, and the order of a sum decides its last bit.
        return {
            str(key): _one(field.message_type.fields_by_name["value"], value[key]) for key in sorted(value)
        }
    if not hasattr(value, "extend") or hasattr(value, "DESCRIPTOR"):
        return _one(field, value)
    if field.cpp_type in (field.CPPTYPE_FLOAT, field.CPPTYPE_DOUBLE):
        return np.array(value, np.float64)
    return [_one(field, item) for item in value]


def _one(field: Any, value: Any) -> Any:
    if field.enum_type and (named := field.enum_type.values_by_number.get(value)):
        return named.name
    return _values(value) if field.message_type else value

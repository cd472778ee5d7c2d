"""Protobuf messages of a registry's schema, as Python values."""

import base64
import importlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory
from google.protobuf.message import DecodeError

from stream.basics.faults import Unreadable
from stream.decoding.inference import read_response
from stream.decoding.registry import Schema

_WELL_KNOWN = ("any", "descriptor", "duration", "empty", "field_mask", "struct", "timestamp", "wrappers")
_RESPONSE = "ModelInferResponse"
_LONG = 32  # floats, from which NumPy copies them quicker than Python does
Convert = Callable[[Any], Any]

_class = cache(message_factory.GetMessageClass)


class ProtobufReader:
    def __init__(self, schemas: dict[str, Schema]) -> None:
        pool, known = descriptor_pool.DescriptorPool(), set()
        for file in _files(schemas):
            if file.name not in known:
                # A registry does not list what it has built in, such as the options of confluent/meta.proto.
                file.dependency[:] = [name for name in file.dependency if name in known]
                del file.public_dependency[:]
                pool.Add(file)
                known.add(file.name)
        top = pool.FindFileByName(file.name).message_types_by_name
        self._types = [top[message.name] for message in file.message_type]

    def __call__(self, body: bytes) -> Any:
        try:
            descriptor, start = _message_type(self._types, body)
            if descriptor.name == _RESPONSE:
                return read_response(body[start:])
            return _values(_class(descriptor).FromString(body[start:]))
        except (DecodeError, IndexError, ValueError, TypeError, json_format.Error):
            raise Unreadable("undecodable", "the bytes do not fit their Protobuf schema") from None

    def start_of_response(self, body: bytes) -> int | None:
        """None unless it holds an inference response."""
        with suppress(IndexError, ValueError):
            descriptor, start = _message_type(self._types, body)
            return start if descriptor.name == _RESPONSE else None
        return None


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
    if (fields := _fields(message.DESCRIPTOR)) is None:
        return json_format.MessageToDict(message)
    return {
        name: convert(getattr(message, name)) if convert else getattr(message, name)
        for name, optional, convert in fields
        if not optional or message.HasField(name)
    }


@cache
def _fields(descriptor: Any) -> list[tuple[str, bool, Convert | None]] | None:
    """None for a well-known type, such as a timestamp."""
    if descriptor.full_name.startswith("google.protobuf."):
        return None
    blank = _class(descriptor)()
    return [(f.name, f.has_presence, _converter(f, getattr(blank, f.name))) for f in descriptor.fields]


def _converter(field: Any, blank: Any) -> Convert | None:
    if field.message_type and field.message_type.GetOptions().map_entry:
        one = _one(field.message_type.fields_by_name["value"]) or (lambda value: value)
        # A map has no order of its own, and the order of a sum decides its last bit.
        return lambda values: {str(key): one(values[key]) for key in sorted(values)}
    if not hasattr(blank, "extend") or hasattr(blank, "DESCRIPTOR"):
        return _one(field)
    if field.cpp_type in (field.CPPTYPE_FLOAT, field.CPPTYPE_DOUBLE):
        return lambda values: values[:] if len(values) < _LONG else np.array(values, np.float64)
    convert = _one(field)
    return (lambda values: list(map(convert, values))) if convert else list


def _one(field: Any) -> Convert | None:
    if field.enum_type:
        names = {number: value.name for number, value in field.enum_type.values_by_number.items()}
        return lambda number: names.get(number, number)
    return _values if field.message_type else None

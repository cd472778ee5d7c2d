"""Protobuf messages of a registry's schema, as Python values."""

from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from functools import cache, partial
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from google.protobuf import descriptor_pool, json_format, message_factory
from google.protobuf.message import DecodeError

from stream.basics.faults import MAX_CONTAINERS, MAX_VALUES, Unreadable
from stream.decoding.inference import read_response
from stream.decoding.proto_files import descriptors
from stream.decoding.registry import Schema

_RESPONSE = "ModelInferResponse"
_LONG = 32  # floats, from which NumPy copies them quicker than Python does
Convert = Callable[[Any], Any]

_class = cache(message_factory.GetMessageClass)


class ProtobufReader:
    def __init__(self, schemas: dict[str, Schema]) -> None:
        pool = descriptor_pool.DescriptorPool()
        for file in descriptors(schemas):
            pool.Add(file)
        top = pool.FindFileByName(file.name).message_types_by_name
        self._types = [top[message.name] for message in file.message_type]

    def __call__(self, body: bytes) -> Any:
        try:
            descriptor, start = _message_type(self._types, body)
            if descriptor.name == _RESPONSE:
                return read_response(body[start:])
            return _values(_class(descriptor).FromString(body[start:]))
        except (DecodeError, IndexError, ValueError, TypeError):
            raise Unreadable("undecodable", "the bytes do not fit their Protobuf schema") from None

    def start_of_response(self, body: bytes) -> int | None:
        """None unless it holds an inference response."""
        with suppress(IndexError, ValueError):
            descriptor, start = _message_type(self._types, body)
            return start if descriptor.name == _RESPONSE else None
        return None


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
        return _known_type(message)
    return {
        name: convert(getattr(message, name)) if convert else getattr(message, name)
        for name, optional, convert in fields
        if not optional or message.HasField(name)
    }


@cache
def _fields(descriptor: Any) -> list[tuple[str, bool, Convert | None]] | None:
    """None for a type that stands for a plain value, such as a timestamp."""
    if descriptor.full_name.startswith("google.protobuf.") or descriptor.full_name in _PLAIN:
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
    return partial(_items, _one(field), MAX_CONTAINERS if field.message_type else MAX_VALUES)


def _items(convert: Convert | None, limit: int, values: Any) -> list[Any]:
    if len(values) > limit:
        raise Unreadable("too_large", f"a repeated field has over {limit:,} items")
    return list(map(convert, values) if convert else values)


def _one(field: Any) -> Convert | None:
    if field.enum_type:
        names = {number: value.name for number, value in field.enum_type.values_by_number.items()}
        return lambda number: names.get(number, number)
    return _values if field.message_type else None


def _known_type(message: Any) -> Any:
    """None for one that stands for no value, such as a date with no year. It costs only its own field."""
    try:
        return _PLAIN.get(message.DESCRIPTOR.full_name, json_format.MessageToDict)(message)
    except (ValueError, TypeError, LookupError, ArithmeticError, OSError, json_format.Error):
        return None


def _datetime(time: Any) -> datetime:
    zone = (
        ZoneInfo(time.time_zone.id)
        if time.time_zone.id
        else timezone(timedelta(seconds=time.utc_offset.seconds))
    )
    return datetime(
        time.year, time.month, time.day, time.hours, time.minutes, time.seconds, time.nanos // 1000, zone
    )


_PLAIN: dict[str, Convert] = {
    "google.type.Date": lambda day: date(day.year, day.month, day.day),
    "google.type.DateTime": _datetime,
    "google.type.Decimal": lambda number: Decimal(number.value),
    "confluent.type.Decimal": lambda number: Decimal(
        f"{int.from_bytes(number.value, signed=True)}e{-number.scale}"
    ),
}

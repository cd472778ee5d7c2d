"""JSON Lines and JSON documents, as messages."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import IO, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from monitors.events import NO_TIME
from stream.basics.faults import MAX_MESSAGE_BYTES
from stream.basics.messages import Messages
from stream.basics.spans import Spans
from stream.decoding.following import embedded_json
from stream.decoding.json_text import STRICT_REFUSALS
from stream.decoding.shapes import entry_keys
from stream.sources.files.frames import frame_columns
from stream.sources.files.table import Table

CHUNK_BYTES = 2**22
BOM = b"\xef\xbb\xbf"


def file_messages(offsets: NDArray[np.int64], values: Sequence[bytes | None]) -> Messages:
    size = len(values)
    first, last = int(offsets[0]), int(offsets[-1])
    return Messages(0, first, last + 1, offsets, np.full(size, NO_TIME), values, [None] * size, [[]] * size)


def line_messages(file: IO[bytes]) -> Iterator[Messages]:
    """Each line that is not blank, with its number as the offset."""
    number = 1
    while chunk := file.read1(CHUNK_BYTES):  # type: ignore[attr-defined]
        if not chunk.endswith(b"\n"):
            chunk += (tail := file.readline(MAX_MESSAGE_BYTES + 1))
            while len(tail) > MAX_MESSAGE_BYTES and not tail.endswith(b"\n"):  # enough is kept to refuse it
                tail = file.readline(MAX_MESSAGE_BYTES + 1)
        lines = _lines(chunk.removeprefix(BOM))
        offsets = np.arange(number, number := number + len(lines))
        filled = lines.octets[lines.starts] > ord(" ")
        filled[~filled] = [bool(line and line.strip()) for line in lines[~filled]]
        if filled.any():
            yield file_messages(offsets[filled], lines[filled])


def _lines(text: bytes) -> Spans:
    text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text
    text = text if text.endswith(b"\n") else text + b"\n"
    ends = np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n"))
    starts = np.append(0, ends[:-1] + 1)
    return Spans(memoryview(text), starts, ends - starts)


def document_chunks(data: bytes) -> Iterator[tuple[Messages | Table, float]]:
    """The items of a JSON array, objects spread over lines, or a table; each with the share now read."""
    items = _items(data.removeprefix(BOM))
    if len(items) == 1 and (columns := frame_columns(items[0])):
        yield Table(np.arange(len(next(iter(columns.values())))) + 1, columns), 1.0
        return
    step = max(CHUNK_BYTES * len(items) // len(data), 1)
    for start in range(0, len(items), step):
        values: list[bytes | None] = list(map(_encoded, items[start : start + step]))
        yield file_messages(np.arange(len(values)) + start + 1, values), (start + len(values)) / len(items)


def _encoded(item: Any) -> bytes:
    return bytes(item) if isinstance(item, msgspec.Raw) else json.dumps(item).encode()


def _items(data: bytes) -> list[Any]:
    items: list[Any]
    try:
        items = msgspec.json.decode(data, type=list[msgspec.Raw])
    except STRICT_REFUSALS:
        values = _values(data.decode(errors="replace"))
        items = values[0] if len(values) == 1 and isinstance(values[0], list) else values
    is_one_message = (
        items and data.lstrip()[:1] == b"[" and _is_part_of_a_row(embedded_json(_encoded(items[0])))
    )
    return [msgspec.Raw(data)] if is_one_message else items


def _is_part_of_a_row(item: Any) -> bool:
    return isinstance(item, int | float) or (
        isinstance(item, dict) and len(item) == 2 and bool(entry_keys(item))
    )


def _values(text: str) -> list[Any]:
    values, end, decoder, filled = [], 0, json.JSONDecoder(), re.compile(r"\S")
    while start := filled.search(text, end):
        try:
            value, end = decoder.raw_decode(text, start.start())
        except RecursionError:
            raise ValueError("the JSON is nested too deeply") from None
        values.append(value)
    return values

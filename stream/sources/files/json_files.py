"""JSON Lines, JSON documents and `kcat -J` dumps, as messages."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import IO, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from monitors.events import NO_TIME
from stream.basics.faults import MAX_MESSAGE_BYTES, each
from stream.basics.headers import Headers
from stream.basics.messages import Messages
from stream.basics.spans import Spans
from stream.decoding.following import embedded_json
from stream.decoding.json_text import STRICT_REFUSALS
from stream.decoding.shapes import entry_keys

CHUNK_BYTES = 2**22
BOM = b"\xef\xbb\xbf"
_TWO_VALUES = re.compile(rb"[}\]][ \t]*+[\r\n]\s*+[{\[]")  # never found inside one JSON value
_SPREAD_OUT = re.compile(rb"\s*+[{\[][ \t]*+[\r\n]")


class _Dumped(msgspec.Struct, gc=False):
    """One line of `kcat -J`."""

    topic: str
    partition: int
    offset: int
    payload: Any
    ts: int = -1
    key: Any = None
    headers: list[str | None] | dict[str, str | None] = []


_read_dumped = msgspec.json.Decoder(_Dumped).decode


def is_json_lines(head: bytes) -> bool:
    return not _SPREAD_OUT.match(head) and (head.lstrip()[:1] != b"[" or bool(_TWO_VALUES.search(head)))


def is_dump(head: bytes) -> bool:
    return any(each(_read_dumped, head.split(b"\n", 3)[:3], STRICT_REFUSALS, None)[0])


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


def dump_messages(file: IO[bytes]) -> Iterator[Messages]:
    """A dump's records, with their timestamps, keys and headers. A line that is none stays as it is."""
    for lines in line_messages(file):
        records = each(_read_dumped, lines.values, STRICT_REFUSALS, None)[0]  # type: ignore[arg-type]
        yield replace(
            lines,
            times=np.array([r.ts if r and 0 <= r.ts < 2**62 else NO_TIME for r in records]),
            values=[_bytes(r.payload) if r else line for r, line in zip(records, lines.values, strict=True)],
            keys=[_bytes(r.key) if r else None for r in records],
            headers=[_headers(r.headers) if r else [] for r in records],
        )


def document_messages(data: bytes) -> Iterator[tuple[Messages, float]]:
    """The items of a JSON array, or objects spread over lines; each chunk with the share now read."""
    items = _items(data.removeprefix(BOM))
    step = max(CHUNK_BYTES * len(items) // len(data), 1)
    for start in range(0, len(items), step):
        values: list[bytes | None] = list(map(bytes, items[start : start + step]))
        yield file_messages(np.arange(len(values)) + start + 1, values), (start + len(values)) / len(items)


def _items(data: bytes) -> list[Any]:
    items: list[Any]
    try:
        items = msgspec.json.decode(data, type=list[msgspec.Raw])
    except STRICT_REFUSALS:
        values = _values(data.decode(errors="replace"))
        listed = values[0] if len(values) == 1 and isinstance(values[0], list) else values
        items = [json.dumps(value).encode() for value in listed]
    is_one_message = items and data.lstrip()[:1] == b"[" and _is_part_of_a_row(embedded_json(bytes(items[0])))
    return [data] if is_one_message else items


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


def _bytes(value: Any) -> bytes | None:
    if value is None:
        return None
    return value.encode() if isinstance(value, str) else msgspec.json.encode(value)


def _headers(headers: list[str | None] | dict[str, str | None]) -> Headers:
    pairs = headers.items() if isinstance(headers, dict) else zip(headers[::2], headers[1::2], strict=False)
    return [(name or "", _bytes(value)) for name, value in pairs]

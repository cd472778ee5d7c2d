"""Records as Kafka's command-line consumers print them: `kcat -J`, and `kafka-console-consumer`."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import IO, Any

import msgspec
import numpy as np

from monitors.events import NO_TIME
from stream.basics.faults import each
from stream.basics.headers import Headers
from stream.basics.messages import Messages
from stream.decoding.json_text import STRICT_REFUSALS
from stream.sources.files.json_files import line_messages

_CONSOLE_FIELDS = re.compile(
    rb"(?:(?:CreateTime|LogAppendTime):(-?\d{1,18})\t|NO_TIMESTAMP\t)?(?:(?:Partition|Offset):\d+\t)*"
)
_CONSOLE_HEADERS = re.compile(rb'NO_HEADERS|[^\s:,"{]+:.*')


class _Dumped(msgspec.Struct, gc=False):
    """A record, in the form of `kcat -J`."""

    topic: str
    partition: int
    offset: int
    payload: Any
    ts: int = -1
    key: Any = None
    headers: list[str | None] | dict[str, str | None] = []


_from_kcat = msgspec.json.Decoder(_Dumped).decode


def is_kcat_dump(head: bytes) -> bool:
    return any(each(_from_kcat, head.split(b"\n", 3)[:3], STRICT_REFUSALS, None)[0])


def is_console_output(head: bytes) -> bool:
    return any(map(_from_console, head.split(b"\n", 3)[:3]))


def kcat_messages(file: IO[bytes]) -> Iterator[Messages]:
    return _messages(file, _from_kcat)


def console_messages(file: IO[bytes]) -> Iterator[Messages]:
    return _messages(file, _from_console)


def _messages(file: IO[bytes], parse: Callable[[Any], _Dumped | None]) -> Iterator[Messages]:
    """A line that is no record stays as it is."""
    for lines in line_messages(file):
        records = each(parse, lines.values, STRICT_REFUSALS, None)[0]
        yield replace(
            lines,
            times=np.array([r.ts if r and 0 <= r.ts < 2**62 else NO_TIME for r in records]),
            values=[_bytes(r.payload) if r else line for r, line in zip(records, lines.values, strict=True)],
            keys=[_bytes(r.key) if r else None for r in records],
            headers=[_headers(r.headers) if r else [] for r in records],
        )


def _from_console(line: bytes) -> _Dumped | None:
    """Each part before the value is there only if its `print.*` property was set."""
    if not (start := _CONSOLE_FIELDS.match(line)) or not start.end():
        return None
    *before, value = line[start.end() :].decode(errors="replace").split("\t", 2)
    has_headers = len(before) == 2 or (before and _CONSOLE_HEADERS.fullmatch(before[0].encode()))
    pairs = [pair.partition(":") for pair in before.pop(0).split(",")] if has_headers else []
    key, payload = (None if text == "null" else text for text in (before[0] if before else None, value))
    return _Dumped(
        "", 0, 0, payload, int(start[1] or -1), key, {name: text for name, colon, text in pairs if colon}
    )


def _bytes(value: Any) -> bytes | None:
    if value is None:
        return None
    return value.encode() if isinstance(value, str) else msgspec.json.encode(value)


def _headers(headers: list[str | None] | dict[str, str | None]) -> Headers:
    pairs = headers.items() if isinstance(headers, dict) else zip(headers[::2], headers[1::2], strict=False)
    return [(name or "", _bytes(value)) for name, value in pairs]

"""A file of any supported kind, told by its content, as chunks of messages or of columns."""

import csv
import gzip
import io
import os
import re
import select
import stat
import sys
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import IO, Any, Literal

import numpy as np

from stream.basics.errors import BadUsage, Failure
from stream.basics.faults import MAX_MESSAGE_BYTES
from stream.basics.messages import Messages
from stream.sources.files.arrays import archive_arrays, archive_tables, array_tables
from stream.sources.files.delimited import delimited_tables
from stream.sources.files.json_files import (
    BOM,
    document_messages,
    dump_messages,
    is_dump,
    is_json_lines,
    line_messages,
)
from stream.sources.files.parquet import parquet_tables
from stream.sources.files.table import Table, file_messages

Chunk = Messages | Table
Kind = Literal["JSON Lines", "kcat dump", "JSON", "CSV", "Parquet", "npy", "npz", "binary"]
_HEAD_BYTES = 2**20
_PATIENCE_S = 0.2  # with a pipe that has sent something
_WHOLE_LINES = re.compile(rb'^\{ ?".*\}\r?\n|\]\r?\n\[', re.MULTILINE)  # of JSON
_JSON_START = re.compile(rb'\s*(\{\s*["}]|\[\s*[-\d\[\]{"NI])')
_JSON_LINE = re.compile(rb'^[ \t]*\{ ?".*\}\s*$', re.MULTILINE)
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x19]")
_LINE_READERS: dict[Kind, Callable[[IO[bytes]], Iterator[Chunk]]] = {
    "JSON Lines": line_messages,
    "kcat dump": dump_messages,
    "CSV": delimited_tables,
}


class Chunks:
    """Iterate once. `progress` runs from 0 to 1, or is None for a pipe."""

    kind: Kind

    def __init__(self, source: str, *, named: list[str]) -> None:
        """`named` are the arrays to prefer in an archive; `FILE.npz:NAME` picks one outright."""
        file, colon, member = source.rpartition(":")
        picked = colon and file.endswith(".npz") and not os.path.exists(source)
        self._path = file if picked else source
        self._member = member if picked else None
        self._named = named
        self.name = "standard input" if source == "-" else source
        self.progress: float | None = None

    def __iter__(self) -> Iterator[Chunk]:
        with ExitStack() as stack:
            try:
                raw = sys.stdin.buffer if self._path == "-" else stack.enter_context(open(self._path, "rb"))
            except OSError as error:
                raise BadUsage(f"cannot open {self._path}: {error.strerror}") from None
            try:
                for chunk, progress in self._read(raw):
                    self.progress = progress
                    yield chunk
            except (OSError, EOFError, ValueError, csv.Error, zlib.error) as error:
                raise Failure(f"cannot read {self.name}: {error}") from None

    def _read(self, raw: IO[bytes]) -> Iterator[tuple[Chunk, float | None]]:
        size = _size(raw)
        head, file = _peeked(raw)
        if zipped := head.startswith(b"\x1f\x8b"):
            head, file = _peeked(gzip.GzipFile(fileobj=file))  # type: ignore[arg-type]
        self.kind = kind = _kind(head)
        if kind in ("npy", "npz", "Parquet"):
            direct = size is not None and not zipped and self._path != "-"
            yield from self._read_columns(raw if direct else io.BytesIO(file.read()), direct)
        elif kind == "JSON":
            yield from document_messages(file.read())
        elif kind == "binary":
            yield file_messages(np.array([1]), [file.read(MAX_MESSAGE_BYTES + 1)]), 1.0
        else:
            for chunk in _LINE_READERS[kind](file):
                yield chunk, raw.tell() / size if size else None

    def _read_columns(self, file: IO[bytes], direct: bool) -> Iterator[tuple[Table, float]]:
        file.seek(0)
        if self.kind == "Parquet":
            return parquet_tables(file)
        try:
            if self.kind == "npy":
                return array_tables(np.load(self._path, mmap_mode="r") if direct else np.load(file))
            arrays = archive_arrays(file)
        except Exception as error:  # NumPy and zipfile have no one error for a damaged file
            raise ValueError(str(error)) from None
        return archive_tables(arrays, member=self._member, named=self._named, file=self._path)


def _kind(head: bytes) -> Kind:
    signatures: dict[bytes, Kind] = {b"\x93NUMPY": "npy", b"PK\x03\x04": "npz", b"PAR1": "Parquet"}
    for signature, kind in signatures.items():
        if head.startswith(signature):
            return kind
    if head.startswith((b"\xff\xfe", b"\xfe\xff")) and b"\0" in head[2:4]:
        raise ValueError("it is UTF-16 text; save it as UTF-8")
    if not (text := head.removeprefix(BOM)).strip():
        raise ValueError("it is empty")
    if _JSON_START.match(text) or _JSON_LINE.search(text):
        return "kcat dump" if is_dump(text) else "JSON Lines" if is_json_lines(text) else "JSON"
    # MessagePack maps and arrays start with a byte that UTF-8 text cannot start with.
    controls = len(_CONTROL.findall(text[:1024]))
    return "binary" if 50 * controls > len(text[:1024]) or 0x80 <= text[0] < 0xC0 else "CSV"


def _size(file: IO[bytes]) -> int | None:
    try:
        status = os.fstat(file.fileno())
    except OSError:
        return None
    return status.st_size if stat.S_ISREG(status.st_mode) else None


def _peeked(file: IO[bytes]) -> tuple[bytes, IO[bytes]]:
    """A file's first lines, and the file from its start. A pipe cannot go back."""
    head = more = _arrived(file, _HEAD_BYTES)
    while more and len(head) < _HEAD_BYTES and not _WHOLE_LINES.search(head):
        head += (more := _arrived(file, _HEAD_BYTES - len(head)))
    if len(head) == _HEAD_BYTES:
        head += file.readline(MAX_MESSAGE_BYTES) + file.read(64)
    return head, io.BufferedReader(_Rejoined(io.BytesIO(head), file), _HEAD_BYTES)


def _arrived(file: Any, size: int) -> bytes:
    """Up to `size` bytes. From a pipe, only those that come soon after the first."""
    try:
        file.fileno()
    except OSError:
        return bytes(file.read(size))
    parts, deadline = [file.read1(size)], time.monotonic() + _PATIENCE_S
    while parts[-1] and (size := size - len(parts[-1])):
        if not select.select([file], [], [], max(deadline - time.monotonic(), 0))[0]:
            break
        parts.append(file.read1(size))
    return b"".join(parts)


class _Rejoined(io.RawIOBase):
    def __init__(self, head: io.BytesIO, rest: IO[bytes]) -> None:
        self._head, self._rest = head, rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._head.readinto(buffer) or io.BytesIO(_arrived(self._rest, len(buffer))).readinto(buffer)

"""A file of any supported kind, as chunks of messages or of columns."""

import csv
import gzip
import io
import os
import re
import stat
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import chain
from typing import IO

import numpy as np

from stream.basics.errors import BadUsage, Failure
from stream.basics.faults import MAX_MESSAGE_BYTES
from stream.basics.messages import Messages
from stream.sources.files.arrays import archive_arrays, archive_tables, array_tables
from stream.sources.files.delimited import delimited_tables
from stream.sources.files.dumps import console_messages, kcat_messages
from stream.sources.files.json_files import document_chunks, file_messages, line_messages
from stream.sources.files.kinds import FileKind, kind_of
from stream.sources.files.parquet import parquet_tables
from stream.sources.files.pipes import PIECE_BYTES, arrivals, joined
from stream.sources.files.table import Table

Chunk = Messages | Table
_WHOLE_LINES = re.compile(rb'^\{ ?".*\}\r?\n|\]\r?\n\[', re.MULTILINE)  # of JSON
_LINE_READERS: dict[FileKind, Callable[[IO[bytes]], Iterator[Chunk]]] = {
    "JSON Lines": line_messages,
    "kcat dump": kcat_messages,
    "console output": console_messages,
    "CSV": delimited_tables,
}


class Chunks:
    """Iterate once. `progress` runs from 0 to 1, or is None for a pipe."""

    kind: FileKind

    def __init__(self, source: str, *, named: list[str]) -> None:
        """`named` are the arrays to prefer in an archive; `FILE.npz:NAME` picks one outright."""
        file, colon, member = source.rpartition(":")
        picked = colon and file.endswith(".npz") and not os.path.exists(source)
        self._path = file if picked else source
        self._member = member if picked else None
        self._named = named
        self.name = "standard input" if source == "-" else source
        self.progress: float | None = None

    @property
    def unit(self) -> str:
        """What its offsets count."""
        return "line" if self.kind in _LINE_READERS else "row"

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
        status = _status(raw)
        size = status.st_size if status and stat.S_ISREG(status.st_mode) else None
        head, file = _peeked(arrivals(raw.fileno()) if status and size is None else _pieces(raw))
        if zipped := head.startswith(b"\x1f\x8b"):
            head, file = _peeked(_pieces(gzip.GzipFile(fileobj=file)))  # type: ignore[arg-type]
        self.kind = kind = kind_of(head, is_pipe=size is None)
        if kind in ("npy", "npz", "Parquet"):
            direct = size is not None and not zipped and self._path != "-"
            yield from self._read_columns(raw if direct else io.BytesIO(file.read()), direct)
        elif kind == "JSON":
            yield from document_chunks(file.read())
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


def _status(file: IO[bytes]) -> os.stat_result | None:
    try:
        return os.fstat(file.fileno())
    except OSError:
        return None


def _pieces(file: IO[bytes]) -> Iterator[bytes]:
    return iter(partial(file.read, PIECE_BYTES), b"")


def _peeked(pieces: Iterator[bytes]) -> tuple[bytes, IO[bytes]]:
    """A file's first lines, and the file from its start."""
    head, has_newline = bytearray(), False
    for piece in pieces:
        head += piece
        if len(head) > MAX_MESSAGE_BYTES:
            break
        has_newline |= (
            b"\n" in piece
        )  # a file may be one long line, which must not be searched again and again
        if has_newline and ((len(head) >= PIECE_BYTES and b"\n" in head[:-64]) or _WHOLE_LINES.search(head)):
            break
    return (start := bytes(head)), joined(chain([start], pieces))

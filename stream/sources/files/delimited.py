"""CSV and TSV, as programs and spreadsheets save them."""

import csv
import io
from collections.abc import Iterator, Mapping
from itertools import chain, islice
from typing import IO

import numpy as np
from numpy.typing import NDArray

from stream.basics.faults import MAX_MESSAGE_BYTES, Fault, Faults
from stream.sources.files.dialect import Dialect, Row, dialect_of
from stream.sources.files.grid import Grid
from stream.sources.files.table import Column, Table

_SAMPLE_BYTES = 2**20
_SAMPLE_LINES = 200
_CHUNK_CHARS = 2**20
_SUMMARIES = {"total", "totals", "grand total", "sum", "mean", "average"}
_FOOTER_LINES = 10


def delimited_tables(file: IO[bytes]) -> Iterator[Table]:
    csv.field_size_limit(MAX_MESSAGE_BYTES)
    text = io.TextIOWrapper(file, encoding="utf-8-sig", errors="replace", newline="")
    head = text.readlines(_SAMPLE_BYTES) + list(islice(text, 8))
    dialect, rest = dialect_of(head[:_SAMPLE_LINES]), chain(head, text)
    done = max((line for line, _ in islice(_numbered(rest, dialect), dialect.skipped)), default=0)
    step = max(_CHUNK_CHARS * len(head) // sum(map(len, head)), 16)
    summaries = _SUMMARIES - {_first_cell(line, dialect) for line in head[:-_FOOTER_LINES]}
    while lines := list(islice(rest, step)):
        # A summary is known by being last, so a chunk does not end on such a line unless the file does.
        while len(lines) < step + _FOOTER_LINES and _first_cell(lines[-1], dialect) in {"", *summaries}:
            if not (following := next(rest, None)):
                break
            lines.append(following)
        if _first_cell(lines[-1], dialect) not in summaries and (grid := Grid.of(lines, dialect)):
            yield _table(np.arange(len(lines)) + done + 1, grid, {})
            done += len(lines)
            continue
        numbered = []
        for line, row in _numbered(chain(lines, rest), dialect):  # a quoted cell may go on past these lines
            if any(row) and (len(row) > 1 or row[0].strip()):
                numbered.append((done + line, row))
            if line >= len(lines):
                break
        done += line
        if numbered:
            numbers, rows = zip(*numbered, strict=True)
            yield _table_of_rows(np.array(numbers), list(rows), dialect, summaries)


def _numbered(lines: Iterator[str], dialect: Dialect) -> Iterator[tuple[int, Row]]:
    """Each row, after the count of lines up to its end."""
    reader = csv.reader(lines, delimiter=dialect.delimiter, skipinitialspace=True)
    return ((reader.line_num, row) for row in reader)


def _first_cell(line: str, dialect: Dialect) -> str:
    return _plain(line.partition(dialect.delimiter)[0])


def _plain(cell: str) -> str:
    return cell.strip(' :"\r\n').lower()


def _summary_rows(rows: list[Row], summaries: set[str]) -> Faults:
    """The last rows, if each starts with a word such as "total" that starts no other."""
    faults, firsts = Faults(), [_plain(row[0]) for row in rows] if _plain(rows[-1][0]) in summaries else []
    for at in reversed(range(len(firsts))):
        if firsts[at] not in summaries or firsts.count(firsts[at]) > 1:
            break
        faults[at] = Fault("bad_shape", "a summary of the rows above is no event")
    return faults


def _table_of_rows(lines: NDArray[np.int64], rows: list[Row], dialect: Dialect, summaries: set[str]) -> Table:
    width, faults = len(dialect.names), _summary_rows(rows, summaries)
    if (last := rows[-1][-1]).endswith("\n"):
        raise ValueError(f"a quote on line {lines[-1] - len(last.splitlines()) + 1} is never closed")
    for at in np.flatnonzero(np.fromiter(map(len, rows), np.intp) != width).tolist():
        row, rows[at] = rows[at], (rows[at] + [""] * width)[:width]
        if any(row[width:]) or any(dialect.names[len(row) :]):
            faults[at] = Fault("bad_shape", f"the table has {width} columns, and the row has {len(row)}")
    columns = zip(dialect.names, zip(*rows, strict=True), strict=True)
    return _table(lines, {name: dialect.spelled(cells) for name, cells in columns if name}, faults)


def _table(lines: NDArray[np.int64], columns: Mapping[str, Column], faults: Faults) -> Table:
    bare = len(columns) == 1 and "0" in columns  # nothing but a number on each line
    return Table(
        lines, {"alignment": columns["0"]} if bare else columns, faults, "alignment" if bare else None
    )

"""Lines of a table that need no CSV parser: no quotes, and a cell for every column."""

import re
from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from stream.basics.faults import MAX_MESSAGE_BYTES
from stream.basics.spans import Positions, Spans, joined
from stream.decoding.json_arrays import number_rows
from stream.sources.files.dialect import Dialect

_TALL = 64  # rows, from which cutting out one column is quicker than splitting all


class Grid(Mapping[str, tuple[str, ...]]):
    """Its columns by name, each made when it is asked for. No object is made for a number."""

    def __init__(self, text: bytes, ends: Positions, dialect: Dialect) -> None:
        """`ends` are those of all cells, after that of a line above the first."""
        self._text, self._ends, self._dialect = text, ends, dialect

    @staticmethod
    def of(lines: list[str], dialect: Dialect) -> "Grid | None":
        """None unless the lines are that plain."""
        delimiter, width = dialect.delimiter, len(dialect.names)
        text = "".join(["\n", *lines, "" if lines[-1].endswith(("\n", "\r")) else "\n"]).encode()
        text = text.replace(b"\r\n", b"\n") if b"\r" in text else text
        padded = b"\n " in text or b"  " in text if delimiter == " " else False  # which makes no cells
        if padded or len(text) > MAX_MESSAGE_BYTES or any(mark in text for mark in (b'"', b"\r", b"[")):
            return None
        octets = np.frombuffer(text, np.uint8)
        ends = np.flatnonzero((octets == ord(delimiter)) | (octets == ord("\n")))
        if len(ends) != len(lines) * width + 1 or (octets[ends[::width]] != ord("\n")).any():
            return None
        blank = re.search(rb"\n(?:[^\S\n]|[\x1c-\x1f\x80-\xff%b])*+\n" % re.escape(delimiter.encode()), text)
        return None if blank else Grid(text, ends, dialect)

    def numbers(self, names: list[str]) -> NDArray[np.float64] | None:
        """Columns that stand side by side, if every cell is a number as JSON would write it."""
        places, delimiter = (
            list(map(self._dialect.places.__getitem__, names)),
            self._dialect.delimiter.encode(),
        )
        if places != list(range(places[0], places[0] + len(places))):
            return None
        comma = b"." if self._dialect.decimal_comma else b"!"  # the latter is no part of a number
        text = (
            self._text
            if delimiter == b","
            else self._text.translate(bytes.maketrans(delimiter + b",", b"," + comma))
        )
        rows = number_rows(self._cells(text, places[0], places[-1]))
        return rows if rows is not None and rows.shape[1] == len(names) else None

    def __getitem__(self, name: str) -> tuple[str, ...]:
        place, width = self._dialect.places[name], len(self._dialect.names)
        if len(self._ends) < _TALL * width:
            return self._dialect.spelled(self._all_cells[place + 1 : -1 : width])
        cells = joined(self._cells(self._text, place, place), b"\n")
        return self._dialect.spelled(str(cells.data, "utf-8").split("\n")[:-1])

    def __contains__(self, name: object) -> bool:
        return name in self._dialect.places

    def __iter__(self) -> Iterator[str]:
        return iter(self._dialect.places)

    def __len__(self) -> int:
        return len(self._dialect.places)

    @cached_property
    def _all_cells(self) -> list[str]:
        return self._text.decode().replace("\n", self._dialect.delimiter).split(self._dialect.delimiter)

    def _cells(self, text: bytes, first: int, last: int) -> Spans:
        width = len(self._dialect.names)
        starts = self._ends[first:-1:width] + 1
        return Spans(memoryview(text), starts, self._ends[last + 1 :: width] - starts)

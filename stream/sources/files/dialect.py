"""How a table of text is laid out, from its first lines: the delimiter, the header, and decimal commas."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count

from stream.basics.faults import MAX_CLASSES, brief

Row = list[str]
MINUS = "\N{MINUS SIGN}"
_UNICODE_MINUS = re.compile(rf"{MINUS}(?=[\d.,])")
_MOST_COLUMNS = MAX_CLASSES + 1000
_DELIMITERS = "\t;|,"
_NUMBER = re.compile(
    r"\s*[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|inf|infinity|nan) ?%?\s*|\s*[\[{].*", re.I | re.S
)
_USUAL_NAME = re.compile(r"logit|prob|score|align|similarit", re.I)
_DECIMAL_COMMA = re.compile(r"\s*[-+]?\d*,\d+(e[-+]?\d+)? ?%?\s*", re.I)
_DECIMAL_POINT = re.compile(r"\s*[-+]?\d*\.\d+(e[-+]?\d+)?\s*", re.I)


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    names: list[str]  # blank for a column that has none
    skipped: int  # rows above the data
    decimal_comma: bool

    @cached_property
    def places(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self.names) if name}

    def spelled(self, cells: Sequence[str]) -> tuple[str, ...]:
        """With decimal points, and the minus signs that programs read."""
        if MINUS in "".join(cells):
            cells = [_UNICODE_MINUS.sub("-", cell) for cell in cells]
        return tuple(map(_with_decimal_point, cells) if self.decimal_comma else cells)


def _with_decimal_point(cell: str) -> str:
    return cell.replace(",", ".") if _DECIMAL_COMMA.fullmatch(cell) else cell


def dialect_of(lines: list[str]) -> Dialect:
    if any('"' not in line and max(map(line.count, _DELIMITERS)) > _MOST_COLUMNS for line in lines):
        raise ValueError(f"it has too many columns; the limit is {MAX_CLASSES:,} classes")
    lines = [line.replace(MINUS, "-") for line in lines]
    delimiter = _delimiter(lines)
    rows = _rows(lines, delimiter)
    width = _usual_width(rows)[0]
    columns = list(zip(*(row[:width] for row in rows if len(row) >= width and any(row)), strict=True))
    if not (numeric := [at for at, cells in enumerate(columns) if _mostly_numbers(cells)]):
        return _of_words(rows, delimiter)
    first = next((at for at, row in enumerate(rows) if _is_data(row, numeric)), 0)
    if any(cell[:1] == "[" and "]" not in cell and _NUMBER.fullmatch(cell[1:]) for cell in rows[first]):
        raise ValueError(f"the array on line {first + 1} is cut into cells; put it in double quotes")
    if (header := _header(rows, first, numeric)) is None:
        numbers = count()
        names = [str(next(numbers)) if any(cells) else "" for cells in columns]
    else:
        names = [name.lstrip("# ").strip() for name in rows[header]] + [""] * (width - len(rows[header]))
    if repeated := [name for name, times in Counter(filter(None, names)).items() if times > 1]:
        raise ValueError(f"two columns are named {brief(repeated[0])}")
    cells = [cell for at in numeric[:50] for cell in columns[at]]
    commas, points = (len(list(filter(form.fullmatch, cells))) for form in (_DECIMAL_COMMA, _DECIMAL_POINT))
    return Dialect(delimiter, names, first if header is None else header + 1, decimal_comma=commas > points)


def _of_words(rows: list[Row], delimiter: str) -> Dialect:
    """A table with no column of numbers may still hold classes. Its fullest row is taken as its header."""
    widths = [sum(map(bool, row)) for row in rows]
    header = widths.index(max(widths))
    if not any(map(any, rows[header + 1 :])):
        raise ValueError(f"it has a header and no rows: {brief(delimiter.join(rows[header]))}")
    return Dialect(delimiter, [name.strip() for name in rows[header]], header + 1, decimal_comma=False)


def _header(rows: list[Row], first: int, numeric: list[int]) -> int | None:
    """The fullest row in the last paragraph above the first row of data; what lies above that is a title."""
    above = [at for at in range(first) if any(rows[at][numeric[-1] :][:1])]
    if not above:
        return first if _counts_columns(rows[first], rows[first + 1 :]) else None
    if len(rows[first]) == 1:
        return above[-1]
    gap = max((at for at in range(above[-1]) if not any(rows[at])), default=-1)
    return max((at for at in above if at > gap), key=lambda at: _naming(rows[at]))


def _naming(row: Row) -> tuple[int, int]:
    """A header has more names than a row of groups or units beside it, or else more of the usual ones."""
    names = set(filter(None, row))
    return len(names), sum(1 for name in names if _USUAL_NAME.search(name))


def _delimiter(lines: list[str]) -> str:
    """The one that cuts the most lines alike. Commas come last, since they may be decimal."""
    filled = [line.strip() for line in lines if line.strip()]
    if (
        filled[1:]
        and "," not in filled[0]
        and all(re.fullmatch(r"-?\d+(,\d+([eE][-+]?\d+)?)?", line) for line in filled[1:])
    ):
        return ";"  # one column, with decimal commas
    widths = {delimiter: _usual_width(_rows(lines, delimiter)) for delimiter in _DELIMITERS}
    if fitting := [delimiter for delimiter, (width, _) in widths.items() if width > 1]:
        best = max(widths[delimiter][1] for delimiter in fitting)
        return next(delimiter for delimiter in fitting if widths[delimiter][1] >= 0.8 * best)
    if all(map(_NUMBER.fullmatch, filled[-1].split())):
        return " "
    return max(",;\t|", key=lambda delimiter: sum(delimiter in line for line in filled))


def _rows(lines: Iterable[str], delimiter: str) -> list[Row]:
    return list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))


def _usual_width(rows: list[Row]) -> tuple[int, int]:
    """The commonest number of cells in a row that holds a number, and how many rows have it."""
    widths = Counter(len(row) for row in rows if any(map(_NUMBER.fullmatch, row)))
    return max(widths.items(), key=lambda pair: pair[::-1], default=(1, 0))


def _mostly_numbers(cells: tuple[str, ...]) -> bool:
    last = cells[len(cells) // 2 :][:20]
    return 2 * sum(1 for cell in last if _NUMBER.fullmatch(cell)) >= len(last)


def _is_data(row: Row, numeric: list[int]) -> bool:
    cells = [row[at] for at in numeric if at < len(row)]
    return 2 * sum(map(bool, cells)) > len(numeric) and any(map(_NUMBER.fullmatch, cells))


def _counts_columns(row: Row, below: list[Row]) -> bool:
    """Whether a row is a header such as `id,0,1,2`, which pandas writes for columns without names."""
    numbers = [cell for cell in row if _NUMBER.fullmatch(cell)]
    counting = any(numbers == [str(start + at) for at in range(len(numbers))] for start in (0, 1))
    whole = all(re.fullmatch(r"-?\d*", cell) for cells in below[:20] for cell in cells)
    return counting and len(numbers) > 1 and (len(numbers) < len(row) or not whole)

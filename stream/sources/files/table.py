"""Rows of a file that holds columns. They reach the scorer as columns, not as messages."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream.basics.faults import Fault, Faults, brief, each
from stream.basics.paths import Path, Step, is_plural
from stream.decoding.decoded import Decoded, Stack, Wanted
from stream.decoding.following import follow
from stream.decoding.json_arrays import flattened
from stream.decoding.shapes import as_floats, squeezed
from stream.sources.files.grid import Grid

Column = NDArray[Any] | list[Any] | tuple[str, ...]  # the last for cells as they were typed
ClassColumns = dict[str, str]  # each class's column, by the class's name
CHUNK_NUMBERS = 2**18
_PER_CENT = re.compile(r"^\s*([-+]?[\d.]+) ?%\s*$")


@dataclass(frozen=True)
class Table:
    offsets: NDArray[np.int64]  # each row's number in the file, from 1
    columns: Mapping[str, Column]
    faults: Faults = field(default_factory=dict)
    bare: str | None = None  # the name given to an array that is known to be the outputs

    def documents(self, count: int) -> list[dict[str, Any]]:
        """About so many rows as objects, from all over the table, which may be sorted."""
        columns = {self.bare: self.columns[self.bare]} if self.bare else self.columns
        step = len(self.offsets) // min(count, max(50_000 // len(columns), 4)) | 1
        cells = {
            name: list(map(_typed, _listed(_as_shares(column[::step])))) for name, column in columns.items()
        }
        rows = enumerate(zip(*cells.values(), strict=True))
        return [dict(zip(cells, row, strict=True)) for at, row in rows if at * step not in self.faults]

    def holds(self, path: Path) -> bool:
        return bool(path) and bool(self._classes(path[0]) if is_plural(path[0]) else self._locate(path))

    def decode(self, wanted: Wanted) -> Decoded:
        decoded = Decoded(len(self.offsets), wanted)
        decoded.faults.update(self.faults)
        sound = np.delete(np.arange(len(self.offsets)), list(self.faults))
        for path in wanted.fields:
            decoded.fields[path] = _listed(self._column(path))
        for path in wanted.arrays if len(sound) else ():
            if path and is_plural(path[0]) and (classes := self._classes(path[0])):
                self._add_classes(decoded, path, classes, sound)
            else:
                _add_column(decoded, path, _as_shares(self._column(path)), sound)
        return decoded

    def _add_classes(
        self, decoded: Decoded, path: Path, classes: ClassColumns, sound: NDArray[np.intp]
    ) -> None:
        numbers = self.columns.numbers(list(classes.values())) if isinstance(self.columns, Grid) else None
        if numbers is None:
            numbers, misfits = _class_numbers(
                {name: _as_shares(self.columns[key]) for name, key in classes.items()}
            )
            decoded.path_faults[path] |= misfits
            sound = np.setdiff1d(sound, list(misfits), assume_unique=True)
        if len(sound):
            decoded.stacks[path].append(
                Stack(sound, numbers if len(sound) == len(numbers) else numbers[sound], [list(classes)])
            )

    def _key(self, name: str) -> str | None:
        """The case of a column's name does not matter."""
        return name if name in self.columns else self._spellings.get(name.casefold())

    @cached_property
    def _spellings(self) -> dict[str, str]:
        return {name.casefold(): name for name in self.columns}

    def _locate(self, path: Path) -> tuple[Column, Path] | None:
        """The column that a path starts in, and the rest of the path."""
        for depth in range(len(path), 0, -1):
            if (key := self._key(".".join(map(str, path[:depth])))) is not None:
                return self.columns[key], path[depth:]
        return None

    def _column(self, path: Path) -> Column:
        column, rest = self._locate(path) or ([None] * len(self.offsets), ())
        return [follow(cell, rest) for cell in _listed(column)] if rest else column

    def _classes(self, step: Step) -> ClassColumns:
        if isinstance(step, tuple):
            found = {name: key for name in step if (key := self._key(name)) is not None}
            return found if len(found) == len(step) else {}
        return _starting_with(step[:-1].casefold(), tuple(self.columns))


@lru_cache(4)
def _starting_with(stem: str, names: tuple[str, ...]) -> ClassColumns:
    return {name[len(stem) :]: name for name in names if name.casefold().startswith(stem)}


def _listed(column: Column) -> list[Any]:
    if isinstance(column, tuple):
        return list(map(str.strip, column))
    if isinstance(column, list):
        return column
    cells: list[Any] = (column.astype("datetime64[us]") if column.dtype.kind == "M" else column).tolist()
    return cells


def _as_shares(column: Column) -> Column:
    """With "12.5%" spelled as the number that it is."""
    if isinstance(column, tuple) and "%" in "".join(column):
        return tuple(_PER_CENT.sub(r"\1e-2", cell) for cell in column)
    return column


def _typed(cell: Any) -> Any:
    for number in (int, float)["." in cell :] if isinstance(cell, str) else ():
        try:
            return number(cell)
        except ValueError:
            pass
    return cell


def _is_numeric(column: Column) -> bool:
    return isinstance(column, np.ndarray) and column.dtype.kind in "fiu"


def _add_column(decoded: Decoded, path: Path, column: Column, sound: NDArray[np.intp]) -> None:
    if isinstance(column, tuple) and not (found := each(float, column, (ValueError,), math.nan))[1]:
        column = np.array(found[0])[sound]
    if _is_numeric(column):
        numbers = as_floats(np.asarray(column))
        decoded.stacks[path].append(Stack(sound, numbers.reshape(len(sound), *squeezed(numbers.shape[1:]))))
    else:
        cells = _listed(column)
        decoded.add_values(path, sound, [_array_or_cell(cells[at]) for at in sound.tolist()])


def _array_or_cell(cell: Any) -> Any:
    if isinstance(cell, str) and cell.rfind("[") == 0 and (packed := flattened(cell.encode())):
        return np.frombuffer(packed)
    return None if isinstance(cell, str) and not cell else cell


def _class_numbers(classes: dict[str, Column]) -> tuple[NDArray[np.float64], Faults]:
    """A matrix, and the rows in which a cell is no number."""
    if all(_is_numeric(column) and np.ndim(column) == 1 for column in classes.values()):
        return np.stack(list(classes.values()), axis=1, dtype=np.float64), {}
    names, cells = list(classes), list(chain.from_iterable(zip(*classes.values(), strict=True)))
    floats, failed = each(float, cells, (ValueError, TypeError), math.nan)
    misfits = {at // len(names): _fault(names[at % len(names)], cells[at]) for at in reversed(failed)}
    return np.fromiter(floats, np.float64, len(floats)).reshape(-1, len(names)), misfits


def _fault(name: str, cell: Any) -> Fault:
    if cell is None or (isinstance(cell, str) and not cell.strip()):
        return Fault("missing_field", f"the cell of class {name!r} is empty")
    return Fault("not_numeric", f"class {name!r}: expected a number, and found {brief(cell)}")

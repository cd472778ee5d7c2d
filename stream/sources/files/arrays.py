"""NumPy files: `.npy`, and `.npz`, whose arrays are columns."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from stream.basics.errors import BadUsage
from stream.basics.faults import brief
from stream.sources.files.table import CHUNK_NUMBERS, Table
from stream.sources.guessing.names import meaning_of

Arrays = Mapping[str, NDArray[Any]]
Tables = Iterator[tuple[Table, float]]  # chunks of rows, each with the share of the file that has been read


def array_tables(array: NDArray[Any], beside: Arrays | None = None, name: str = "") -> Tables:
    """One array of outputs: logits, or with one axis, alignment scores or classes."""
    array = np.atleast_1d(array)
    if array.dtype.names:
        return _tables({name: array[name] for name in array.dtype.names})
    if meaning_of(name) not in ("input", "truth", "probability", "confidence", "output"):
        is_one_each = array.size == len(array)
        name = (
            "prediction"
            if is_one_each and array.dtype.kind != "f"
            else "logits"
            if array.ndim > 1
            else "alignment"
        )
    return _tables({**(beside or {}), name: array}, bare=name)


def archive_arrays(file: IO[bytes]) -> Arrays:
    """All but those of Python objects, which would have to be unpickled."""
    archive, arrays = np.load(file), {}
    if any(name.endswith(".pkl") for name in archive.zip.namelist()):
        raise ValueError("it is a PyTorch file, which holds a pickle; save the outputs with numpy.save")
    if not all(name.endswith(".npy") for name in archive.zip.namelist()):
        raise ValueError("it is a zip archive or a workbook; unpack it, or save it as CSV")
    for name in archive:
        with suppress(ValueError):
            arrays[name] = np.asarray(archive[name])
    return arrays


def archive_tables(archive: Arrays, *, member: str | None, named: list[str], file: str) -> Tables:
    """The array of outputs, with the others that have a row for each of its rows."""
    listing = ", ".join(map(brief, list(archive)[:20])) or "none"
    if member is not None and member not in archive:
        raise BadUsage(f"{file} holds no array {member!r}; it has {listing}")
    arrays = {name: array for name, array in archive.items() if array.ndim}
    matrices = [name for name, array in arrays.items() if array.ndim > 1]
    choices = [name for name in [member, *named, "logits"] if name in arrays][:1] or matrices or list(arrays)
    if len(choices) != 1 and len(set(map(len, arrays.values()))) != 1:
        raise BadUsage(f"{file} holds the arrays {listing}; name one, as in {file}:NAME")
    beside = {name: array for name, array in arrays.items() if len(array) == len(arrays[choices[0]])}
    if member is None and len(beside) > 1:
        return _tables(beside)
    main = beside.pop(choices[0])
    plain = {name: array for name, array in beside.items() if array.ndim == 1}
    return array_tables(main, plain, "" if member else choices[0])


def _tables(columns: Arrays, bare: str | None = None) -> Tables:
    rows = len(next(iter(columns.values())))
    width = max(math.prod(array.shape[1:]) for array in columns.values())
    step = CHUNK_NUMBERS // max(width, 4) + 1
    for start in range(0, rows, step):
        stop = min(start + step, rows)
        chunk: dict[str, Any] = {name: np.asarray(array[start:stop]) for name, array in columns.items()}
        yield Table(np.arange(start, stop) + 1, chunk, bare=bare), stop / rows

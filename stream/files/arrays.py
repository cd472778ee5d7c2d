"""NumPy files: `.npy`, and `.npz`, whose arrays are columns."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream.decoding.faults import brief
from stream.errors import BadUsage
from stream.files.table import CHUNK_NUMBERS, Table


def array_columns(array: NDArray[Any]) -> dict[str, NDArray[Any]]:
    """A lone array, under the name that says what it is taken for."""
    array = np.atleast_1d(array)
    if array.dtype.names:
        return {name: array[name] for name in array.dtype.names}
    return {"alignment" if array.ndim == 1 else "logits": array}


def archive_columns(
    archive: Mapping[str, NDArray[Any]], *, member: str | None, named: list[str], file: str
) -> dict[str, NDArray[Any]]:
    """The array of outputs, with the others that have a row for each of its rows."""
    listing = ", ".join(brief(name) for name in list(archive)[:20])
    if member is not None and member not in archive:
        raise BadUsage(f"{file} holds no array {member!r}; it has {listing}")
    arrays = {name: array for name, array in archive.items() if np.ndim(array)}
    matrices = [name for name, array in arrays.items() if array.ndim > 1 and array.dtype.kind in "fiu"]
    choices = [member] if member else [name for name in [*named, "logits"] if name in arrays][:1]
    choices = choices or matrices or list(arrays)
    if len(choices) != 1 and len({len(array) for array in arrays.values()}) != 1:
        raise BadUsage(
            f"{file} holds several arrays: {listing}. Name one, as in {file}:{next(iter(choices), 'NAME')}"
        )
    main = np.atleast_1d(archive[choices[0]])
    beside = {name: array for name, array in arrays.items() if len(array) == len(main)}
    if member is None and len(arrays) > 1:
        return beside
    labels = {name: array for name, array in beside.items() if array.ndim == 1 and array.dtype.kind != "f"}
    return array_columns(main) | {name: array for name, array in labels.items() if name != choices[0]}


def array_tables(columns: dict[str, NDArray[Any]]) -> Iterator[tuple[Table, float]]:
    """Chunks of rows, each with the share of the file that has been read."""
    rows = len(next(iter(columns.values())))
    step = min(
        CHUNK_NUMBERS // max(1, *(math.prod(array.shape[1:]) for array in columns.values())) + 1, 2**16
    )
    for start in range(0, rows, step):
        stop = min(start + step, rows)
        chunk = {name: np.asarray(array[start:stop]) for name, array in columns.items()}
        yield Table(np.arange(start, stop) + 1, dict(chunk)), stop / rows

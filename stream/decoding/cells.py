"""Fields that may hold a value for each of a message's events: ids, predicted classes and true classes."""

from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream.basics.faults import MAX_EVENTS
from stream.decoding.following import embedded
from stream.decoding.shapes import DTYPES, is_shaped, shaped_data, unpack

_HOLDERS = frozenset({list, dict, np.ndarray})
_MAX_DEPTH = 8


class Cells(NamedTuple):
    values: list[Any]  # those of all messages, end to end
    counts: NDArray[np.int64] | None  # of each message; None if each has one

    def sizes(self) -> NDArray[np.int64]:
        return np.ones(len(self.values), np.int64) if self.counts is None else self.counts


def cells_of(values: list[Any]) -> Cells:
    """Open each message's list or tensor. Any other value, None too, is one cell.

    >>> cells_of(["a", [[1], [0]], {"shape": [1], "data": ["b"]}, "[2, 3]", None])
    Cells(values=['a', 1, 0, 'b', 2, 3, None], counts=array([1, 2, 1, 2, 1]))
    """
    kinds = set(map(type, values))
    if kinds.isdisjoint(_HOLDERS) and not _may_spell_lists(values, kinds):
        return Cells(values, None)
    lists = values if kinds == {list} else list(map(_listed, values))
    if not _HOLDERS.isdisjoint(map(type, cells := list(chain.from_iterable(lists)))):
        lists = list(map(_flattened, lists))
        cells = list(chain.from_iterable(lists))
    counts = np.fromiter(map(len, lists), np.int64, len(lists))
    return Cells(cells, None if (counts == 1).all() else counts)


def _may_spell_lists(values: list[Any], kinds: set[type]) -> bool:
    return str in kinds and "[" in "".join(
        values if len(kinds) == 1 else filter(str.__instancecheck__, values)
    )


def _listed(value: Any) -> list[Any]:
    if type(value) is str and value.startswith("[") and (spelled := embedded(value)) is not None:
        value = spelled
    if type(value) is dict and is_shaped(value):
        value = _tensor_cells(value)
    if isinstance(value, np.ndarray):
        value = value.ravel()[: MAX_EVENTS + 1].tolist()  # enough to show that there are too many
    return value if type(value) is list else [value]


def _flattened(items: list[Any]) -> list[Any]:
    for _ in range(_MAX_DEPTH):
        if not any(type(item) in (list, np.ndarray) for item in items):
            break
        items = [cell for item in items for cell in ([item] if type(item) in (str, dict) else _listed(item))]
    return items


def _tensor_cells(tensor: dict[str, Any]) -> Any:
    """The data of a tensor of the Open Inference Protocol; None if it has none that can be read."""
    data, datatype = shaped_data(tensor), str(tensor.get("datatype"))
    if not isinstance(data, bytes):
        return data
    if datatype == "BYTES":
        return _length_prefixed(data)
    dtype = "?" if datatype == "BOOL" else DTYPES.get(datatype)
    if dtype is None or len(data) % np.dtype(dtype).itemsize:
        return None
    return unpack(data, dtype) if "F" in datatype else np.frombuffer(data, dtype)


def _length_prefixed(data: bytes) -> list[bytes] | None:
    items, end = list[bytes](), 0
    while end < len(data) and len(items) <= MAX_EVENTS:
        start = end + 4
        end = start + int.from_bytes(data[end:start], "little")
        items.append(data[start:end])
    return items if end == len(data) else None

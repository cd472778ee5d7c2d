"""Field values as text: for segments, versions, ids and `where`."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from monitors.events import Labels
from stream.decoding.faults import MAX_ID_BYTES


def text_of(value: Any) -> str:
    """One spelling for a value, whichever encoding carried it. A missing one is empty.

    >>> [text_of(value) for value in ("de", b"de", 2, 2.0, True, None, [1, "a"])]
    ['de', 'de', '2', '2', 'true', '', '[1,"a"]']
    """
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="replace").decode()
    if value is None:
        return ""
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else str(value)
    try:
        return msgspec.json.encode(value, enc_hook=lambda array: array.tolist()).decode().strip('"')
    except (TypeError, ValueError, AttributeError, RecursionError):
        return "?"


def labels_of(values: list[Any]) -> Labels:
    if values and isinstance(values[0], str) and values[-1] == values[0] and _all_are(values, values[0]):
        return Labels(np.zeros(len(values), np.int32), [text_of(values[0])])
    try:
        distinct = Labels.of(values)
        # Python takes 1 and True for one key.
        exact = not {0, 1}.intersection(distinct.names) or bool not in set(map(type, values))
    except TypeError:
        exact = False
    if not exact:
        return Labels.of(list(map(text_of, values)))
    return Labels.of(list(map(text_of, distinct.names)))[distinct.codes]


def _all_are(values: list[Any], text: str) -> bool:
    try:
        return values.count(text) == len(values)
    except ValueError:  # one is an array
        return False


def ids_of(values: Sequence[Any]) -> NDArray[np.bytes_]:
    """UTF-8, cut to the limit between characters."""
    kinds = set(map(type, values))
    if kinds <= {int, type(None)}:
        values = ["" if value is None else str(value) for value in values]
    elif kinds != {str}:
        values = [value if type(value) is str else text_of(value) for value in values]
    if "".join(values).isascii():
        return np.array(values, f"S{min(max(map(len, values), default=0) or 1, MAX_ID_BYTES)}")
    cut = (value.encode(errors="replace")[:MAX_ID_BYTES] for value in values)
    return np.array([value.decode(errors="ignore").encode() for value in cut])

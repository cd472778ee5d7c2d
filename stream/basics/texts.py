"""Field values as text: for segments, versions, ids and `where`."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from monitors.events import Categorical
from stream.basics.faults import MAX_ID_BYTES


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


def texts_of(values: list[Any]) -> Categorical:
    """`text_of` each, called only for the distinct ones."""
    code: dict[Any, int] = defaultdict(count().__next__)
    try:
        codes = np.fromiter(map(code.__getitem__, values), np.int32, len(values))
    except TypeError:  # a list or an object
        return Categorical.of(list(map(text_of, values)))
    if (0 in code or 1 in code) and bool in set(map(type, values)):  # Python takes 1 and True for one key
        return Categorical.of(list(map(text_of, values)))
    return Categorical.of(list(map(text_of, code)))[codes]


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

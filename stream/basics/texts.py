"""Field values as text: for segments, versions, ids and `where`."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from monitors.events import Categorical
from stream.basics.faults import MAX_ID_BYTES

_WHOLE = re.compile(r"(-?\d+)\.0+")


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


def plain(text: str) -> str:
    """A table or a variable spells as text what JSON has types for.

    >>> [plain(text) for text in ("2.00", "TRUE", "1.10")]
    ['2', 'true', '1.10']
    """
    if whole := _WHOLE.fullmatch(text):
        return whole[1]
    return text.lower() if text.lower() in ("true", "false") else text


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
    """One spelling in UTF-8 for each, so that ids from different topics and files can be joined.

    >>> ids_of([17, 17.0, "17", "17.0", b"17", None]).tolist()
    [b'17', b'17', b'17', b'17', b'17', b'']
    """
    ids = _plain_ids(values)
    if ids is None or (longest := max(map(len, ids))) > MAX_ID_BYTES:
        ids = list(map(_id_of, values))
        longest = max(map(len, ids), default=0)
    return np.array(ids, f"S{longest or 1}")


def _plain_ids(values: Sequence[Any]) -> Sequence[str | bytes] | None:
    """All at once, if they are integers, or ASCII that needs no change."""
    kinds = set(map(type, values))
    if kinds and kinds <= {int, type(None)}:
        return msgspec.json.encode(values)[1:-1].replace(b"null", b"").split(b",")
    if (present := kinds - {type(None)}) not in ({str}, {bytes}):
        return None
    marks: Any = ("", ",", ".0,") if str in present else (b"", b",", b".0,")
    blank, comma, decimal = marks
    values = values if kinds == present else [value or blank for value in values]
    text = comma.join([*values, blank])
    return values if text.isascii() and decimal not in text else None


def _id_of(value: Any) -> bytes:
    """One past the limit is cut between characters, and ends in a digest that keeps it distinct."""
    text = text_of(value)
    whole = (text[:-2] if text.endswith(".0") and text[:-2].isdecimal() else text).encode()
    if len(whole) <= MAX_ID_BYTES:
        return whole
    end = b"~" + hashlib.blake2b(whole, digest_size=8).hexdigest().encode()
    return whole[: MAX_ID_BYTES - len(end)].decode(errors="ignore").encode() + end

"""Every field of a sample's messages, as a column with a row for each event."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from monitors.events import Categorical
from monitors.statistics.rows import Bools, Floats, Ints
from stream.basics.faults import each
from stream.basics.paths import Path, spell
from stream.basics.texts import texts_of
from stream.decoding.following import embedded_json

PARTITION = "$partition"
MAX_DEPTH = 8
MAX_ITEMS = 100  # of a list; a longer one is an embedding or an image, whose single numbers say little
RAREST = 200  # a key must be in one of so many objects; rarer ones are data, not names
Lists = (list, tuple, np.ndarray)


@dataclass(frozen=True)
class Field:
    path: Path
    texts: Categorical  # blank where it is missing
    numbers: Floats | None  # NaN where it holds none; None for a field of text
    known: Bools  # false where the message could not be decoded, so that the field is not even missing

    @classmethod
    def of(cls, path: Path, values: list[Any], known: Bools) -> Self:
        texts = texts_of(values)
        return cls(path, texts, _numbers(texts), known)

    @property
    def name(self) -> str:
        return spell(self.path)

    @property
    def missing(self) -> Bools:
        blank = self.texts.names.index("") if "" in self.texts.names else -1
        return np.equal(self.texts.codes, blank)

    def counts(self, rows: Bools) -> Ints:
        """Of each text, among these rows."""
        return np.bincount(self.texts.codes[rows], minlength=len(self.texts.names))


@dataclass(frozen=True)
class Flattener:
    """Takes nested values apart, a column at a time. Row i of a column is from the message of event i."""

    rows: NDArray[np.integer]  # each event's place in its message
    sizes: NDArray[np.integer]  # the events in that message; 0 where it could not be scored
    skipped: Callable[[Path], bool]

    def leaves(self, values: list[Any], path: Path = ()) -> Iterator[tuple[Path, list[Any]]]:
        """The plain values, under paths as a config writes them.

        >>> one = Flattener(np.array([0, 1]), np.array([2, 2]), lambda path: False)
        >>> list(one.leaves([{"os": "ios", "rows": [{"n": 7}, {"n": 8}]}] * 2))
        [(('os',), ['ios', 'ios']), (('rows', '*', 'n'), [7, 8])]
        """
        if len(path) > MAX_DEPTH or self.skipped(path):
            return
        values = _unwrapped(values)
        kinds = set(map(type, values)) - {type(None)}
        nested = {kind for kind in kinds if issubclass(kind, (dict, *Lists))}
        if kinds - nested:
            yield path, [None if type(value) in nested else value for value in values] if nested else values
        if dict in nested:
            yield from self._in_objects([value if type(value) is dict else {} for value in values], path)
        if nested - {dict}:
            yield from self._in_lists([value if isinstance(value, Lists) else () for value in values], path)

    def _in_objects(self, objects: list[dict[Any, Any]], path: Path) -> Iterator[tuple[Path, list[Any]]]:
        for key, count in Counter(chain.from_iterable(objects)).items():
            if count * RAREST >= len(objects):
                yield from self.leaves([fields.get(key) for fields in objects], (*path, str(key)))

    def _in_lists(self, lists: list[Any], path: Path) -> Iterator[tuple[Path, list[Any]]]:
        lengths = np.fromiter(map(len, lists), np.int64, len(lists))
        scored = (lengths > 0) & (self.sizes > 0)
        if (self.sizes[scored] > 1).any() and (lengths == self.sizes)[scored].all():  # an item for each event
            own = [_item(items, row) for items, row in zip(lists, self.rows.tolist(), strict=True)]
            yield from self.leaves(own, (*path, "*"))
        elif np.median(lengths[lengths > 0] if lengths.any() else 0) <= MAX_ITEMS:
            yield from self.leaves([_by_step(items[:MAX_ITEMS]) for items in lists], path)


def _item(items: Any, row: int) -> Any:
    return _plain(items[row]) if row < len(items) else None


def _plain(item: Any) -> Any:
    return item.tolist() if isinstance(item, np.generic | np.ndarray) else item


def _by_step(items: Any) -> dict[Any, Any]:
    """A list's items by their names, as tensors have, or else by their places."""
    return {_name(item) or index: item for index, item in enumerate(_plain(items))}


def _name(item: Any) -> str | None:
    return name if type(item) is dict and type(name := item.get("name")) is str else None


def _unwrapped(values: list[Any]) -> list[Any]:
    """Text that holds JSON stands for that JSON, as it does in a path."""
    if not any(map(_may_be_json, values[:: len(values) // 100 + 1])):
        return values
    return [(embedded_json(value) or value) if _may_be_json(value) else value for value in values]


def _may_be_json(value: Any) -> bool:
    return isinstance(value, str | bytes) and value[:1] in ("{", "[", b"{", b"[")


def _numbers(texts: Categorical) -> Floats | None:
    """Tables and headers spell their numbers as text, so any field that mostly reads as numbers is one."""
    parsed = np.array(each(float, texts.names, (ValueError,), math.nan)[0])
    numbers: Floats = np.where(np.abs(parsed) < 1e100, parsed, np.nan)[texts.codes]
    present = np.array([bool(name) for name in texts.names])[texts.codes].sum()
    return numbers if 2 * np.isfinite(numbers).sum() > present else None

"""Lasting codes for a batch's labels. They are given out in order of first appearance, however it is cut."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from monitors.events import Categorical
from monitors.saved import Saved, Tree, keys
from monitors.statistics.rows import Ints

MOST_NAMES = 2**15 - 1  # a code takes two bytes
UNKNOWN = -1
Key = TypeVar("Key")


def translate(
    codes: NDArray[Any],
    span: int,
    keys_of: Callable[[Iterable[int]], list[Key]],
    known: Mapping[Key, int],
    admit: Callable[[Key], int],
) -> Ints:
    """A batch's codes, all below `span`, as lasting ones. Their keys are `known`, or else admitted."""
    if not len(codes):
        return np.zeros(0, np.int64)
    used: Iterable[int] = range(span)
    if span > len(codes) + 32:
        present, codes = np.unique(codes, return_inverse=True)
        used = present.tolist()
    names = keys_of(used)
    lasting = [known.get(name, UNKNOWN) for name in names]
    table = np.array(lasting)
    if UNKNOWN in lasting:
        for new in dict.fromkeys(codes[table.take(codes) == UNKNOWN].tolist()):
            table[new] = admit(names[new])
    translated: Ints = table.take(codes)
    return translated


class Names(Saved):
    """Code 0 is for a blank, and for every name past the limit."""

    saved = keys("names")

    def __init__(self) -> None:
        self.names = [""]
        self._codes = {"": 0}

    def restore(self, tree: Tree) -> None:
        super().restore(tree)
        self._codes = {name: code for code, name in enumerate(self.names)}

    def codes(self, labels: Categorical) -> Ints:
        def keys_of(used: Iterable[int]) -> list[str]:
            return [labels.names[code] for code in used]

        return translate(labels.codes, len(labels.names), keys_of, self._codes, self._admit)

    def _admit(self, name: str) -> int:
        if len(self.names) < MOST_NAMES:
            self._codes[name] = len(self.names)
            self.names.append(name)
        return self._codes.get(name, 0)

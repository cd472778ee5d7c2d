"""Lasting codes for a batch's labels. They are given out in order of first appearance, however it is cut."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from monitors.events import Categorical
from monitors.saved import Saved, Tree, keys, padded
from monitors.statistics.rows import Ints

MOST_NAMES = 4096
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


class Classes(Names):
    """The predicted classes, and how common each usually is."""

    saved = keys("names", "usual", "recent")

    def __init__(self) -> None:
        super().__init__()
        self.usual = np.zeros(1, np.int64)  # by code, in the epochs with no incident
        self.recent = np.zeros(1, np.int64)  # in this epoch

    def count(self, labels: Categorical) -> Ints:
        codes = self.codes(labels)
        self.recent = padded(self.recent, len(self.names))
        self.recent[1:] += np.bincount(codes, minlength=len(self.names))[1:]
        return codes

    def end_epoch(self, *, troubled: bool) -> None:
        if not troubled:
            self.usual = padded(self.usual, len(self.recent)) + self.recent
        self.recent[:] = 0

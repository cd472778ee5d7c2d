"""State as a plain tree: dicts with text keys, lists, text, numbers, None and numeric arrays.

Each class names its stored keys, and the attribute that each fills. The keys are the checkpoint format. A
later release may add keys, which keep their starting values when an older tree is restored, and passes over
keys that it does not know. Renaming a key, or changing its meaning, takes a migration.
"""

import copy
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

Tree = dict[str, Any]


def keys(*same: str, **renamed: str) -> dict[str, str]:
    """Stored keys, each with its attribute.

    >>> keys("count", gravity="escalation")
    {'count': 'count', 'gravity': 'escalation'}
    """
    return {key: key for key in same} | renamed


class Saved:
    """Something whose state is the attributes that it lists."""

    saved: ClassVar[dict[str, str]] = {}  # plain values, and other `Saved` objects
    by_slot: ClassVar[dict[str, str]] = {}  # arrays with a row for each slot; a row of zeros is a new slot

    def state(self) -> Tree:
        values = {key: getattr(self, name) for key, name in (self.saved | self.by_slot).items()}
        return {key: v.state() if isinstance(v, Saved) else copy.deepcopy(v) for key, v in values.items()}

    def restore(self, tree: Tree) -> None:
        for key, name in (self.saved | self.by_slot).items():
            if key not in tree:
                continue
            if isinstance(part := getattr(self, name), Saved):
                part.restore(tree[key])
            else:
                setattr(self, name, copy.deepcopy(tree[key]))

    def grow(self, slots: int) -> None:
        """Make room for this many slots, here and in every part."""
        for name in self.by_slot.values():
            setattr(self, name, padded(getattr(self, name), slots))
        for part in self.parts():
            part.grow(slots)

    def forget(self, slots: NDArray[np.intp]) -> None:
        """Make these slots as new, here and in every part."""
        for name in self.by_slot.values():
            getattr(self, name)[slots] = 0
        for part in self.parts():
            part.forget(slots)

    def parts(self) -> list["Saved"]:
        return [part for name in self.saved.values() if isinstance(part := getattr(self, name), Saved)]


def widened(rows: NDArray[Any], width: int) -> NDArray[Any]:
    """
    >>> widened(np.array([[7]]), 3).tolist()
    [[7, 0, 0]]
    """
    return rows if rows.shape[1] >= width else np.ascontiguousarray(padded(rows.T, width).T)


def padded(rows: NDArray[Any], length: int) -> NDArray[Any]:
    """
    >>> padded(np.array([7]), 3).tolist()
    [7, 0, 0]
    """
    if len(rows) >= length:
        return rows
    return np.concatenate((rows, np.zeros((length - len(rows), *rows.shape[1:]), rows.dtype)))

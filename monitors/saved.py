"""State as a plain tree: dicts with text keys, lists, text, numbers, None and numeric arrays.

The names in each class's `saved` and `by_slot` are the checkpoint format. A later release may add names,
which keep their starting values when an older tree is restored; it may not rename one or change its meaning.
"""

import copy
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

Tree = dict[str, Any]


class Saved:
    """Something whose state is the attributes that it lists."""

    saved: ClassVar[tuple[str, ...]] = ()  # plain values, and other `Saved` objects
    by_slot: ClassVar[tuple[str, ...]] = ()  # arrays with a row for each slot; a row of zeros is a new slot

    def state(self) -> Tree:
        values = {name: getattr(self, name) for name in self.saved + self.by_slot}
        return {name: v.state() if isinstance(v, Saved) else copy.deepcopy(v) for name, v in values.items()}

    def restore(self, tree: Tree) -> None:
        for name in tree.keys() & {*self.saved, *self.by_slot}:
            if isinstance(part := getattr(self, name), Saved):
                part.restore(tree[name])
            else:
                setattr(self, name, copy.deepcopy(tree[name]))

    def grow(self, slots: int) -> None:
        """Make room for this many slots, here and in every part."""
        for name in self.by_slot:
            setattr(self, name, padded(getattr(self, name), slots))
        for part in self.parts():
            part.grow(slots)

    def forget(self, slots: NDArray[np.intp]) -> None:
        """Make these slots as new, here and in every part."""
        for name in self.by_slot:
            getattr(self, name)[slots] = 0
        for part in self.parts():
            part.forget(slots)

    def parts(self) -> list["Saved"]:
        return [part for name in self.saved if isinstance(part := getattr(self, name), Saved)]


def padded(rows: NDArray[Any], length: int) -> NDArray[Any]:
    """
    >>> padded(np.array([7]), 3).tolist()
    [7, 0, 0]
    """
    if len(rows) >= length:
        return rows
    return np.concatenate((rows, np.zeros((length - len(rows), *rows.shape[1:]), rows.dtype)))

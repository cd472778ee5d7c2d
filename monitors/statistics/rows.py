"""The judge's working columns, and how it works on many segments at once.

A *slot* is the number of one segment of one model version. Slot 0 is none of them: it holds the invalid
events, and stands for the whole monitor where something is kept by slot.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from monitors.saved import Tree

Bools = NDArray[np.bool_]
Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Scores = NDArray[np.float32]
Bins = NDArray[np.uint8]
Symbols = NDArray[np.unsignedinteger[Any]]
WHOLE = 0
# The stored key of each column of `Rows`, in its order, and its type.
_COLUMNS = {
    "position": "i8",
    "time": "i8",
    "partition": "i4",
    "offset": "i8",
    "id": "S1",
    "label": "i2",
    "slot": "i8",
    "score": "f4",
    "threshold": "f4",
    "bin": "u1",
    "probability": "f4",
    "row": "i4",
    "decision": "u1",
}


@dataclass(slots=True)
class Rows:
    """Events with all that the judge has worked out about each."""

    position: Ints  # among all the monitor's events, from 0
    time: Ints
    partition: NDArray[np.int32]
    offset: Ints
    id: NDArray[np.bytes_]
    label: NDArray[np.int16]  # the code of its predicted class or, if invalid, of the reason
    slot: Ints
    score: Scores
    threshold: Scores  # NaN where it met none
    bin: Bins  # its rank in the reference, or NO_BIN where it is no evidence of drift
    probability: Scores  # a binary model's, of class 1; otherwise 0
    row: NDArray[np.int32]  # within its message
    decision: Bins  # its symbol in the class mix, or 0 where it does not count there

    def __len__(self) -> int:
        return len(self.score)

    def __getitem__(self, rows: slice | NDArray[Any]) -> "Rows":
        return Rows(*[getattr(self, name)[rows] for name in self.__slots__])

    @property
    def invalid(self) -> Bools:
        found: Bools = self.slot == WHOLE
        return found

    @property
    def flagged(self) -> Bools:
        return self.score < self.threshold

    @property
    def judged(self) -> Bools:
        return ~np.isnan(self.threshold)

    @classmethod
    def none(cls) -> Self:
        return cls(*(np.zeros(0, kind) for kind in _COLUMNS.values()))

    @classmethod
    def join(cls, parts: Sequence["Rows"]) -> Self:
        """A copy of the parts, end to end."""
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in cls.__slots__))

    def state(self) -> Tree:
        tree = {key: getattr(self, name).copy() for key, name in zip(_COLUMNS, self.__slots__, strict=True)}
        return tree | {"id": tree["id"].view(np.uint8).reshape(len(self), self.id.itemsize)}

    @classmethod
    def restored(cls, tree: Tree) -> Self:
        """A column that is newer than the tree is blank."""
        ids = np.array(tree["id"])
        tree = tree | {"id": ids.view(f"S{ids.shape[1]}").reshape(-1)}
        return cls(*(np.array(tree.get(key, np.zeros(len(ids), kind))) for key, kind in _COLUMNS.items()))


@dataclass(frozen=True, slots=True)
class Groups:
    """An order of rows that puts each slot's together, as they arrived.

    >>> groups = Groups.of(np.array([2, 1, 2]))
    >>> groups.order.tolist(), groups.slots.tolist(), groups.starts.tolist(), groups.sizes.tolist()
    ([1, 0, 2], [1, 2], [0, 1], [1, 2])
    """

    order: Ints
    slots: Ints
    starts: Ints
    sizes: Ints
    lasts: Ints

    @staticmethod
    def of(slot: Ints) -> "Groups":
        if slot[0] == slot[-1] and (slot == slot[0]).all():
            return Groups.one(len(slot), int(slot[0]))
        counts = np.bincount(slot)
        slots = np.flatnonzero(counts)
        # NumPy sorts keys of one or two bytes by radix, in linear time.
        order = slot.astype(np.min_scalar_type(len(counts))).argsort(kind="stable")
        ends = counts[slots].cumsum()
        return Groups(order, slots, ends - counts[slots], counts[slots], ends - 1)

    @staticmethod
    @lru_cache(maxsize=4)
    def one(size: int, slot: int = WHOLE) -> "Groups":
        return Groups(np.arange(size), *np.array([[slot], [0], [size], [size - 1]]))

    def gather(self, column: NDArray[Any]) -> NDArray[Any]:
        """From the order of arrival to this one."""
        return column if len(self.slots) == 1 else column.take(self.order)

    def scatter(self, column: NDArray[Any]) -> NDArray[Any]:
        """From this order back to that of arrival."""
        if len(self.slots) == 1:
            return column
        arrived = np.empty_like(column)
        arrived[self.order] = column
        return arrived

    def each(self, by_slot: NDArray[Any]) -> NDArray[Any]:
        """Each row's slot's value, in this order."""
        return by_slot[self.slots].repeat(self.sizes)

    def before(self, column: NDArray[Any], last: NDArray[Any]) -> NDArray[Any]:
        """Each row's predecessor in its slot. `last` carries each slot's last value from call to call."""
        earlier = np.empty_like(column)
        earlier[1:] = column[:-1]
        earlier[self.starts] = last[self.slots]
        last[self.slots] = column[self.lasts]
        return earlier


def exact_probabilities(rows: Rows) -> Floats:
    """Rounded so that they add up to the same bits in any order."""
    return np.rint(rows.probability.astype(np.float64) * 2**22) / 2**22


def streaks(at: Ints, carried: Ints) -> Ints:
    """Each of these rising positions' place in its run of consecutive ones, from 1.

    A position where `carried` is not negative begins a run, and counts on from there.

    >>> streaks(np.array([0, 1, 2, 5]), np.array([7, -1, 0, -1])).tolist()
    [8, 9, 1, 1]
    """
    begins = carried >= 0
    begins[1:] |= at[1:] - at[:-1] > 1
    begins[:1] = True
    first = np.maximum.accumulate(np.arange(len(at)) * begins)
    places: Ints = at - (at - np.maximum(carried, 0)).take(first) + 1
    return places

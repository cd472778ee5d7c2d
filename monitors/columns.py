"""The judge's working columns, and how it works on many segments at once.

A *slot* is the number of one segment of one model version. Slot 0 is none of them: it holds the invalid
events, and stands for the whole monitor where something is kept by slot.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from monitors.saved import Tree

Bools = NDArray[np.bool_]
Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Scores = NDArray[np.float32]
Bins = NDArray[np.uint8]
WHOLE = 0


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

    def __len__(self) -> int:
        return len(self.score)

    def __getitem__(self, rows: slice | NDArray[Any]) -> "Rows":
        return Rows(*(getattr(self, name)[rows] for name in self.__slots__))

    @property
    def flagged(self) -> Bools:
        return self.score < self.threshold

    @property
    def judged(self) -> Bools:
        return ~np.isnan(self.threshold)

    @classmethod
    def none(cls) -> Self:
        kinds = ("i8", "i8", "i4", "i8", "S1", "i2", "i8", "f4", "f4", "u1")
        return cls(*(np.zeros(0, kind) for kind in kinds))

    @classmethod
    def join(cls, parts: Sequence["Rows"]) -> Self:
        """A copy of the parts, end to end."""
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in cls.__slots__))

    def state(self) -> Tree:
        tree = {name: getattr(self, name).copy() for name in self.__slots__}
        return tree | {"id": tree["id"].view(np.uint8).reshape(len(self), self.id.itemsize)}

    @classmethod
    def restored(cls, tree: Tree) -> Self:
        columns = {name: np.array(tree[name]) for name in cls.__slots__}
        return cls(**columns | {"id": columns["id"].view(f"S{columns['id'].shape[1]}").reshape(-1)})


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

    @classmethod
    def of(cls, slot: Ints) -> Self:
        if (slot == slot[0]).all():
            return cls.one(len(slot), slot[0])
        counts = np.bincount(slot)
        slots = np.flatnonzero(counts)
        # NumPy sorts keys of one or two bytes by radix, in linear time.
        order = np.argsort(slot.astype(np.min_scalar_type(len(counts))), kind="stable")
        return cls(order, slots, np.cumsum(counts[slots]) - counts[slots], counts[slots])

    @classmethod
    def one(cls, size: int, slot: int = WHOLE) -> Self:
        return cls(np.arange(size), np.array([slot]), np.array([0]), np.array([size]))

    @property
    def lasts(self) -> Ints:
        return self.starts + self.sizes - 1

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
        return np.repeat(by_slot[self.slots], self.sizes)

    def before(self, column: NDArray[Any], last: NDArray[Any]) -> NDArray[Any]:
        """Each row's predecessor in its slot. `last` carries each slot's last value from call to call."""
        earlier = np.empty_like(column)
        earlier[1:] = column[:-1]
        earlier[self.starts] = last[self.slots]
        last[self.slots] = column[self.lasts]
        return earlier

    def streaks(self, holds: Bools, last: Ints) -> Ints:
        """For how many of its slot's rows on end something has held. `last` carries that between calls."""
        streaks = np.zeros(len(holds), np.int64)
        at = np.flatnonzero(holds)  # usually few, so the work is on these alone
        carried = np.full(len(holds), -1)
        carried[self.starts] = last[self.slots]
        carried = carried[at]
        begins = np.flatnonzero(~holds[at - 1] | (carried >= 0))
        first = carried[begins].clip(0) + 1 - begins
        streaks[at] = np.arange(len(at)) + np.repeat(first, np.diff(begins, append=len(at)))
        last[self.slots] = streaks[self.lasts]
        return streaks

"""A few sums for each of a few names, such as classes or versions. A report holds 45,000 of these."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

MOST_NAMES = 64  # those with the largest first sum are kept


@dataclass(frozen=True, slots=True)
class NamedSums:
    """
    >>> parts = [NamedSums.of(["a", "b"], [[1, 10], [2, 20]]), NamedSums.of(["b"], [[3, 30]])]
    >>> dict(NamedSums.total(parts).items())
    {'a': [1.0, 10.0], 'b': [5.0, 50.0]}
    """

    names: tuple[str, ...]
    rows: NDArray[Any]  # one for each name

    @staticmethod
    def of(names: Sequence[str], rows: Any) -> "NamedSums":
        return NamedSums(shared(*names), np.array(rows, np.float64)) if names else NamedSums.none()

    @staticmethod
    @cache
    def none() -> "NamedSums":
        return NamedSums((), np.zeros((0, 0)))

    @staticmethod
    def total(parts: Sequence["NamedSums"]) -> "NamedSums":
        if all(part.names == parts[0].names for part in parts):
            return NamedSums.of(parts[0].names, np.add.reduce([part.rows for part in parts]))
        parts = [part for part in parts if part.names]
        index: dict[str, int] = {}
        places = [index.setdefault(name, len(index)) for part in parts for name in part.names]
        columns = np.concatenate([part.rows for part in parts]).T
        rows = np.transpose([np.bincount(places, column) for column in columns])
        kept, names = np.sort(np.argsort(-rows[:, 0], kind="stable")[:MOST_NAMES]), list(index)
        return NamedSums.of([names[place] for place in kept.tolist()], rows[kept])

    def items(self) -> list[tuple[str, list[float]]]:
        return list(zip(self.names, self.rows.tolist(), strict=True))

    def get(self, name: str, column: int) -> float:
        return float(self.rows[self.names.index(name), column]) if name in self.names else 0.0


@lru_cache(maxsize=2048)
def shared(*items: Any) -> tuple[Any, ...]:
    """One tuple for all the windows that hold the same items."""
    return items

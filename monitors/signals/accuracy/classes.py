"""The classes that an actual may name."""

from collections.abc import Iterable

import numpy as np

from monitors.events import Categorical, Events
from monitors.saved import Saved, Tree, keys
from monitors.signals.accuracy.predictions import Codes, code_of
from monitors.statistics.rows import Ints

MOST_CLASSES = 40_000
MOST_QUOTED = 50
UNKNOWN = -1


class KnownClasses(Saved):
    """Those that were declared, those that have been predicted, and every index below the model's K."""

    saved = keys("names", "since", "quoted")

    def __init__(self) -> None:
        self.names: list[str] = []
        self.since = np.zeros(0, np.int64)  # how many events had been seen when each became known
        self.quoted: list[str] = []  # the first distinct actuals, so that an alert can show a strange one
        self._index()

    def restore(self, tree: Tree) -> None:
        super().restore(tree)
        self._index()

    def admit(self, names: Iterable[str], seen: int) -> None:
        if new := [name for name in names if name not in self._known][: MOST_CLASSES - len(self.names)]:
            self.names += new
            self.since = np.append(self.since, np.full(len(new), seen))
            self._index()

    def learn(self, events: Events, valid: Ints, start: int) -> None:
        """Admit what the valid events of a run predict."""
        if events.predicted is None or len(self.names) == MOST_CLASSES:
            return
        for name, row in _first_rows(events.predicted[valid], self._known):
            width = 2 if events.width is None else max(int(events.width[valid[row]]), 2)
            indices = [str(index) for index in range(width)] if name.isdecimal() else []
            self.admit(indices if name in indices else [name], start + int(valid[row]) + 1)

    def quote(self, actuals: Categorical) -> None:
        if len(self.quoted) < MOST_QUOTED:
            new = [name for name, _ in _first_rows(actuals, {"", *self.quoted})]
            self.quoted = [*self.quoted, *new][:MOST_QUOTED]

    def stranger(self, seen: int) -> str | None:
        """The first actual that names no class, when so many events have been seen."""
        numbers = self.numbers(np.array([code_of(name) for name in self.quoted], np.uint32), np.array(seen))
        return next(
            (name for name, number in zip(self.quoted, numbers, strict=True) if number == UNKNOWN), None
        )

    def numbers(self, codes: Codes, seen: Ints) -> Ints:
        """Each one's place in `names`, or UNKNOWN if it had none when so many events had been seen."""
        if not self.names:
            return np.full(len(codes), UNKNOWN)
        number = self._order.take(self._codes.searchsorted(codes, sorter=self._order), mode="clip")
        return np.where((self._codes[number] == codes) & (self.since[number] <= seen), number, UNKNOWN)

    def _index(self) -> None:
        self._known = {"", *self.names}
        self._codes = np.array([code_of(name) for name in self.names], np.uint32)
        self._order = self._codes.argsort(kind="stable")


def _first_rows(texts: Categorical, known: set[str]) -> list[tuple[str, int]]:
    """The texts that are not known, each with the row where it first appears, in that order."""
    if known.issuperset(texts.names):
        return []
    used, rows = np.unique(texts.codes, return_index=True)
    firsts = sorted(zip(rows.tolist(), used.tolist(), strict=True))
    return [(texts.names[code], row) for row, code in firsts if texts.names[code] not in known]

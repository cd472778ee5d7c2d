"""The predictions that wait for their actuals: a sample by id, of bounded size, that is stored in pages.

1. A prediction is kept if the hash of its id begins with `level` zero bits, so every run keeps the same ones.
2. When too many wait, the level rises, and those that no longer qualify are dropped. It falls again only
   after a whole `within` without a change, so at most two levels apply to those that wait.
3. A row that is new or has been answered is *unsaved*, and is part of the state until `take_page` hands it
   over. A page never changes, and is needed until its last row has expired.
"""

from bisect import bisect_left
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitors.events import NO_TIME
from monitors.saved import Saved, Tree, keys, padded
from monitors.signals.accuracy.predictions import PREDICTION, Table, table_from_tree, table_to_tree
from monitors.statistics.rows import Bools, Ints

Keys = NDArray[np.uint64]
CAPACITY = 400_000  # checked once an epoch, whose events may come on top
PAGE_ROWS = 4096
SLOTS = 1 << 20  # of the filter through which ids are looked up


def keys_of(ids: NDArray[np.bytes_]) -> Keys:
    """A hash of each id, whatever the width of its array; 0 for a blank. Stored pages depend on it.

    >>> keys_of(np.array([b"a", b""])).tolist() == keys_of(np.array([b"a", b""], "S20")).tolist()
    True
    """
    count = -(-ids.itemsize // 8)
    words = ids.astype(f"S{8 * count}").view("<u8").reshape(len(ids), count)
    total = np.zeros(len(ids), np.uint64)
    for word in words.T[::-1]:  # from the end, since zeros leave a zero as it is
        total += word
        for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):  # SplitMix64's finaliser
            total ^= total >> np.uint64(shift)
            total *= np.uint64(factor)
        total ^= total >> np.uint64(31)
    return total


def in_sample(keys: Keys, level: int) -> Bools:
    sampled: Bools = (keys <= np.uint64(2 ** (64 - level) - 1)) & (keys != 0)
    return sampled


class Waiting(Saved):
    saved = keys("level", "older_level", "older_before", "changed_time", "first", "pages", "next_page")

    def __init__(self) -> None:
        self.level = 0
        self.older_level, self.older_before = 0, 0  # the level of the rows before this position
        self.changed_time = NO_TIME
        self.first = 0  # the rows before this position have expired
        self.pages: list[list[int]] = []  # each one's number, and the position of its last row
        self.next_page = 0
        self._start = self._end = 0  # of those that wait, in these buffers:
        self._rows: Table = np.zeros(0, PREDICTION)
        self._unsaved_rows: Bools = np.zeros(0, bool)
        self._slots: Ints = np.zeros(0, np.int64)

    def __len__(self) -> int:
        return self._end - self._start

    @property
    def rows(self) -> Table:
        """In the order of their positions."""
        return self._rows[self._start : self._end]

    @property
    def _unsaved(self) -> Bools:
        return self._unsaved_rows[self._start : self._end]

    def state(self) -> Tree:
        return super().state() | {"unsaved": table_to_tree(self.rows[self._unsaved])}

    def restore(self, tree: Tree) -> None:
        super().restore(tree)
        rows = table_from_tree(tree["unsaved"])
        self._hold(rows, np.ones(len(rows), bool))

    def take_page(self) -> tuple[int, Tree] | None:
        """The next page and its number, if enough is unsaved. The caller stores it with the state."""
        if np.count_nonzero(self._unsaved) < PAGE_ROWS:
            return None
        chosen = np.flatnonzero(self._unsaved)[:PAGE_ROWS]
        self._unsaved[chosen] = False
        self.pages.append([self.next_page, int(self.rows["position"][chosen[-1]])])
        self.next_page += 1
        return self.next_page - 1, table_to_tree(self.rows[chosen])

    def restore_pages(self, pages: Iterable[Tree]) -> None:
        """After `restore`, take back the pages that its state names, in any order."""
        saved = [rows[self._kept(rows)] for rows in map(table_from_tree, pages)]
        rows = np.concatenate([self.rows, *saved])
        order = np.lexsort((rows["actual"] == 0, rows["position"]))  # a row's answered copy comes first
        order = order[np.diff(rows["position"][order], prepend=-1) > 0]
        self._hold(rows[order], order < len(self))

    def add(self, rows: Table) -> None:
        if self._end + len(rows) > len(self._rows):
            self._hold(self.rows, self._unsaved, room=len(rows) + len(self) // 2)
        new = slice(self._end, self._end + len(rows))
        self._rows[new], self._slots[new], self._unsaved_rows[new] = rows, rows["key"] % SLOTS, True
        self._end = new.stop

    def candidates(self, keys: Keys) -> Ints:
        """The rows that have one of these keys, and a few that do not."""
        wanted = np.zeros(SLOTS, bool)
        wanted[keys % SLOTS] = True
        return np.flatnonzero(wanted.take(self._slots[self._start : self._end]))

    def answer(self, rows: Ints, actuals: NDArray[Any]) -> None:
        self.rows["actual"][rows], self._unsaved[rows] = actuals, True

    def expire(self, before: int) -> Table:
        """Remove and return the rows that are older than this time."""
        expired = self.rows[: bisect_left(self.rows["time"], before)]
        if len(expired):
            self._start, self.first = self._start + len(expired), int(expired["position"][-1]) + 1
            self.pages = [page for page in self.pages if page[1] >= self.first]
        return expired

    def resample(self, *, seen: int, time: int, within: int) -> None:
        """Keep between a quarter of the capacity and all of it, as far as there are so many."""
        while len(self) > CAPACITY:
            self.level, self.changed_time = self.level + 1, time
            self.older_level = max(self.older_level, self.level)
            kept = self._kept(self.rows)
            self._hold(self.rows[kept], self._unsaved[kept])
        if time - self.changed_time > within:
            self.older_level, self.older_before = self.level, seen
            if spare := min(self.level, max((CAPACITY // max(len(self), 1)).bit_length() - 2, 0)):
                self.level, self.changed_time = self.level - spare, time

    def _kept(self, rows: Table) -> Bools:
        older, keys = rows["position"] < self.older_before, rows["key"]
        sampled = np.where(older, in_sample(keys, self.older_level), in_sample(keys, self.level))
        kept: Bools = sampled & (rows["position"] >= self.first)
        return kept

    def _hold(self, rows: Table, unsaved: Bools, *, room: int = 0) -> None:
        self._start, self._end = 0, len(rows)
        self._rows, self._unsaved_rows = padded(rows, len(rows) + room), padded(unsaved, len(rows) + room)
        self._slots = (self._rows["key"] % SLOTS).astype(np.intp)

"""The latest events, kept to look back from a firing alert to its onset."""

from monitors.saved import Saved, Tree
from monitors.statistics.rows import Rows

RECENT = 4096


class RecentRows(Saved):
    def __init__(self) -> None:
        self._parts = [Rows.none()]
        self._size = 0

    def state(self) -> Tree:
        return Rows.join(self._parts)[-RECENT:].state()

    def restore(self, tree: Tree) -> None:
        self._parts = [Rows.restored(tree)]
        self._size = len(self._parts[0])

    def add(self, rows: Rows) -> None:
        if len(rows) >= RECENT or self._size > 2 * RECENT or len(self._parts) > 256:
            self._parts = [self.up_to(rows)]
            self._size = len(self._parts[0])
        else:
            self._parts.append(Rows.join([rows]))
            self._size += len(rows)

    def up_to(self, rows: Rows) -> Rows:
        """The last events, were these rows added."""
        return Rows.join([rows[-RECENT:]] if len(rows) >= RECENT else [*self._parts, rows])[-RECENT:]

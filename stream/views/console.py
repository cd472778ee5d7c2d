"""What the commands say beside their results: a progress bar and remarks, on standard error."""

import sys
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Protocol, TypeVar

from rich.console import Console
from rich.table import Table
from rich.text import Text

from stream.views.text import printable

if TYPE_CHECKING:
    from rich.progress import Progress

Item = TypeVar("Item")
REFRESH_S = 0.1


class Measured(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def progress(self) -> float | None: ...  # from 0 to 1; None for a pipe

    def remarks(self) -> list[str]: ...


class ProgressBar:
    """Shown only at a terminal, and gone when the work is done."""

    def __init__(self, source: Measured, *, wanted: bool = True) -> None:
        self._source = source
        self._progress: Progress | None = None
        if wanted and sys.stderr.isatty():
            from rich import progress

            self._progress = progress.Progress(
                progress.TextColumn("{task.description}", markup=False),
                progress.BarColumn(),
                progress.TaskProgressColumn(),
                progress.TimeRemainingColumn(),
                console=Console(stderr=True),
                transient=True,
                auto_refresh=False,
                redirect_stdout=False,
            )

    @contextmanager
    def following(self, items: Iterable[Item]) -> Iterator[Iterable[Item]]:
        """The items, with the bar moving as they are taken. The source's remarks come after it."""
        try:
            yield self._moving(items, self._progress) if self._progress else items
        finally:
            self.hide()
        for text in self._source.remarks():
            print(printable(text), file=sys.stderr)

    def hide(self) -> None:
        """Make way for results. It comes back with the next item."""
        if self._progress and self._progress.live.is_started:
            self._progress.stop()

    def _moving(self, items: Iterable[Item], progress: "Progress") -> Iterator[Item]:
        task, due = progress.add_task(printable(self._source.name), total=None), time.monotonic() + REFRESH_S
        for item in items:
            if time.monotonic() > due:
                share, due = self._source.progress, time.monotonic() + REFRESH_S
                progress.start()
                progress.update(task, total=None if share is None else 1, completed=share, refresh=True)
            yield item


def print_facts(console: Console, title: str, facts: Collection[tuple[str, str]]) -> None:
    """Labelled lines under a title. They wrap at a terminal, and stay whole in a pipe."""
    console.print(Text(printable(title), "bold"), soft_wrap=True)
    width = max(len(label) for label, _ in facts) + 2
    rows = [(Text(f"  {label:<{width}}", "dim"), Text(printable(fact))) for label, fact in facts]
    if console.is_terminal:
        grid = Table.grid()
        grid.add_column(no_wrap=True)
        grid.add_column(overflow="fold")
        for row in rows:
            grid.add_row(*row)
        console.print(grid)
    else:
        console.print(*(Text.assemble(*row) for row in rows), sep="\n", soft_wrap=True)

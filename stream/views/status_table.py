"""What `driftwire status` prints."""

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from monitors.words import duration
from stream.basics import clock
from stream.views.incidents import to_ms
from stream.views.status import MonitorStatus
from stream.views.text import STYLES, line, printable
from stream.views.words import UNKNOWN, number, percent

TONES = STYLES | {"normal": "green", "data": "blue", "unsure": "magenta"}
PIPE_WIDTH = 1000  # so that nothing is folded or cut


def print_statuses(statuses: list[MonitorStatus]) -> None:
    console = Console(highlight=False)
    console.width = console.width if console.is_terminal else PIPE_WIDTH
    console.print(_table(statuses))
    if incidents := [line(alert) for status in statuses for alert in status.open_incidents]:
        console.print("", *incidents, sep="\n", soft_wrap=True)
    notes = [(status.monitor, note) for status in statuses for note in _notes(status) if note]
    if notes:
        console.print("", *(Text(f"{monitor}: {note}") for monitor, note in notes), sep="\n", soft_wrap=True)
    for status in statuses:
        if status.confusion:
            console.print(_confusion(status))


def _table(statuses: list[MonitorStatus]) -> Table:
    table = Table(box=None, pad_edge=False)
    table.add_column("monitor", overflow="fold")
    table.add_column("state", no_wrap=True)
    for heading in "flag rate", "expected", "threshold", "events", "updated":
        table.add_column(heading, justify="right", no_wrap=True)
    for status in statuses:
        age = status.updated and max(clock.now_ms() - to_ms(status.updated), 1000)
        table.add_row(
            status.monitor,
            Text(status.label, TONES[status.tone]),
            percent(status.flag_rate),
            percent(status.expected_flag_rate),
            "\n".join(map(number, status.thresholds.values())) or UNKNOWN,
            number(status.events_seen),
            f"{duration(round(age, -3))} ago" if age else UNKNOWN,
        )
    return table


def _notes(status: MonitorStatus) -> list[str]:
    shares = {
        "measured": status.accuracy,
        "expected": status.expected_accuracy,
        "estimated from scores": status.estimated_accuracy,
        "precision": status.precision,
        "recall": status.recall,
        "predictions with an actual": status.completeness,
    }
    known = ", ".join(f"{name} {percent(share)}" for name, share in shares.items() if share is not None)
    return [status.note, status.outlook, known and f"Accuracy: {known}."]


def _confusion(status: MonitorStatus) -> RenderableType:
    table = Table(box=None, pad_edge=False)
    table.add_column(f"{status.monitor}: actual \\ predicted")
    for name in status.confusion:
        table.add_column(Text(printable(name)), justify="right")
    for actual, row in status.confusion.items():
        table.add_row(Text(printable(actual)), *map(number, row.values()))
    return Padding(table, (1, 0, 0, 0), expand=False)

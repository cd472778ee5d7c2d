"""What `driftwire status` prints."""

from rich.console import Console
from rich.table import Table
from rich.text import Text

from stream.views.status import MonitorStatus
from stream.views.text import STYLES, line
from stream.views.words import number, percent

TONES = STYLES | {"normal": "green", "data": "blue", "muted": "magenta"}


def print_statuses(statuses: list[MonitorStatus]) -> None:
    console = Console(highlight=False)
    console.print(_table(statuses))
    notes = [Text(f"{status.monitor}: {status.note}") for status in statuses if status.note]
    incidents = [line(alert) for status in statuses for alert in status.open_incidents]
    for lines in filter(None, [notes, incidents]):
        console.print("", *lines, sep="\n", soft_wrap=True)


def _table(statuses: list[MonitorStatus]) -> Table:
    table = Table(box=None, pad_edge=False)
    table.add_column("monitor", overflow="fold")
    table.add_column("state", no_wrap=True)
    for heading in "flag rate", "expected", "threshold", "events":
        table.add_column(heading, justify="right", no_wrap=True)
    for status in statuses:
        table.add_row(
            status.monitor,
            Text(status.label, TONES[status.tone]),
            percent(status.flag_rate),
            percent(status.expected_flag_rate),
            number(status.threshold),
            number(status.events_seen),
        )
    return table

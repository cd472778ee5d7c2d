"""`driftwire status`: every monitor's present state, from the windows and alerts topics."""

from contextlib import nullcontext
from pathlib import Path

import click
from rich.console import Console
from rich.table import Table
from rich.text import Text

from stream.basics.clock import now_ms
from stream.cli.options import config_option
from stream.config.load import load_config
from stream.views.board import Board
from stream.views.board_reader import open_feed
from stream.views.status import WINDOWS, MonitorStatus, status_of
from stream.views.text import STYLES, line
from stream.views.words import number, percent

TONES = STYLES | {"normal": "green", "data": "blue", "muted": "magenta"}


@click.command("status")
@config_option
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object for each monitor, a line each.")
def command(config_path: Path, as_json: bool) -> None:
    """Show every monitor's present state and its open incidents."""
    config = load_config(config_path)
    board = Board(config, keep=WINDOWS)
    with open_feed(config, board, nullcontext()) as feed:
        feed.read_new()
        while feed.read_older():
            pass
    statuses = [status_of(recent, now_ms=now_ms()) for recent in board.monitors.values()]
    if as_json:
        for status in statuses:
            click.echo(status.model_dump_json())
    else:
        _print(statuses)


def _print(statuses: list[MonitorStatus]) -> None:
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

"""`driftwire status`."""

from pathlib import Path

import click

from stream.cli.options import config_option
from stream.config.load import load_config
from stream.views.status import read_statuses
from stream.views.status_table import print_statuses


@click.command("status")
@config_option
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object for each monitor, a line each.")
def command(config_path: Path, as_json: bool) -> None:
    """Show every monitor's present state and its open incidents."""
    statuses = read_statuses(load_config(config_path))
    if as_json:
        click.echo("\n".join(status.model_dump_json() for status in statuses))
    else:
        print_statuses(statuses)

"""`driftwire status`."""

import sys
from pathlib import Path
from typing import get_args

import click

from stream.cli.options import config_option
from stream.config.load import load_config
from stream.views.status import Trouble, in_words, read_statuses, trouble_first
from stream.views.status_table import print_statuses

IN_TROUBLE = 3  # 1 and 2 say that the command itself failed


@click.command("status")
@config_option
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object for each monitor, a line each.")
@click.option(
    "--fail-on",
    type=click.Choice(get_args(Trouble)),
    help=f"Exit with {IN_TROUBLE} on a critical incident, on any open one, or on any state but normal.",
)
def command(config_path: Path, as_json: bool, fail_on: Trouble | None) -> None:
    """Show every monitor's present state and its open incidents, trouble first."""
    statuses = read_statuses(load_config(config_path))
    if as_json:
        click.echo("\n".join(status.model_dump_json() for status in statuses))
    else:
        print_statuses(trouble_first(statuses))
    if fail_on and (troubled := [status for status in statuses if status.shows(fail_on)]):
        click.echo(f"driftwire: {', '.join(words for _, words in in_words(troubled))}", err=True)
        sys.exit(IN_TROUBLE)

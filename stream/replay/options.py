"""Options of the commands that read history."""

import click

monitor_option = click.option("--monitor", metavar="NAME", help="Use only this monitor of the config.")
from_option = click.option(
    "--from", "start", metavar="T", help="Inclusive: a time, an age such as 7d, an offset or a line number."
)
to_option = click.option("--to", "end", metavar="T", help="Exclusive, in the same forms.")

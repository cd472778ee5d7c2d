"""`driftwire alerts`."""

import sys
from pathlib import Path

import click
from rich.console import Console

from stream.alerts.subscribe import read
from stream.basics import logs
from stream.basics.errors import BadUsage
from stream.cli.options import config_option
from stream.cluster.bounds import parse_bound
from stream.config.load import load_config
from stream.views.text import detail_lines, line


@click.command("alerts")
@config_option
@click.option("--follow", "-f", is_flag=True, help="Then wait for new alerts.")
@click.option("--from", "start", metavar="T", help="Inclusive: a time, an age such as 7d, or an offset.")
@click.option("--to", "end", metavar="T", help="Exclusive, in the same forms.")
@click.option("--details", is_flag=True, help="Under each alert, its figures, examples and incident.")
@click.option("--json", "as_json", is_flag=True, help="One alert a line, exactly as on the topic.")
def command(
    config_path: Path, follow: bool, start: str | None, end: str | None, details: bool, as_json: bool
) -> None:
    """Print this deployment's alerts from the alert topic, oldest first."""
    if follow and end is not None:
        raise BadUsage("--follow has no end; leave out either it or --to")
    first, last = (None if text is None else parse_bound(text) for text in (start, end))
    logs.configure()
    config = load_config(config_path)
    console = Console(soft_wrap=True)
    published = None
    try:
        for published in read(
            config.kafka, config.alerts_topic, config.name, start=first, end=last, follow=follow
        ):
            if as_json:
                click.echo(published.value)
            else:
                console.print(line(published.alert))
                for fact in detail_lines(published.alert) if details else ():
                    click.echo(f"    {fact}")
    except KeyboardInterrupt:
        if not follow:
            raise
    if published is None and not follow:
        span = " in that span" if first or last else ""
        print(f"No alerts of deployment {config.name} on {config.alerts_topic}{span}.", file=sys.stderr)

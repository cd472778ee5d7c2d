"""`driftwire score`."""

from pathlib import Path

import click

from stream.cli.options import config_option
from stream.cli.source_options import from_option, inputs_of, monitor_option, to_option
from stream.replay.scores import print_scores
from stream.sources.span import Span


@click.command("score")
@click.argument("source", required=False)
@config_option
@monitor_option
@from_option
@to_option
def command(
    source: str | None, config_path: Path, monitor: str | None, start: str | None, end: str | None
) -> None:
    """Print one JSON line an event: its index and score and, where known, its likelihood and flag.

    SOURCE is a file, or - for standard input. With none, the monitors' own topics are read.
    """
    print_scores(inputs_of(source, config_path, monitor).narrowed(monitor), Span.parse(start, end))

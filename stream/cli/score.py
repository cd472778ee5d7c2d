"""`driftwire score`."""

from pathlib import Path
from typing import Any

import click

from stream.cli.options import config_option
from stream.cli.source_options import (
    from_option,
    guessing_options,
    inputs_of,
    monitor_option,
    reference_option,
    to_option,
)
from stream.replay.references import fitted_to
from stream.replay.scores import print_scores
from stream.sources.guessing.guess import Hints
from stream.sources.span import Span


@click.command("score")
@click.argument("source", required=False)
@config_option
@monitor_option
@from_option
@to_option
@guessing_options
@reference_option
def command(
    source: str | None, config_path: Path, monitor: str | None, start: str | None, end: str | None,
    reference: str | None, **hinted: Any,
) -> None:  # fmt: skip
    """Print one JSON line an event: its index and score and, where known, its class, likelihood and flag.

    SOURCE is a file, or - for standard input. With none, the monitors' own topics are read.
    """
    inputs = inputs_of(source, config_path, monitor, Hints(**hinted), connects=reference == "live")
    print_scores(fitted_to(reference, inputs.narrowed(monitor)), Span.parse(start, end), reference)

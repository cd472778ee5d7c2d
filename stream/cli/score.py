"""`driftwire score`."""

import sys
from pathlib import Path

import click

from stream.cli.options import config_option
from stream.cli.source_options import from_option, monitor_option, to_option
from stream.pipeline.references import build_monitor
from stream.replay.engine import replay_feed
from stream.replay.lines import lines
from stream.replay.terminal import Bar
from stream.sources.feed import Feed
from stream.sources.inputs import Inputs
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
    inputs = Inputs.of(source, config_path, monitor)
    feeds = inputs.feeds(Span.parse(start, end))
    if not sum(_print(feed, inputs) for feed in feeds):
        raise feeds[0].nothing_scored()


def _print(feed: Feed, inputs: Inputs) -> bool:
    """Say whether any event had a score."""
    monitors = {each.name: build_monitor(each, inputs.deployment, windows=False) for each in feed.monitors}
    scored = False
    with Bar(feed, wanted=not sys.stdout.isatty()).following(replay_feed(feed, monitors)) as steps:
        for verdicts in steps:
            for name, verdict in verdicts.items():
                first = monitors[name].seen - len(verdict.events)
                text = lines(verdict, monitors[name].rules, first_index=first, located=not inputs.file)
                click.echo(text, nl=False)
                scored |= bool(text)
    return scored

from dataclasses import replace
from pathlib import Path

import click

from monitors.events import segment_values
from stream.basics.errors import BadUsage, Failure
from stream.cli.options import config_option
from stream.cluster.admin import Admin
from stream.cluster.producer import CheckedProducer
from stream.config.deployment import Config, Source
from stream.config.load import load_config
from stream.config.monitor import MonitorConfig
from stream.pipeline.envelope import Rebaseline, to_records
from stream.replay.references import span_references
from stream.sources.inputs import Inputs
from stream.sources.span import Span


@click.command("rebaseline")
@click.argument("monitor")
@click.option(
    "--segment", "pairs", multiple=True, metavar="FIELD=VALUE", help="Only the segments with this value."
)
@click.option(
    "--from",
    "start",
    metavar="T",
    help="Take normal from a past span that starts here: a time, or an age such as 2d.",
)
@click.option("--to", "end", metavar="T", help="Where that span ends.  [default: now]")
@config_option
def command(
    monitor: str, pairs: tuple[str, ...], start: str | None, end: str | None, config_path: Path
) -> None:
    """Give a monitor of the running deployment a new idea of normal.

    MONITOR resolves its open incidents, and takes its next events as the reference, or those of a past span.
    """
    config = load_config(config_path, unused=("forward",))
    inputs = Inputs(None, config, config_path).narrowed(monitor)
    ((source, settings),) = [(s, m) for s in config.sources for m in s.monitors if m.name == monitor]
    request = Rebaseline(monitor, dict(_pair(text, settings) for text in pairs) or None)
    if end and not start:
        raise BadUsage("--to needs --from, the start of the span that was normal")
    with Admin(config.kafka) as admin:
        if not admin.partition_count(source.scores_topic, needs={"WRITE"}):
            raise Failure(f"deployment {config.name} has never run on topic {source.topic}")
    origin = "its next events; `driftwire status` shows the warm-up"
    if start:
        request, origin = _from_span(request, Span.parse(start, end), settings, inputs)
    _send(request, config, source)
    click.echo(f"Asked the judge to take a new reference for {' '.join([monitor, *pairs])} from {origin}.")


def _from_span(
    request: Rebaseline, span: Span, monitor: MonitorConfig, inputs: Inputs
) -> tuple[Rebaseline, str]:
    given, wanted = span_references(span, monitor, inputs), (request.segment or {}).items()
    references = {
        name: each for name, each in given.references.items() if wanted <= segment_values(name).items()
    }
    if not references:
        raise Failure(
            f"{given.origin} has too few events of that segment for a reference; take a longer span"
        )
    return replace(request, references=references, fingerprint=monitor.fingerprint), given.origin


def _send(request: Rebaseline, config: Config, source: Source) -> None:
    """It travels with the blocks, so the judge's checkpoint makes it happen exactly once."""
    with CheckedProducer(config.kafka) as producer:
        for key, value in to_records(request):
            producer.send(source.scores_topic, key, value, partition=0)
        producer.settle()


def _pair(text: str, monitor: MonitorConfig) -> tuple[str, str]:
    field, equals, value = text.partition("=")
    if not equals or field not in monitor.segment_by:
        fields = ", ".join(monitor.segment_by) or "nothing"
        raise BadUsage(
            f"--segment takes FIELD=VALUE, found {text!r}; {monitor.name} is segmented by {fields}"
        )
    return field, value

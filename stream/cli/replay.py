"""`driftwire replay`."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import click
from pydantic import ValidationError

from stream.basics.errors import BadUsage
from stream.cli.options import config_option
from stream.cli.source_options import Between, from_option, monitor_option, report_option, to_option
from stream.config.deployment import Config
from stream.pipeline.references import ReferenceFile
from stream.replay.backtest import Backtest
from stream.replay.baseline import names_reference_file
from stream.replay.targets import check_report
from stream.sources.inputs import Inputs
from stream.sources.span import Span

SHARE = 0.2


@click.command("replay")
@click.argument("source", required=False)
@config_option
@monitor_option
@from_option
@to_option
@click.option("--json", "as_json", is_flag=True, help="One alert a line, exactly as a worker publishes it.")
@report_option
@click.option(
    "--reference",
    metavar="FILE|FROM..TO|live",
    help="Take normal from a reference file, a file of events, a span or the running deployment.",
)
@click.option("--inject", metavar="FILE", help="A fire drill: mix these outliers into the history.")
@click.option("--at", metavar="T", help="Where the drill starts, in the forms of --from.")
@click.option(
    "--share",
    type=Between(0, 1, min_open=True),
    help=f"The share of events that the drill replaces.  [default: {SHARE}]",
)
@click.option("--publish", metavar="TOPIC", help="Also send the alerts to this topic.")
def command(
    source: str | None, config_path: Path, monitor: str | None, start: str | None, end: str | None,
    as_json: bool, report: Path | None, reference: str | None, inject: str | None, at: str | None,
    share: float | None, publish: str | None,
) -> None:  # fmt: skip
    """Send history through the same engine as a worker, and show its alerts.

    SOURCE is a file, or - for standard input. With none, the monitors' own topics are read up to their
    present end; no offset is committed.
    """
    drill, span = _drill(inject, at, share), Span.parse(start, end)
    inputs = Inputs.of(source, config_path, monitor, connects=reference == "live")
    if drill or names_reference_file(reference):
        inputs.only_monitor()
    if reference and names_reference_file(reference) and not inputs.config:
        inputs = replace(inputs, score=ReferenceFile.read(Path(reference)).score)
    if report:
        check_report(report)
    with ExitStack() as stack:
        send = None
        if publish is not None:
            from stream.replay.publisher import publisher  # loads the Kafka client

            whole = Inputs.of(source, config_path, None, connects=True).needed_config("--publish")
            send = stack.enter_context(publisher(_alerting_to(publish, whole)))
        Backtest(
            inputs=inputs,
            span=span,
            reference=reference,
            inject=drill,
            as_json=as_json,
            report_path=report,
            publish=send,
        ).run()


def _drill(file: str | None, at: str | None, share: float | None) -> tuple[str, str, float] | None:
    if file is None and at is None and share is None:
        return None
    if file is None or at is None:
        raise BadUsage("a drill needs both --inject FILE and --at, where its outliers start")
    return file, at, share or SHARE


def _alerting_to(topic: str, config: Config) -> Config:
    """The config's own checks keep alerts out of the topics that it has another use for."""
    internal = [name for source in config.sources for name in (source.scores_topic, source.checkpoint_topic)]
    try:
        if topic not in internal:
            alerts = {"topic": topic, "retention": f"{config.alerts.retention}ms"}
            return Config.model_validate(dict(config) | {"alerts": alerts})
    except ValidationError:
        pass
    raise BadUsage(
        f"cannot publish to {topic!r}: it is no topic name, or the deployment uses it for other records"
    )

"""`driftwire replay`."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from stream.basics.errors import BadUsage
from stream.cli.options import config_option
from stream.cli.source_options import (
    Between,
    actuals_option,
    from_option,
    guessing_options,
    inputs_of,
    monitor_option,
    reference_option,
    report_option,
    to_option,
)
from stream.explain.replayed import ReplayExplainer
from stream.replay.backtest import Backtest
from stream.replay.references import fitted_to
from stream.replay.replay import DrillPlan
from stream.sources.guessing.guess import Hints
from stream.sources.span import Span
from stream.sources.targets import check_report

SHARE = 0.2
_NOT_READING = ("as_json", "report", "inject", "at", "share", "publish")


@click.command("replay")
@click.argument("source", required=False)
@config_option
@monitor_option
@from_option
@to_option
@guessing_options
@click.option("--json", "as_json", is_flag=True, help="One alert a line, exactly as a worker publishes it.")
@report_option
@reference_option
@actuals_option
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
    share: float | None, publish: str | None, actuals: str | None, **hinted: Any,
) -> None:  # fmt: skip
    """Send history through the same engine as a worker, and show its alerts.

    SOURCE is a file, or - for standard input. With none, the monitors' own topics are read up to their
    present end; no offset is committed.
    """
    drill, span = _drill(inject, at, share), Span.parse(start, end)
    whole = inputs_of(
        source, config_path, monitor, Hints(**hinted), connects=reference == "live" or publish is not None
    )
    inputs = fitted_to(reference, replace(whole, actuals=actuals).narrowed(monitor))
    if drill:
        inputs.only_monitor()
    if report:
        check_report(report)
    with ExitStack() as stack:
        send = None
        if publish is not None:
            from stream.replay.publisher import publisher  # loads the Kafka client

            send = stack.enter_context(publisher(publish, whole.needed_config("--publish")))
        Backtest(
            inputs=inputs, span=span, reference=reference, drill=drill, as_json=as_json, report_path=report,
            publish=send, arguments=_reading_arguments(),
            explainer=ReplayExplainer if report and not drill else None,  # no message holds a drill
        ).run()  # fmt: skip


def _drill(file: str | None, at: str | None, share: float | None) -> DrillPlan | None:
    if file is None and at is None and share is None:
        return None
    if file is None or at is None:
        raise BadUsage("a drill needs both --inject FILE and --at, where its outliers start")
    return file, at, share or SHARE


def _reading_arguments() -> list[str]:
    """Those of the command line that decide what is read, and how it is judged."""
    context, arguments = click.get_current_context(), list[str]()
    for parameter in context.command.params:
        name = parameter.name or ""
        if context.get_parameter_source(name) is ParameterSource.COMMANDLINE and name not in _NOT_READING:
            value = context.params[name]
            if isinstance(value, bool):
                arguments += parameter.opts if value else parameter.secondary_opts
            else:
                arguments += [*parameter.opts[: isinstance(parameter, click.Option)], str(value)]
    return arguments

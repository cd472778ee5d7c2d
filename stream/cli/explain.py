"""`driftwire explain`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from stream.basics.errors import BadUsage
from stream.cli.options import config_option
from stream.cli.source_options import (
    actuals_option,
    from_option,
    guessing_options,
    inputs_of,
    monitor_option,
    reference_option,
    to_option,
)
from stream.explain import display
from stream.explain.analysis import Depth, without_events
from stream.explain.choosing import chosen
from stream.explain.explanation import Explanation
from stream.explain.replayed import PIPE, ReplayExplainer
from stream.replay.references import fitted_to
from stream.replay.replay import Replay
from stream.sources.guessing.guess import Hints
from stream.sources.inputs import Inputs
from stream.sources.span import WHOLE, Span


@click.command("explain")
@click.argument("incident")
@click.argument("source", required=False)
@config_option
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@click.option("--messages", is_flag=True, help="Also print the worst messages themselves.")
@monitor_option
@from_option
@to_option
@reference_option
@actuals_option
@guessing_options
def command(
    incident: str, source: str | None, config_path: Path, as_json: bool, messages: bool, monitor: str | None,
    start: str | None, end: str | None, reference: str | None, actuals: str | None, **hinted: Any,
) -> None:  # fmt: skip
    """Say what the troubled events of an incident have in common.

    INCIDENT is an alert's `incident`, or the start of it. It is looked up on the alert topic. With SOURCE,
    --from, --to, --reference or --actuals, it is one that `driftwire replay` raises with the same options.
    """
    span, depth, unit = Span.parse(start, end), Depth(messages=messages), None
    whole = inputs_of(source, config_path, monitor, Hints(**hinted), connects=reference == "live")
    inputs = fitted_to(reference, replace(whole, actuals=actuals).narrowed(monitor))
    if source or reference or actuals or span != WHOLE or not (explanation := _live(incident, inputs, depth)):
        replay = Replay(inputs, span, reference)
        explainer, unit = ReplayExplainer(replay, inputs), replay.sources[0].unit
        if explainer.reads_a_pipe:
            raise BadUsage(PIPE)
        (explanation,) = explainer.explanations([explainer.find(incident)], depth)
    if as_json:
        click.echo(display.as_json(explanation))
    else:
        display.show(explanation, unit)


def _live(incident: str, inputs: Inputs, depth: Depth) -> Explanation | None:
    """None for a deployment that has published no alert, whose incidents can only be a replay's."""
    from stream.explain.live import explain_on_topic, published  # loads the Kafka client

    config = inputs.needed_config("a topic")
    if not (alerts := published(config)):
        return None
    advice = "for one that a replay raised, give its SOURCE or its --from"
    alert = chosen(incident, alerts, f"deployment {config.name} on {config.alerts_topic}", advice)
    return without_events(alert) or explain_on_topic(alert, config, depth)

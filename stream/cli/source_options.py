"""Options of the commands that read history."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import get_args

import click

from stream.basics.dates import DateOrder
from stream.basics.errors import BadUsage
from stream.config.load import load_config
from stream.sources.guessing.guess import NO_HINTS, Hints
from stream.sources.guessing.rule import Values
from stream.sources.inputs import Inputs


class Between(click.FloatRange):
    """click's own range lets NaN through."""

    name = "number"

    def convert(self, value: float, param: click.Parameter | None, ctx: click.Context | None) -> float:
        number: float = super().convert(value, param, ctx)
        if math.isnan(number):
            self.fail(f"{value} is not a number.", param, ctx)
        return number


actuals_option = click.option("--actuals", metavar="FILE", help="Join these true classes by id.")
monitor_option = click.option("--monitor", metavar="NAME", help="Use only this monitor of the config.")
from_option = click.option(
    "--from", "start", metavar="T", help="Inclusive: a time, an age such as 7d, an offset or a line number."
)
reference_option = click.option(
    "--reference",
    metavar="FILE|FROM..TO|live",
    help="Take normal from a reference file, a file of events, a span or the running deployment.",
)
report_option = click.option(
    "--report", type=click.Path(dir_okay=False, path_type=Path), help="Write an HTML report."
)
to_option = click.option("--to", "end", metavar="T", help="Exclusive, in the same forms.")


def guessing_options(command: Callable[..., None]) -> Callable[..., None]:
    """Answers to the questions that guessing asks. They reach the command as the fields of `Hints`."""
    options = [
        click.option(
            "--field", metavar="PATH", help="Where the outputs are: a path, or columns such as cat,dog."
        ),
        click.option("--values", type=click.Choice(get_args(Values)), help="What the outputs mean."),
        click.option(
            "--binary/--no-binary", default=None, help="Whether a list is binary events, or one row."
        ),
        click.option("--only-class", metavar="LABEL", help="Which label of a multi-label model to watch."),
        click.option(
            "--date-order", type=click.Choice(get_args(DateOrder)), help="Of dates such as 01/02/2026."
        ),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def inputs_of(
    file: str | None, config_path: Path, monitor: str | None, hints: Hints, *, connects: bool = False
) -> Inputs:
    """A file can do without a config, unless one is named or lies at the default path."""
    origin = click.get_current_context().get_parameter_source("config_path")
    is_unasked = file and not monitor and origin is click.core.ParameterSource.DEFAULT
    if is_unasked and (hints != NO_HINTS or not config_path.exists()):
        return Inputs(file, None, config_path, hints)
    if hints != NO_HINTS:
        raise BadUsage(f"options such as --field are for a file with no config; set them in {config_path}")
    unused = ("forward", "kafka") if file and not connects else ("forward",)
    return Inputs(file, load_config(config_path, unused=unused), config_path)

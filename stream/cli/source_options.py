"""Options of the commands that read history."""

import math
from pathlib import Path

import click

from stream.config.load import load_config
from stream.sources.inputs import Inputs


class Between(click.FloatRange):
    """click's own range lets NaN through."""

    name = "number"

    def convert(self, value: float, param: click.Parameter | None, ctx: click.Context | None) -> float:
        number: float = super().convert(value, param, ctx)
        if math.isnan(number):
            self.fail(f"{value} is not a number.", param, ctx)
        return number


monitor_option = click.option("--monitor", metavar="NAME", help="Use only this monitor of the config.")
from_option = click.option(
    "--from", "start", metavar="T", help="Inclusive: a time, an age such as 7d, an offset or a line number."
)
report_option = click.option(
    "--report", type=click.Path(dir_okay=False, path_type=Path), help="Write an HTML report."
)
to_option = click.option("--to", "end", metavar="T", help="Exclusive, in the same forms.")


def inputs_of(file: str | None, config_path: Path, monitor: str | None, *, connects: bool = False) -> Inputs:
    """A file can do without a config, unless one is named or lies at the default path."""
    origin = click.get_current_context().get_parameter_source("config_path")
    if file and not monitor and origin is click.core.ParameterSource.DEFAULT and not config_path.exists():
        return Inputs(file, None, config_path)
    unused = ("forward", "kafka") if file and not connects else ("forward",)
    return Inputs(file, load_config(config_path, unused=unused), config_path)

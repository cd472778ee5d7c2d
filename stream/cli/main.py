"""The `driftwire` command. A command's module loads only when it runs, which keeps `--help` quick."""

import importlib
import os
import sys

import click

from stream.basics.errors import Failure

COMMANDS = {
    "demo": "Watch the whole pipeline on bundled real model outputs.",
    "init": "Write a config from samples of a topic or file.",
    "check": "Try a config on the latest messages; write nothing.",
    "calibrate": "Choose a score and threshold from a development set.",
    "replay": "Send history through the same engine, and show its alerts.",
    "score": "Print each event's score.",
    "run": "Run a worker.",
    "status": "Show every monitor's present state.",
    "alerts": "Read the alert topic.",
    "explain": "Say what the events of an incident have in common.",
    "forward": "Deliver alerts to Alertmanager, Slack and webhooks.",
    "rebaseline": "Accept today's traffic as normal.",
}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return importlib.import_module(f"stream.cli.{cmd_name}").command if cmd_name in COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except Failure as failure:
            print(f"driftwire: {failure}", file=sys.stderr)
            ctx.exit(failure.exit_code)


@click.group("driftwire", cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="driftwire")
def main() -> None:
    """Streaming drift monitoring for model outputs on Kafka."""
    # Scoring multiplies no matrices, so BLAS threads would only spin at start-up.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

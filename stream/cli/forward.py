"""`driftwire forward`."""

import signal
import threading
from pathlib import Path

import click

from stream.basics import logs
from stream.cli.options import config_option, log_format_option
from stream.config.load import load_config
from stream.forward.forwarder import DEFAULT_PORT, forward


@click.command("forward")
@config_option
@click.option(
    "--http", metavar="HOST:PORT", help=f"For /metrics and the probes.  [default: 127.0.0.1:{DEFAULT_PORT}]"
)
@log_format_option
def command(config_path: Path, http: str | None, log_format: str) -> None:
    """Deliver alerts to the receivers in the config's `forward` section, until stopped."""
    logs.configure(log_format)
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    forward(load_config(config_path, unused=()), http, stop)

import logging
import signal
from pathlib import Path

import click

from stream.basics import logs
from stream.cli.options import config_option, log_format_option
from stream.config.load import load_config
from stream.worker.open_files import raise_limit
from stream.worker.port import serve
from stream.worker.worker import Worker

log = logging.getLogger(__name__)


@click.command("run")
@config_option
@click.option(
    "--http", metavar="HOST:PORT", help="Serve metrics, probes and the live page here.  [default: loopback]"
)
@log_format_option
def command(config_path: Path, http: str | None, log_format: str) -> None:
    """Run a worker until SIGTERM. Start as many as you like with the same config."""
    logs.configure(log_format)
    config = load_config(config_path)
    raise_limit(config)
    worker = Worker(config)
    worker.connect()
    for signum in (signal.SIGTERM, signal.SIGINT):
        signal.signal(signum, lambda *_: worker.stop.set())
    with serve(config, worker.health, http) as url:
        log.info("live page and /metrics at %s", url)
        worker.run()
    log.info("stopped")

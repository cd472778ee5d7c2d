"""`driftwire init`: a config, worked out once from samples."""

from pathlib import Path
from typing import Any, get_args

import click

from stream.basics.errors import BadUsage
from stream.cli.options import config_option
from stream.cli.source_options import guessing_options
from stream.config.monitor import Format
from stream.init.connection import Connection
from stream.init.run import init
from stream.sources.guessing.guess import Hints


@click.command("init")
@click.argument("file", required=False)
@click.option("--topic", help="The topic to monitor. It is sampled unless a FILE is given.")
@click.option("--actuals", metavar="TOPIC", help="A topic of true classes, to join by id.")
@click.option(
    "--bootstrap-servers", "--bootstrap-server", "servers", help="host:port.  [default: localhost:9092]"
)
@click.option(
    "--command-config", type=click.Path(path_type=Path), help="A client.properties, for a secured cluster."
)
@click.option(
    "--schema-registry", "registry_url", metavar="URL", help="For messages that name a schema in one."
)
@click.option("--format", type=click.Choice(get_args(Format)), help="The encoding; needed for raw floats.")
@guessing_options
@config_option
def command(
    file: str | None,
    topic: str | None,
    actuals: str | None,
    servers: str | None,
    command_config: Path | None,
    registry_url: str | None,
    config_path: Path,
    **hinted: Any,
) -> None:
    """Write a commented config from the latest messages of a topic, or from a FILE of model outputs.

    If the config exists, a monitor is added to it.
    """
    if not (file or topic):
        raise BadUsage("name a topic with --topic, or give a file of model outputs")
    connection = Connection(command_config, servers, registry_url)
    init(file, topic, actuals, connection, config_path=config_path, hints=Hints(**hinted))

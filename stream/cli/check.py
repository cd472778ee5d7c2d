"""`driftwire check`: try a config on the latest messages of its topics. It writes nothing."""

from pathlib import Path

import click

from stream.check.run import check
from stream.cli.options import config_option
from stream.cluster.topics import requirements_text
from stream.config.load import load_config


@click.command("check")
@config_option
@click.option(
    "--requirements", is_flag=True, help="Print the topics, groups and ACLs that it needs, offline."
)
def command(config_path: Path, requirements: bool) -> None:
    """Try a config on the latest messages of its topics. Nothing is written or committed."""
    config = load_config(config_path, unused=("kafka",) if requirements else ("forward",))
    if requirements:
        click.echo(requirements_text(config))
        return
    check(config)
    click.echo(f"{config_path} is valid. Nothing was written.")

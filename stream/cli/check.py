"""`driftwire check`: try a config on the latest messages of its topics. It writes nothing."""

from pathlib import Path

import click

from stream.basics.errors import BadUsage
from stream.check.offline import check_offline
from stream.check.run import check
from stream.cli.options import config_option
from stream.cluster.topics import requirements_text
from stream.config.load import load_config


@click.command("check")
@config_option
@click.option(
    "--requirements", is_flag=True, help="Print the topics, groups and ACLs that it needs, offline."
)
@click.option("--offline", is_flag=True, help="Check only the config, with no cluster or secrets.")
@click.option(
    "--against",
    metavar="FILE",
    type=click.Path(path_type=Path),
    help="The deployed config. Says, offline, which monitors the edit would reset.",
)
def command(config_path: Path, requirements: bool, offline: bool, against: Path | None) -> None:
    """Try a config on the latest messages of its topics. Nothing is written or committed."""
    if against and requirements:
        raise BadUsage("give --against or --requirements, not both")
    if (offline or against) and not requirements:
        click.echo("\n".join(check_offline(config_path, against)))
        return
    config = load_config(config_path, unused=("kafka",) if requirements else ("forward",))
    if requirements:
        click.echo(requirements_text(config))
        return
    check(config)
    click.echo(f"{config_path} is valid. Nothing was written.")

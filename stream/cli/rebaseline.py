from pathlib import Path

import click

from stream.basics.errors import BadUsage, Failure
from stream.cli.options import config_option
from stream.cluster.admin import Admin
from stream.cluster.producer import CheckedProducer
from stream.config.load import load_config
from stream.config.monitor import MonitorConfig
from stream.pipeline.envelope import Rebaseline, to_records


@click.command("rebaseline")
@click.argument("monitor")
@click.option(
    "--segment", "pairs", multiple=True, metavar="FIELD=VALUE", help="Only the segments with this value."
)
@config_option
def command(monitor: str, pairs: tuple[str, ...], config_path: Path) -> None:
    """Accept today's traffic as normal in the running deployment.

    MONITOR resolves its open incidents and takes its next events as the reference.
    """
    config = load_config(config_path)
    known = {m.name: (source, m) for source in config.sources for m in source.monitors}
    if monitor not in known:
        raise BadUsage(f"{config_path} has no monitor {monitor!r}; it has {', '.join(known)}")
    source, settings = known[monitor]
    request = Rebaseline(monitor, dict(_pair(text, settings) for text in pairs) or None)
    with Admin(config.kafka) as admin:
        if not admin.partition_count(source.scores_topic, needs={"WRITE"}):
            raise Failure(f"deployment {config.name} has never run on topic {source.topic}")
    # It travels with the blocks, so the judge's checkpoint makes it happen exactly once.
    with CheckedProducer(config.kafka) as producer:
        for key, value in to_records(request):
            producer.send(source.scores_topic, key, value, partition=0)
        producer.settle()
    click.echo(f"Asked the judge to take a new reference for {' '.join([monitor, *pairs])}.")
    click.echo("`driftwire status` shows the warm-up.")


def _pair(text: str, monitor: MonitorConfig) -> tuple[str, str]:
    field, equals, value = text.partition("=")
    if not equals or field not in monitor.segment_by:
        fields = ", ".join(monitor.segment_by) or "nothing"
        raise BadUsage(
            f"--segment takes FIELD=VALUE, found {text!r}; {monitor.name} is segmented by {fields}"
        )
    return field, value

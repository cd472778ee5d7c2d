import logging
import signal
from contextlib import ExitStack, suppress

import click
from pydantic import ValidationError

from stream.basics import logs
from stream.basics.errors import BadUsage
from stream.cluster.local import VERSION, LocalBroker, NoBroker
from stream.config.kafka import KafkaConfig
from stream.demo import show
from stream.demo.narrator import story


@click.command("demo")
@click.option(
    "--bootstrap-servers", metavar="HOST:PORT", help="Use this broker. Its demo topics are deleted after."
)
@click.option("--stay", is_flag=True, help="Keep the traffic and the live page going until Ctrl-C.")
@click.option("--http", metavar="HOST:PORT", help="Serve the live page here.  [default: loopback]")
@click.option(
    "--traffic-only", is_flag=True, help="Only produce, until Ctrl-C, to the example config's topics."
)
def command(bootstrap_servers: str | None, stay: bool, http: str | None, traffic_only: bool) -> None:
    """Stream real model outputs that drift and recover through a local Kafka, and show the alerts."""
    logs.configure(level=logging.ERROR)
    if traffic_only and not bootstrap_servers:
        raise BadUsage("--traffic-only needs --bootstrap-servers")
    if traffic_only and http:
        raise BadUsage("--traffic-only runs no worker, so there is no page for --http to serve")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        if not bootstrap_servers:
            story.print(f"Starting Apache Kafka {VERSION} on loopback.")
            try:
                bootstrap_servers = stack.enter_context(LocalBroker()).address
            except NoBroker as why:
                story.print(f"Running in process instead, with no live page: {why}.\n")
                show.in_process()
                return
        try:
            kafka = KafkaConfig.model_validate({"bootstrap_servers": bootstrap_servers})
        except ValidationError:
            raise BadUsage("--bootstrap-servers takes host:port, or several separated by commas") from None
        if traffic_only:
            show.traffic_only(kafka)
        else:
            show.on_broker(kafka, endless=stay, http=http)

"""`replay --publish`: the only way in which a replay writes to the cluster."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from monitors.alert import Alert
from stream.cluster import clients
from stream.cluster.failures import explained
from stream.cluster.producer import CheckedProducer
from stream.cluster.topics import ensure, output_topics
from stream.config.deployment import Config
from stream.pipeline.records import alert_record


@contextmanager
def publisher(config: Config) -> Iterator[Callable[[list[Alert]], None]]:
    """Yields a function that sends alerts to the config's alert topic, which is created if need be."""
    with clients.admin(config.kafka) as admin, explained(admin):
        ensure(admin, output_topics(config)[0])

    def publish(alerts: list[Alert]) -> None:
        with explained():
            for alert in alerts:
                outbox.send(config.alerts_topic, *alert_record(alert))
            outbox.settle()

    with closing(CheckedProducer(config.kafka)) as outbox:
        yield publish

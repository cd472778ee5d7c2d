"""`replay --publish`: the only way in which a replay writes to the cluster."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from pydantic import ValidationError

from monitors.alert import Alert
from stream.basics.errors import BadUsage
from stream.cluster.admin import Admin
from stream.cluster.producer import CheckedProducer
from stream.cluster.topics import output_topics
from stream.config.deployment import Config
from stream.pipeline.records import alert_record


@contextmanager
def publisher(topic: str, config: Config) -> Iterator[Callable[[list[Alert]], None]]:
    """Yields a function that sends alerts to the topic, which is created if need be."""
    config = _alerting_to(topic, config)
    with Admin(config.kafka) as admin:
        admin.ensure(output_topics(config)[0])

    def publish(alerts: list[Alert]) -> None:
        for alert in alerts:
            producer.send(topic, *alert_record(alert))
        producer.settle()

    with closing(CheckedProducer(config.kafka)) as producer:
        yield publish


def _alerting_to(topic: str, config: Config) -> Config:
    """The config's own checks keep alerts out of the topics that it has another use for."""
    internal = [name for source in config.sources for name in (source.scores_topic, source.checkpoint_topic)]
    try:
        if topic not in internal:
            alerts = {"topic": topic, "retention": f"{config.alerts.retention}ms"}
            return Config.model_validate(dict(config) | {"alerts": alerts})
    except ValidationError:
        pass
    raise BadUsage(
        f"cannot publish to {topic!r}: it is no topic name, or the deployment uses it for other records"
    )

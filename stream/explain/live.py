"""Incidents whose events are on a topic."""

from collections.abc import Collection

from monitors.alert import Alert
from stream.alerts.subscribe import read
from stream.basics.errors import BadUsage
from stream.cluster.reader import NoSuchTopic, TopicReader
from stream.config.deployment import Config
from stream.explain.analysis import Depth, explain
from stream.explain.explanation import Explanation
from stream.explain.sample import EventSample
from stream.explain.topic_samples import TopicSampler


def published(config: Config) -> Collection[Alert]:
    """The last alert of each of the deployment's incidents."""
    try:
        return {
            each.alert.incident: each.alert for each in read(config.kafka, config.alerts_topic, config.name)
        }.values()
    except NoSuchTopic:
        return []


def explain_on_topic(alert: Alert, config: Config, depth: Depth) -> Explanation:
    if not (monitor := next((each for each in config.monitors if each.name == alert.monitor), None)):
        raise BadUsage(f"that incident is of monitor {alert.monitor!r}, which is not among those given")
    with TopicReader(config.kafka, monitor.topic) as reader:
        pieces, notes = TopicSampler(reader, config, monitor).pieces(alert, depth.events)
    return explain(alert, EventSample.of(pieces, monitor, config.schema_registry), depth, notes)

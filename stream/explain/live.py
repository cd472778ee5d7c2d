"""Incidents whose events are on a topic."""

from collections.abc import Collection

from monitors.alert import Alert
from monitors.events import NO_TIME
from stream.alerts.subscribe import read
from stream.basics.errors import BadUsage
from stream.cluster.bounds import Bound
from stream.cluster.reader import NoSuchTopic, TopicReader
from stream.config.deployment import Config, Source
from stream.explain.analysis import Depth, explain
from stream.explain.explanation import Explanation
from stream.explain.joining import joined, needs_join
from stream.explain.sample import EventSample
from stream.explain.topic_samples import TopicSampler
from stream.pipeline.scoring.batch import MAX_SKEW_MS
from stream.sources.actuals import ActualsTable
from stream.sources.span import WHOLE, Span
from stream.sources.topic import TopicSource


def published(config: Config) -> Collection[Alert]:
    """The last alert of each of the deployment's incidents."""
    try:
        found = read(config.kafka, config.alerts_topic, config.name)
    except NoSuchTopic:
        return []
    return {each.alert.incident: each.alert for each in found}.values()


def explain_on_topic(
    alert: Alert, config: Config, depth: Depth, actuals: ActualsTable | None = None
) -> Explanation:
    if not (monitor := next((each for each in config.monitors if each.name == alert.monitor), None)):
        raise BadUsage(f"that incident is of monitor {alert.monitor!r}, which is not among those given")
    with TopicReader(config.kafka, monitor.topic) as reader:
        pieces, notes = TopicSampler(reader, config, monitor).pieces(alert, depth.events)
    sample = EventSample.of(pieces, monitor, config.schema_registry)
    if sample and needs_join(alert, monitor):
        sample = joined(sample, _actuals(sample, config) if actuals is None else actuals, alert)
    return explain(alert, sample, depth, notes)


def _actuals(sample: EventSample, config: Config) -> ActualsTable:
    """Those that came while the sample's predictions waited."""
    monitor, times = sample.monitor, sample.events.time[sample.events.time != NO_TIME]
    assert monitor.actuals
    span = WHOLE
    if len(times):
        first, last = int(times.min()) - MAX_SKEW_MS, int(times.max()) + monitor.actuals.within
        span = Span(Bound(time_ms=first), Bound(time_ms=last + 1))
    source = Source(config.name, monitor.actuals.topic, [monitor.actuals_reader])
    return ActualsTable(TopicSource(config, source, span))

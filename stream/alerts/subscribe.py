"""Alerts for a Python program, and for `driftwire alerts`."""

import logging
import time
from collections.abc import Iterator
from itertools import chain

from monitors.alert import Alert
from stream.alerts.published import AlertParser, Published
from stream.basics.errors import Unavailable
from stream.cluster.bounds import Bound, parse_bound
from stream.cluster.reader import StoredRecord, TopicReader
from stream.config.kafka import KafkaConfig

log = logging.getLogger(__name__)


def subscribe(
    kafka: KafkaConfig | str,
    topic: str = "driftwire.alerts",
    *,
    deployment: str | None = None,
    start: str | None = None,
    follow: bool = True,
) -> Iterator[Alert]:
    """The alerts published after this call, without end. With `follow=False`, those on the topic now.

    `kafka` is `host:port`, or a `KafkaConfig` for TLS and SASL. `deployment` picks one from a shared topic.
    `start` reaches back to a time, an age such as `"7d"`, or an offset such as `"0"`.
    Raises `stream.basics.errors.Failure` if the topic cannot be read. An outage after that is waited out.
    """
    if isinstance(kafka, str):
        kafka = KafkaConfig.model_validate({"bootstrap_servers": kafka})
    bound = None if start is None else parse_bound(start)
    found = read(kafka, topic, deployment, start=bound, follow=follow, only_new=follow and bound is None)
    return (published.alert for published in found)


def read(
    kafka: KafkaConfig,
    topic: str,
    deployment: str | None,
    *,
    start: Bound | None = None,
    end: Bound | None = None,
    follow: bool = False,
    only_new: bool = False,
) -> Iterator[Published]:
    """A bound in time applies to the alert's own `time`, which is the one that people see."""
    with TopicReader(kafka, topic, last=0 if only_new else None) as reader:
        records = chain(reader.records(), _follow(reader) if follow else ())
    return (
        published
        for published in AlertParser(topic, deployment).alerts(records)
        if (start is None or _reaches(published, start)) and not (end and _reaches(published, end))
    )


def _reaches(published: Published, bound: Bound) -> bool:
    if bound.time_ms is None:
        return published.record.offset >= (bound.offset or 0)
    raised = published.alert.time
    return (round(raised.timestamp() * 1000) if raised else published.record.time_ms) >= bound.time_ms


def _follow(reader: TopicReader) -> Iterator[StoredRecord]:
    away = False
    with reader:
        while True:
            try:
                yield from reader.follow()
                away = False
            except Unavailable as failure:
                if not away:
                    log.warning("%s; waiting", failure)
                away = True
                reader.close()
                time.sleep(1)

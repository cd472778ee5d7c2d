"""What a judge has yet to publish for its sources.

One transaction holds alerts, windows, flagged events and pages of waiting predictions, then the checkpoints'
chunks, and last their manifests.
"""

import logging
from collections.abc import Iterable
from itertools import accumulate
from typing import Any

from monitors.alert import Alert
from monitors.events import Events
from monitors.monitor import Verdict
from monitors.window import Window
from stream.cluster.producer import CheckedProducer
from stream.config.actuals import waiting_topic
from stream.config.deployment import Config, Source
from stream.pipeline.checkpoint import Manifest, chunk_records, manifest_for, manifest_record
from stream.pipeline.records import Record, alert_record, flagged_records, window_record

log = logging.getLogger(__name__)

MOST_WINDOW_BYTES = 8 << 20
MOST_FLAGGED = 20_000  # events, that wait for a commit or for the broker's answer


class Unpublished:
    """One source's."""

    def __init__(self, config: Config, source: Source, manifest: Manifest | None) -> None:
        self._config, self._source, self._manifest = config, source, manifest
        self._clear()

    def _clear(self) -> None:
        self.alerts: list[Alert] = []
        self._windows: list[Record] = []
        self._flagged: list[tuple[str, Events]] = []  # with their monitors
        self._pages: list[Record] = []
        self._chunks: list[Record] = []
        self._window_bytes = self._flagged_count = 0

    @property
    def urgent(self) -> bool:
        return (
            bool(self.alerts) or self._window_bytes > MOST_WINDOW_BYTES or self._flagged_count > MOST_FLAGGED
        )

    def add_verdict(self, monitor: str, verdict: Verdict) -> None:
        for window in verdict.windows:
            self.add_window(window)
        if self._config.flagged:
            self._flagged.append((monitor, flagged := verdict.events[verdict.flagged]))
            self._flagged_count += len(flagged)

    def add_window(self, window: Window) -> None:
        self._windows.append(record := window_record(window))
        self._window_bytes += len(record.value or b"")

    def seal(self, state: dict[str, Any], pages: list[Record]) -> None:
        self._chunks, self._pages = chunk_records(state, after=self._manifest), pages

    def send_results(self, producer: CheckedProducer) -> None:
        config = self._config
        _send(producer, config.alerts_topic, map(alert_record, self.alerts))
        _send(producer, config.windows_topic, self._windows, partition=0)
        _send(producer, waiting_topic(self._source), self._pages, partition=0)
        if config.flagged:
            self._send_flagged(producer, config.flagged.topic)

    def send_chunks(self, producer: CheckedProducer) -> int:
        """Returns how many."""
        _send(producer, self._source.checkpoint_topic, self._chunks, partition=0)
        return len(self._chunks)

    def send_manifest(self, producer: CheckedProducer, first_offset: int, judge_id: str) -> None:
        self._manifest = manifest_for(
            self._chunks, after=self._manifest, first_offset=first_offset, judge_id=judge_id
        )
        _send(producer, self._source.checkpoint_topic, [manifest_record(self._manifest)], partition=0)

    def committed(self) -> None:
        for alert in self.alerts:
            log.info("%s %s: %s", alert.state, alert.kind, alert.summary)
        self._clear()

    def _send_flagged(self, producer: CheckedProducer, topic: str) -> None:
        for monitor, events in self._flagged:
            for start in range(0, len(events), MOST_FLAGGED):
                if start:
                    producer.settle()
                _send(
                    producer,
                    topic,
                    flagged_records(monitor, self._source.topic, events[start : start + MOST_FLAGGED]),
                )


def commit(producer: CheckedProducer, sources: list[Unpublished], judge_id: str) -> None:
    producer.begin()
    for source in sources:
        source.send_results(producer)
    counts = [source.send_chunks(producer) for source in sources]
    offsets = producer.settle()[-sum(counts) :]
    for source, first in zip(sources, accumulate(counts, initial=0), strict=False):
        source.send_manifest(producer, offsets[first], judge_id)
    producer.commit()
    for source in sources:
        source.committed()


def _send(
    producer: CheckedProducer, topic: str, records: Iterable[Record], partition: int | None = None
) -> None:
    for record in records:
        producer.send(topic, *record, partition=partition)

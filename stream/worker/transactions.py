"""What a judge has yet to publish.

One transaction holds alerts, windows, flagged events and pages of waiting predictions, then the checkpoint's
chunks, and last its manifest.
"""

import logging
from collections.abc import Iterable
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


class Transactions:
    def __init__(
        self, config: Config, source: Source, producer: CheckedProducer, manifest: Manifest | None
    ) -> None:
        self._config, self._source, self._producer, self._manifest = config, source, producer, manifest
        self._clear()

    def _clear(self) -> None:
        self.alerts: list[Alert] = []
        self._windows: list[Record] = []
        self._flagged: list[tuple[str, Events]] = []  # with their monitors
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

    def commit(self, state: dict[str, Any], pages: list[Record]) -> None:
        config, producer, checkpoints = self._config, self._producer, self._source.checkpoint_topic
        chunks = chunk_records(state, after=self._manifest)
        producer.begin()
        self._send(config.alerts_topic, map(alert_record, self.alerts))
        self._send(config.windows_topic, self._windows, partition=0)
        if config.flagged:
            self._send_flagged(config.flagged.topic)
        self._send(waiting_topic(self._source), pages, partition=0)
        self._send(checkpoints, chunks, partition=0)
        manifest = manifest_for(chunks, after=self._manifest, first_offset=producer.settle()[-len(chunks)])
        self._send(checkpoints, [manifest_record(manifest)], partition=0)
        producer.commit()
        for alert in self.alerts:
            log.info("%s %s: %s", alert.state, alert.kind, alert.summary)
        self._manifest = manifest
        self._clear()

    def _send_flagged(self, topic: str) -> None:
        for monitor, events in self._flagged:
            for start in range(0, len(events), MOST_FLAGGED):
                if start:
                    self._producer.settle()
                self._send(
                    topic, flagged_records(monitor, self._source.topic, events[start : start + MOST_FLAGGED])
                )

    def _send(self, topic: str, records: Iterable[Record], partition: int | None = None) -> None:
        for record in records:
            self._producer.send(topic, *record, partition=partition)

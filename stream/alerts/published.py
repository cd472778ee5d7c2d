"""The alert topic's records, and the alerts among them. The topic may be shared, so it may hold anything."""

import logging
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pydantic import ValidationError

from monitors.alert import Alert
from stream.cluster.reader import StoredRecord

log = logging.getLogger(__name__)

REPORTED = 10  # records that are no alert; after that, only their count at each power of ten


class Published(NamedTuple):
    alert: Alert
    value: bytes  # exactly as on the topic, with any fields that this release does not know
    record: StoredRecord


class AlertParser:
    """Keeps one deployment's alerts, or with None those of all."""

    def __init__(self, topic: str, deployment: str | None) -> None:
        self._topic = topic
        self._deployment = deployment
        self._unreadable = 0

    def alerts(self, records: Iterable[StoredRecord]) -> Iterator[Published]:
        for record in records:
            value = record.value or b""
            try:
                alert = Alert.model_validate_json(value)
            except ValidationError as error:
                first = error.errors()[0]
                self._report(record, ": ".join([*map(str, first["loc"][:1]), first["msg"]]))
                continue
            if not alert.id:
                self._report(record, "it has no id")
            elif self._deployment in (None, alert.deployment):
                yield Published(alert, value, record)

    def _report(self, record: StoredRecord, why: str) -> None:
        self._unreadable += 1
        if self._unreadable <= REPORTED:
            place = f"{self._topic}[{record.partition}]@{record.offset}"
            log.warning("passed over %s, which is not an alert (%s)", place, why)
        elif str(self._unreadable).rstrip("0") == "1":
            log.warning("passed over %d records of %s that are not alerts", self._unreadable, self._topic)

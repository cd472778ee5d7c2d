"""What the judge publishes, as Kafka records."""

import json
from collections.abc import Iterator
from typing import NamedTuple

import msgspec
import numpy as np

from monitors.alert import Alert
from monitors.events import NO_TIME, Categorical, Events
from monitors.window import Window

MAX_BYTES = 900_000  # under a broker's default limit for one record


class Record(NamedTuple):
    key: bytes
    value: bytes | None
    headers: list[tuple[str, bytes]] | None = None


def alert_record(alert: Alert) -> Record:
    """Keyed by monitor and segment, so that an incident's alerts stay in order; with CloudEvents headers."""
    headers = {
        "ce_specversion": "1.0",
        "ce_id": alert.id,
        "ce_source": f"/driftwire/{alert.deployment}/{alert.monitor}",
        "ce_type": f"driftwire.alert.{alert.kind}.{alert.state}",
        "content-type": "application/json",
    }
    if alert.time:
        headers["ce_time"] = alert.time.isoformat(timespec="milliseconds").replace("+00:00", "Z")
    key = msgspec.json.encode({"monitor": alert.monitor, "segment": alert.segment}, order="sorted")
    return Record(
        key, alert.model_dump_json().encode(), [(name, text.encode()) for name, text in headers.items()]
    )


def window_record(window: Window) -> Record:
    """Keyed by monitor and start, so that compaction keeps a window's last record."""
    value = msgspec.json.encode(window)
    if len(value) > MAX_BYTES:
        value = msgspec.json.encode(msgspec.structs.replace(window, segments=None))
    return Record(f"{window.monitor}/{window.start_ms}".encode(), value)


def flagged_records(monitor: str, topic: str, events: Events) -> Iterator[Record]:
    def texts(labels: Categorical | None) -> list[str]:
        return [labels.names[code] for code in labels.codes.tolist()] if labels else [""] * len(events)

    ids = [b""] * len(events) if events.id is None else events.id.tolist()
    scores = events.score.astype(np.str_).astype(float).tolist()  # the shortest digits that give the float32
    columns = events.partition.tolist(), events.offset.tolist(), events.time.tolist(), scores, ids
    for partition, offset, time, score, id_, segment in zip(*columns, texts(events.segment), strict=True):
        event = {
            "monitor": monitor,
            "topic": topic,
            "partition": partition,
            "offset": offset,
            "id": id_.decode(errors="replace") or None,
            "time_ms": None if time == NO_TIME else time,
            "segment": json.loads(segment or "{}"),
            "score": score,
        }
        yield Record(f"{topic}/{partition}/{offset}".encode(), msgspec.json.encode(event))

"""A source's open incidents, and the alerts that the judge raises itself rather than through a monitor."""

from datetime import UTC, datetime, timedelta
from typing import Any

from monitors.alert import Alert, digest
from monitors.events import NO_TIME
from stream.config.monitor import MonitorConfig

DELETED = "were deleted before they were judged ({}); raise the retention, or shorten the workers' downtime"
UNREADABLE = (
    "were not judged, because their block cannot be read ({}); see what else writes to the scores topic"
)


class OpenIncidents:
    """The last alert of each, so that one can be resolved even when its monitor is gone."""

    def __init__(self, state: list[str]) -> None:
        self.alerts = {alert.incident: alert for alert in map(Alert.model_validate_json, state)}

    def state(self) -> list[str]:
        return [alert.model_dump_json() for alert in self.alerts.values()]

    def note(self, alerts: list[Alert]) -> None:
        for alert in alerts:
            if alert.state == "resolved":
                self.alerts.pop(alert.incident, None)
            else:
                self.alerts[alert.incident] = alert

    def where(self, **fields: Any) -> list[Alert]:
        return [
            a for a in self.alerts.values() if all(getattr(a, key) == value for key, value in fields.items())
        ]


def resolved(alert: Alert, *, why: str, watermark: int) -> Alert:
    update = {
        "state": "resolved",
        "summary": f"{alert.monitor}: {why}",
        "time": _time(watermark) or alert.time,
    }
    return alert.model_copy(update=update).sealed()


def data_gap(
    monitor: MonitorConfig, lost: dict[int, range], cause: str, *, deployment: str, events_seen: int,
    watermark: int,
) -> Alert:  # fmt: skip
    """`lost` holds the missing offsets by partition."""
    partition, span = min(lost.items())
    others = f" and more in {len(lost) - 1} other partitions" if len(lost) > 1 else ""
    count, where = sum(map(len, lost.values())), f"{span.start} to {span.stop - 1} of partition {partition}"
    summary = f"{monitor.name}: {count:,} offsets of {monitor.topic} {cause.format(where + others)}."
    return Alert(
        incident=digest(f"{deployment} {watermark} {summary}"),
        deployment=deployment,
        monitor=monitor.name,
        kind="data_gap",
        state="firing",
        severity="warning",
        time=_time(watermark),
        onset=_time(watermark),
        events_seen=events_seen,
        summary=summary,
        labels=monitor.labels,
    ).sealed()


def _time(watermark: int) -> datetime | None:
    return (
        None if watermark == NO_TIME else datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=watermark)
    )

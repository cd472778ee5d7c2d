"""Alerts, gathered into incidents."""

from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime

from pydantic import ValidationError

from monitors.alert import Alert
from monitors.window import Window
from monitors.words import pairs

FOR_EVER = 2**62


@dataclass
class IncidentRecord:
    alerts: list[Alert]
    positions: list[tuple[int, int]] = field(default_factory=list)  # as in a `Verdict`; known in a replay
    progress: Alert | None = None  # what it would say now, as the latest window tells

    @property
    def id(self) -> str:
        return self.alerts[0].incident

    @property
    def cause(self) -> Alert:
        """The latest alert that explains the trouble, which a `resolved` one does not."""
        return next((alert for alert in reversed(self.alerts) if alert.state != "resolved"), self.alerts[0])

    @property
    def resolution(self) -> Alert | None:
        return next((alert for alert in self.alerts if alert.state == "resolved"), None)

    @property
    def overall(self) -> Alert:
        """The one whose figures cover most of the incident."""
        newer = self.progress and self.progress.events_seen >= self.cause.events_seen
        return self.resolution or (newer and self.progress) or self.cause

    @property
    def description(self) -> str:
        """The trouble in a sentence, with the figures of as much of it as is known."""
        if self.resolution:
            return self.resolution.recap or self.cause.detail
        return self.overall.detail

    @property
    def title(self) -> str:
        return f"{self.cause.kind.replace('_', ' ').capitalize()} {self.cause.direction or ''}".strip()

    @property
    def segment(self) -> str:
        return pairs(self.cause.segment, self.cause.version)

    @property
    def onset(self) -> datetime | None:
        return self.alerts[0].onset or self.alerts[0].time

    @property
    def end(self) -> datetime | None:
        """When the trouble is estimated to have ended. It takes more events to be sure, and to resolve."""
        return self.resolution.end or self.resolution.time if self.resolution else None

    @property
    def span(self) -> tuple[int, int] | None:
        """Onset to end, as a point's positions."""
        if self.onset:
            return to_ms(self.onset), to_ms(self.end) if self.end else FOR_EVER
        if not self.positions:
            return None
        start, resolved = self.positions[0][1], self.resolution
        if resolved and resolved.events and not self.segment:
            return start, start + resolved.events
        return start, self.positions[-1][0] if resolved else FOR_EVER


def to_ms(time: datetime) -> int:
    return round(time.timestamp() * 1000)


class Incidents:
    """One monitor's open incidents, however old, and its latest resolved ones."""

    def __init__(self, *, keep_resolved: int) -> None:
        self.by_id: dict[str, IncidentRecord] = {}
        self.total = 0
        self._keep_resolved = keep_resolved
        self._resolved: deque[str] = deque()

    def add(self, alert: Alert, position: tuple[int, int] | None = None) -> None:
        if alert.incident not in self.by_id:
            self.by_id[alert.incident] = IncidentRecord([])
            self.total += 1
        incident = self.by_id[alert.incident]
        if incident.resolution or any(alert.id == seen.id for seen in incident.alerts):
            return
        incident.alerts.append(alert)
        incident.positions += [position] if position else []
        if incident.resolution:
            self._resolved.append(alert.incident)
        if len(self._resolved) > self._keep_resolved:
            del self.by_id[self._resolved.popleft()]

    def follow(self, window: Window) -> None:
        """Take the present figures of open incidents, which an open window brings."""
        for fields in window.incidents:
            with suppress(ValidationError, KeyError):
                alert = Alert.model_validate(fields)
                self.by_id[alert.incident].progress = alert

    def open(self) -> list[IncidentRecord]:
        """Critical first, then the newest."""
        newest = [incident for incident in reversed(self.by_id.values()) if not incident.resolution]
        return sorted(newest, key=lambda incident: incident.cause.severity != "critical")

    def ranked(self) -> list[IncidentRecord]:
        """The open ones, then the resolved ones from the newest."""
        return self.open() + [self.by_id[name] for name in reversed(self._resolved)]

"""A monitor's open incidents, and the one place where alerts are written."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from monitors.alert import Alert, Resolution, State, digest
from monitors.events import NO_TIME
from monitors.saved import Saved, Tree

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_FIRST_MS, _LAST_MS = -62_135_596_800_000, 253_402_300_799_999  # that a datetime can hold


class Moment(NamedTuple):
    position: int  # of an event, among all the monitor's
    time: int
    seen: int  # events, in the segment that an alert is about


@dataclass(frozen=True)
class Finding:
    """A change in one incident. A later finding need give only the fields that have changed."""

    key: str  # tells the incident from the monitor's other open ones
    state: State
    at: Moment
    detail: str  # the summary, without its subject and its full stop
    fields: Mapping[str, Any] = field(default_factory=dict)  # of the alert
    onset: tuple[int, int] | None = None  # position and time; by default those of `at`
    subject: str = ""  # by default the monitor's name
    resolution: Resolution = "recovered"  # if it is resolved


class Ledger(Saved):
    def __init__(self, deployment: str, monitor: str, labels: dict[str, str]) -> None:
        self._monitor, self._common = (
            monitor,
            {"deployment": deployment, "monitor": monitor, "labels": labels},
        )
        self.open: dict[str, Alert] = {}  # by key, each incident's latest alert

    def state(self) -> Tree:
        return {key: alert.model_dump_json() for key, alert in self.open.items()}

    def restore(self, tree: Tree) -> None:
        self.open = {key: Alert.model_validate_json(text) for key, text in tree.items()}

    def record(self, findings: Iterable[Finding]) -> list[tuple[Finding, Alert]]:
        """Each finding with its alert. Firing an open incident, or changing a closed one, gives none."""
        return [(f, self._enter(f)) for f in findings if (f.state == "firing") != (f.key in self.open)]

    def closing(self, at: Moment, why: str, resolution: Resolution = "reconfigured") -> list[Finding]:
        """Findings that resolve all that is open."""
        return [Finding(key, "resolved", at, why, resolution=resolution) for key in sorted(self.open)]

    def alert(self, finding: Finding) -> Alert:
        """What a finding would say. Changes nothing."""
        at, key = finding.at, finding.key
        changes: dict[str, Any] = {
            "state": finding.state,
            "time": datetime_of(at.time),
            "events_seen": at.seen,
            "summary": f"{finding.subject or self._monitor}: {finding.detail}.",
        }
        before = dict(self.open[key]) if key in self.open else self._identity(finding)
        if finding.state == "resolved":
            changes["resolution"] = finding.resolution
        return Alert(**{**before, **self._common, **finding.fields, **changes}).sealed()

    def _enter(self, finding: Finding) -> Alert:
        alert = self.open[finding.key] = self.alert(finding)
        if finding.state == "resolved":
            del self.open[finding.key]
        return alert

    def _identity(self, first: Finding) -> dict[str, Any]:
        """An incident's id comes from what it is about and where it began."""
        about = [first.fields.get(name) for name in ("kind", "direction", "segment", "version")]
        text = repr([self._common["deployment"], self._monitor, *about, first.at.position, first.at.time])
        return {
            "incident": digest(text),
            "onset": datetime_of(first.onset[1] if first.onset else first.at.time),
        }


def datetime_of(time: int) -> datetime | None:
    return None if time == NO_TIME else _EPOCH + timedelta(milliseconds=min(max(time, _FIRST_MS), _LAST_MS))

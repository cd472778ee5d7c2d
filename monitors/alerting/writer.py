"""Alerts, from incidents and from plain facts."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np

from monitors.alert import Alert, Example, Excess, State, digest
from monitors.alerting import wording
from monitors.alerting.incident import Concern, Incident
from monitors.columns import WHOLE, Floats, Ints, Rows
from monitors.counts import rounded
from monitors.events import NO_TIME, segment_values
from monitors.learning.normal import Normal
from monitors.saved import padded
from monitors.settings import Rules
from monitors.words import place

MOST_NAMED = 3
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_FIRST_MS, _LAST_MS = -62_135_596_800_000, 253_402_300_799_999  # that a datetime can hold


@dataclass(frozen=True)
class Raised:
    alert: Alert
    position: int  # of the event that raised it
    onset_position: int


@dataclass(frozen=True)
class Moment:
    position: int
    time: int
    seen: int  # events, in the segment that the alert is about


def moment(time: int) -> datetime | None:
    return None if time == NO_TIME else _EPOCH + timedelta(milliseconds=min(max(time, _FIRST_MS), _LAST_MS))


class Writer:
    def __init__(self, rules: Rules, deployment: str, normal: Normal) -> None:
        self.rules, self.deployment, self.normal = rules, deployment, normal

    def firing(self, at: Moment, onset_time: int, **details: Any) -> Alert:
        """The first alert of an incident, whose id comes from what it is about and where it began."""
        about = [details.get(name) for name in ("kind", "direction", "segment", "version")]
        incident = digest(repr([self.deployment, self.rules.name, *about, at.position, at.time]))
        return self._alert(at, incident=incident, state="firing", onset=moment(onset_time), **details)

    def resolved(self, firing: Alert, at: Moment, summary: str) -> Alert:
        kept = firing.model_dump(exclude={"id", "deployment", "monitor", "labels", "time", "events_seen"})
        return self._alert(at, **kept | {"state": "resolved", "summary": summary})

    def about(self, incident: Incident, concern: Concern, state: State, at: Moment, why: str = "") -> Raised:
        """`why` is the cause of a resolution, where that is not recovery."""
        details = self._details(incident, concern)
        facts = wording.Facts(self.rules, concern, incident, state, at.time, details)
        details["summary"] = wording.summary(facts, why)
        if state == "firing":
            alert = self.firing(at, incident.onset_time, **details)
            incident.id = alert.incident
        else:
            alert = self._alert(
                at, incident=incident.id, state=state, onset=moment(incident.onset_time), **details
            )
        return Raised(alert, at.position, incident.onset_position)

    def _alert(self, at: Moment, **details: Any) -> Alert:
        common = {"deployment": self.deployment, "monitor": self.rules.name, "labels": self.rules.labels}
        return Alert(time=moment(at.time), events_seen=at.seen, **common, **details).sealed()

    def _details(self, incident: Incident, concern: Concern) -> dict[str, Any]:
        tally, roster, counts = incident.tally, self.normal.roster, incident.tally.counts
        if not incident.id:  # the version is part of an incident's identity, so the first alert settles it
            versions = {roster.versions[slot] for slot in tally.slots()}
            incident.version = versions.pop() if len(versions) == 1 and concern.kind != "invalid_rate" else ""
        details = {
            "kind": concern.kind,
            "direction": concern.direction,
            "severity": "critical" if incident.critical else "warning",
            "segment": segment_values(roster.segments[incident.slot]),
            "version": incident.version or None,
            "flag_rate": counts.flag_rate(),
            "expected_flag_rate": counts.mean(self.normal.thresholds.expected),
            "threshold": counts.mean_threshold(),
            "examples": self._examples(tally.examples),
        }
        if concern.kind == "invalid_rate":
            share = round(counts.invalid / int(counts.events.sum()), 3)
            return details | {"affected_share": share, "reasons": self._reasons(tally.labels)}
        if concern.kind == "drift":
            details["affected_share"] = tally.affected_share(rising=concern.rising)
        return details | {"classes": self._classes(tally.labels), "segments": self._segments(incident)}

    def _examples(self, rows: Rows) -> list[Example]:
        columns = zip(
            rows.partition.tolist(), rows.offset.tolist(), rows.id.tolist(), rows.score.tolist(), strict=True
        )
        return [
            Example(
                topic=self.rules.topic,
                partition=partition,
                offset=offset,
                id=name.decode(errors="replace") or None,
                score=None if np.isnan(score) else rounded(score),
            )
            for partition, offset, name, score in columns
        ]

    def _reasons(self, counts: Ints) -> list[Excess]:
        names, total = self.normal.reasons.names, int(counts.sum())
        ranked = sorted(
            (-count, names[code] or "unknown") for code, count in enumerate(counts.tolist()) if count
        )
        return [Excess(name=name, share=round(-count / total, 3)) for count, name in ranked[:MOST_NAMED]]

    def _classes(self, counts: Ints) -> list[Excess]:
        usual = padded(self.normal.classes.usual, len(counts))
        if not usual.any():
            return []
        return _excesses(counts, (usual / usual.sum())[: len(counts)], self.normal.classes.names)

    def _segments(self, incident: Incident) -> list[Excess]:
        roster, events = self.normal.roster, incident.tally.counts.events
        if incident.slot != WHOLE or not events[1:].any():
            return []
        names = [place(*key) for key in zip(roster.segments, roster.versions, strict=True)]
        suspects = padded(incident.tally.suspects, len(events))
        return _excesses(suspects, events / events[1:].sum(), names, first=incident.gravity.grave_slot)


def _excesses(counts: Ints, usual: Floats, names: list[str], *, first: int = 0) -> list[Excess]:
    """Those that hold the most beyond their usual share, and more than chance would; and `first`."""
    total = max(int(counts.sum()), 1)
    extra = counts - usual * total
    clear = (
        (counts >= 3) & (extra > 3 * np.sqrt(usual * (1 - usual).clip(0) * total)) & (extra > 0.03 * total)
    )
    clear[first], extra[first] = True, np.inf
    ranked = sorted((-extra[code], names[code], code) for code in np.flatnonzero(clear) if names[code])
    return [
        Excess(name=name, share=round(counts[code] / total, 3), expected_share=round(usual[code], 3))
        for _, name, code in ranked[:MOST_NAMED]
    ]

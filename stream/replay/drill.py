"""`replay --inject`: a fire drill.

From a chosen event on, a share of the history's events take an outlier's score and class, and keep their
time and segment. A second monitor sees the history untouched, so that a real incident is never taken for
a catch.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from monitors.alert import Alert
from monitors.events import NO_TIME, Events, Labels
from monitors.monitor import Monitor, Verdict
from monitors.reference import Reference
from monitors.settings import Rules
from stream.errors import BadUsage
from stream.web.words import counted, duration, moment

if TYPE_CHECKING:
    from stream.cluster.history import Bound

CATCHING = ("drift", "flag_rate", "stuck")


@dataclass(frozen=True)
class Injection:
    name: str  # of the file
    outliers: Events
    at: Bound
    share: float


class Drill(Monitor):
    def __init__(
        self, rules: Rules, injection: Injection, *, deployment: str, references: Mapping[str, Reference]
    ) -> None:
        super().__init__(rules, deployment=deployment, references=references)
        self._control = Monitor(rules, deployment=deployment, references=references)
        self._injection, self._earliest = injection, 0 if references else rules.reference.events
        self._random = np.random.default_rng(0)
        self._outliers = injection.outliers[self._random.permutation(len(injection.outliers))]
        self._start: int | None = None  # a position among the monitor's events, as are those below
        self._start_ms, self._injected = NO_TIME, 0
        self._alerts: list[tuple[int, Alert]] = []  # since the start
        self._real: dict[str, tuple[int, float]] = {}  # the history's own incidents, from onset to end

    def judge(self, events: Events) -> Verdict:
        real = self._control.judge(events)
        for alert, (position, onset) in zip(real.alerts, real.positions, strict=True):
            if alert.kind in CATCHING:
                onset = self._real.get(alert.incident, (onset,))[0]
                self._real[alert.incident] = onset, position if alert.state == "resolved" else np.inf
        verdict = super().judge(self._mixed(real.events))
        for alert, (position, _) in zip(verdict.alerts, verdict.positions, strict=True):
            if alert.kind in CATCHING and self._start is not None and position >= self._start:
                self._alerts += [(position, alert)] if alert.state != "resolved" else []
        return verdict

    def facts(self) -> list[tuple[str, str]]:
        injection = self._injection
        if self._start is None:
            untimed = injection.at.time_ms is not None and self.time == NO_TIME
            raise BadUsage(
                "--at is a time, and the events have none; give a line or row number"
                if untimed
                else "--at is past the last event, so nothing was injected; choose an earlier point"
            )
        when = f"event {self._start + 1:,}" if self._start_ms == NO_TIME else f"{moment(self._start_ms)} UTC"
        mixed = f"{counted(self._injected, 'outlier')} of {injection.name}, {injection.share * 100:g}% of events from {when}"
        return [("injected", mixed), ("drill", self._outcome(self._start))]

    def _outcome(self, start: int) -> str:
        firing = [(position, alert) for position, alert in self._alerts if alert.state == "firing"]
        until = firing[0][0] if firing else self.seen
        if any(onset <= until and end >= start for onset, end in self._real.values()):
            return "inconclusive: the history has an incident of its own there; choose another --at"
        if not firing:
            return f"missed: no alert in the {counted(self.seen - start, 'event')} that followed"
        critical = [(position, alert) for position, alert in self._alerts if alert.severity == "critical"]
        paged = f"critical after {self._delay(start, *critical[0])}" if critical else "never critical"
        return f"caught after {self._delay(start, *firing[0])}; {paged}"

    def _delay(self, start: int, position: int, alert: Alert) -> str:
        events = counted(position - start + 1, "event")
        if alert.time is None or self._start_ms == NO_TIME:
            return events
        return f"{events} ({duration(round(alert.time.timestamp() * 1000) - self._start_ms)})"

    def _mixed(self, events: Events) -> Events:
        if (first := self._first_row(events)) == len(events):
            return events
        rows = first + np.flatnonzero(self._random.random(len(events) - first) < self._injection.share)
        rows = rows[np.isfinite(events.score[rows])]
        outliers = self._outliers[(self._injected + np.arange(len(rows))) % len(self._outliers)]
        if events.width is not None and outliers.width is not None:
            if (other := events.width[rows] != outliers.width).any():
                raise BadUsage(
                    f"{self._injection.name} has K = {outliers.width[0]}, and the history K = {events.width[rows][other][0]}"
                )
        self._injected += len(rows)
        taken = np.arange(len(events))
        taken[rows] = len(events) + np.arange(len(rows))
        classes = (
            events.predicted
            and outliers.predicted
            and Labels.join([events.predicted, outliers.predicted])[taken]
        )
        return replace(events, score=np.concatenate([events.score, outliers.score])[taken], predicted=classes)

    def _first_row(self, events: Events) -> int:
        """The first of these events that the drill covers; their count if it covers none."""
        if self._start is not None:
            return 0
        at = self._injection.at
        reached = events.offset >= at.offset if at.offset is not None else events.time >= (at.time_ms or 0)
        if not reached.any():
            return len(events)
        first = int(reached.argmax())
        self._start, self._start_ms = self.seen + first, int(events.time[first])
        if self._start < self._earliest:
            raise BadUsage(
                f"--at is event {self._start + 1:,}, so the outliers would go into the reference, which is the "
                f"first {self._earliest:,}; choose a later point, or give --reference"
            )
        return first

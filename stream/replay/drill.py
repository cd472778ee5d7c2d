"""`replay --inject`: a fire drill.

From a chosen event on, a share of the history's events take an outlier's score and class, and keep their
time and segment. A second monitor sees the history untouched, so that a real incident is never taken for
a catch.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from monitors.alert import Alert
from monitors.events import NO_TIME, Events
from monitors.monitor import Monitor, Verdict
from monitors.settings import Rules
from monitors.words import counted, duration
from stream.basics.errors import BadUsage
from stream.cluster.bounds import Bound
from stream.pipeline.references import classes_of
from stream.sources.span import rows_before
from stream.views.words import moment

if TYPE_CHECKING:
    from stream.views.replay_report import DrillResult

INJECTED = b"injected"  # the id, so that no made-up score is blamed on a real event
CATCHING = ("drift", "flag_rate", "stuck", "class_mix")


@dataclass(frozen=True)
class Injection:
    name: str  # of the file
    outliers: Events
    at: Bound
    share: float


class Drill(Monitor):
    def __init__(self, rules: Rules, *, injection: Injection, windows: bool, **options: Any) -> None:
        super().__init__(rules, windows=windows, **options)
        self._control = Monitor(rules, windows=False, **options)
        self._injection = injection
        self._random = np.random.default_rng(0)
        self._outliers = injection.outliers[self._random.permutation(len(injection.outliers))]
        self._start: int | None = None  # a position among the monitor's events, as are those below
        self._start_ms, self._injected = NO_TIME, 0
        self._learned = 0  # events in references at the start
        self._alerts: list[tuple[int, Alert]] = []  # since the start
        self._real: dict[str, tuple[int, float]] = {}  # the history's own incidents, from onset to end

    def judge(self, events: Events) -> Verdict:
        first = rows_before(self._injection.at, events) if self._start is None else 0
        before = self._untouched(events[:first])
        if first == len(events):
            return super().judge(events)
        if self._start is None:
            self._begin(self.seen + first, int(events.time[first]))
        verdict = super().judge(Events.join([before, self._mixed(self._untouched(events[first:]))]))
        for alert, (position, _) in zip(verdict.alerts, verdict.positions, strict=True):
            if position >= (self._start or 0) and alert.kind in CATCHING and alert.state != "resolved":
                self._alerts.append((position, alert))
        return verdict

    def result(self) -> "DrillResult":
        from stream.views.replay_report import DrillResult  # loads jinja2

        injection = self._injection
        if self._start is None:
            untimed = injection.at.time_ms is not None and self.time == NO_TIME
            raise BadUsage(
                "--at is a time, and the events have none; give a line or row number"
                if untimed
                else "--at is past the last event, so nothing was injected; choose an earlier point"
            )
        when = f"event {self._start + 1:,}" if self._start_ms == NO_TIME else f"{moment(self._start_ms)} UTC"
        outliers, (outcome, result) = counted(self._injected, "outlier"), self._outcome(self._start)
        if later := self.progress().in_references - self._learned:
            result += f"; {later:,} of its events went into the references of segments still warming up"
        mixed = f"{outliers} of {injection.name}, {injection.share * 100:g}% of events from {when}"
        start_ms = None if self._start_ms == NO_TIME else self._start_ms
        return DrillResult(
            outcome=outcome, result=result, injected=mixed, start=self._start, start_ms=start_ms
        )

    def _outcome(self, start: int) -> tuple[Literal["caught", "missed", "inconclusive"], str]:
        until = min((onset for onset, end in self._real.values() if end >= start), default=self.seen)
        if alerts := [(position, alert) for position, alert in self._alerts if position < until]:
            critical = [(position, alert) for position, alert in alerts if alert.severity == "critical"]
            paged = f"critical after {self._delay(start, *critical[0])}" if critical else "a warning only"
            return "caught", f"caught after {self._delay(start, *alerts[0])} as {alerts[0][1].kind}; {paged}"
        if until == self.seen:
            return "missed", f"missed: no alert in the {counted(until - start, 'event')} that followed"
        when = f"{counted(until - start, 'event')} later" if until > start else "there"
        own = f"the history has an incident of its own {when}"
        return "inconclusive", f"inconclusive: {own}; choose another --at"

    def _delay(self, start: int, position: int, alert: Alert) -> str:
        events = counted(position - start + 1, "event")
        if alert.time is None or self._start_ms == NO_TIME:
            return events
        return f"{events} ({duration(round(alert.time.timestamp() * 1000) - self._start_ms)})"

    def _untouched(self, events: Events) -> Events:
        verdict = self._control.judge(events)
        for alert, (position, onset) in zip(verdict.alerts, verdict.positions, strict=True):
            if alert.kind in CATCHING:
                onset = self._real.get(alert.incident, (onset,))[0]
                self._real[alert.incident] = onset, position if alert.state == "resolved" else np.inf
        return verdict.events

    def _begin(self, position: int, time_ms: int) -> None:
        progress = self._control.progress()
        if not (progress.judged or self._control.references()):
            raise BadUsage(
                f"--at is event {position + 1:,}, so the outliers would go into the reference; "
                "choose a later point, or give --reference"
            )
        self._start, self._start_ms, self._learned = position, time_ms, progress.in_references

    def _mixed(self, events: Events) -> Events:
        rows = np.flatnonzero(self._random.random(len(events)) < self._injection.share)
        rows = rows[np.isfinite(events.score[rows])]
        outliers = self._outliers[(self._injected + np.arange(len(rows))) % len(self._outliers)]
        if len(rows) and (found := classes_of(outliers)) != (own := classes_of(events[rows])):
            raise BadUsage(f"{self._injection.name} has K = {found}, and the history has K = {own}")
        self._injected += len(rows)
        taken = np.arange(len(events))
        taken[rows] = len(events) + np.arange(len(rows))
        mixed = Events.join([events, replace(outliers, id=np.full(len(rows), INJECTED), actual=None)])[taken]
        outputs = {name: getattr(mixed, name) for name in ("score", "probability", "id", "actual")}
        return replace(events, **outputs, predicted=mixed.predicted if events.predicted else None)

"""The judge of a running deployment: records of the scores topic in, verdicts out, and a state to save.

It adds to `Judge` what a replay has no use for: edited configs, commands, silence, and saying when it cannot
see. It reads no clock: wall times are passed in, or are those that scorers write into blocks.
"""

import logging
from collections.abc import Collection, Iterable
from typing import Any

from monitors.alert import Alert
from monitors.monitor import Monitor, Verdict
from stream.basics.messages import Messages
from stream.basics.packing import by_attribute, by_key
from stream.config.deployment import Source
from stream.pipeline.actuals import oldest_prediction_ms
from stream.pipeline.edits import RETIRED_KEYS, RetiredMonitor, closed, reopened, spoils_warm_up, still_kept
from stream.pipeline.envelope import Rebaseline
from stream.pipeline.incidents import DataGaps
from stream.pipeline.intake import Intake
from stream.pipeline.judge import Judge
from stream.pipeline.merge import FOREVER

log = logging.getLogger(__name__)

STALLED_MS = 60_000
RECOVERY_MS = 60_000  # after an outage, the hole that it left in the events is not reported as silence


class LiveJudge:
    def __init__(
        self,
        source: Source,
        monitors: dict[str, Monitor],
        state: dict[str, Any] | None = None,
        *,
        now_ms: int,
    ) -> None:
        self._source, self._monitors = source, monitors
        self.judge, self._gaps = Judge(monitors, ()), DataGaps(source, monitors)
        self.intake = Intake(source, self.judge.merge, self._gaps)
        self.restarted: set[str] = set()  # monitors whose warm-up began again; whoever reports it clears it
        self.problem: str | None = None  # while it is a minute behind the scorers
        self._fingerprints = {monitor.name: monitor.fingerprint for monitor in source.monitors}
        self._retired: list[RetiredMonitor] = []
        self._alerts: list[Alert] = []  # raised since the last `advance`
        self._since_ms = now_ms  # from when it could have heard of every partition
        self._edited: set[str] = set()
        if state:
            self._restore(state, now_ms)

    def state(self) -> dict[str, Any]:
        """Complete straight after `advance`."""
        return self.intake.state() | {
            "merge": self.judge.merge.state(),
            "monitors": {name: monitor.state() for name, monitor in self._monitors.items()},
            "fingerprints": self._fingerprints,
            "retired": [by_key(monitor, RETIRED_KEYS) for monitor in self._retired],
            "gaps": self._gaps.seen_ms,
        }

    def _restore(self, state: dict[str, Any], now_ms: int) -> None:
        self.judge.merge.restore(state["merge"])
        self.intake.restore(state)
        self._gaps.seen_ms = state.get("gaps", {})
        self._retired = [
            RetiredMonitor(**by_attribute(tree, RETIRED_KEYS)) for tree in state.get("retired", [])
        ]
        for name in state["fingerprints"] | self._fingerprints:
            fingerprint, saved = state["fingerprints"].get(name), state["monitors"].get(name)
            if fingerprint == self._fingerprints.get(name):
                self._monitors[name].restore(saved)
                continue
            if name in self._monitors:
                self._start_again(name, saved, now_ms)
            else:
                self.intake.heard_ms.pop(name, None)
            if saved:
                self.judge.merge.forget(name)
                self._edited.add(name)
                self._retired += RetiredMonitor.of(name, fingerprint, saved, now_ms)
        self._retired = still_kept(self._retired, now_ms)

    def _start_again(self, name: str, replaced: dict[str, Any] | None, now_ms: int) -> None:
        """A monitor is new to the last checkpoint, or its scoring is."""
        monitor, fingerprint = self._monitors[name], self._fingerprints[name]
        self.restarted.add(name)
        if earlier := next(
            (r for r in self._retired if (r.name, r.fingerprint) == (name, fingerprint)), None
        ):
            log.info(
                "monitor %s: its scoring is as it was before, so it goes on with what it had learned", name
            )
            self._retired.remove(earlier)
            monitor.restore(earlier.state())
            self.intake.resumed_ms = now_ms
        elif replaced:
            log.info("monitor %s: its scoring changed, so it starts again", name)
            if (incident := spoils_warm_up(replaced)) and not monitor.references():
                monitor.hold_warm_up()
                self._gaps.warm_up_held(name, incident, now_ms)

    def widen(self, partitions: int, now_ms: int) -> None:
        self.intake.widen(partitions)
        self._since_ms = now_ms

    def read(self, records: Messages) -> None:
        for command in self.intake.read(records):
            self._rebaseline(command)

    def advance(self, wall_ms: int) -> tuple[list[Alert], dict[str, Verdict]]:
        """Every new alert in order, and the verdicts on the events that were released."""
        self.intake.apply_shared_marks()
        now_ms = self.intake.heard_until_ms()
        alerts, self._alerts = self._alerts + self._gaps.alerts(now_ms), []
        verdicts = self.judge.advance()
        for verdict in verdicts.values():
            alerts += self._without_excused_silence(verdict.alerts, now_ms)
        if 0 < now_ms < FOREVER:
            alerts += [alert for name in self._monitors for alert in self._silence(name, now_ms)]
        self._check_progress(wall_ms)
        return alerts + self._gaps.alerts(now_ms), verdicts

    def open_incidents(self) -> list[Alert]:
        return [alert for monitor in self._monitors.values() for alert in monitor.ledger.open.values()]

    def judged_until_ms(self) -> int:
        """All that was scored before this time has been judged."""
        return min(self.intake.heard_until_ms(), oldest_prediction_ms(self.judge))

    def _check_progress(self, now_ms: int) -> None:
        judged_ms = self.judged_until_ms()
        if now_ms < judged_ms + STALLED_MS // 2:
            self.problem = None
            self._gaps.moving(now_ms)
        elif now_ms > max(judged_ms, self._since_ms) + STALLED_MS:
            if (partition := self.judge.merge.waits_for) is None:
                partition = min(self.intake.partitions, key=lambda n: self.intake.partitions[n].written_ms)
            self.problem = (
                f"the judge of {self._source.topic} is over a minute behind, and waits for partition "
                f"{partition}; check the workers' logs, and their lag in /metrics"
            )
            self._gaps.stalled(self.problem, now_ms)

    def reconcile(self, published: Iterable[Alert], others: Collection[str] | None) -> list[Alert]:
        """The alerts that bring the alert topic in line with the monitors, given all that it holds.

        `others` are the monitors of other sources; None leaves all but its own to another judge.
        """
        latest = {alert.incident: alert for alert in published}
        known = {alert.incident for alert in self.open_incidents()}
        watermark = max(buffer.watermark for buffer in self.judge.merge.partitions.values())
        alerts = [
            closed(alert, self._why_unwatched(alert.monitor), watermark)
            for alert in latest.values()
            if alert.state != "resolved"
            and alert.incident not in known
            and (alert.monitor in self._monitors or (others is not None and alert.monitor not in others))
        ]
        return alerts + [
            reopened(monitor, key)
            for monitor in self._monitors.values()
            for key, alert in list(monitor.ledger.open.items())
            if latest.get(alert.incident, alert).state == "resolved"
        ]

    def _why_unwatched(self, name: str) -> str:
        if name not in self._monitors:
            return "it left the config"
        if name in self._edited:
            return "its scoring changed"
        return "its topic changed, or its checkpoint was lost"

    def _rebaseline(self, command: Rebaseline) -> None:
        name = command.monitor
        if name not in self._monitors or command.fingerprint not in (None, self._fingerprints[name]):
            log.warning("passing over a rebaseline of monitor %s, which was made with another config", name)
            return
        log.info("monitor %s: taking a new reference for %s", name, command.segment or "all traffic")
        self._alerts += self._monitors[name].rebaseline(command.segment, command.references)
        self.restarted.add(name)

    def _silence(self, name: str, now_ms: int) -> list[Alert]:
        """A monitor that has had no event counts from when it was first judged."""
        quiet_ms = now_ms - max(self.intake.heard_ms.setdefault(name, now_ms), self.intake.resumed_ms)
        if quiet_ms <= 0 or self.judge.merge.oldest_ms(name) < FOREVER:
            return []
        unmatched = self.intake.unmatched.get(name, 0)
        return self._monitors[name].quiet_for(quiet_ms, now_ms=now_ms, unmatched=unmatched)

    def _without_excused_silence(self, alerts: list[Alert], now_ms: int) -> list[Alert]:
        """A hole in the event times is no silence if an outage left it, or a lagging partition fills it."""
        recovering = self.intake.resumed_ms > 0 and now_ms <= self.intake.resumed_ms + RECOVERY_MS
        excused = {
            alert.incident
            for alert in alerts
            if (alert.kind, alert.state) == ("silence", "firing")
            and alert.time
            and (recovering or self.intake.still_brings(round(alert.time.timestamp() * 1000)))
        }
        return [alert for alert in alerts if alert.incident not in excused]

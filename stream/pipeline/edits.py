"""Monitors and incidents across edits of the config.

A monitor whose scoring is edited starts again, and its state is kept for a week, in case the edit is undone.
The alert topic is the record of what is open: whatever it shows that no monitor knows of is resolved.
"""

from dataclasses import dataclass
from typing import Any

from monitors.alert import Alert, digest
from monitors.ledger import Finding, Ledger, Moment
from monitors.monitor import Monitor
from monitors.packing import pack, unpack
from stream.pipeline.incidents import ledger_key

KEPT_MS = 7 * 86_400_000
KEPT_VERSIONS = 2  # of each monitor
ABNORMAL_TRAFFIC = ("drift", "stuck", "class_mix", "accuracy")  # kinds of incident that would spoil a warm-up
RETIRED_KEYS = {"name": "name", "fingerprint": "fingerprint", "retired_ms": "retired_ms", "state": "packed"}


@dataclass(frozen=True)
class RetiredMonitor:
    name: str
    fingerprint: str
    retired_ms: int
    packed: bytes  # its state, which every checkpoint repeats and none changes

    @classmethod
    def of(cls, name: str, fingerprint: str, state: dict[str, Any], now_ms: int) -> list["RetiredMonitor"]:
        """None for one that was kept from learning."""
        return [] if ledger_key("held") in state["ledger"] else [cls(name, fingerprint, now_ms, pack(state))]

    def state(self) -> Any:
        return unpack(self.packed)


def still_kept(retired: list[RetiredMonitor], now_ms: int) -> list[RetiredMonitor]:
    """The newest are last."""
    return [
        monitor
        for index, monitor in enumerate(retired)
        if now_ms < monitor.retired_ms + KEPT_MS
        and sum(later.name == monitor.name for later in retired[index:]) <= KEPT_VERSIONS
    ]


def spoils_warm_up(state: dict[str, Any]) -> Alert | None:
    """The gravest incident in a monitor's state that says that its traffic is not normal."""
    ledger = Ledger("", "", {})
    ledger.restore(state["ledger"])
    found = [a for key, a in ledger.open.items() if a.kind in ABNORMAL_TRAFFIC or key == ledger_key("held")]
    return max(found, key=lambda alert: alert.severity == "critical", default=None)


def closed(last: Alert, why: str, time_ms: int) -> Alert:
    """The resolution of an incident that no monitor knows of, from its last alert."""
    ledger = Ledger(last.deployment, last.monitor, last.labels)
    ledger.open[last.incident] = last
    time_ms = max(time_ms, round(last.time.timestamp() * 1000)) if last.time else time_ms
    at = Moment(last.events_seen - 1, time_ms, last.events_seen)
    ((_, alert),) = ledger.record(
        [
            Finding(
                last.incident,
                "resolved",
                at,
                f"this incident is closed because {why}",
                resolution="reconfigured",
            )
        ]
    )
    return alert


def reopened(monitor: Monitor, key: str) -> Alert:
    """An incident that was resolved while its monitor was away goes on under a new id."""
    last = monitor.ledger.open[key]
    alert = last.model_copy(update={"state": "firing", "incident": digest(last.id)}).sealed()
    monitor.ledger.open[key] = alert
    return alert

"""`data_gap` incidents: each way in which a running judge can fail to see a monitor's events."""

from collections.abc import Iterable

from monitors.alert import Alert, Severity, State, digest
from monitors.events import NO_TIME
from monitors.ledger import Finding
from monitors.monitor import Monitor
from stream.config.deployment import Source

OPEN_MS = 300_000  # after its cause was last seen, so that a pager notices it
FEW_REPLACED_TIMES = 10

LOSSES = {
    "deleted": "were deleted before they were judged ({}); raise the retention, or shorten the workers' "
    "downtime",
    "unreadable": "were not judged, as their block cannot be read ({}); see what else writes to the scores "
    "topic",
    "truncated": "are gone from its log ({}), as after an unclean leader election, and so is whatever had "
    "not been read yet; check the topic's replication",
}
ENDINGS = dict.fromkeys(LOSSES, "no more events have been lost for 5 minutes") | {
    "configs": "all workers have had the same config for 5 minutes",
    "times": "events have had usable times for 5 minutes",
}


def ledger_key(cause: str) -> str:
    return "data_gap" if cause == "deleted" else f"data_gap/{cause}"


class DataGaps:
    """Takes note of causes, at wall times, and keeps one incident open for each cause and monitor."""

    def __init__(self, source: Source, monitors: dict[str, Monitor]) -> None:
        self._source, self._monitors = source, monitors
        self.seen_ms: dict[str, int] = {}  # by cause, when it was last seen; the only state to save
        self._lost: dict[str, dict[int, range]] = {}  # by partition, since the last `alerts`
        self._replaced_times = 0
        self._alerts: list[Alert] = []

    def alerts(self, now_ms: int) -> list[Alert]:
        """Those since the last call. Every partition has been heard from up to `now_ms`."""
        for cause, offsets in self._lost.items():
            self._fire(cause, self._loss(cause, offsets), self.seen_ms[cause])
        for cause in self.seen_ms.keys() - {"times"} - self._lost.keys():
            self._expire(cause, now_ms)
        alerts, self._alerts, self._lost = self._alerts, [], {}
        return alerts

    def lost(self, cause: str, partition: int, offsets: range, now_ms: int) -> None:
        self._lost.setdefault(cause, {})[partition], self.seen_ms[cause] = offsets, now_ms

    def two_configs(self, monitor: str, now_ms: int) -> None:
        self.seen_ms["configs"] = now_ms
        detail = (
            f"some partitions of {self._source.topic} are scored by workers with another config, and their "
            "events are not judged; finish the rollout, or roll it back"
        )
        self._fire("configs", detail, now_ms, [monitor])

    def times_replaced(self, count: int, now_ms: int) -> None:
        self.seen_ms["times"] = now_ms
        self._replaced_times += count
        if self._replaced_times >= FEW_REPLACED_TIMES:
            detail = (
                f"fields.time ({self._source.monitors[0].fields.time}) is missing, unreadable or in the "
                "future, so the records' timestamps are used instead; if it holds local time, add its zone"
            )
            self._fire("times", detail, now_ms)

    def times_usable(self, now_ms: int) -> None:
        if "times" in self.seen_ms and self._expire("times", now_ms):
            self._replaced_times = 0

    def warm_up_held(self, monitor: str, incident: Alert, now_ms: int) -> None:
        """It stays open until the monitor is rebaselined."""
        detail = (
            "its scoring changed during an incident, so it learns no reference from this traffic and cannot "
            f"see drift; undo the edit, or run `driftwire rebaseline {monitor}`, with --from and --to to "
            "take normal from before the incident"
        )
        self._fire("held", detail, now_ms, [monitor], incident.severity)

    def stalled(self, problem: str, now_ms: int) -> None:
        self._fire("stalled", problem, now_ms)

    def moving(self, now_ms: int) -> None:
        self._resolve("stalled", "events are being judged promptly again", now_ms)

    def _loss(self, cause: str, offsets: dict[int, range]) -> str:
        partition, span = min(offsets.items())
        where = f"{span.start} to {span.stop - 1} of partition {partition}"
        where += f" and more in {len(offsets) - 1} other partitions" if len(offsets) > 1 else ""
        count = sum(map(len, offsets.values()))
        return f"{count:,} offsets of {self._source.topic} {LOSSES[cause].format(where)}"

    def _expire(self, cause: str, now_ms: int) -> bool:
        if expired := now_ms > self.seen_ms[cause] + OPEN_MS:
            del self.seen_ms[cause]
            self._resolve(cause, ENDINGS[cause], now_ms)
        return expired

    def _fire(
        self, cause: str, detail: str, now_ms: int, names: Iterable[str] = (), severity: Severity = "warning"
    ) -> None:
        for name in names or self._monitors:
            # Several can begin at one event, so the id that the ledger would derive from it is not enough.
            incident = digest(f"{self._source.deployment} {name} {cause} {now_ms}")
            fields = {"kind": "data_gap", "severity": severity, "incident": incident}
            self._report(self._monitors[name], cause, "firing", detail, now_ms, fields)

    def _resolve(self, cause: str, why: str, now_ms: int) -> None:
        for monitor in self._monitors.values():
            self._report(monitor, cause, "resolved", why, now_ms, {})

    def _report(
        self, monitor: Monitor, cause: str, state: State, detail: str, now_ms: int, fields: dict[str, str]
    ) -> None:
        at = monitor.baseline.now()
        at = at._replace(time=now_ms) if at.time == NO_TIME else at
        self._alerts += monitor.report([Finding(ledger_key(cause), state, at, detail, fields)])

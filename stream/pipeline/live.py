"""The judge of a running deployment: records of the scores topic in, verdicts out, and a state to save.

It adds to `Judge` what a replay has no use for: repeats, edited configs, recreated topics, lost events,
commands and silence. It reads no clock: its wall time is the one that scorers write into blocks.
"""

import logging
from dataclasses import dataclass, field, replace
from typing import Any

from monitors.alert import Alert, digest
from monitors.ledger import Finding, Ledger, Moment
from monitors.monitor import Monitor, Verdict
from stream.basics.messages import Messages
from stream.basics.packing import by_attribute, by_key
from stream.config.deployment import Source
from stream.pipeline.envelope import BlockEnvelope, Rebaseline, from_record
from stream.pipeline.judge import Judge
from stream.pipeline.merge import FOREVER, PartitionBuffer

log = logging.getLogger(__name__)

GAP_OPEN_MS = 300_000  # a `data_gap` stays open long enough for a pager to see it
RECOVERY_MS = 60_000  # after an outage, the hole that it left in the events is not reported as silence
DELETED = "were deleted before they were judged ({}); raise the retention, or shorten the workers' downtime"
UNREADABLE = "were not judged, as their block cannot be read ({}); see what else writes to the scores topic"
PARTITION_KEYS = {
    "position": "position", "written_ms": "written_ms", "topic_ids": "topic_ids", "unfinished": "unfinished",
    "unreadable": "unreadable",
}  # fmt: skip
NOTES_KEYS = {
    "fingerprints": "fingerprints", "heard_ms": "heard_ms", "resumed_ms": "resumed_ms", "gap_ms": "gap_ms"
}  # fmt: skip


@dataclass
class ScoresPartition:
    """One partition of the scores topic."""

    position: int = 0
    written_ms: int = 0  # of its latest envelope; FOREVER for a spare partition
    topic_ids: list[str] = field(default_factory=list)  # the source topic's, the present one last
    unfinished: dict[str, list[bytes]] = field(default_factory=dict)
    unreadable: bool = False  # a record was passed over since its latest block


@dataclass
class JudgeNotes:
    """What is saved beside the merge and the monitors."""

    fingerprints: dict[str, str] = field(default_factory=dict)
    heard_ms: dict[str, int] = field(default_factory=dict)  # by monitor, the writing of its latest events
    resumed_ms: int = 0  # when scorers last came back from an outage
    gap_ms: int = 0  # when events were last found missing


class LiveJudge:
    def __init__(
        self, source: Source, monitors: dict[str, Monitor], state: dict[str, Any] | None = None
    ) -> None:
        self._source = source
        self.judge = Judge(monitors, ())
        self.partitions: dict[int, ScoresPartition] = {}
        self._notes = JudgeNotes(**by_attribute(state["memory"], NOTES_KEYS)) if state else JudgeNotes()
        self._alerts: list[Alert] = []  # raised since the last `advance`
        self._lost: dict[str, dict[int, range]] = {}  # by cause and partition
        self._shared_marks: dict[int, tuple[int, BlockEnvelope]] = {}  # by partition, with its offset
        self._warned: set[str] = set()
        fingerprints = {monitor.name: monitor.fingerprint for monitor in source.monitors}
        if state:
            self._restore(state, fingerprints)
        self._notes.fingerprints = fingerprints

    def state(self) -> dict[str, Any]:
        """Complete straight after `advance`."""
        return {
            "merge": self.judge.merge.state(),
            "monitors": {name: monitor.state() for name, monitor in self.judge.monitors.items()},
            "feeds": {
                str(number): by_key(scores, PARTITION_KEYS) for number, scores in self.partitions.items()
            },
            "memory": by_key(self._notes, NOTES_KEYS),
        }

    def _restore(self, state: dict[str, Any], fingerprints: dict[str, str]) -> None:
        self.judge.merge.restore(state["merge"])
        for number, saved in state["feeds"].items():
            self.partitions[int(number)] = ScoresPartition(**by_attribute(saved, PARTITION_KEYS))
        for name, fingerprint in self._notes.fingerprints.items():
            if fingerprints.get(name) == fingerprint:
                self.judge.monitors[name].restore(state["monitors"][name])
                continue
            why = "its scoring changed, so it starts again" if name in fingerprints else "it left the config"
            log.info("monitor %s: %s", name, why)
            self._close_incidents(name, state["monitors"][name], f"this incident is closed because {why}")
            self.judge.merge.forget(name)
            self._notes.heard_ms.pop(name, None)

    def _close_incidents(self, name: str, saved: dict[str, Any], why: str) -> None:
        ledger = Ledger(self._source.deployment, name, {})
        ledger.restore(saved["ledger"])
        for key, last in list(ledger.open.items()):
            closing = Finding(key, "resolved", self._moment(last.events_seen), why, {"labels": last.labels})
            self._alerts += [alert for _, alert in ledger.record([closing])]

    def open_incidents(self) -> list[Alert]:
        return [alert for monitor in self.judge.monitors.values() for alert in monitor.ledger.open.values()]

    def widen(self, partitions: int) -> None:
        for partition in range(partitions):
            self.partitions.setdefault(partition, ScoresPartition())
            self.judge.merge.partitions.setdefault(partition, PartitionBuffer())

    def read(self, records: Messages) -> None:
        scores = self.partitions[records.partition]
        for key, value in zip(records.keys, records.values, strict=True):
            try:
                item = from_record(key or b"", value or b"", scores.unfinished)
            except ValueError:
                self._warn(f"passing over records in {self._source.scores_topic} that are not blocks")
                scores.unreadable = True
                continue
            if isinstance(item, Rebaseline):
                self._rebaseline(item)
            elif item and item.topic_id not in scores.topic_ids[:-1]:
                self._take(item, scores)
        scores.position = records.next

    def advance(self) -> tuple[list[Alert], dict[str, Verdict]]:
        """Every new alert in order, and the verdicts on the events that were released."""
        self._apply_shared_marks()
        verdicts = self.judge.advance()
        now_ms = min(scores.written_ms for scores in self.partitions.values())  # all are heard up to here
        for verdict in verdicts.values():
            self._alerts += self._without_excused_silence(verdict.alerts, now_ms)
        self._report_gaps(now_ms)
        for name, heard_ms in self._notes.heard_ms.items():
            quiet_ms = now_ms - max(heard_ms, self._notes.resumed_ms)
            if quiet_ms > 0 and not self.judge.merge.holds(name):
                self._alerts += self.judge.monitors[name].quiet_for(quiet_ms)
        alerts, self._alerts = self._alerts, []
        return alerts, verdicts

    def _take(self, envelope: BlockEnvelope, scores: ScoresPartition) -> None:
        block, notes = envelope.block, self._notes
        if envelope.topic_id not in scores.topic_ids:
            self._start_again(block.partition, scores, envelope.topic_id)
        if envelope.resumed and scores.written_ms:
            notes.resumed_ms = max(notes.resumed_ms, envelope.written_ms)
        events = {
            n: e for n, e in block.events.items() if envelope.fingerprints.get(n) == notes.fingerprints.get(n)
        }
        for name in block.events.keys() - events.keys():
            self._warn(f"monitor {name}: passing over events that were scored under another config")
        for name in events:
            if len(events[name]):
                notes.heard_ms[name] = max(notes.heard_ms.get(name, 0), envelope.written_ms)
        merge = self.judge.merge
        buffer = merge.partitions[block.partition]
        scores.unreadable, unreadable = (
            scores.unreadable and block.next < (buffer.expected or 0),
            scores.unreadable,
        )
        block = replace(block, events=events)
        if lost := merge.add(block, written_ms=envelope.written_ms, idle_ms=envelope.idle_ms):
            cause = UNREADABLE if unreadable else DELETED
            self._lost.setdefault(cause, {})[block.partition] = range(block.first - lost, block.first)
            notes.gap_ms = envelope.written_ms
        scores.written_ms = FOREVER if buffer.idle_ms == FOREVER else envelope.written_ms
        for partition, offset in envelope.other_idle_partitions:
            if (
                partition not in self._shared_marks
                or self._shared_marks[partition][1].written_ms <= envelope.written_ms
            ):
                self._shared_marks[partition] = offset, envelope

    def _apply_shared_marks(self) -> None:
        """A mark that came in another partition holds only while its own is read up to just that offset."""
        for partition, (offset, envelope) in self._shared_marks.items():
            scores, buffer = self.partitions.get(partition), self.judge.merge.partitions.get(partition)
            if (
                scores
                and buffer
                and buffer.expected == offset
                and scores.topic_ids[-1:] == [envelope.topic_id]
            ):
                buffer.idle_ms = max(buffer.idle_ms or 0, envelope.idle_ms or 0)
                scores.written_ms = max(scores.written_ms, envelope.written_ms)

    def _start_again(self, partition: int, scores: ScoresPartition, topic_id: str) -> None:
        """A recreated topic counts its offsets from 0. Its watermarks go on from the old topic's."""
        if scores.topic_ids and scores.topic_ids[-1] and topic_id:  # an old broker gives no ids
            self._warn(f"topic {self._source.topic} was recreated; reading it from its beginning")
            self.judge.merge.partitions[partition].expected = None
        scores.topic_ids = [*scores.topic_ids[-9:], topic_id]

    def _rebaseline(self, command: Rebaseline) -> None:
        if monitor := self.judge.monitors.get(command.monitor):
            log.info(
                "monitor %s: taking a new reference for %s", command.monitor, command.segment or "all traffic"
            )
            self._alerts += monitor.rebaseline(command.segment)

    def _report_gaps(self, now_ms: int) -> None:
        for name, monitor in self.judge.monitors.items():
            at = self._moment(monitor.baseline.seen)
            if self._lost:
                detail = self._loss()
                incident = digest(f"{self._source.deployment} {at.time} {name}: {detail}.")
                fields = {"kind": "data_gap", "severity": "warning", "incident": incident}
                self._alerts += monitor.report([Finding("data_gap", "firing", at, detail, fields)])
            elif now_ms > self._notes.gap_ms + GAP_OPEN_MS:
                why = "no more events have been lost for 5 minutes"
                self._alerts += monitor.report([Finding("data_gap", "resolved", at, why)])
        self._lost = {}

    def _loss(self) -> str:
        cause, lost = min(self._lost.items())
        partition, span = min(lost.items())
        where = f"{span.start} to {span.stop - 1} of partition {partition}"
        where += f" and more in {len(lost) - 1} other partitions" if len(lost) > 1 else ""
        return f"{sum(map(len, lost.values())):,} offsets of {self._source.topic} {cause.format(where)}"

    def _without_excused_silence(self, alerts: list[Alert], now_ms: int) -> list[Alert]:
        if now_ms > self._notes.resumed_ms + RECOVERY_MS or not self._notes.resumed_ms:
            return alerts
        holes = {alert.incident for alert in alerts if (alert.kind, alert.state) == ("silence", "firing")}
        return [alert for alert in alerts if alert.incident not in holes]

    def _moment(self, seen: int) -> Moment:
        return Moment(
            seen - 1, max(buffer.watermark for buffer in self.judge.merge.partitions.values()), seen
        )

    def _warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            log.warning("%s", message)

"""Records of the scores topic into the merge, with a note of whatever is wrong with them.

All times here are the wall times that scorers write into their envelopes.
"""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from monitors.events import NO_TIME
from stream.basics.messages import Messages
from stream.basics.packing import by_attribute, by_key
from stream.config.deployment import Source
from stream.pipeline.envelope import BlockEnvelope, Rebaseline, from_record
from stream.pipeline.incidents import DataGaps
from stream.pipeline.merge import FOREVER, Merge, PartitionBuffer

log = logging.getLogger(__name__)

SKEW_MS = 5000  # between scorers' clocks, at the very most
ROLLOUT_MS = 30_000  # for so long, blocks of another config are an ordinary rolling deploy
LATELY_MS = 15_000  # a running scorer is heard from more often than this
PARTITION_KEYS = {
    "position": "position", "written_ms": "written_ms", "topic_ids": "topic_ids", "unfinished": "unfinished",
    "unreadable": "unreadable",
}  # fmt: skip
KEYS = {"heard_ms": "heard_ms", "unmatched": "unmatched", "resumed_ms": "resumed_ms"}


@dataclass
class ScoresPartition:
    position: int = 0
    written_ms: int = 0  # of its latest envelope that was no repeat; FOREVER for a spare partition
    topic_ids: list[str] = field(default_factory=list)  # the source topic's, the present one last
    unfinished: dict[str, list[bytes]] = field(default_factory=dict)
    unreadable: bool = False  # a record was passed over since its latest block
    moved_ms: int = 0  # when it last brought a message with a time


class Intake:
    def __init__(self, source: Source, merge: Merge, gaps: DataGaps) -> None:
        self._source, self._merge, self._gaps = source, merge, gaps
        self.partitions: dict[int, ScoresPartition] = {}
        self.heard_ms: dict[str, int] = {}  # by monitor, the writing of its latest events
        self.unmatched: dict[str, int] = {}  # by monitor, the messages since then
        self.resumed_ms = 0  # when scorers last came back from an outage
        self._fingerprints = {monitor.name: monitor.fingerprint for monitor in source.monitors}
        self._filtered = {monitor.name for monitor in source.monitors if monitor.where}
        self._other_config: dict[str, tuple[int, int]] = {}  # by monitor, since and until when one is heard
        self._shared_marks: dict[int, tuple[int, BlockEnvelope]] = {}  # by partition, with its offset
        self._warned: set[str] = set()

    def state(self) -> dict[str, Any]:
        partitions = {str(number): by_key(each, PARTITION_KEYS) for number, each in self.partitions.items()}
        return {"feeds": partitions, "memory": by_key(self, KEYS)}

    def restore(self, state: dict[str, Any]) -> None:
        vars(self).update(by_attribute(state["memory"], KEYS))
        for number, saved in state["feeds"].items():
            self.partitions[int(number)] = ScoresPartition(**by_attribute(saved, PARTITION_KEYS))

    def widen(self, count: int) -> None:
        for number in range(count):
            self.partitions.setdefault(number, ScoresPartition())
            self._merge.partitions.setdefault(number, PartitionBuffer())

    def heard_until_ms(self) -> int:
        """Every partition has been heard from up to this time."""
        return min(partition.written_ms for partition in self.partitions.values())

    def still_brings(self, before_ms: int) -> bool:
        """Whether some partition is still bringing events from before this event time."""
        lately_ms = max(partition.moved_ms for partition in self.partitions.values()) - LATELY_MS
        return any(
            partition.moved_ms > max(lately_ms, 0) and self._merge.partitions[number].watermark < before_ms
            for number, partition in self.partitions.items()
        )

    def read(self, records: Messages) -> Iterator[Rebaseline]:
        """Takes the blocks that there is room for, and yields the commands among them.

        The partition's `position` then says how far it came.
        """
        partition, buffer = self.partitions[records.partition], self._merge.partitions[records.partition]
        room, partition.position = 2 * self._merge.room, records.next
        for index, (key, value) in enumerate(zip(records.keys, records.values, strict=True)):
            if room < 0:
                partition.position = records.offsets.item(index)
                return
            try:
                item = from_record(key or b"", value or b"", partition.unfinished)
            except ValueError:
                self._warn(f"passing over records in {self._source.scores_topic} that are not blocks")
                partition.unreadable = True
                continue
            if isinstance(item, Rebaseline):
                yield item
            elif item and item.topic_id not in partition.topic_ids[:-1]:
                self._take(item, partition, buffer)
                room -= item.block.size

    def apply_shared_marks(self) -> None:
        """A mark that came in another partition holds only while its own is read up to just that offset."""
        for number in self._shared_marks.keys() & self.partitions:
            offset, envelope = self._shared_marks[number]
            partition, buffer = self.partitions[number], self._merge.partitions[number]
            if buffer.expected == offset and partition.topic_ids[-1:] == [envelope.topic_id]:
                buffer.idle_ms = max(buffer.idle_ms or 0, envelope.idle_ms or 0)
                partition.written_ms = max(partition.written_ms, envelope.written_ms)

    def _take(self, envelope: BlockEnvelope, partition: ScoresPartition, buffer: PartitionBuffer) -> None:
        block, now_ms = envelope.block, envelope.written_ms
        self._follow_log(envelope, partition, buffer)
        for number, offset in envelope.other_idle_partitions:
            if number not in self._shared_marks or self._shared_marks[number][1].written_ms <= now_ms:
                self._shared_marks[number] = offset, envelope
        if block.next < (buffer.expected or 0):
            return
        if envelope.resumed and partition.written_ms:
            self.resumed_ms = max(self.resumed_ms, now_ms)
        names = self._scored_alike(envelope)
        block = replace(block, events={name: block.events[name] for name in names if name in block.events})
        if missing := self._merge.add(block, written_ms=now_ms, idle_ms=envelope.idle_ms):
            offsets = range(block.first - missing, block.first)
            self._gaps.lost(
                "unreadable" if partition.unreadable else "deleted", block.partition, offsets, now_ms
            )
        partition.written_ms = FOREVER if buffer.idle_ms == FOREVER else now_ms
        partition.unreadable = False
        self._note_events(replace(envelope, block=block), partition, buffer)

    def _follow_log(
        self, envelope: BlockEnvelope, partition: ScoresPartition, buffer: PartitionBuffer
    ) -> None:
        """Offsets start again in a recreated topic, and go back in a log that was lost or truncated."""
        block, ids = envelope.block, partition.topic_ids
        if envelope.topic_id not in ids:
            if ids and ids[-1] and envelope.topic_id:  # an old broker gives no ids
                self._warn(f"topic {self._source.topic} was recreated; reading it from its beginning")
                buffer.start_again()
            partition.topic_ids = [*ids[-9:], envelope.topic_id]
        # The scorer may not have seen it happen. But a repeat cannot have been the log's end at a later time.
        is_end_now = (envelope.idle_ms or 0) > partition.written_ms + SKEW_MS
        if block.next < (expected := buffer.expected or 0) and (envelope.rewound or is_end_now):
            self._gaps.lost("truncated", block.partition, range(block.first, expected), envelope.written_ms)
            buffer.start_again()

    def _scored_alike(self, envelope: BlockEnvelope) -> list[str]:
        """The monitors for which this envelope's scorer has the judge's settings."""
        theirs, now_ms = envelope.fingerprints or self._fingerprints, envelope.written_ms
        alike = [name for name, fingerprint in self._fingerprints.items() if theirs.get(name) == fingerprint]
        for name in self._fingerprints.keys() - alike:
            self._warn(f"monitor {name}: passing over events that are scored under another config")
            since_ms, until_ms = self._other_config.get(name, (0, 0))
            since_ms = now_ms if now_ms > until_ms + LATELY_MS else since_ms
            self._other_config[name] = since_ms, max(until_ms, now_ms)
            if now_ms > since_ms + ROLLOUT_MS:
                self._gaps.two_configs(name, now_ms)
        return alike

    def _note_events(
        self, envelope: BlockEnvelope, partition: ScoresPartition, buffer: PartitionBuffer
    ) -> None:
        block, now_ms = envelope.block, envelope.written_ms
        for name, events in block.events.items():
            if len(events):
                self.heard_ms[name], self.unmatched[name] = max(self.heard_ms.get(name, 0), now_ms), 0
            elif block.times and name in self._filtered:
                self.unmatched[name] = self.unmatched.get(name, 0) + len(block.times.offsets)
        if block.watermark != NO_TIME:
            partition.moved_ms = now_ms
        if buffer.clock.fallbacks:
            self._gaps.times_replaced(buffer.clock.fallbacks, now_ms)
            buffer.clock.fallbacks = 0
        elif block.watermark != NO_TIME:
            self._gaps.times_usable(now_ms)

    def _warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            log.warning("%s", message)

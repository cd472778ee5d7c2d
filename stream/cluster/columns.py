"""A consumer whose fetches arrive as columns.

kafka-python keeps the protocol, the groups and the fetching. Only its last step, which makes an object
for each record, is replaced. A test holds the result equal to the public `poll()`.

A fetch costs as much as several thousand short events, so fetches are made large: in a backlog by their
size, and on a live topic by letting records gather.
"""

import sys
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any

from kafka import KafkaConsumer, OffsetAndMetadata, TopicPartition
from kafka.consumer.fetcher import Fetcher

from stream.basics.errors import Failure
from stream.basics.messages import MessageGroup
from stream.basics.turns import turn
from stream.cluster import client_patches
from stream.cluster.batches import (
    ALL_BYTES,
    ALL_RECORDS,
    MAX_UNPACKED,
    FetchedPartition,
    Key,
    Unpacked,
    Unpacker,
)
from stream.cluster.end_offsets import Ends, Wanted, end_offsets
from stream.cluster.fetcher import LeanFetcher
from stream.cluster.frames import leave_records_in_place

FIRST_BYTES = 4 << 20  # of a fetch, before it is known how well its records are compressed
LEAST_BYTES = 1 << 20  # of any fetch, and of one partition in it
SAMPLE_BYTES = 64 << 10  # the least of one partition, for a reader that wants only a few records
TELLING_BYTES = 32 << 10  # less changes no size, since a new size makes a fetch name every partition again
PARTITION_RECORDS = 40_000  # worth asking for at once
QUIET_MS = 1000  # after so long without a record, the next one is not kept waiting
PAUSED_MS = 20  # a resumed partition waits for the others' fetch to return, so that must be soon


class ColumnConsumer(KafkaConsumer):  # type: ignore[misc]
    """Read it with `groups`, not with `poll`."""

    def __init__(self, *, holders: int | None = None, **settings: Any) -> None:
        """With `holders`, its partitions times their monitors, it sizes fetches by records."""
        sizes = {"fetch_max_bytes": FIRST_BYTES, "max_partition_fetch_bytes": LEAST_BYTES}
        super().__init__(**sizes | settings, max_poll_records=sys.maxsize)
        self.ask_ms = self.config["request_timeout_ms"] * 2 // 3  # for an offset
        self.broken: dict[str, Exception] = {}  # the topics that are no longer fetched
        self._assigned: dict[str, dict[int, Any]] | None = None
        self._records = min(PARTITION_RECORDS, ALL_RECORDS // holders) if holders else 0  # to ask each for
        self._record_bytes, self._least_bytes = 0.0, LEAST_BYTES
        self._gather_ms, self._idle_ms = 0, QUIET_MS
        self._busy_until = self._behind_until = 0.0
        self._unpacker, self._left_some = Unpacker(self.broken), False
        self._fetcher.__class__ = LeanFetcher  # the client gives no way to choose it
        self._fetcher.broken = self.broken
        self._fetcher.PartitionRecords = partial(_Columns, self._arrived, self.broken)
        client_patches.ignore_missing_topics(self)
        leave_records_in_place()

    def groups(self, *, timeout_ms: int, gather_ms: int, idle_ms: int) -> dict[str, list[MessageGroup]]:
        """What has arrived. More is asked for at once, so that the broker works while the caller does."""
        self._gather_ms, self._idle_ms = gather_ms, idle_ms
        self._pace()
        self._assigned = None  # a poll may rebalance
        if not (fetched := self.poll(timeout_ms)):
            return {}
        self._fetcher.send_fetches()
        with turn():
            unpacked = list(self._unpacker.unpack(parts[0] for parts in fetched.values()))
        self._go_back(fetched, {(u.topic, m.partition): m.next for u in unpacked for m in u.group.partitions})
        groups = defaultdict(list)
        for each in unpacked:
            groups[each.topic].append(each.group)
        if telling := [each for each in unpacked if each.unpacked_bytes >= TELLING_BYTES]:
            self._resize(telling[-1])
        return dict(groups)

    def assign(self, partitions: Collection[TopicPartition]) -> None:
        super().assign(partitions)
        self._assigned = None

    def assigned(self) -> dict[str, dict[int, Any]]:
        """The client's state of each assigned partition, by topic and number."""
        if self._assigned is None:
            self._assigned = {}
            for tp, state in list(self._subscription.assignment.items()):
                self._assigned.setdefault(tp.topic, {})[tp.partition] = state
        return self._assigned

    def position(self, partition: TopicPartition, timeout_ms: int | None = None) -> Any:
        """The client's own looks at every partition to answer for one."""
        state = self._subscription.assignment.get(partition)
        if state and state.position and not state.awaiting_validation:
            return state.position.offset
        return super().position(partition, timeout_ms)

    def ends(self, wanted: Wanted) -> Ends:
        return dict(self._net.run(end_offsets, self._fetcher, wanted, self.ask_ms))

    def commit_topics(self, commits: Mapping[str, tuple[Mapping[int, int], str]], *, wait: bool) -> None:
        named = {
            (tp := TopicPartition(topic, number)): OffsetAndMetadata(
                offset, note, client_patches.leader_epoch(self, tp)
            )
            for topic, (offsets, note) in commits.items()
            for number, offset in offsets.items()
        }
        if wait:
            self.commit(named, timeout_ms=self.ask_ms // 2)
        else:
            self.commit_async(named)

    def ask_for(self, records: int) -> None:
        """From now on, fetch only about so many records of each partition."""
        self._records, self._least_bytes = min(records, PARTITION_RECORDS), SAMPLE_BYTES
        self._size_partitions()

    def _go_back(self, fetched: Mapping[Any, list[FetchedPartition]], reached: Mapping[Key, int]) -> None:
        """Fetch again what was not unpacked."""
        self._left_some = False
        for tp, parts in fetched.items():
            if (offset := reached.get(tp, parts[0].first)) < parts[-1].next:
                self._left_some = True
                client_patches.seek(self, tp, offset, parts[-1].leader_epoch)

    def _resize(self, last: Unpacked) -> None:
        """Ask for as much as is then unpacked at once."""
        unpacked = min(ALL_BYTES // max(client_patches.leaders(self), 1), MAX_UNPACKED)
        most = max(unpacked * last.fetched_bytes // max(last.unpacked_bytes, last.fetched_bytes), LEAST_BYTES)
        self._fetcher.config["fetch_max_bytes"] = most
        self._record_bytes = last.fetched_bytes / max(len(last.group.whole.values), 1)
        self._size_partitions()

    def _size_partitions(self) -> None:
        settings, size = self._fetcher.config, max(int(self._records * self._record_bytes), self._least_bytes)
        settings["max_partition_fetch_bytes"] = min(size, settings["fetch_max_bytes"])

    def _arrived(self, tp: TopicPartition, reached: int) -> None:
        if self._gather_ms:  # `poll` asks for more before it returns
            self._busy_until = time.monotonic() + QUIET_MS / 1000
            if reached < (self.highwater(tp) or 0):
                self._behind_until = self._busy_until
            self._pace()

    def _pace(self) -> None:
        """A backlog may be one partition's alone, and is not kept waiting for the others to fill a fetch."""
        settings, now = self._fetcher.config, time.monotonic()
        if self._left_some:  # a fetch from past what was left is useless, and must not hold up the next
            wait_ms, enough = PAUSED_MS, 1
        elif self._gather_ms and now < self._busy_until:
            full = "max_partition_fetch_bytes" if now < self._behind_until else "fetch_max_bytes"
            wait_ms, enough = self._gather_ms, settings[full] // 2
        else:
            wait_ms, enough = PAUSED_MS if self._any_paused() else self._idle_ms, 1
        settings.update(fetch_max_wait_ms=wait_ms, fetch_min_bytes=enough)

    def _any_paused(self) -> bool:
        return any(state.paused for state in list(self._subscription.assignment.values()))


class _Columns(Fetcher.PartitionRecords):  # type: ignore[misc]
    def __init__(
        self,
        arrived: Callable[[TopicPartition, int], None],
        broken: dict[str, Exception],
        offset: int,
        tp: TopicPartition,
        records: Any,
        **options: Any,
    ) -> None:
        super().__init__(offset, tp, records, **options)
        self._arrived, self._broken, self._records = arrived, broken, records

    def take(self, n: int | None = None) -> list[FetchedPartition]:
        self.bytes_read = self._records.size_in_bytes()  # sends the partition to the back of the queue
        self.drain()
        if not self._records.has_next():
            return []
        aborted = [(txn.producer_id, txn.first_offset) for txn in self.aborted_transactions]
        topic, partition = self.topic_partition
        try:
            part = FetchedPartition(
                memoryview(self._records._buffer), topic, partition, self.fetch_offset, aborted
            )
        except Failure as failure:
            self._broken[topic] = failure
            return []
        self.next_fetch_offset, self.leader_epoch = part.next, part.leader_epoch
        self._arrived(self.topic_partition, part.next)
        return [part]

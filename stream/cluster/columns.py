"""A consumer whose fetches arrive as columns.

kafka-python keeps the protocol, the groups and the fetching. Only its last step, which makes an object
for each record, is replaced. A test holds the result equal to the public `poll()`.

A fetch costs as much as several thousand short events, so fetches are made large: in a backlog by their
size, and on a live topic by letting records gather.
"""

import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from kafka import KafkaConsumer, TopicPartition
from kafka.consumer.fetcher import Fetcher

from stream.basics.messages import MessageGroup
from stream.cluster import client_patches
from stream.cluster.batches import ALL_BYTES, ALL_RECORDS, MAX_UNPACKED, FetchedPartition, Unpacked, Unpacker
from stream.cluster.frames import leave_records_in_place

FIRST_BYTES = 4 << 20  # of a fetch, before it is known how well its records are compressed
LEAST_BYTES = 1 << 20  # of any fetch, and of one partition in it
SAMPLE_BYTES = 64 << 10  # the least of one partition, for a reader that wants only a few records
PARTITION_RECORDS = 40_000  # worth asking for at once
QUIET_MS = 1000  # after so long without a record, the next one is not kept waiting
PAUSED_MS = 20  # a resumed partition waits for the others' fetch to return, so that must be soon


class ColumnConsumer(KafkaConsumer):  # type: ignore[misc]
    """Read it with `groups`, not with `poll`."""

    def __init__(self, *, holders: int | None = None, **settings: Any) -> None:
        """Of one topic. With `holders`, its partitions times its monitors, it sizes fetches by records."""
        sizes = {"fetch_max_bytes": FIRST_BYTES, "max_partition_fetch_bytes": LEAST_BYTES}
        super().__init__(**sizes | settings)
        self._records = min(PARTITION_RECORDS, ALL_RECORDS // holders) if holders else 0  # to ask each for
        self._record_bytes, self._least_bytes = 0.0, LEAST_BYTES
        self._gather_ms, self._idle_ms = 0, QUIET_MS
        self._busy_until = self._behind_until = 0.0
        self._unpacker, self._left_some = Unpacker(), False
        self._fetcher.PartitionRecords = partial(_Columns, self._arrived)
        leave_records_in_place()

    def groups(self, *, timeout_ms: int, gather_ms: int = 0, idle_ms: int = QUIET_MS) -> list[MessageGroup]:
        """What has arrived. More is asked for at once, so that the broker works while the caller does."""
        self._gather_ms, self._idle_ms = gather_ms, idle_ms
        self._pace()
        if not (fetched := self.poll(timeout_ms)):
            return []
        self._fetcher.send_fetches()
        unpacked = list(self._unpacker.unpack(parts[0] for parts in fetched.values()))
        self._go_back(fetched, {m.partition: m.next for each in unpacked for m in each.group.partitions})
        self._resize(unpacked[-1])
        return [each.group for each in unpacked]

    def ask_for(self, records: int) -> None:
        """From now on, fetch only about so many records of each partition."""
        self._records, self._least_bytes = min(records, PARTITION_RECORDS), SAMPLE_BYTES
        self._size_partitions()

    def _go_back(self, fetched: Mapping[Any, list[FetchedPartition]], reached: Mapping[int, int]) -> None:
        """Fetch again what was not unpacked."""
        self._left_some = False
        for tp, parts in fetched.items():
            if (offset := reached.get(tp.partition, parts[0].first)) < parts[-1].next:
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
            wait_ms, enough = PAUSED_MS if self.paused() else self._idle_ms, 1
        settings.update(fetch_max_wait_ms=wait_ms, fetch_min_bytes=enough)


class _Columns(Fetcher.PartitionRecords):  # type: ignore[misc]
    def __init__(
        self,
        arrived: Callable[[TopicPartition, int], None],
        offset: int,
        tp: TopicPartition,
        records: Any,
        **options: Any,
    ) -> None:
        super().__init__(offset, tp, records, **options)
        self._arrived, self._records = arrived, records

    def take(self, n: int | None = None) -> list[FetchedPartition]:
        self.bytes_read = self._records.size_in_bytes()  # sends the partition to the back of the queue
        self.drain()
        if not self._records.has_next():
            return []
        aborted = [(txn.producer_id, txn.first_offset) for txn in self.aborted_transactions]
        part = FetchedPartition(
            memoryview(self._records._buffer), self.topic_partition.partition, self.fetch_offset, aborted
        )
        self.next_fetch_offset, self.leader_epoch = part.next, part.leader_epoch
        self._arrived(self.topic_partition, part.next)
        return [part]

"""A consumer whose fetches arrive as columns.

kafka-python keeps the protocol, the groups and the fetching. Only its last step, which makes an object
for each record, is replaced. A test holds the result equal to the public `poll()`.
"""

from collections.abc import Collection
from functools import partial
from typing import Any

from kafka import KafkaConsumer, TopicPartition
from kafka.consumer.fetcher import Fetcher

from stream.cluster import clients
from stream.cluster.batches import MAX_UNPACKED, Unpacked, unpack
from stream.cluster.frames import leave_records_in_place
from stream.config.kafka import KafkaConfig
from stream.messages import Messages
from stream.turns import turn

FETCH_BYTES, LEAST_LANE_BYTES = 16 << 20, 1 << 20  # for all partitions together, and for one
LANE_RECORDS, ALL_RECORDS = 40_000, 800_000  # worth asking for at once, of one lane and of all


class _Columns(Fetcher.PartitionRecords):  # type: ignore[misc]
    def __init__(
        self, settings: dict[str, Any], lanes: int | None, offset: int, tp: TopicPartition, records: Any,
        **options: Any,
    ) -> None:  # fmt: skip
        super().__init__(offset, tp, records, **options)
        self._settings, self._lanes, self._records = settings, lanes, records

    def take(self, n: int | None = None) -> list[Messages]:
        self.bytes_read = self._records.size_in_bytes()  # sends the partition to the back of the queue
        self.drain()
        if not self._records.has_next():
            return []
        with turn():
            unpacked = unpack(
                memoryview(self._records._buffer),
                partition=self.topic_partition.partition,
                first=self.fetch_offset,
                aborted=[(txn.producer_id, txn.first_offset) for txn in self.aborted_transactions],
            )
        self.next_fetch_offset, self.leader_epoch = unpacked.messages.next, unpacked.leader_epoch
        if self._lanes:
            self._settings["max_partition_fetch_bytes"] = _lane_bytes(unpacked, self._lanes)
        return [unpacked.messages]


def _lane_bytes(last: Unpacked, lanes: int) -> int:
    """As much as is then unpacked at once. Each piece costs as much as a thousand short events."""
    records = min(LANE_RECORDS, ALL_RECORDS // lanes)
    times = min(records / max(len(last.messages.values), 1), MAX_UNPACKED / max(last.unpacked_bytes, 1))
    return min(max(int(times * last.fetched_bytes), LEAST_LANE_BYTES), FETCH_BYTES)


def column_consumer(kafka: KafkaConfig, *, lanes: int | None = None, **overrides: Any) -> KafkaConsumer:
    """A consumer of one topic, to be read with `fetch`. Given its `lanes`, it fits fetches to its records."""
    consumer = clients.consumer(
        kafka, fetch_max_bytes=FETCH_BYTES, max_partition_fetch_bytes=LEAST_LANE_BYTES, **overrides
    )
    consumer._fetcher.PartitionRecords = partial(_Columns, consumer._fetcher.config, lanes)
    leave_records_in_place()
    return consumer


def fetch(consumer: KafkaConsumer, *, timeout_ms: int) -> list[Messages]:
    """What has arrived, and then ask for more, so that the broker works while the caller does."""
    fetched = [messages for run in consumer.poll(timeout_ms).values() for messages in run]
    if fetched:
        _pace(consumer, busy=True)
        consumer._fetcher.send_fetches()
    _pace(consumer, busy=False)
    return fetched


def _pace(consumer: KafkaConsumer, *, busy: bool) -> None:
    """On a busy topic, let records gather for a moment: a fetch costs as much as a thousand events.

    A resumed partition waits for the others' fetch to return, so that wait is short while any is paused.
    """
    wait_ms = 20 if consumer.paused() else 100 if busy else 1000
    consumer._fetcher.config.update(fetch_max_wait_ms=wait_ms, fetch_min_bytes=256 << 10 if busy else 1)


def read_only(consumer: KafkaConsumer, partitions: Collection[int]) -> None:
    """Pause every assigned partition but these."""
    assigned = consumer.assignment()
    consumer.pause(*(tp for tp in assigned if tp.partition not in partitions))
    consumer.resume(*(tp for tp in assigned if tp.partition in partitions))
    _pace(consumer, busy=False)

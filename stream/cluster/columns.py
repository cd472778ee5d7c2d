"""A consumer whose fetches arrive as columns.

kafka-python keeps the protocol, the groups and the fetching. Only its last step, which makes an object
for each record, is replaced. A test holds the result equal to the public `poll()`.
"""

from collections.abc import Collection
from typing import Any

from kafka import KafkaConsumer, TopicPartition
from kafka.consumer.fetcher import Fetcher

from stream.cluster import clients
from stream.cluster.batches import unpack
from stream.config.kafka import KafkaConfig
from stream.messages import Messages

FETCH_BYTES, LANE_BYTES = 16 << 20, 4 << 20  # for all partitions together, and at most for one


class _Columns(Fetcher.PartitionRecords):  # type: ignore[misc]
    def __init__(self, fetch_offset: int, tp: TopicPartition, records: Any, **options: Any) -> None:
        super().__init__(fetch_offset, tp, records, **options)
        self._records = records

    def take(self, n: int | None = None) -> list[Messages]:
        self.bytes_read = self._records.size_in_bytes()  # sends the partition to the back of the queue
        self.drain()
        if not self._records.has_next():
            return []
        messages, self.leader_epoch = unpack(
            bytes(self._records._buffer),
            partition=self.topic_partition.partition,
            first=self.fetch_offset,
            aborted=[(txn.producer_id, txn.first_offset) for txn in self.aborted_transactions],
        )
        self.next_fetch_offset = messages.next
        return [messages]


def column_consumer(kafka: KafkaConfig, *, lanes: int = 64, **overrides: Any) -> KafkaConsumer:
    """A consumer of one topic, to be read with `fetch`. Few lanes get larger fetches, which cost less."""
    lane_bytes = min(max(2 * FETCH_BYTES // lanes, 1 << 20), LANE_BYTES)
    consumer = clients.consumer(
        kafka, fetch_max_bytes=FETCH_BYTES, max_partition_fetch_bytes=lane_bytes, **overrides
    )
    consumer._fetcher.PartitionRecords = _Columns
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

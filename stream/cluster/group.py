"""A receiver's consumer group: it picks the one forwarder that delivers, and keeps how far that one has come.

The member that holds partition 0 delivers from every partition. With the partitions shared out, an incident
that began before the topic grew could end on another member, and stay open on this one.
"""

from collections.abc import Iterable, Mapping

from kafka import OffsetAndMetadata, TopicPartition
from kafka.structs import MemberState

from stream.cluster import client_patches, clients
from stream.cluster.failures import explained
from stream.config.kafka import KafkaConfig

TIMEOUT_MS = 5000


class Group:
    def __init__(self, kafka: KafkaConfig, topic: str, group_id: str) -> None:
        self._topic = topic
        self._consumer = clients.consumer(kafka, group_id=group_id, auto_offset_reset="latest")
        self._consumer.subscribe([topic])

    def close(self) -> None:
        self._consumer.close(timeout_ms=2000)

    def term(self) -> object | None:
        """Keep up the membership. The result changes with each rebalance, and is None during one."""
        with explained(self._consumer):
            self._consumer.poll(timeout_ms=0 if self._consumer.assignment() else 200)
            self._consumer.pause(*self._consumer.assignment())
        member = self._consumer.group_metadata()
        if member.state != MemberState.STABLE:
            return None
        return member.generation_id, client_patches.incarnation(self._consumer, self._topic)

    @property
    def leads(self) -> bool:
        return TopicPartition(self._topic, 0) in self._consumer.assignment()

    def committed(self, partitions: Iterable[int]) -> tuple[dict[int, int], str]:
        """The offsets that there are, and the note that came with them."""
        with explained(self._consumer):
            found = {
                number: self._consumer.committed(TopicPartition(self._topic, number), True, TIMEOUT_MS)
                for number in partitions
            }
        offsets = {number: commit.offset for number, commit in found.items() if commit}
        return offsets, found[0].metadata if found[0] else ""

    def commit(self, offsets: Mapping[int, int], note: str = "") -> None:
        commits = {TopicPartition(self._topic, n): OffsetAndMetadata(at, note) for n, at in offsets.items()}
        with explained(self._consumer):
            self._consumer.commit(commits, timeout_ms=TIMEOUT_MS)

"""A consumer of one topic, whose partitions are numbers and whose errors name their cause."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from kafka import ConsumerRebalanceListener, OffsetAndMetadata, TopicPartition
from kafka.structs import MemberState

from stream.basics.errors import Unavailable
from stream.basics.messages import MessageGroup, Messages
from stream.cluster import client_patches, clients
from stream.cluster.columns import ColumnConsumer
from stream.cluster.failures import explained
from stream.config.kafka import KafkaConfig


class Commit(NamedTuple):
    offset: int
    note: str
    epoch: int  # of the leader that wrote the records before it, or -1


class Consumer(clients.Closing):
    """It commits nothing by itself. With a `group` it is given its partitions, and needs its own thread.

    `holders` sizes fetches by records: see `ColumnConsumer`. Unless `committed`, it sees open transactions.
    """

    def __init__(
        self, kafka: KafkaConfig, topic: str, *, group: str | None = None, holders: int | None = None,
        committed: bool = True,
    ) -> None:  # fmt: skip
        self.topic = topic
        self._ask_ms, self._commit_ms = kafka.request_timeout * 2 // 3, kafka.request_timeout // 3
        self._client: ColumnConsumer = clients.consumer(
            kafka,
            ColumnConsumer,
            group_id=group,
            holders=holders,
            isolation_level=clients.isolation(committed),
        )
        self._listener = _RebalanceListener()
        if group:
            self._client.subscribe([topic], listener=self._listener)

    def close(self) -> None:
        self._client.close(timeout_ms=1000)

    def fetch(self, *, timeout_ms: int, idle_ms: int = 1000) -> list[Messages]:
        """The broker holds a fetch for `idle_ms` if it has no records, and other requests wait behind it."""
        with explained(self._client):
            groups = self._client.groups(timeout_ms=timeout_ms, idle_ms=idle_ms)
        return [messages for group in groups for messages in group.partitions]

    def groups(self, *, timeout_ms: int, gather_ms: int = 0) -> list[MessageGroup]:
        """Like `fetch`, with short partitions together. On a busy topic, records gather for `gather_ms`."""
        with explained(self._client):
            return self._client.groups(timeout_ms=timeout_ms, gather_ms=gather_ms)

    def ask_for(self, records: int) -> None:
        """From now on, fetch only about so many records of each partition."""
        self._client.ask_for(records)

    @property
    def assignment(self) -> set[int]:
        return {partition.partition for partition in self._client.assignment()}

    def assign(self, offsets: Mapping[int, int]) -> None:
        self._client.assign(self._named(offsets))
        for partition, offset in offsets.items():
            self.seek(partition, offset)

    def seek(self, partition: int, offset: int | None, epoch: int = -1) -> None:
        """None is the beginning. With a commit's `epoch`, it goes back to where a truncated log diverges."""
        if offset is None:
            self._client.seek_to_beginning(TopicPartition(self.topic, partition))
        else:
            client_patches.seek(self._client, TopicPartition(self.topic, partition), offset, epoch)

    def read_only(self, partitions: Collection[int]) -> None:
        """Pause every assigned partition but these."""
        paused, wanted = self._client.paused(), set(partitions)
        self._client.pause(*(tp for tp in self._client.assignment() - paused if tp.partition not in wanted))
        self._client.resume(*(tp for tp in paused if tp.partition in wanted))

    def position(self, partition: int) -> int:
        with explained(self._client):
            position = self._client.position(TopicPartition(self.topic, partition), timeout_ms=self._ask_ms)
        if position is None:
            raise Unavailable(f"partition {partition} of {self.topic} has no leader")
        return int(position)

    def high_watermark(self, partition: int) -> int:
        """As of the last fetch; 0 before the first."""
        return self._client.highwater(TopicPartition(self.topic, partition)) or 0

    def partition_count(self) -> int:
        with explained(self._client):
            return len(self._client.partitions_for_topic(self.topic))

    def incarnation(self) -> tuple[str, int]:
        """The topic's id and partition count, as last heard. A topic that is made again has a new id."""
        return client_patches.incarnation(self._client, self.topic)

    def beginnings(self, partitions: Iterable[int]) -> dict[int, int]:
        with explained(self._client):
            found = self._client.beginning_offsets(self._named(partitions), self._ask_ms)
        return {partition.partition: offset for partition, offset in found.items()}

    def ends(self, partitions: Iterable[int]) -> dict[int, int]:
        with explained(self._client):
            try:
                found = self._client.end_offsets(self._named(partitions), self._ask_ms)
            except KeyError:  # how the client says that a partition has gone
                raise Unavailable(f"topic {self.topic} was deleted") from None
        return {partition.partition: offset for partition, offset in found.items()}

    def offsets_at(self, partitions: Iterable[int], time_ms: int) -> dict[int, int]:
        """The first offset of each partition with a timestamp that late, where there is one."""
        with explained(self._client):
            found = self._client.offsets_for_times(dict.fromkeys(self._named(partitions), max(time_ms, 0)))
        return {partition.partition: record.offset for partition, record in found.items() if record}

    def rebalanced(self) -> bool:
        """True once after each new assignment."""
        if happened := self._listener.happened:
            self._listener.happened = False
        return happened

    def generation(self) -> int | None:
        """The group's count of rebalances, or None during one."""
        member = self._client.group_metadata()
        return member.generation_id if member.state == MemberState.STABLE else None

    def committed(self, partition: int) -> Commit | None:
        with explained(self._client):
            found = self._client.committed(TopicPartition(self.topic, partition), True, self._ask_ms)
        return Commit(found.offset, found.metadata, found.leader_epoch) if found else None

    def commit(self, offsets: Mapping[int, int], note: str = "", *, wait: bool = True) -> None:
        commits = {
            tp: OffsetAndMetadata(offsets[tp.partition], note, client_patches.leader_epoch(self._client, tp))
            for tp in self._named(offsets)
        }
        with explained(self._client):
            if wait:
                self._client.commit(commits, timeout_ms=self._commit_ms)
            else:
                self._client.commit_async(commits)

    def _named(self, partitions: Iterable[int]) -> list[TopicPartition]:
        return [TopicPartition(self.topic, partition) for partition in partitions]


class _RebalanceListener(ConsumerRebalanceListener):  # type: ignore[misc]
    """Listeners run on the client's own thread, where it cannot be called; so this only takes note."""

    happened = False

    def on_partitions_revoked(self, revoked: object) -> None:
        pass

    def on_partitions_assigned(self, assigned: object) -> None:
        self.happened = True

"""One topic of a consumer, with partitions as numbers. No method looks at the other topics' partitions."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from kafka import TopicPartition

from stream.basics.errors import Unavailable
from stream.cluster import client_patches
from stream.cluster.columns import ColumnConsumer
from stream.cluster.failures import explained


class Commit(NamedTuple):
    offset: int
    note: str
    epoch: int  # of the leader that wrote the records before it, or -1


class TopicView:
    def __init__(self, client: ColumnConsumer, topic: str) -> None:
        self._client, self.topic = client, topic

    @property
    def assignment(self) -> set[int]:
        return set(self._client.assigned().get(self.topic, ()))

    def assign(self, offsets: Mapping[int, int]) -> None:
        """Read these partitions, from these offsets, in place of this topic's present ones."""
        others = [tp for tp in self._client.assignment() if tp.topic != self.topic]
        self._client.assign([*others, *self._named(offsets)])
        self._client.broken.pop(self.topic, None)
        for partition, offset in offsets.items():
            self.seek(partition, offset)

    def seek(self, partition: int, offset: int | None, epoch: int = -1) -> None:
        """None is the beginning. With a commit's `epoch`, it goes back to where a truncated log diverges."""
        client_patches.seek(self._client, TopicPartition(self.topic, partition), offset, epoch)

    def read_only(self, partitions: Collection[int]) -> None:
        """Pause every assigned partition but these."""
        wanted = set(partitions)
        for number, state in self._client.assigned().get(self.topic, {}).items():
            state.paused = number not in wanted

    def position(self, partition: int) -> int:
        with explained(self._client):
            position = self._client.position(TopicPartition(self.topic, partition), self._client.ask_ms)
        if position is None:
            raise Unavailable(f"partition {partition} of {self.topic} has no leader")
        return int(position)

    def high_watermark(self, partition: int) -> int:
        """As of the last fetch; 0 before the first."""
        state = self._client.assigned().get(self.topic, {}).get(partition)
        return (state and state.highwater) or 0

    def partition_count(self) -> int:
        """0 for a topic that does not exist."""
        with explained(self._client):
            return len(self._client.partitions_for_topic(self.topic))

    def incarnation(self) -> tuple[str, int]:
        """The topic's id and partition count, as last heard. A topic that is made again has a new id."""
        return client_patches.incarnation(self._client, self.topic)

    def beginnings(self, partitions: Iterable[int]) -> dict[int, int]:
        with explained(self._client):
            found = self._client.beginning_offsets(self._named(partitions), self._client.ask_ms)
        return {partition.partition: offset for partition, offset in found.items()}

    def ends(self, partitions: Iterable[int]) -> dict[int, int]:
        with explained(self._client):
            try:
                found = self._client.end_offsets(self._named(partitions), self._client.ask_ms)
            except KeyError:  # how the client says that a partition has gone
                raise Unavailable(f"topic {self.topic} was deleted") from None
        return {partition.partition: offset for partition, offset in found.items()}

    def offsets_at(self, partitions: Iterable[int], time_ms: int) -> dict[int, int]:
        """The first offset of each partition with a timestamp that late, where there is one."""
        with explained(self._client):
            found = self._client.offsets_for_times(dict.fromkeys(self._named(partitions), max(time_ms, 0)))
        return {partition.partition: record.offset for partition, record in found.items() if record}

    def committed(self, partition: int) -> Commit | None:
        with explained(self._client):
            found = self._client.committed(TopicPartition(self.topic, partition), True, self._client.ask_ms)
        return Commit(*found) if found else None

    def commit(self, offsets: Mapping[int, int], note: str = "", *, wait: bool = True) -> None:
        with explained(self._client):
            self._client.commit_topics({self.topic: (offsets, note)}, wait=wait)

    def _named(self, partitions: Iterable[int]) -> list[TopicPartition]:
        return [TopicPartition(self.topic, partition) for partition in partitions]

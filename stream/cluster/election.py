"""Picks one leader among processes: the member of a consumer group that is given a topic's partition 0."""

from typing import Literal

from stream.cluster.clients import Closing
from stream.cluster.consumer import Consumer
from stream.config.kafka import KafkaConfig

Role = Literal["leader", "standby", "joining"]


class Election(Closing):
    def __init__(self, kafka: KafkaConfig, topic: str, group: str) -> None:
        self.member = Consumer(kafka, topic, group=group)  # reads nothing, but can commit the group's offsets
        self.member.partition_count()  # or the first join may hand out no partition, and elect nobody

    def close(self) -> None:
        self.member.close()

    @property
    def term(self) -> object | None:
        """Changes with each rebalance, and when the topic grows or is made anew. None during a rebalance."""
        generation = self.member.generation()
        return None if generation is None else (generation, self.member.incarnation())

    def poll(self) -> Role:
        """Keep up the membership. A leader stays one through a rebalance, until its partition is taken."""
        self.member.fetch(timeout_ms=200 if self.member.generation() is None else 0)
        self.member.read_only(())
        if 0 in self.member.assignment:
            return "leader"
        _, partitions = self.member.incarnation()
        return "standby" if partitions and self.member.generation() is not None else "joining"

"""What must be in place before a source is scored: its topics, and a new deployment's start offsets."""

from dataclasses import dataclass

from kafka import KafkaAdminClient, OffsetAndMetadata, TopicPartition, errors
from kafka.protocol.consumer import OffsetSpec

from stream.cluster import clients
from stream.cluster.failures import Unavailable, explained
from stream.cluster.topics import describe, ensure, ensure_scores_topic, output_topics, partition_count
from stream.config.deployment import Config, Source


@dataclass(frozen=True)
class Layout:
    topic_id: str
    partitions: int
    score_partitions: int


class Preparation:
    def __init__(self, config: Config, source: Source) -> None:
        self._config, self._source = config, source
        self._from_end = config.kafka.start == "latest"

    def prepare(self) -> Layout:
        source = self._source
        with clients.admin(self._config.kafka) as admin, explained(admin):
            if not (partitions := partition_count(admin, source.topic, needs={"READ"})):
                self._from_end = False  # all that it will ever hold is new
                raise Unavailable(f"topic {source.topic} does not exist")
            for topic in output_topics(self._config):
                ensure(admin, topic)
            topic_id = str(describe(admin, source.topic).get("topic_id") or "")
            layout = Layout(topic_id, partitions, ensure_scores_topic(admin, source, partitions=partitions))
            if self._from_end and self._is_new(admin, layout):
                self._start_at_end(admin, layout)
            return layout

    def _start_at_end(self, admin: KafkaAdminClient, layout: Layout) -> None:
        ends = _ends(admin, self._source.topic, layout.partitions)
        offsets = {partition: OffsetAndMetadata(end, layout.topic_id, -1) for partition, end in ends.items()}
        for error in admin.alter_group_offsets(self._source.scorers_group, offsets).values():
            if error not in (
                errors.NoError,
                errors.UnknownMemberIdError,
            ):  # the latter: another worker was first
                raise error(self._source.scorers_group)

    def _is_new(self, admin: KafkaAdminClient, layout: Layout) -> bool:
        """Offsets vanish when they expire or their topic is deleted, but blocks show an earlier start."""
        group = self._source.scorers_group
        if any(_ends(admin, self._source.scores_topic, layout.score_partitions).values()):
            return False
        return not admin.list_group_offsets(group)[group]


def _ends(admin: KafkaAdminClient, topic: str, count: int) -> dict[TopicPartition, int]:
    specs = {TopicPartition(topic, partition): OffsetSpec.LATEST for partition in range(count)}
    return {tp: found.offset for tp, found in admin.list_partition_offsets(specs, "read_committed").items()}

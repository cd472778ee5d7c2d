"""What must be in place before a source is scored: its topics, and a new deployment's start offsets."""

from dataclasses import dataclass

from stream.basics.errors import Unavailable
from stream.cluster.admin import Admin
from stream.cluster.topics import output_topics
from stream.config.deployment import Config, Source


@dataclass(frozen=True)
class PreparedTopics:
    topic_id: str  # the source's
    partitions: int
    score_partitions: int


class Preparation:
    def __init__(self, config: Config, source: Source) -> None:
        self._config, self._source = config, source
        self._from_end = config.kafka.start == "latest"

    def prepare(self) -> PreparedTopics:
        source = self._source
        with Admin(self._config.kafka) as admin:
            if not (partitions := admin.partition_count(source.topic, needs={"READ"})):
                self._from_end = False  # all that it will ever hold is new
                raise Unavailable(f"topic {source.topic} does not exist")
            admin.ensure(*output_topics(self._config))
            topic_id = admin.topic_id(source.topic)
            score_partitions = admin.ensure_scores_topic(source, partitions=partitions)
            if self._from_end and self._is_new(admin):
                admin.set_offsets(source.scorers_group, source.topic, admin.ends(source.topic), topic_id)
            return PreparedTopics(topic_id, partitions, score_partitions)

    def _is_new(self, admin: Admin) -> bool:
        """Offsets vanish when they expire or their topic is deleted, but blocks show an earlier start."""
        has_blocks = any(admin.ends(self._source.scores_topic).values())
        return not has_blocks and not admin.has_offsets(self._source.scorers_group)

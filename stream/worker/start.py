"""What must be in place before sources are scored: their topics, and a new deployment's start offsets."""

from collections.abc import Collection
from dataclasses import dataclass

from stream.basics.errors import Failure, Unavailable
from stream.cluster.admin import Admin, TopicInfo
from stream.cluster.topics import output_topics
from stream.config.deployment import Config, Source


@dataclass(frozen=True)
class PreparedTopics:
    topic_id: str  # the source's
    partitions: int
    score_partitions: int


class Preparation:
    def __init__(self, config: Config, sources: list[Source]) -> None:
        self._config, self._sources = config, {source.topic: source for source in sources}
        self._from_end = set(self._sources) if config.kafka.start == "latest" else set()

    def prepare(self, admin: Admin) -> tuple[dict[str, PreparedTopics], dict[str, Failure]]:
        """By topic, those that can be scored, and why the others cannot. Raises if none can."""
        prepared, failures = self._prepare(admin, self._sources)
        if not prepared:
            raise next(iter(failures.values()))
        admin.ensure(*output_topics(self._config))
        return prepared, failures

    def ready_among(self, admin: Admin, topics: Collection[str]) -> list[str]:
        return list(self._prepare(admin, topics)[0])

    def _prepare(
        self, admin: Admin, topics: Collection[str]
    ) -> tuple[dict[str, PreparedTopics], dict[str, Failure]]:
        found, prepared, failures = dict[str, TopicInfo](), {}, dict[str, Failure]()
        for topic, info in admin.describe(topics, needs={"READ"}).items():
            if isinstance(info, Failure):
                failures[topic] = info
            elif info.partitions:
                found[topic] = info
            else:
                self._from_end.discard(topic)  # all that it will ever hold is new
                failures[topic] = Unavailable(f"topic {topic} does not exist")
        counts = admin.ensure_scores_topics(
            [(self._sources[t], info.partitions) for t, info in found.items()]
        )
        for topic, info in found.items():
            source = self._sources[topic]
            if isinstance(count := counts[source.scores_topic], Failure):
                failures[topic] = count
                continue
            if topic in self._from_end and _is_new(admin, source):
                admin.set_offsets(source.scorers_group, topic, admin.ends(topic), info.id)
            self._from_end.discard(topic)
            prepared[topic] = PreparedTopics(info.id, info.partitions, count)
        return prepared, failures


def _is_new(admin: Admin, source: Source) -> bool:
    """Offsets vanish when they expire or their topic is deleted, but blocks show an earlier start."""
    return not any(admin.ends(source.scores_topic).values()) and not admin.has_offsets(source.scorers_group)

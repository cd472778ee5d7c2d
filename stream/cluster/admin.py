"""Topics and group offsets: asked about, created and set."""

from collections.abc import Collection, Iterable, Mapping, Set
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal, NamedTuple, TypeVar

from kafka import OffsetAndMetadata, TopicPartition, errors
from kafka.admin import ConfigResource
from kafka.protocol.consumer import OffsetSpec

from stream.basics.errors import Failure
from stream.cluster import client_patches, clients
from stream.cluster.failures import SEE_REQUIREMENTS, explained, failure_of
from stream.cluster.topic_view import Commit
from stream.cluster.topics import Topic, scores_topic
from stream.config.deployment import Source
from stream.config.kafka import KafkaConfig

Result = TypeVar("Result")
Coordinated = Literal["group", "transaction"]
DONE = (errors.NoError, errors.TopicAlreadyExistsError, errors.InvalidPartitionsError)  # or by another worker
REFUSED_SETTING = (errors.PolicyViolationError, errors.InvalidConfigurationError, errors.InvalidRequestError)


class TopicInfo(NamedTuple):
    id: str
    partitions: int  # 0 for a topic that does not exist


class Admin(clients.Closing):
    """The methods for many topics take a few requests in all, and give each topic's failure as its result."""

    def __init__(self, kafka: KafkaConfig) -> None:
        self._client = clients.admin(kafka)

    def close(self) -> None:
        self._client.close()

    def describe(
        self, topics: Iterable[str], *, needs: Set[str] = frozenset()
    ) -> dict[str, TopicInfo | Failure]:
        """A topic fails if this client lacks one of the operations in `needs`."""
        return self._describe(dict.fromkeys(topics, needs))

    def partition_count(self, topic: str, *, needs: Set[str] = frozenset()) -> int:
        return _raising(self.describe([topic], needs=needs)[topic]).partitions

    def topic_id(self, topic: str) -> str:
        return _raising(self.describe([topic])[topic]).id

    def ensure(self, *topics: Topic) -> None:
        results = self.ensure_each(topics)
        for topic in topics:
            _raising(results[topic.name])

    def ensure_each(self, topics: Collection[Topic]) -> dict[str, int | Failure]:
        """Create or grow each topic, and give its partition count. An existing one keeps its settings."""
        found = self._describe({topic.name: topic.needs for topic in topics})
        counts = {
            name: each if isinstance(each, Failure) else each.partitions for name, each in found.items()
        }
        short = [t for t in topics if isinstance(count := counts[t.name], int) and count < t.partitions]
        with explained(self._client):
            failures = self._create([t for t in short if not counts[t.name]])
            failures |= self._grow([t for t in short if counts[t.name]])
            changed = {topic.name: topic.partitions for topic in short if topic.name not in failures}
            self._client.wait_for_topics(list(changed), timeout_ms=10_000 + 100 * len(changed))
        for name, now in self.describe(changed).items():  # another worker may have made it larger
            counts[name] = now if isinstance(now, Failure) else max(now.partitions, changed[name])
        return counts | failures

    def ensure_scores_topic(self, source: Source, *, partitions: int) -> int:
        return _raising(self.ensure_scores_topics([(source, partitions)])[source.scores_topic])

    def ensure_scores_topics(self, sources: Collection[tuple[Source, int]]) -> dict[str, int | Failure]:
        """Each source's, with at least so many partitions. They keep blocks as long as it keeps events."""
        retentions = self._settings("topic", [source.topic for source, _ in sources], "retention.ms")
        return self.ensure_each(
            [scores_topic(source, count, retentions.get(source.topic)) for source, count in sources]
        )

    def delete(self, topics: Iterable[str]) -> None:
        with explained(self._client):
            self._client.delete_topics(list(topics), raise_errors=False)

    def ends(self, topic: str, *, committed: bool = True) -> dict[int, int]:
        """Each partition's last stable offset, or its high watermark if not `committed`."""
        specs = {TopicPartition(topic, n): OffsetSpec.LATEST for n in range(self.partition_count(topic))}
        with explained(self._client):
            found = self._client.list_partition_offsets(specs, clients.isolation(committed))
        return {partition.partition: end.offset for partition, end in found.items()}

    def has_offsets(self, group: str) -> bool:
        return bool(self.offsets(group))

    def offsets(self, group: str) -> dict[str, dict[int, Commit]]:
        """All that a group has committed, by topic."""
        commits: dict[str, dict[int, Commit]] = {}
        with explained(self._client):
            for tp, found in self._client.list_group_offsets(group)[group].items():
                commits.setdefault(tp.topic, {})[tp.partition] = Commit(*found)
        return commits

    def has_members(self, group: str) -> bool:
        with explained(self._client):
            return bool(self._client.describe_groups([group])[group]["members"])

    def set_offsets(self, group: str, topic: str, offsets: Mapping[int, int], note: str) -> None:
        """Does nothing if the group has members by now."""
        commits = {TopicPartition(topic, n): OffsetAndMetadata(at, note, -1) for n, at in offsets.items()}
        with explained(self._client):
            for error in self._client.alter_group_offsets(group, commits).values():
                if error not in (errors.NoError, errors.UnknownMemberIdError):
                    raise error(group)

    def has_coordinator(self, kind: Coordinated, name: str) -> bool:
        """For a group or a transactional id."""
        with explained(self._client):
            try:
                client_patches.find_coordinator(self._client, kind, name)
            except errors.CoordinatorNotAvailableError:
                return False
            except errors.AuthorizationError as refusal:  # the client's own does not always say of what
                raise type(refusal)(name) from None
        return True

    @property
    def broker_version(self) -> tuple[int, ...]:
        """As the client infers it from the requests that a broker knows."""
        return client_patches.broker_version(self._client)

    def broker_count(self) -> int:
        return len(self._brokers())

    def broker_setting(self, key: str) -> int | None:
        """As one of the brokers has it. None where the cluster does not tell."""
        return next(iter(self._settings("broker", [str(self._brokers()[0])], key).values()), None)

    def _brokers(self) -> list[int]:
        with explained(self._client):
            return client_patches.broker_ids(self._client)

    def _settings(self, kind: str, names: Iterable[str], key: str) -> dict[str, int]:
        """By name, for those that tell."""
        wanted = [ConfigResource(kind, name, [key]) for name in set(names)]
        with explained(self._client):
            found = self._client.describe_configs(wanted, config_filter="all").get(kind, {})
        return {name: int(value) for name, each in found.items() if (value := each.get(key, {}).get("value"))}

    def _describe(self, needs: Mapping[str, Set[str]]) -> dict[str, TopicInfo | Failure]:
        with explained(self._client):
            return {
                found["name"]: _info(found, needs[found["name"]]) for found in self._metadata(list(needs))
            }

    def _metadata(self, topics: list[str]) -> Any:
        """Any broker can answer, and the first that is asked may just have died."""
        if not topics:
            return []
        for _ in range(2):
            with suppress(errors.KafkaConnectionError):
                return self._client.describe_topics(topics)
        return self._client.describe_topics(topics)

    def _create(self, topics: Collection[Topic]) -> dict[str, Failure]:
        if not topics:
            return {}
        specs = {
            t.name: {
                "num_partitions": t.partitions,
                "configs": {k: str(v) for k, v in (t.settings | t.tuning).items()},
            }
            for t in topics
        }
        results = self._client.create_topics(specs, raise_errors=False)["topics"]
        refused = {each["name"] for each in results if errors.for_code(each["error_code"]) in REFUSED_SETTING}
        untuned = {t.name: replace(t, tuning={}) for t in topics if t.tuning and t.name in refused}
        final = [each for each in results if each["name"] not in untuned]
        return _failures(final, "create") | self._create(untuned.values())

    def _grow(self, topics: Collection[Topic]) -> dict[str, Failure]:
        if not topics:
            return {}
        reply = self._client.create_partitions({t.name: t.partitions for t in topics}, raise_errors=False)
        return _failures(reply.to_dict()["results"], "add partitions to")


def _raising(result: Result | Failure) -> Result:
    if isinstance(result, Failure):
        raise result
    return result


def _info(found: Mapping[str, Any], needs: Set[str]) -> TopicInfo | Failure:
    topic, error = found["name"], errors.for_code(found["error_code"])
    if error is errors.UnknownTopicOrPartitionError:
        return TopicInfo("", 0)
    hidden = error is errors.TopicAuthorizationFailedError
    allowed = set() if hidden else set(found.get("authorized_operations") or needs)
    if missing := " and ".join(need.title() for need in sorted(needs - allowed)):
        return Failure(f"Kafka does not allow this client to {missing} topic {topic}; {SEE_REQUIREMENTS}")
    if error is not errors.NoError:
        return failure_of(error({topic}))
    return TopicInfo(str(found.get("topic_id") or ""), len(found["partitions"]))


def _failures(results: Iterable[Mapping[str, Any]], change: str) -> dict[str, Failure]:
    failures = {}
    for result in results:
        topic, error, message = result["name"], errors.for_code(result["error_code"]), result["error_message"]
        if issubclass(error, errors.RetriableError):
            failures[topic] = failure_of(error(message))
        elif error not in DONE:
            reason = message or error.__name__
            failures[topic] = Failure(
                f"Kafka refused to {change} topic {topic} ({reason}); {SEE_REQUIREMENTS}"
            )
    return failures

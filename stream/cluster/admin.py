"""Topics and group offsets: asked about, created and set."""

from collections.abc import Iterable, Mapping, Set
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal

from kafka import OffsetAndMetadata, TopicPartition, errors
from kafka.admin import ConfigResource
from kafka.protocol.consumer import OffsetSpec

from monitors.strict import duration_ms
from stream.basics.errors import Failure
from stream.cluster import client_patches, clients
from stream.cluster.failures import SEE_REQUIREMENTS, explained
from stream.cluster.topics import WEEK_MS, Topic, scores_topic
from stream.config.deployment import Source
from stream.config.kafka import KafkaConfig

Coordinated = Literal["group", "transaction"]
REFUSED_SETTING = (errors.PolicyViolationError, errors.InvalidConfigurationError, errors.InvalidRequestError)


class Admin(clients.Closing):
    def __init__(self, kafka: KafkaConfig) -> None:
        self._client = clients.admin(kafka)

    def close(self) -> None:
        self._client.close()

    def partition_count(self, topic: str, *, needs: Set[str] = frozenset()) -> int:
        """0 for a topic that does not exist. Fails if this client lacks one of the operations in `needs`."""
        with explained(self._client):
            found = self._describe(topic)
            error = errors.for_code(found["error_code"])
            if error is errors.UnknownTopicOrPartitionError:
                return 0
            hidden = error is errors.TopicAuthorizationFailedError
            allowed = set() if hidden else set(found.get("authorized_operations") or needs)
            if missing := " and ".join(need.title() for need in sorted(needs - allowed)):
                raise Failure(
                    f"Kafka does not allow this client to {missing} topic {topic}; {SEE_REQUIREMENTS}"
                )
            if error is not errors.NoError:
                raise error({topic})
            return len(found["partitions"])

    def topic_id(self, topic: str) -> str:
        with explained(self._client):
            return str(self._describe(topic).get("topic_id") or "")

    def ensure(self, *topics: Topic) -> None:
        """Create or grow each topic. An existing one keeps its settings."""
        for topic in topics:
            if (count := self.partition_count(topic.name, needs=topic.needs)) < topic.partitions:
                with explained(self._client):
                    self._grow(topic) if count else self._create(topic)
                    self._client.wait_for_topics([topic.name])

    def ensure_scores_topic(self, source: Source, *, partitions: int) -> int:
        """It keeps blocks as long as the source keeps events. Returns its partition count."""
        topic = replace(scores_topic(source), partitions=partitions)
        if not self.partition_count(topic.name, needs=topic.needs):
            topic.settings["retention.ms"] = self._retention_ms(source.topic)
        self.ensure(topic)
        return max(partitions, self.partition_count(topic.name))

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
        with explained(self._client):
            return bool(self._client.list_group_offsets(group)[group])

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
        return self._setting("broker", str(self._brokers()[0]), key)

    def _brokers(self) -> list[int]:
        with explained(self._client):
            return client_patches.broker_ids(self._client)

    def _setting(self, kind: str, name: str, key: str) -> int | None:
        with explained(self._client):
            try:
                found = self._client.describe_configs(
                    [ConfigResource(kind, name, [key])], config_filter="all"
                )
                return int(found[kind][name][key]["value"])
            except (errors.AuthorizationError, errors.InvalidRequestError, KeyError, TypeError):
                return None

    def _describe(self, topic: str) -> Any:
        """Any broker can answer, and the first that is asked may just have died."""
        for _ in range(2):
            with suppress(errors.KafkaConnectionError):
                return self._client.describe_topics([topic])[0]
        return self._client.describe_topics([topic])[0]

    def _create(self, topic: Topic) -> None:
        settings = {key: str(value) for key, value in (topic.settings | topic.tuning).items()}
        spec = {"num_partitions": topic.partitions, "configs": settings}
        (result,) = self._client.create_topics({topic.name: spec}, raise_errors=False)["topics"]
        if topic.tuning and errors.for_code(result["error_code"]) in REFUSED_SETTING:
            self._create(replace(topic, tuning={}))
        else:
            _check(result, f"create topic {topic.name}")

    def _grow(self, topic: Topic) -> None:
        reply = self._client.create_partitions({topic.name: topic.partitions}, raise_errors=False)
        _check(reply.to_dict()["results"][0], f"grow topic {topic.name} to {topic.partitions} partitions")

    def _retention_ms(self, topic: str) -> int:
        if (retention_ms := self._setting("topic", topic, "retention.ms")) is None:
            return WEEK_MS
        return retention_ms if retention_ms < 0 else max(retention_ms, duration_ms("1d"))


def _check(result: Mapping[str, Any], change: str) -> None:
    error = errors.for_code(result["error_code"])
    if issubclass(error, errors.RetriableError):
        raise error(result["error_message"])
    if error not in (errors.NoError, errors.TopicAlreadyExistsError, errors.InvalidPartitionsError):  # a race
        reason = result["error_message"] or error.__name__
        raise Failure(f"Kafka refused to {change} ({reason}); {SEE_REQUIREMENTS}")

"""What a deployment needs on its cluster: listed for a ticket, and created where that is allowed."""

from collections.abc import Set
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from kafka import KafkaAdminClient, errors
from kafka.admin import ConfigResource

from monitors.strict import duration_ms
from stream.basics.errors import Failure
from stream.cluster.failures import SEE_REQUIREMENTS
from stream.config.deployment import Config, Source

WEEK_MS = duration_ms("7d")


@dataclass(frozen=True)
class Topic:
    name: str
    settings: dict[str, str | int] = field(default_factory=dict)
    needs: frozenset[str] = frozenset({"READ", "WRITE"})
    partitions: int = 1  # at least


def output_topics(config: Config) -> list[Topic]:
    kept, write = config.alerts.retention, frozenset({"WRITE"})
    hourly = {"segment.ms": duration_ms("1h")}  # so that republished open windows are compacted away
    topics = [
        Topic(config.alerts_topic, {"cleanup.policy": "delete", "retention.ms": kept}),
        Topic(config.windows_topic, {"cleanup.policy": "compact,delete", "retention.ms": kept, **hourly}),
        Topic(config.dead_letters_topic, {"retention.ms": WEEK_MS, "retention.bytes": 1 << 30}, write),
    ]
    return topics + (
        [Topic(config.flagged.topic, {"retention.ms": WEEK_MS}, write)] if config.flagged else []
    )


def scores_topic(source: Source) -> Topic:
    return Topic(source.scores_topic, {"cleanup.policy": "delete"})


def checkpoint_topic(source: Source) -> Topic:
    # Only closed segments are compacted, so they are kept small.
    return Topic(source.checkpoint_topic, {"cleanup.policy": "compact", "segment.bytes": 64 << 20})


def requirements_text(config: Config) -> str:
    """Every topic, setting and ACL that workers and forwarders with this config need."""
    sources = config.sources
    lines = ["Topics (with the cluster's usual replication, and max.message.bytes of 1 MiB or more)"]
    topics = [*output_topics(config), *map(checkpoint_topic, sources)]
    lines += [f"  {topic.name}  partitions=1  {_settings(topic)}" for topic in topics]
    for source in sources:
        topics.append(scores_topic(source))
        lines += [f"  {source.scores_topic}  {_settings(topics[-1])}"]
        lines += [f"      partitions and retention.ms at least those of {source.topic}"]
    acls = [("Read", "Topic", source.topic) for source in sources]
    acls += [(need.title(), "Topic", topic.name) for topic in topics for need in sorted(topic.needs)]
    acls += [
        ("Read", "Group", group) for source in sources for group in (source.scorers_group, source.judge_id)
    ]
    if config.forward:
        acls += [("Read", "Group", group) for group in config.forward.groups(config.name).values()]
    acls += [("Write", "TransactionalId", source.judge_id) for source in sources]
    lines += ["", "ACLs (allow, literal names)", *(f"  {op:5}  {kind:15}  {name}" for op, kind, name in acls)]
    lines += [
        "",
        "A worker creates and grows those topics itself if it also has Create and Alter on them,",
        "and DescribeConfigs on the source topics.",
    ]
    return "\n".join(lines)


def _settings(topic: Topic) -> str:
    return "  ".join(f"{key}={value}" for key, value in topic.settings.items())


def describe(admin: KafkaAdminClient, topic: str) -> Any:
    """Any broker can answer, and the first that is asked may just have died."""
    for _ in range(2):
        with suppress(errors.KafkaConnectionError):
            return admin.describe_topics([topic])[0]
    return admin.describe_topics([topic])[0]


def partition_count(admin: KafkaAdminClient, topic: str, *, needs: Set[str] = frozenset()) -> int:
    """0 for a topic that does not exist. Fails if this client lacks one of the operations in `needs`."""
    found = describe(admin, topic)
    error = errors.for_code(found["error_code"])
    if error is errors.UnknownTopicOrPartitionError:
        return 0
    allowed = (
        set()
        if error is errors.TopicAuthorizationFailedError
        else found.get("authorized_operations") or needs
    )
    if missing := " and ".join(need.title() for need in sorted(needs - set(allowed))):
        raise Failure(f"Kafka does not allow this client to {missing} topic {topic}; {SEE_REQUIREMENTS}")
    if error is not errors.NoError:
        raise error({topic})
    return len(found["partitions"])


def ensure(admin: KafkaAdminClient, topic: Topic) -> int:
    """Create or grow a topic, and return its partition count. An existing topic keeps its settings."""
    count = partition_count(admin, topic.name, needs=topic.needs)
    if count >= topic.partitions:
        return count
    if count:
        (result,) = admin.create_partitions({topic.name: topic.partitions}, raise_errors=False).to_dict()[
            "results"
        ]
    else:
        spec = {"num_partitions": topic.partitions, "configs": {k: str(v) for k, v in topic.settings.items()}}
        (result,) = admin.create_topics({topic.name: spec}, raise_errors=False)["topics"]
    error = errors.for_code(result["error_code"])
    if issubclass(error, errors.RetriableError):
        raise error(result["error_message"])
    if error not in (errors.NoError, errors.TopicAlreadyExistsError, errors.InvalidPartitionsError):  # a race
        change = f"grow to {topic.partitions} partitions" if count else "create"
        reason = result["error_message"] or error.__name__
        raise Failure(f"Kafka refused to {change} topic {topic.name} ({reason}); {SEE_REQUIREMENTS}")
    admin.wait_for_topics([topic.name])
    return max(topic.partitions, partition_count(admin, topic.name))


def ensure_scores_topic(admin: KafkaAdminClient, source: Source, *, partitions: int) -> int:
    """It has a partition for each lane, and keeps blocks as long as the source keeps events."""
    topic = replace(scores_topic(source), partitions=partitions)
    if not partition_count(admin, topic.name, needs=topic.needs):
        topic.settings["retention.ms"] = _retention_ms(admin, source.topic)
    return ensure(admin, topic)


def _retention_ms(admin: KafkaAdminClient, topic: str) -> int:
    try:
        described = admin.describe_configs(
            [ConfigResource("topic", topic, ["retention.ms"])], config_filter="all"
        )
        retention_ms = int(described["topic"][topic]["retention.ms"]["value"])
    except (errors.AuthorizationError, KeyError):
        return WEEK_MS
    return retention_ms if retention_ms < 0 else max(retention_ms, duration_ms("1d"))

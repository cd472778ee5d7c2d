"""What a deployment needs on its cluster: its topics with their settings, and its ACLs."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from monitors.strict import duration_ms
from stream.config.actuals import actuals_sources, waiting_topic
from stream.config.deployment import Config, Source, SourceSet

WEEK_MS = duration_ms("7d")


@dataclass(frozen=True)
class Topic:
    name: str
    settings: dict[str, str | int] = field(default_factory=dict)
    needs: frozenset[str] = frozenset({"READ", "WRITE"})
    partitions: int = 1  # at least
    tuning: dict[str, int] = field(default_factory=dict)  # settings that only save space, and may be refused


def output_topics(config: Config) -> list[Topic]:
    kept, write = config.alerts.retention, frozenset({"WRITE"})
    hourly = {"segment.ms": duration_ms("1h")}  # so that republished open windows are compacted away
    topics = [
        Topic(config.alerts_topic, {"cleanup.policy": "delete", "retention.ms": kept}),
        Topic(
            config.windows_topic, {"cleanup.policy": "compact,delete", "retention.ms": kept}, tuning=hourly
        ),
        Topic(config.dead_letters_topic, {"retention.ms": WEEK_MS, "retention.bytes": 1 << 30}, write),
    ]
    return topics + (
        [Topic(config.flagged.topic, {"retention.ms": WEEK_MS}, write)] if config.flagged else []
    )


def scores_topic(source: Source, partitions: int = 1, source_retention_ms: int | None = None) -> Topic:
    kept_ms = WEEK_MS if source_retention_ms is None else source_retention_ms
    kept_ms = kept_ms if kept_ms < 0 else max(kept_ms, duration_ms("1d"))
    settings: dict[str, str | int] = {"cleanup.policy": "delete", "retention.ms": kept_ms}
    return Topic(source.scores_topic, settings, partitions=partitions)


def checkpoint_topic(source: Source) -> Topic:
    # Only closed segments are compacted, so they are kept small.
    return Topic(source.checkpoint_topic, {"cleanup.policy": "compact"}, tuning={"segment.bytes": 64 << 20})


def waiting_predictions_topic(source: Source) -> Topic:
    return replace(checkpoint_topic(source), name=waiting_topic(source))


def requirements_text(config: Config) -> str:
    """Every topic, setting and ACL that workers and forwarders with this config need."""
    sources = config.sources
    actuals = [each for source in sources for each in actuals_sources(source)]
    lines = ["Topics (with the cluster's usual replication, and max.message.bytes of 1 MiB or more)"]
    topics = [*output_topics(config), *map(checkpoint_topic, sources)]
    topics += [waiting_predictions_topic(source) for source in sources if actuals_sources(source)]
    lines += [f"  {topic.name}  partitions=1  {_settings(topic)}" for topic in topics]
    for source in *sources, *actuals:
        topics.append(scores_topic(source))
        lines += [f"  {source.scores_topic}  cleanup.policy=delete"]
        lines += [f"      partitions and retention.ms at least those of {source.topic}"]
    acls = [("Read", "Topic", topic) for topic in dict.fromkeys(each.topic for each in (*sources, *actuals))]
    acls += [(need.title(), "Topic", topic.name) for topic in topics for need in sorted(topic.needs)]
    acls += _group_acls(config, actuals)
    lines += ["", "ACLs (allow, literal names)", *(f"  {op:5}  {kind:15}  {name}" for op, kind, name in acls)]
    lines += [
        "",
        "A worker creates and grows those topics itself if it also has Create and Alter on them,",
        "and DescribeConfigs on the source topics.",
    ]
    return "\n".join(lines)


def _group_acls(config: Config, actuals: Sequence[Source]) -> list[tuple[str, str, str]]:
    """A source keeps its own names where it shares a set's, since a worker takes over from those."""
    holders: list[Source | SourceSet] = [*config.sources, *config.source_sets]
    groups = [group for each in holders for group in (each.scorers_group, each.judge_id)]
    groups += [each.scorers_group for each in actuals]
    groups += config.forward.groups(config.name).values() if config.forward else []
    ids = dict.fromkeys(each.judge_id for each in holders)
    return [
        *(("Read", "Group", group) for group in dict.fromkeys(groups)),
        *(("Write", "TransactionalId", name) for name in ids),
    ]


def _settings(topic: Topic) -> str:
    return "  ".join(f"{key}={value}" for key, value in topic.settings.items())

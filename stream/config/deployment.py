"""The whole config, and the names that a deployment uses on its cluster."""

from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import Field, StringConstraints, model_validator

from monitors.strict import Duration, Strict, duration_ms
from stream.config.forward import ForwardConfig
from stream.config.kafka import KafkaConfig
from stream.config.monitor import MonitorConfig
from stream.config.registry import RegistryConfig

Topic = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9._-]{1,249}$")]
MOST_SEPARATE_SOURCES = 8  # each with threads and connections of its own; more than that share them


class AlertsConfig(Strict):
    topic: Topic | None = Field(None, description="Where alerts go; otherwise `NAME.alerts`.")
    retention: Duration = Field(
        duration_ms("90d"), description="For the alerts and windows topics, when Driftwire creates them."
    )


class FlaggedConfig(Strict):
    topic: Topic = Field(description="Receives each flagged event's position, id and score.")


@dataclass(frozen=True)
class Source:
    """A source topic, its monitors, and what the deployment keeps on the cluster for it."""

    deployment: str
    topic: str
    monitors: list[MonitorConfig]

    @property
    def scores_topic(self) -> str:
        return f"{self.deployment}.scores.{self.topic}"

    @property
    def checkpoint_topic(self) -> str:
        return f"{self.deployment}.checkpoints.{self.topic}"

    @property
    def scorers_group(self) -> str:
        return f"{self.deployment}.scorers.{self.topic}"

    @property
    def judge_id(self) -> str:
        """The judges' group, and their transactional id."""
        return f"{self.deployment}.judge.{self.topic}"


@dataclass(frozen=True)
class SourceSet:
    """Sources that share a worker's threads and connections, and so their groups and transactional id."""

    name: str
    sources: list[Source]
    scorers_group: str
    judge_id: str

    @classmethod
    def alone(cls, source: Source) -> Self:
        return cls(source.topic, [source], source.scorers_group, source.judge_id)

    @property
    def is_shared(self) -> bool:
        return self.judge_id != self.sources[0].judge_id


def _actuals_agree(source: Source) -> None:
    """The monitors of one source read an actuals topic together, and so by one clock."""
    clocks: dict[str, object] = {}
    for actuals in (monitor.actuals for monitor in source.monitors if monitor.actuals):
        clock = actuals.fields.time and (actuals.fields.time, actuals.format)
        if clocks.setdefault(actuals.topic, clock) != clock:
            raise ValueError(
                f"the monitors of topic {source.topic!r} that take actuals from {actuals.topic!r} must share "
                "one actuals.fields.time, and with it one actuals.format"
            )


class Config(Strict):
    # No dots, so that `NAME.` is a prefix that no other deployment shares.
    name: str = Field(
        "driftwire", pattern=r"^[A-Za-z0-9_-]{1,64}$", description="Prefix of the groups and internal topics."
    )
    kafka: KafkaConfig = Field(KafkaConfig(), description="How to reach the cluster.")
    schema_registry: RegistryConfig | None = Field(None, description="For `format: schema_registry`.")
    alerts: AlertsConfig = Field(AlertsConfig(), description="Where alerts go.")
    flagged: FlaggedConfig | None = Field(None, description="Publishes flagged events, for a review queue.")
    forward: ForwardConfig | None = Field(None, description="Where `driftwire forward` delivers.")
    defaults: dict[str, Any] = Field(
        {}, description="Keys of a monitor, other than `name`, that every monitor inherits."
    )
    monitors: list[MonitorConfig] = Field(min_length=1, description="What to watch.")

    @model_validator(mode="after")
    def _monitors_agree(self) -> Self:
        names = [monitor.name for monitor in self.monitors]
        if repeated := {name for name in names if names.count(name) > 1}:
            raise ValueError(f"monitors need distinct names, and {min(repeated)!r} is used twice")
        formats = [part.format for monitor in self.monitors for part in (monitor, monitor.actuals) if part]
        if not self.schema_registry and "schema_registry" in formats:
            raise ValueError("format schema_registry needs a top-level schema_registry section with its url")
        outputs = [self.alerts_topic, self.windows_topic, self.dead_letters_topic]
        outputs += [self.flagged.topic] if self.flagged else []
        for source in self.sources:
            if len({(monitor.fields.time, monitor.date_order) for monitor in source.monitors}) > 1:
                raise ValueError(
                    f"the monitors of topic {source.topic!r} must share one fields.time and date_order"
                )
            if source.monitors[0].fields.time and len({monitor.format for monitor in source.monitors}) > 1:
                raise ValueError(
                    f"with fields.time, the monitors of topic {source.topic!r} must share one format"
                )
            _actuals_agree(source)
            outputs += [source.topic]
        if repeated := {topic for topic in outputs if outputs.count(topic) > 1}:
            raise ValueError(f"topic {min(repeated)!r} has two uses; give each its own topic")
        return self

    @property
    def alerts_topic(self) -> str:
        return self.alerts.topic or f"{self.name}.alerts"

    @property
    def windows_topic(self) -> str:
        return f"{self.name}.windows"

    @property
    def dead_letters_topic(self) -> str:
        return f"{self.name}.dead-letters"

    @property
    def sources(self) -> list[Source]:
        topics = dict.fromkeys(monitor.topic for monitor in self.monitors)
        return [Source(self.name, t, [m for m in self.monitors if m.topic == t]) for t in topics]

    @property
    def source_sets(self) -> list[SourceSet]:
        """A source with actuals is always alone. An outage of the registry must not hold up other formats."""
        sources, sets, shared = self.sources, [], dict[str, list[Source]]()
        for source in sources:
            if len(sources) <= MOST_SEPARATE_SOURCES or any(monitor.actuals for monitor in source.monitors):
                sets.append(SourceSet.alone(source))
            else:
                has_schemas = any(monitor.format == "schema_registry" for monitor in source.monitors)
                shared.setdefault("registry" if has_schemas else "shared", []).append(source)
        return sets + [
            SourceSet(f"the {kind} topics", each, f"{self.name}.{kind}-scorers", f"{self.name}.{kind}-judge")
            for kind, each in shared.items()
        ]

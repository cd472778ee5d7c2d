"""From a command's arguments to the sources that it reads."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from monitors.scoring.settings import Score
from stream.basics.errors import BadUsage
from stream.config.deployment import Config
from stream.config.monitor import MonitorConfig
from stream.config.registry import RegistryConfig
from stream.sources.files.source import FileSource
from stream.sources.guessing.guess import NO_HINTS, Hints
from stream.sources.source import EventSource
from stream.sources.span import WHOLE, Span


@dataclass(frozen=True)
class Inputs:
    file: str | None  # None for the monitors' own topics
    config: Config | None
    config_path: Path
    hints: Hints = NO_HINTS  # for a file with no config
    score: Score | None = None  # for a file with no config, in place of the one that its rows suggest
    actuals: str | None = None  # a file of them, in place of the monitor's topic of actuals

    def narrowed(self, monitor: str | None) -> Self:
        """With only this monitor in the config."""
        if not (self.config and monitor):
            return self
        if not (chosen := [settings for settings in self.config.monitors if settings.name == monitor]):
            raise BadUsage(f"the config has no monitor {monitor!r}; it has {_names(self.config)}")
        return replace(self, config=self.config.model_copy(update={"monitors": chosen}))

    @property
    def deployment(self) -> str:
        name: str = self.config.name if self.config else Config.model_fields["name"].default
        return name

    @property
    def registry(self) -> RegistryConfig | None:
        return self.config.schema_registry if self.config else None

    def only_monitor(self) -> MonitorConfig | None:
        if self.config and len(self.config.monitors) > 1:
            raise BadUsage(
                f"{self.config_path} has several monitors; choose one with --monitor: {_names(self.config)}"
            )
        return self.config.monitors[0] if self.config else None

    def needed_config(self, option: str) -> Config:
        if not self.config:
            raise BadUsage(f"{option} needs a config that names the cluster; give one with --config")
        return self.config

    def sources(self, span: Span, *, by_time: bool = False) -> list[EventSource]:
        """The file, or each of the topics."""
        if self.file:
            return [self.open_file(self.file, span, by_time=by_time)]
        from stream.sources.topic import TopicSource  # loads the Kafka client

        config = self.needed_config("a topic")
        return [TopicSource(config, source, span) for source in config.sources]

    def open_file(
        self, path: str, span: Span = WHOLE, *, label: str | None = None, by_time: bool = False
    ) -> FileSource:
        hints = replace(self.hints, ignored=label)
        return FileSource(
            path,
            self.only_monitor(),
            self.registry,
            span=span,
            by_time=by_time,
            hints=hints,
            score=self.score,
        )


def _names(config: Config) -> str:
    return ", ".join(monitor.name for monitor in config.monitors)

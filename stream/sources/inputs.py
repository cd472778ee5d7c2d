"""From a command's arguments to the feeds that it reads."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import click

from monitors.scoring.settings import Score
from stream.basics.errors import BadUsage
from stream.config.deployment import Config
from stream.config.load import load_config
from stream.config.monitor import MonitorConfig
from stream.sources.feed import Feed, FileFeed
from stream.sources.files.source import open_file
from stream.sources.span import WHOLE, Span


@dataclass(frozen=True)
class Inputs:
    file: str | None  # None for the monitors' own topics
    config: Config | None  # with only the chosen monitor, if one was chosen
    score: Score | None = None  # for a file with no config, in place of the one that its rows suggest

    @classmethod
    def of(cls, file: str | None, config_path: Path, monitor: str | None, *, connects: bool = False) -> Self:
        """A file can do without a config, unless one is named or lies at the default path."""
        origin = click.get_current_context().get_parameter_source("config_path")
        if file and not monitor and origin is click.core.ParameterSource.DEFAULT and not config_path.exists():
            return cls(file, None)
        unused = ("forward", "kafka") if file and not connects else ("forward",)
        inputs = cls(file, load_config(config_path, unused=unused))
        return inputs.narrowed(monitor) if monitor else inputs

    def narrowed(self, monitor: str) -> Self:
        if not self.config:
            return self
        if not (chosen := [settings for settings in self.config.monitors if settings.name == monitor]):
            raise BadUsage(f"the config has no monitor {monitor!r}; it has {_names(self.config)}")
        return replace(self, config=self.config.model_copy(update={"monitors": chosen}))

    @property
    def deployment(self) -> str:
        name: str = self.config.name if self.config else Config.model_fields["name"].default
        return name

    def only_monitor(self) -> MonitorConfig | None:
        if self.config and len(self.config.monitors) > 1:
            path = click.get_current_context().params["config_path"]
            raise BadUsage(f"{path} has several monitors; choose one with --monitor: {_names(self.config)}")
        return self.config.monitors[0] if self.config else None

    def needed_config(self, option: str) -> Config:
        if not self.config:
            raise BadUsage(f"{option} needs a config that names the cluster; give one with --config")
        return self.config

    def feeds(self, span: Span, *, in_order: bool = False) -> list[Feed]:
        """The file, or each of the topics."""
        if self.file:
            return [self.file_feed(self.file, span, in_order=in_order)]
        from stream.sources.topic import TopicFeed  # loads the Kafka client

        config = self.needed_config("a topic")
        return [TopicFeed(config, source, span) for source in config.sources]

    def file_feed(
        self, file: str, span: Span = WHOLE, *, label: str | None = None, in_order: bool = False
    ) -> Feed:
        registry = self.config.schema_registry if self.config else None
        opened = open_file(file, self.only_monitor(), registry, label=label, score=self.score)
        return FileFeed(opened, span, in_order=in_order)


def _names(config: Config) -> str:
    return ", ".join(monitor.name for monitor in config.monitors)

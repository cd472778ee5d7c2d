"""The actuals topics of a source, and the names that a deployment uses for them on its cluster."""

from dataclasses import dataclass

from stream.config.deployment import Source


@dataclass(frozen=True)
class ActualsSource(Source):
    """It is scored like any source, by monitors that read only an id and a class. It has no judge."""

    of: str  # the topic of the predictions

    @property
    def scores_topic(self) -> str:
        return f"{self.deployment}.actuals.{self.of}.{self.topic}"

    @property
    def scorers_group(self) -> str:
        return self.scores_topic


def actuals_sources(source: Source) -> list[ActualsSource]:
    readers = [monitor.actuals_reader for monitor in source.monitors if monitor.actuals]
    return [
        ActualsSource(
            source.deployment, topic, [each for each in readers if each.topic == topic], source.topic
        )
        for topic in dict.fromkeys(reader.topic for reader in readers)
    ]


def waiting_topic(source: Source) -> str:
    """Holds the predictions that wait for their actuals."""
    return f"{source.deployment}.waiting.{source.topic}"

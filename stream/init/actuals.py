"""The `actuals` section of a new config."""

from stream.basics.errors import BadUsage, Failure
from stream.config.kafka import KafkaConfig
from stream.config.monitor import MonitorConfig
from stream.config.registry import RegistryConfig
from stream.pipeline.scoring.scorer import Scored
from stream.sources.actuals import guessed_join
from stream.sources.guessing.sample import Sample, latest_messages, sample_of
from stream.sources.guessing.settings import Settings, valid
from stream.views.text import printable


def add_actuals(
    monitors: list[Settings],
    predictions: Sample,
    tried: list[Scored],
    topic: str,
    kafka: KafkaConfig,
    registry: RegistryConfig | None,
) -> str:
    """Give the monitor its join, and say what it is."""
    if len(monitors) > 1:
        raise BadUsage("each label has a monitor, and needs its own actuals: add `actuals` to each by hand")
    batches, fields = latest_messages(kafka, topic), monitors[0]["fields"]
    try:
        fields["id"], settings = guessed_join(
            predictions, sample_of(batches, None, registry), fields.get("id"), tried
        )
    except Failure as failure:
        raise type(failure)(f"topic {topic}: {failure}") from None
    fields.pop("actual", None)
    monitors[0]["actuals"] = {"topic": topic} | settings
    valid(MonitorConfig, monitors[0])
    paths = settings["fields"]
    joined = printable(f"{paths['actual']} of {topic}, where {paths['id']} is {fields['id']}")
    return f"\nIt takes true classes from {joined}. If only positives are ever reported, add actuals.default."

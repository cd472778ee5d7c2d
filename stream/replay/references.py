"""`replay --reference`: normal from a reference file, a file of events, a span or the running deployment."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from monitors.events import NO_TIME, Events
from monitors.reference import Reference
from monitors.words import duration
from stream.basics.errors import BadUsage, Failure
from stream.config.deployment import Config
from stream.config.monitor import MonitorConfig
from stream.pipeline.references import (
    ReferenceFile,
    enough_events,
    file_references,
    is_reference_file,
    newest_version,
    references_of,
)
from stream.sources.inputs import Inputs
from stream.sources.source import EventSource
from stream.sources.span import Span
from stream.views.console import ProgressBar
from stream.views.words import moment

MOST_EVENTS = 1_000_000  # of a long span, an even sample is kept


@dataclass(frozen=True)
class GivenReferences:
    references: dict[str, Reference]
    origin: str
    remarks: Sequence[str] = ()  # on the events that they were learned from


def _names_reference_file(option: str) -> bool:
    try:
        return Path(option).is_file() and is_reference_file(Path(option))
    except OSError as error:
        raise BadUsage(f"cannot read {option}: {error.strerror}") from None


def fitted_to(option: str | None, inputs: Inputs) -> Inputs:
    """A reference file is for one monitor. With no config, that monitor takes the file's score."""
    if option and _names_reference_file(option) and not inputs.only_monitor():
        return replace(inputs, score=ReferenceFile.read(Path(option)).score)
    return inputs


def given_references(option: str | None, monitor: MonitorConfig, inputs: Inputs) -> GivenReferences:
    """`inputs` has no other monitor. With no option, those of its `reference.file`, if any."""
    if option == "live":
        return _live(monitor, inputs.needed_config("--reference live"))
    if option is None or _names_reference_file(option):
        settings = monitor.reference.model_copy(update={"file": option or monitor.reference.file})
        return GivenReferences(
            file_references(monitor.model_copy(update={"reference": settings})), settings.file or ""
        )
    start, dots, end = option.partition("..")
    if not dots or "/" in option or Path(option).exists():
        return _learned(inputs.open_file(option), monitor, option)
    if inputs.file == "-":
        raise BadUsage(
            "--reference FROM..TO reads the source twice, which a pipe does not allow; save it first"
        )
    return span_references(Span.parse(start or None, end or None), monitor, inputs, option)


def span_references(
    span: Span, monitor: MonitorConfig, inputs: Inputs, name: str = "a span"
) -> GivenReferences:
    (source,) = inputs.sources(span)
    return _learned(source, monitor, f"{'a span' if span.timed else name} of {source.name}")


def period(start_ms: int | None, end_ms: int | None) -> str:
    """
    >>> period(0, 90_000), period(None, None)
    (', 1970-01-01 00:00:00 to 00:01:30 UTC (90s)', '')
    """
    if start_ms is None or end_ms is None or start_ms == NO_TIME:
        return ""
    start, end = moment(start_ms), moment(end_ms)
    return f", {start} to {end.removeprefix(start[:11])} UTC ({duration(end_ms - start_ms)})"


def _live(monitor: MonitorConfig, config: Config) -> GivenReferences:
    # These load the Kafka client.
    from stream.cluster.admin import Admin
    from stream.pipeline.stored import live_monitors

    source = config.sources[0]
    with Admin(config.kafka) as admin:
        if not admin.partition_count(source.checkpoint_topic, needs={"READ"}):
            raise Failure(
                f"--reference live needs a deployment, and {config.name} has never run on topic "
                f"{source.topic}; start it with `driftwire run`, or name a file or a span"
            )
    live = live_monitors(config, source).get(monitor.name)
    if live is None:
        raise Failure(
            f"deployment {config.name} runs no monitor {monitor.name} with this score and these fields"
        )
    if not (references := live.references()):
        raise Failure(f"monitor {monitor.name} of deployment {config.name} is still warming up")
    progress = live.progress()
    return GivenReferences(
        references,
        f"deployment {config.name}{period(progress.reference_start_ms, progress.reference_end_ms)}",
    )


def _learned(source: EventSource, monitor: MonitorConfig, origin: str) -> GivenReferences:
    events = sample_of(source, monitor)
    events = events[newest_version(events)]
    if not (references := references_of(events, monitor)):
        each = " in one segment" if monitor.segment_by else ""
        raise Failure(
            f"{origin} has {len(events):,} events, and a reference needs {enough_events(monitor)}{each}"
        )
    return GivenReferences(
        references, origin + period(int(events.time[0]), int(events.time[-1])), source.remarks()
    )


def sample_of(source: EventSource, monitor: MonitorConfig) -> Events:
    """The source's valid events of its commonest K, in order; at most `MOST_EVENTS` of them."""
    if source.monitors[0].score.kind != monitor.score.kind:
        raise BadUsage(
            f"{source.name} gives {source.monitors[0].score.kind}, and the source {monitor.score.kind}"
        )
    with ProgressBar(source).following(source.read()) as portions:
        runs = (events for portion in portions for events in portion.block.events.values())
        kept = _thinned(events[np.isfinite(events.score)] for events in runs)
    if not sum(map(len, kept)):
        raise source.nothing_scored()
    events = Events.join(kept)
    events = events[np.lexsort((events.offset, events.partition, events.time))]
    return events if events.width is None else events[events.width == np.bincount(events.width).argmax()]


def _thinned(runs: Iterable[Events]) -> list[Events]:
    """Halve the sample whenever it is too large. An event's own place and score decide whether it stays."""

    def staying(events: Events) -> Events:
        draw = (events.offset + events.score.view(np.uint32)).astype(np.uint32) * np.uint32(2_654_435_761)
        return events[draw < 2**32 >> halvings] if halvings else events

    kept, size, halvings = [], 0, 0
    for events in runs:
        kept.append(staying(events))
        size += len(kept[-1])
        while size > MOST_EVENTS and halvings < 32:
            halvings += 1
            kept = [staying(Events.join(kept))]
            size = len(kept[0])
    return kept

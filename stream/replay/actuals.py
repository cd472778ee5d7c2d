"""The actuals of a replay: from their topics, or from `--actuals FILE`.

They enter the merge as a worker's do. Where they or the predictions have no times, there is no order to keep:
each actual is then looked up, as if it had come with its prediction.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from typing import Self

from monitors.events import NO_TIME
from monitors.ledger import Finding
from monitors.monitor import Monitor, Verdict
from monitors.signals.accuracy.signal import NO_EVENTS
from monitors.signals.accuracy.supply import FEWEST_MATCHES, Supply
from monitors.words import counted
from stream.basics.errors import BadUsage
from stream.config.actuals import actuals_sources
from stream.config.deployment import Config, Source
from stream.config.monitor import ActualsConfig, MonitorConfig
from stream.pipeline.actuals import DELAY_MS, first_partition
from stream.pipeline.block import Block
from stream.pipeline.judge import Judge
from stream.pipeline.merge import PartitionBuffer
from stream.sources.actuals import ActualsTable, guessed_join
from stream.sources.files.chunks import Chunks
from stream.sources.files.head import Head
from stream.sources.files.source import FileSource
from stream.sources.guessing.guess import NO_HINTS
from stream.sources.guessing.settings import valid
from stream.sources.inputs import Inputs
from stream.sources.source import EventSource, Portion
from stream.sources.span import Span

InOrder = Callable[[EventSource, Iterable[Portion]], Iterator[Block]]


class JoinedSource:
    """A source with its actuals; until `open`, with none. A progress bar can follow it."""

    def __init__(self, source: EventSource) -> None:
        self.source, self.name = source, source.name
        self._streams: list[EventSource] = []
        self._table: ActualsTable | None = None
        self._default: str | None = None  # where there are no times to wait by
        self._file: FileSource | None = None
        self._notes: list[str] = []

    def open(self, inputs: Inputs) -> Self:
        """This may replace `source` by one that also reads its ids."""
        if inputs.actuals:
            self._open_file(inputs.actuals, inputs)
        elif not inputs.file:
            self._open_topics(inputs.needed_config("a topic"))
        elif self.source.monitors[0].actuals:
            self._notes.append(f"{self.name}: accuracy is not measured; give its actuals with --actuals FILE")
        return self

    @property
    def progress(self) -> float | None:
        return self.source.progress

    def rules(self, monitor: MonitorConfig) -> MonitorConfig:
        """The monitor as it is judged here."""
        if not monitor.actuals or self._streams:
            return monitor
        settings = monitor.actuals.model_copy(update={"default": None}) if self._default else monitor.actuals
        return monitor.model_copy(update={"actuals": settings if self._file else None})

    def remarks(self) -> list[str]:
        sources = [self.source, *([self._file] if self._file else self._streams)]
        return [*self._notes, *(remark for source in sources for remark in source.remarks())]

    def filled(self, block: Block) -> Block:
        if self._table is None:
            return block
        events = {name: self._table.filled(events, self._default) for name, events in block.events.items()}
        return replace(block, events=events)

    @contextmanager
    def readers(self, judge: Judge, in_order: InOrder) -> Iterator[list["ActualsReader"]]:
        with ExitStack() as stack:
            yield [
                stack.enter_context(closing(ActualsReader(each, judge, in_order))) for each in self._streams
            ]

    def last_verdicts(self, monitors: dict[str, Monitor]) -> dict[str, Verdict]:
        """A worker sees actuals match nothing as they come. Of a table, that is known only at its end."""
        if self._table is None or not self._file:
            return {}
        ((name, monitor),), found = monitors.items(), self._table.found
        if found > FEWEST_MATCHES * min(len(self._table), monitor.seen):
            return {}
        detail = (
            f"only {found:,} of the {counted(len(self._table), 'actual')} in {self._file.name} match a "
            "prediction; check that fields.id and actuals.fields.id hold the same ids"
        )
        self._notes.append(detail)
        at, fields = monitor.baseline.now(), {"kind": Supply.name, "severity": "warning"}
        alerts = monitor.report([Finding(Supply.name, "firing", at, detail, fields)])
        positions = [(at.position, at.position)] * len(alerts)
        return {name: replace(monitor.judge(NO_EVENTS), alerts=alerts, positions=positions)}

    @property
    def _period(self) -> Span:
        """The bounds that are times. An offset of the predictions says nothing of their actuals."""
        bounds = self.source.span.start, self.source.span.end
        return Span(*(bound if bound and bound.time_ms is not None else None for bound in bounds))

    def _open_topics(self, config: Config) -> None:
        from stream.sources.topic import TopicSource  # loads the Kafka client

        monitors = self.source.monitors
        for topic in actuals_sources(Source(config.name, monitors[0].topic, monitors)):
            self._streams.append(TopicSource(config, topic, self._period))

    def _open_file(self, path: str, inputs: Inputs) -> None:
        inputs.only_monitor()
        if path == "-" == inputs.file:
            raise BadUsage("only one of SOURCE and --actuals can be standard input")
        head = Head(Chunks(path, named=[]), inputs.registry, NO_HINTS)
        monitor = self.source.monitors[0] if self.source.monitors[0].actuals else self._with_join(head)
        assert monitor.actuals
        self._file = FileSource(head, monitor.actuals_reader, inputs.registry, by_time=True)
        self._require_fields(self._file)
        if _has_times(self._file) and _has_times(self.source):
            self._file = FileSource(head, self._file.monitor, head.registry, span=self._period, by_time=True)
            self._streams = [self._file]
        else:
            self._table = ActualsTable(self._file)
            self._default = None if _has_times(self.source) else monitor.actuals.default
            self._notes.append(
                f"{head.name}: each actual counts from its prediction on, as if they had come together"
            )

    def _with_join(self, head: Head) -> MonitorConfig:
        """For a file of predictions whose monitor has no `actuals` section."""
        source, monitor = self.source, self.source.monitors[0]
        if not isinstance(source, FileSource):
            raise BadUsage(f"--actuals needs an `actuals` section in monitor {monitor.name}")
        if monitor.score.kind in ("value", "alignment_likelihood") and not monitor.fields.predicted:
            raise BadUsage(f"--actuals needs a predicted class, and {source.name} is read without one")
        id_path, settings = guessed_join(
            source.head.sample(None), head.sample(None), monitor.fields.id, [source.first_scored()]
        )
        settings["fields"].pop("time", None)  # `within` is not known, so none is late
        actuals = valid(ActualsConfig, settings | {"topic": "actuals"})
        fields = monitor.fields.model_copy(update={"id": id_path, "actual": None})
        monitor = monitor.model_copy(update={"fields": fields, "actuals": actuals})
        self.source = FileSource(source.head, monitor, head.registry, span=source.span, by_time=True)
        paths = actuals.fields
        self._notes.append(
            f"{head.name}: reading true classes from {paths.actual}, where {paths.id} is {id_path}"
        )
        return monitor

    def _require_fields(self, file: FileSource) -> None:
        (events,) = (first := file.first_scored()).block.events.values()
        if first.rejects and len(first.rejects) >= len(events):
            raise BadUsage(
                f"no actual can be read from the first rows of {file.name}: {first.rejects[0].detail}"
            )


class ActualsReader:
    """Reads one source of actuals as far as the predictions have come."""

    def __init__(self, source: EventSource, judge: Judge, in_order: InOrder) -> None:
        self._source, self._judge, self._first = source, judge, first_partition(source.monitors[0].topic)
        self._open, self._until = set(source.partitions), NO_TIME
        judge.merge.partitions |= {
            self._first + number: PartitionBuffer(delay_ms=DELAY_MS) for number in self._open
        }
        self._portions = source.read(self._wanted)
        self._blocks = in_order(source, self._portions)

    def close(self) -> None:
        self._portions.close()

    def read(self, until: int) -> bool:
        """Add blocks until each partition has passed a time, or is full. Says whether there were any."""
        self._until, added = until, False
        while self._wanted():
            if block := next(self._blocks, None):
                self._judge.add(replace(block, partition=self._first + block.partition))
            ended = [block.partition] * self._source.has_ended(block.partition) if block else list(self._open)
            for number in ended:
                self._open.discard(number)
                self._judge.finish(self._first + number)
            added = True
        return added

    def _wanted(self) -> list[int]:
        merge = self._judge.merge
        behind = (number for number in merge.wanted() if merge.partitions[number].watermark < self._until)
        return [number - self._first for number in behind if number - self._first in self._open]


def _has_times(source: EventSource) -> bool:
    return not isinstance(source, FileSource) or source.first_scored().block.watermark != NO_TIME

"""A span of a source topic. Nothing is committed, and no group is joined."""

from collections.abc import Iterator

from stream.basics.clock import now_ms
from stream.cluster.bounds import Bound
from stream.cluster.reader import TopicReader
from stream.config.deployment import Config, Source
from stream.pipeline.scoring.batch import MAX_SKEW_MS
from stream.pipeline.scoring.scorer import Scored, Scorer
from stream.sources.source import Batches, EventSource, Partitions
from stream.sources.span import Span


class TopicSource(EventSource):
    def __init__(self, config: Config, source: Source, span: Span) -> None:
        start, end = span.start, span.end
        if source.monitors[0].fields.time:
            # Kafka finds only record timestamps. An event may be written long after its time, but not before.
            if start and start.time_ms is not None:
                start = Bound(time_ms=start.time_ms - MAX_SKEW_MS)
            if end and end.time_ms is not None:
                end = None
        self._scorer = Scorer(source.monitors, config.schema_registry)
        self._reader = TopicReader(config.kafka, source.topic, start=start, end=end)
        self._waiting: set[int] = set()  # the partitions of pieces that are fetched and not yet scored
        super().__init__(f"topic {source.topic}", source.monitors, list(self._reader.unread), span)

    @property
    def progress(self) -> float:
        return 1 - sum(map(len, self._reader.unread.values())) / max(1, self._reader.total)

    def has_ended(self, partition: int) -> bool:
        is_read = partition not in self._reader.unread and partition not in self._waiting
        return is_read or super().has_ended(partition)

    def remarks(self) -> list[str]:
        lost = f"{self.name}: {self._reader.lost:,} offsets were deleted before they could be read"
        return [lost] * bool(self._reader.lost) + super().remarks()

    def _scored(self, wanted: Partitions) -> Iterator[tuple[Batches, Scored]]:
        with self._reader:
            while unread := {partition for partition in self.partitions if not self.has_ended(partition)}:
                fetched = self._reader.read(unread.intersection(wanted()))
                pieces = [
                    piece for messages in fetched for piece in messages.pieces(self._scorer.piece_bytes)
                ]
                for at, messages in enumerate(pieces):
                    self._waiting = {piece.partition for piece in pieces[at + 1 :]}
                    batches = self._scorer.decode(messages, now_ms=now_ms())
                    yield batches, self._scorer.scored(batches, [messages])[0]

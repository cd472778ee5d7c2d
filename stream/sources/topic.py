"""A span of a source topic. Nothing is committed, and no group is joined."""

from collections.abc import Iterator

from stream.basics.clock import now_ms
from stream.basics.messages import Messages
from stream.cluster.history import Bound, History
from stream.config.deployment import Config, Source
from stream.pipeline.block import Block
from stream.pipeline.judge import Judge
from stream.pipeline.scoring.batch import MAX_SKEW_MS
from stream.pipeline.scoring.raw import RawRows, raw_rows
from stream.pipeline.scoring.scorer import Scorer
from stream.sources.feed import Feed
from stream.sources.span import Span


class TopicFeed(Feed):
    def __init__(self, config: Config, source: Source, span: Span) -> None:
        start, end = span.start, span.end
        if source.monitors[0].fields.time:
            # Kafka finds only record timestamps. An event may be written long after its time, but not before.
            if start and start.time_ms is not None:
                start = Bound(time_ms=start.time_ms - MAX_SKEW_MS)
            if end and end.time_ms is not None:
                end = None
        self._scorer = Scorer(source.monitors, config.schema_registry)
        self._history = History(config.kafka, source.topic, start=start, end=end)
        super().__init__(f"topic {source.topic}", source.monitors, list(self._history.unread), span)

    @property
    def progress(self) -> float:
        return 1 - sum(map(len, self._history.unread.values())) / max(1, self._history.total)

    def blocks(self, judge: Judge | None = None) -> Iterator[Block]:
        for messages in self._messages(judge):
            lane = messages.partition
            yield self._block_within(self._scorer.score(messages, now_ms=now_ms()))
            if judge and lane not in self._unread():
                judge.finish(lane)
                yield Block(lane, messages.next, messages.next)  # a turn to release what waited for it

    def raw_rows(self) -> Iterator[RawRows]:
        monitor = self.monitors[0]
        for messages in self._messages(None):
            for raw in raw_rows(self._scorer.decode(messages, now_ms=now_ms())[monitor.format], monitor):
                yield self._rows_within(messages.partition, raw)

    def remarks(self) -> list[str]:
        lost = f"{self.name}: {self._history.lost:,} offsets were deleted before they could be read"
        return [lost] * bool(self._history.lost) + super().remarks()

    def _unread(self) -> set[int]:
        return self._history.unread.keys() - self._ended

    def _messages(self, judge: Judge | None) -> Iterator[Messages]:
        with self._history:
            while unread := self._unread():
                yield from self._history.read(unread.intersection(judge.wanted()) if judge else unread)

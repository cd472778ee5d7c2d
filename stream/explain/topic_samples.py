"""A sample of a topic's messages around an incident. It costs the same however long the incident was."""

from collections.abc import Iterator, Mapping

import numpy as np

from monitors.alert import Alert
from monitors.events import NO_TIME
from stream.basics.clock import now_ms
from stream.basics.messages import Messages
from stream.basics.spans import Spans
from stream.cluster.bounds import Bound
from stream.cluster.reader import TopicReader
from stream.config.deployment import Config
from stream.config.monitor import MonitorConfig
from stream.explain.joining import needs_join
from stream.explain.sample import LEAST_BEFORE, Piece, messages_to_read, runs, stretch_of
from stream.pipeline.scoring.scorer import Scorer
from stream.views.incidents import to_ms

PROBE = 16  # messages, whose median time is taken, so that a stray one misleads no search
MOST_JOINED = 500_000  # messages at an incident's start; all actuals of their time have to be read
Offsets = dict[int, int]  # by partition
Ranges = Mapping[int, range]


class TopicSampler:
    def __init__(self, reader: TopicReader, config: Config, monitor: MonitorConfig) -> None:
        self._reader, self._monitor = reader, monitor
        self._scorer = Scorer([monitor], config.schema_registry)
        self._held = reader.partitions

    def pieces(self, alert: Alert, events: int) -> tuple[list[Piece], list[str]]:
        """With notes on what the topic no longer holds. `alert` is the incident's last."""
        if not (alert.onset and alert.time):
            return [], ["Its events have no times, so they cannot be found on the topic."]
        onset, end = to_ms(alert.onset), to_ms(alert.end or alert.time)
        starts = self._offsets(onset, self._held, untimed_are_later=True)
        stops = {partition: held.stop for partition, held in self._held.items()}
        if alert.state == "resolved":
            stops = self._offsets(end + 1, _between(starts, stops))
        during = _between(starts, stops)
        if needs_join(alert, self._monitor) and (size := _size(during)) > MOST_JOINED:
            during = {p: span[: len(span) * MOST_JOINED // size] for p, span in during.items()}
        notes = self._losses(starts, during)
        if not _size(during):
            return [], notes
        before = self._before(onset, starts, max(end - onset, 1000), max(_size(during), LEAST_BEFORE))
        count = messages_to_read(alert, events, self._bytes_each(during))
        return [*self._sampled(before, count, False), *self._sampled(during, count, True)], notes

    def _losses(self, starts: Offsets, during: Ranges) -> list[str]:
        topic = self._reader.topic
        cut = [p for p, held in self._held.items() if 0 < held.start == starts[p]]
        if not _size(during):
            gone = f"Retention has deleted its events from topic {topic}."
            return [gone if cut else f"Topic {topic} holds no messages of that time; was it made anew?"]
        where = "" if len(cut) == len(self._held) else f" in {len(cut)} of {len(self._held)} partitions"
        return [f"Retention has deleted the events before it{where}, and perhaps its first ones."] * bool(cut)

    def _before(self, onset: int, stops: Offsets, length_ms: int, wanted: int) -> Ranges:
        """Back from the onset, until the span holds about so many messages or all that there are."""
        left = _between({partition: held.start for partition, held in self._held.items()}, stops)
        if _size(left) <= wanted:
            return left
        while True:
            starts = self._offsets(onset - length_ms, left, slack=wanted // (50 * len(left)))
            spans = _between(starts, stops)
            if _size(spans) >= 0.7 * wanted or length_ms > onset:
                return spans
            length_ms = int(length_ms * min(wanted / max(_size(spans), 1), 256))

    def _sampled(self, spans: Ranges, count: int, during: bool) -> Iterator[Piece]:
        share = min(count / max(_size(spans), 1), 1)
        parts = zip(*(runs(span, share) for span in spans.values()), strict=True)
        rounds = [spans] if share == 1 else [dict(zip(spans, each, strict=True)) for each in parts]
        for messages in (messages for ranges in rounds for messages in self._take(ranges)):
            yield Piece(messages, during, stretch_of(messages.offsets, spans[messages.partition], share))

    def _offsets(
        self, time_ms: int, among: Ranges, *, slack: int = 0, untimed_are_later: bool = False
    ) -> Offsets:
        """Where each partition reaches an event time. Kafka can only look up a record's own timestamp."""
        if not self._monitor.fields.time:
            return self._reader.offsets_at(Bound(time_ms=time_ms))
        left = dict(among)
        while probes := {partition: _middle(span) for partition, span in left.items() if len(span) > slack}:
            for partition, times in self._times(probes).items():
                span, probe = left[partition], probes[partition]
                reached = np.median(times) >= time_ms if times else untimed_are_later
                left[partition] = range(span.start, probe.start) if reached else range(probe.stop, span.stop)
        return {partition: span.start for partition, span in left.items()}

    def _times(self, spans: Ranges) -> dict[int, list[int]]:
        found: dict[int, list[int]] = {partition: [] for partition in spans}
        for messages in self._take(spans):
            batch = self._scorer.decode(messages, now_ms=now_ms())[self._monitor.format]
            times = batch.times(self._monitor.fields.time)
            found[messages.partition] += times[times != NO_TIME].tolist()
        return found

    def _bytes_each(self, spans: Ranges) -> float:
        taken = self._take({partition: span[:PROBE] for partition, span in spans.items()})
        return float(np.mean([Spans.of(messages.values).sizes.mean() for messages in taken] or [0]))

    def _take(self, spans: Ranges) -> list[Messages]:
        return [messages for messages in self._reader.take(spans) if len(messages.offsets)]


def _middle(span: range) -> range:
    size = min(len(span) // 4 + 1, PROBE)
    return span[(len(span) - size) // 2 :][:size]


def _between(starts: Offsets, stops: Offsets) -> Ranges:
    return {partition: range(start, stops[partition]) for partition, start in starts.items()}


def _size(spans: Ranges) -> int:
    return sum(map(len, spans.values()))

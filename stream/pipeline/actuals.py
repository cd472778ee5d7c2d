"""How an actuals topic enters the merge of its predictions, so that the two have one order.

1. Its partitions are further partitions of that merge, numbered after all the source's own.
2. An actual counts as `DELAY_MS` later than its time. While predictions are scored as they happen, no actual
   that is still to come can then precede them, so the topic's idle marks hold for that much longer and no
   prediction waits. Predictions with older times wait for a mark, as they do behind any quiet partition.
3. A topic that holds one prediction back for `PATIENCE_MS` is not waited for until it has caught up.
"""

import logging
from dataclasses import replace
from zlib import crc32

from stream.basics.messages import Messages
from stream.config.deployment import Source
from stream.pipeline.envelope import BlockEnvelope
from stream.pipeline.incidents import DataGaps
from stream.pipeline.intake import SKEW_MS, Intake, ScoresPartition
from stream.pipeline.judge import Judge
from stream.pipeline.merge import FOREVER, PartitionBuffer

log = logging.getLogger(__name__)

DELAY_MS = 10_000
PATIENCE_MS = 45_000  # longer than it takes another worker, or another broker, to take over
PARTITIONS = 1 << 20  # numbers for each topic


def first_partition(topic: str) -> int:
    """The same whatever else the config holds."""
    return (crc32(topic.encode()) + 1) * PARTITIONS


def oldest_prediction_ms(judge: Judge) -> int:
    """When the oldest event that waits in the merge was written, leaving out the actuals."""
    return min(map(judge.merge.oldest_ms, judge.monitors), default=FOREVER)


class LoggedGaps(DataGaps):
    """Lost actuals leave no event unjudged, so they are no `data_gap`."""

    def lost(self, cause: str, partition: int, offsets: range, now_ms: int) -> None:
        log.warning("%s", self._loss(cause, {partition % PARTITIONS: offsets}))

    def two_configs(self, monitor: str, now_ms: int) -> None:
        pass


class ActualsIntake(Intake):
    def __init__(self, source: Source, judge: Judge, *, awaited: bool) -> None:
        """A topic that does not exist is not `awaited`."""
        super().__init__(source, judge.merge, LoggedGaps(source, {}))
        self._judge, self._first, self._awaited = judge, first_partition(source.topic), awaited
        self._held = FOREVER, 0  # the writing of a prediction that it holds back, and since when

    @property
    def holds_back(self) -> bool:
        return self._merge.waits_for in self.partitions and oldest_prediction_ms(self._judge) < FOREVER

    def positions(self) -> dict[int, int]:
        """By the topic's own numbers."""
        return {number - self._first: partition.position for number, partition in self.partitions.items()}

    def wanted(self) -> list[int]:
        return [number - self._first for number in self._merge.wanted() if number in self.partitions]

    def widen(self, count: int) -> None:
        for number in range(self._first, self._first + count):
            self.partitions.setdefault(number, ScoresPartition())
            self._merge.partitions.setdefault(number, PartitionBuffer()).delay_ms = DELAY_MS

    def take(self, records: Messages) -> int:
        """Returns the offset from which to go on."""
        records = replace(records, partition=self._first + records.partition)
        for _ in self.read(records):  # commands travel only with the predictions
            pass
        return self.partitions[records.partition].position

    def keep_pace(self, predictions: Intake, now_ms: int) -> None:
        """Call it before each release."""
        self.apply_shared_marks()
        buffers = [self._merge.partitions[number] for number in self.partitions]
        if self._awaited and self._held_for_ms(now_ms) > PATIENCE_MS:
            log.warning("the actuals of %s are far behind; judging without them", self._source.topic)
            self._awaited = False
        self._awaited |= all((buffer.idle_ms or 0) > now_ms - DELAY_MS for buffer in buffers)
        number, latest = max(predictions.partitions.items(), key=lambda item: item[1].moved_ms)
        is_current = abs(self._merge.partitions[number].watermark - latest.moved_ms) < SKEW_MS
        for buffer in buffers:
            buffer.lead_ms = DELAY_MS * is_current if self._awaited else FOREVER

    def _held_for_ms(self, now_ms: int) -> int:
        oldest_ms = oldest_prediction_ms(self._judge) if self.holds_back else FOREVER
        if oldest_ms == FOREVER or oldest_ms != self._held[0]:
            self._held = oldest_ms, now_ms
        return now_ms - self._held[1]

    def _take(self, envelope: BlockEnvelope, partition: ScoresPartition, buffer: PartitionBuffer) -> None:
        block = replace(envelope.block, partition=self._first + envelope.block.partition)
        others = [(self._first + number, offset) for number, offset in envelope.other_idle_partitions]
        super()._take(replace(envelope, block=block, other_idle_partitions=others), partition, buffer)

"""One source's part of a scorer: messages into blocks, and the marks of its idle partitions."""

import logging
from collections.abc import Mapping
from typing import Any

from stream.basics.clock import now_ms
from stream.basics.messages import Messages
from stream.cluster.producer import CheckedProducer
from stream.cluster.topic_view import Commit, TopicView
from stream.config.deployment import Config, Source
from stream.pipeline.block import Block
from stream.pipeline.envelope import BlockEnvelope, to_records
from stream.pipeline.merge import FOREVER
from stream.pipeline.scoring.scorer import Scored, Scorer
from stream.service.health import SourceHealth
from stream.service.supervised import BeginAgain
from stream.worker.dead_letters import DeadLetters
from stream.worker.marks import IdleMarks
from stream.worker.start import PreparedTopics

log = logging.getLogger(__name__)

HELD_EVENTS = 300_000  # of all partitions and monitors, scored and not yet written
FEWEST_IN_PART = 1000  # events of each monitor, below which a block is not cut


class SourceScorer:
    """It shares its clients with other sources, so its caller settles what it sends before the next step."""

    def __init__(
        self, config: Config, source: Source, topics: PreparedTopics, health: SourceHealth, marks: IdleMarks,
        consumer: TopicView, producer: CheckedProducer, room: int,
    ) -> None:  # fmt: skip
        """`room` is what the judge keeps for this source, in events."""
        self.source, self.topics, self.marks = source, topics, marks
        self.scorer = Scorer(source.monitors, config.schema_registry)
        self.held_size = 0  # of the blocks that are scored and not yet sent
        self.uncommitted: dict[int, int] = {}  # the offsets up to which blocks are sent
        self._health, self._consumer, self._producer = health, consumer, producer
        self._part_size = min(room // topics.partitions, HELD_EVENTS // 4) // len(source.monitors)
        self._fingerprints = {monitor.name: monitor.fingerprint for monitor in source.monitors}
        self._dead_letters = DeadLetters(config.dead_letters_topic, source.topic)
        self._held: dict[int, list[Block]] = {}
        self._reached: dict[int, int] = {}  # the offset up to which each partition has been read
        self._assigned: set[int] = set()
        self._warned_of_times, self._behind_transaction = False, list[int]()

    def take_partitions(self, commits: Mapping[int, Commit]) -> None:
        """Start each partition at its committed offset, unless that was for an earlier topic of this name."""
        self._held, self.held_size, self.uncommitted, self._reached = {}, 0, {}, {}
        self._assigned = self._consumer.assignment
        for partition in self._assigned:
            commit = commits.get(partition)
            if commit and commit.note in ("", self.topics.topic_id):
                self._consumer.seek(partition, commit.offset, commit.epoch)
                self._reached[partition] = commit.offset
            else:
                self._consumer.seek(partition, None)
        self.marks.assign(self._assigned)
        for spare in range(self.topics.partitions, self.topics.score_partitions):
            self._send(Block(spare, 0, 0), idle_ms=FOREVER)

    def check_topic(self) -> None:
        topic_id, partitions = self._consumer.incarnation()
        if topic_id != self.topics.topic_id:
            raise BeginAgain(f"topic {self.source.topic} was deleted")
        if partitions != self.topics.partitions:
            raise BeginAgain(f"topic {self.source.topic} now has {partitions} partitions")

    @property
    def holding(self) -> bool:
        return bool(self._held)

    def has_more(self, messages: Messages) -> bool:
        return messages.next < self._consumer.high_watermark(messages.partition)

    def hold(self, messages: Messages, scored: Scored) -> None:
        """A partition's blocks are written together, with the next probe."""
        self._move(messages.partition, messages.first, messages.next)
        held = self._held.get(messages.partition)
        if held and held[-1].next != messages.first:  # the judge must see that offsets are missing
            self.write()
        self._held.setdefault(messages.partition, []).append(scored.block)
        self.held_size += scored.block.size
        self._health.scored += len(messages.values)
        if scored.block.untimed > len(scored.rejects) and not self._warned_of_times:
            self._warned_of_times = True
            log.warning(
                "some events of %s have no usable time, and move no window on; `driftwire check` says why",
                self.source.topic,
            )
        self._health.skipped.update(scored.skipped)
        self._health.untimed += scored.block.untimed
        if scored.rejects:
            self._health.dead_letters += self._dead_letters.send(self._producer, messages, scored.rejects)

    def _move(self, partition: int, first: int, reached: int) -> None:
        """The consumer goes back only in a log that was lost or truncated.

        That is committed at once: if the next scorer told the judge too, it would judge some events twice.
        """
        if first < self._reached.get(partition, 0):
            self.write()
            self._send(Block(partition, first, first), rewound=True)
            self._producer.settle()
            self.uncommitted[partition] = first
            self._consumer.commit(self.uncommitted, self.topics.topic_id)
        self._reached[partition] = reached

    def write(self) -> None:
        blocks, self._held, self.held_size = [Block.join(held) for held in self._held.values()], {}, 0
        for block in blocks:
            self._send_parts(block)
            self.marks.wrote(block.partition, watermark=block.watermark, now_ms=now_ms())
        self.uncommitted |= {block.partition: block.next for block in blocks}

    def _send_parts(self, block: Block) -> None:
        """The judge needs a block of every partition in memory at once, so each must be small."""
        unsettled, idle_ms = 0, self.marks.for_block(block.partition)
        for part in block.parts(max(self._part_size, FEWEST_IN_PART)):
            self._send(part, idle_ms=idle_ms)
            if (unsettled := unsettled + part.size) > HELD_EVENTS // 4:
                self._producer.settle()
                unsettled = 0

    def _send(self, block: Block, **details: Any) -> None:
        envelope = BlockEnvelope(
            block, now_ms(), self.topics.topic_id, self._fingerprints, resumed=self.marks.resumed, **details
        )
        for key, value in to_records(envelope):
            self._producer.send(self.source.scores_topic, key, value, partition=block.partition)

    def mark(self, asked_ms: int, ends: dict[int, int]) -> None:
        """`ends` are the high watermarks, fetched after `asked_ms`; none if they cannot be had."""
        assigned = self._assigned & self._consumer.assignment & ends.keys()
        positions = {number: self._position(number, ends[number]) for number in assigned}
        self._health.lag = {number: max(0, ends[number] - position) for number, position in positions.items()}
        marks = self.marks.probe(asked_ms, ends, positions)
        marks |= dict.fromkeys(self._held_by_transactions(positions), asked_ms)
        for number, others in self.marks.grouped(marks).items():
            mark = Block(number, positions[number], positions[number])
            shared = [(other, positions[other]) for other in others]
            self._send(mark, idle_ms=marks[number], other_idle_partitions=shared)
        self.marks.resumed &= not (marks or self.uncommitted)

    def _position(self, partition: int, end: int) -> int:
        """The client looks at every partition to answer for one, so it is asked only of one that lags."""
        reached = self._reached.get(partition)
        if reached is None or reached > end or (reached < end and partition not in self.uncommitted):
            position = self._consumer.position(partition)
            self._move(partition, position, position)
        return self._reached[partition]

    def _held_by_transactions(self, positions: dict[int, int]) -> list[int]:
        """Those that count as idle, because all that they lack is behind a long-open upstream transaction."""
        stalled = positions.keys() & self.marks.stalled(now_ms())
        stable = self._consumer.ends(stalled) if stalled else {}
        held = sorted(partition for partition, end in stable.items() if positions[partition] >= end)
        if held and held != self._behind_transaction:
            log.warning(
                "partitions %s of %s have been behind an open transaction for a long time; judging the "
                "others without them, so their events may be late", held, self.source.topic,
            )  # fmt: skip
        self._behind_transaction = held
        return held

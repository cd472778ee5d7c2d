"""A worker's scorer for one source: fetch, score, write the blocks, await them, and only then commit."""

import logging
import time
from contextlib import suppress
from itertools import takewhile
from typing import Any

from stream.basics.clock import now_ms
from stream.basics.errors import Failure, Unavailable
from stream.basics.messages import MessageGroup, Messages
from stream.cluster.consumer import Consumer
from stream.cluster.producer import CheckedProducer
from stream.config.deployment import Config, Source
from stream.decoding import RegistryUnavailable
from stream.pipeline.block import Block
from stream.pipeline.envelope import BlockEnvelope, to_records
from stream.pipeline.merge import BUFFERED_EVENTS, FOREVER
from stream.pipeline.scoring.scorer import Scored, Scorer
from stream.service.health import SourceHealth
from stream.service.supervised import RETRY_S, BeginAgain, SupervisedThread, Work
from stream.worker.dead_letters import DeadLetters
from stream.worker.marks import IdleMarks
from stream.worker.start import Preparation, PreparedTopics

log = logging.getLogger(__name__)

COMMIT_EVERY_S = 1.0
HELD_EVENTS = 300_000  # of all partitions and monitors, scored and not yet written
FEWEST_IN_PART = 1000  # events of each monitor, below which a block is not cut


def scoring(config: Config, source: Source, health: SourceHealth) -> Work:
    preparation = Preparation(config, source)
    return lambda thread: ScorerLoop(config, source, health, preparation.prepare(), thread).work()


class ScorerLoop:
    def __init__(
        self, config: Config, source: Source, health: SourceHealth, topics: PreparedTopics,
        thread: SupervisedThread, *, always_mark: bool = False,
    ) -> None:  # fmt: skip
        self._source, self._health, self._topics, self._thread = source, health, topics, thread
        self._scorer = Scorer(source.monitors, config.schema_registry)
        self._fingerprints = {monitor.name: monitor.fingerprint for monitor in source.monitors}
        self._dead_letters = DeadLetters(config.dead_letters_topic, source.topic)
        self._producer = thread.keep(CheckedProducer(config.kafka))
        self._watcher = thread.keep(Consumer(config.kafka, source.topic, committed=False))
        holders = topics.partitions * len(source.monitors)
        self._consumer = thread.keep(
            Consumer(config.kafka, source.topic, group=source.scorers_group, holders=holders)
        )
        self._marks = IdleMarks(always=always_mark)
        self._held: dict[int, list[Block]] = {}
        self._next: dict[int, int] = {}  # written and acknowledged, but not yet committed
        self._reached: dict[int, int] = {}  # the offset up to which each partition has been read
        self._commit_at, self._joined, self._warned_of_times = 0.0, False, False
        self._behind_transaction: list[int] = []

    def work(self) -> None:
        while self._thread.going():
            self._step()
        with suppress(Failure):  # the judge drops what the next scorer repeats
            self._consumer.commit(self._next, self._topics.topic_id)

    def _step(self) -> None:
        groups = self._consumer.groups(timeout_ms=self._wait_ms(), gather_ms=self._marks.interval_ms)
        if self._consumer.rebalanced():
            self._take_partitions()
            return
        self._check_source()
        pieces = (piece for group in groups for piece in group.pieces())
        for piece in takewhile(lambda _: self._thread.going(), pieces):
            self._take(piece)
        if not self._thread.going():  # no mark may pass what was fetched and left
            return
        due = self._is_due([messages for group in groups for messages in group.partitions])
        if due:
            self._write()
            self._mark_idle_partitions()
            if self._joined:
                self._thread.working()
        if time.monotonic() > self._commit_at and self._next:
            self._consumer.commit(self._next, self._topics.topic_id, wait=False)
            self._commit_at, self._next = time.monotonic() + COMMIT_EVERY_S, {}

    def _take(self, piece: MessageGroup) -> None:
        scored = self._score(piece)
        if sum(each.block.size for each in scored) > HELD_EVENTS:  # too large to be joined to others
            self._write()
        for messages, each in zip(piece.partitions, scored, strict=True):
            self._hold(messages, each)
        if self._held_events() > HELD_EVENTS:
            self._write()

    def _wait_ms(self) -> int:
        return self._marks.wait_ms(now_ms(), holding=bool(self._held))

    def _is_due(self, fetched: list[Messages]) -> bool:
        if fetched:
            return self._marks.due_after_fetch(now_ms(), behind=any(map(self._has_more, fetched)))
        return not self._wait_ms()

    def _take_partitions(self) -> None:
        """Start each partition at its committed offset, unless that was for an earlier topic of this name."""
        self._joined, assigned = True, self._consumer.assignment
        self._held, self._next, self._reached = {}, {}, {}
        for partition in assigned:
            commit = self._consumer.committed(partition)
            if commit and commit.note in ("", self._topics.topic_id):
                self._consumer.seek(partition, commit.offset, commit.epoch)
                self._reached[partition] = commit.offset
            else:
                self._consumer.seek(partition, None)
        self._marks.assign(assigned)
        for spare in range(self._topics.partitions, self._topics.score_partitions):
            self._send(Block(spare, 0, 0), idle_ms=FOREVER)

    def _check_source(self) -> None:
        topic_id, partitions = self._consumer.incarnation()
        if self._joined and (topic_id, partitions) != (self._topics.topic_id, self._topics.partitions):
            change = (
                f"now has {partitions} partitions" if topic_id == self._topics.topic_id else "was deleted"
            )
            raise BeginAgain(f"topic {self._source.topic} {change}")

    def _score(self, group: MessageGroup) -> list[Scored]:
        while True:
            try:
                return self._scorer.score_group(group, now_ms=now_ms())
            except RegistryUnavailable as outage:
                self._thread.troubled(str(outage))
                if self._thread.stop.wait(RETRY_S) or not self._thread.going():
                    raise Unavailable(str(outage)) from None

    def _has_more(self, messages: Messages) -> bool:
        return messages.next < self._consumer.high_watermark(messages.partition)

    def _hold(self, messages: Messages, scored: Scored) -> None:
        """A partition's blocks are written together, with the next probe."""
        self._move(messages.partition, messages.first, messages.next)
        held = self._held.get(messages.partition)
        if held and held[-1].next != messages.first:  # the judge must see that offsets are missing
            self._write()
        self._held.setdefault(messages.partition, []).append(scored.block)
        self._health.scored += len(messages.values)
        if scored.block.untimed > len(scored.rejects) and not self._warned_of_times:
            self._warned_of_times = True
            log.warning(
                "some events of %s have no usable time, and move no window on; `driftwire check` says why",
                self._source.topic,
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
            self._write()
            self._send(Block(partition, first, first), rewound=True)
            self._producer.settle()
            self._next[partition] = first
            self._consumer.commit(self._next, self._topics.topic_id)
        self._reached[partition] = reached

    def _held_events(self) -> int:
        return sum(block.size for held in self._held.values() for block in held)

    def _write(self) -> None:
        blocks, self._held = [Block.join(held) for held in self._held.values()], {}
        for block in blocks:
            self._send_parts(block)
            self._marks.wrote(block.partition, watermark=block.watermark, now_ms=now_ms())
        self._producer.settle()
        self._next |= {block.partition: block.next for block in blocks}

    def _send_parts(self, block: Block) -> None:
        """The judge needs a block of every partition in memory at once, so each must be small."""
        most = min(BUFFERED_EVENTS // self._topics.partitions, HELD_EVENTS // 4) // len(self._fingerprints)
        unsettled, idle_ms = 0, self._marks.for_block(block.partition)
        for part in block.parts(max(most, FEWEST_IN_PART)):
            self._send(part, idle_ms=idle_ms)
            if (unsettled := unsettled + part.size) > HELD_EVENTS // 4:
                self._producer.settle()
                unsettled = 0

    def _send(self, block: Block, **details: Any) -> None:
        envelope = BlockEnvelope(
            block, now_ms(), self._topics.topic_id, self._fingerprints, resumed=self._marks.resumed, **details
        )
        for key, value in to_records(envelope):
            self._producer.send(self._source.scores_topic, key, value, partition=block.partition)

    def _mark_idle_partitions(self) -> None:
        asked_ms, ends = now_ms(), self._watcher.ends(range(self._topics.partitions))
        assigned = self._consumer.assignment if self._joined else ()
        positions = {number: self._position(number, ends[number]) for number in assigned}
        self._health.lag = {number: max(0, ends[number] - position) for number, position in positions.items()}
        marks = self._marks.probe(asked_ms, ends, positions)
        marks |= dict.fromkeys(self._held_by_transactions(positions), asked_ms)
        for number, others in self._marks.grouped(marks).items():
            mark = Block(number, positions[number], positions[number])
            shared = [(other, positions[other]) for other in others]
            self._send(mark, idle_ms=marks[number], other_idle_partitions=shared)
        self._producer.settle()
        self._marks.resumed &= not (marks or self._next)

    def _position(self, partition: int, end: int) -> int:
        """The client looks at every partition to answer for one, so it is asked only of one that lags."""
        reached = self._reached.get(partition)
        if reached is None or reached > end or (reached < end and partition not in self._next):
            position = self._consumer.position(partition)
            self._move(partition, position, position)
        return self._reached[partition]

    def _held_by_transactions(self, positions: dict[int, int]) -> list[int]:
        """Those that count as idle, because all that they lack is behind a long-open upstream transaction."""
        stalled = positions.keys() & self._marks.stalled(now_ms())
        stable = self._consumer.ends(stalled) if stalled else {}
        held = sorted(partition for partition, end in stable.items() if positions[partition] >= end)
        if held and held != self._behind_transaction:
            log.warning(
                "partitions %s of %s have been behind an open transaction for a long time; judging the "
                "others without them, so their events may be late", held, self._source.topic,
            )  # fmt: skip
        self._behind_transaction = held
        return held

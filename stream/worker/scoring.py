"""A worker's scorer for one source: fetch, score, write the blocks, await them, and only then commit."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from itertools import takewhile

from kafka import ConsumerRebalanceListener, OffsetAndMetadata, TopicPartition, errors

from stream.basics.clock import now_ms
from stream.basics.messages import MessageGroup, Messages
from stream.basics.turns import turn
from stream.cluster import client_patches, clients
from stream.cluster.columns import column_consumer
from stream.cluster.failures import Unavailable
from stream.cluster.producer import CheckedProducer
from stream.config.deployment import Config, Source
from stream.decoding import RegistryUnavailable
from stream.pipeline.block import Block
from stream.pipeline.envelope import BlockEnvelope, to_records
from stream.pipeline.merge import FOREVER
from stream.pipeline.scoring.scorer import Scored, Scorer
from stream.service.health import SourceHealth
from stream.service.supervised import RETRY_S, BeginAgain, SupervisedThread
from stream.worker.dead_letters import DeadLetters
from stream.worker.marks import Marks
from stream.worker.start import Layout, Preparation

log = logging.getLogger(__name__)

COMMIT_EVERY_S = 1.0
PROBE_TIMEOUT_MS = 10_000
HELD_EVENTS = 300_000  # of all partitions and monitors, scored and not yet written


class _Rebalances(ConsumerRebalanceListener):  # type: ignore[misc]
    """Listeners run on the client's own thread, where it cannot be called; so this only takes note."""

    happened = False

    def on_partitions_revoked(self, revoked: object) -> None:
        pass

    def on_partitions_assigned(self, assigned: object) -> None:
        self.happened = True


def scoring(config: Config, source: Source, health: SourceHealth) -> Callable[[SupervisedThread], None]:
    preparation = Preparation(config, source)
    return lambda shift: Scoring(config, source, health, preparation.prepare(), shift).work()


class Scoring:
    def __init__(
        self, config: Config, source: Source, health: SourceHealth, layout: Layout, shift: SupervisedThread
    ) -> None:
        self._source, self._health, self._layout, self._shift = source, health, layout, shift
        self._scorer = Scorer(source.monitors, config.schema_registry)
        self._fingerprints = {monitor.name: monitor.fingerprint for monitor in source.monitors}
        self._dead_letters = DeadLetters(config.dead_letters_topic, source.topic)
        self._outbox = shift.clients.enter_context(closing(CheckedProducer(config.kafka)))
        self._watcher = shift.keep(clients.consumer(config.kafka, isolation_level="read_uncommitted"))
        holders = layout.partitions * len(source.monitors)
        self._consumer = shift.keep(
            column_consumer(config.kafka, holders=holders, group_id=source.scorers_group)
        )
        self._rebalances, self._marks = _Rebalances(), Marks()
        self._consumer.subscribe([source.topic], listener=self._rebalances)
        self._held: dict[int, list[Block]] = {}
        self._next: dict[int, int] = {}  # written and acknowledged, but not yet committed
        self._positions: dict[int, int] = {}  # at the last probe
        self._commit_at, self._joined, self._warned_of_times = 0.0, False, False
        self._behind_transaction: list[int] = []

    def work(self) -> None:
        while self._shift.going():
            self._step()
        with suppress(errors.KafkaError):  # the judge drops what the next scorer repeats
            self._consumer.commit(self._offsets(), timeout_ms=2000)

    def _step(self) -> None:
        groups = self._consumer.groups(timeout_ms=self._wait_ms(), gather_ms=self._marks.beat_ms)
        if self._rebalances.happened:
            self._take_lanes()
            return
        self._check_source()
        for group in takewhile(lambda _: self._shift.going(), groups):
            for messages, scored in zip(group.partitions, self._score(group), strict=True):
                self._hold(messages, scored)
        if not self._shift.going():  # no mark may pass what was fetched and left
            return
        due = self._is_due([messages for group in groups for messages in group.partitions])
        if due or self._held_events() > HELD_EVENTS:
            self._write()
        if due:
            self._mark_idle_lanes()
            if self._joined:
                self._shift.working()
        if time.monotonic() > self._commit_at and self._next:
            self._consumer.commit_async(self._offsets())
            self._commit_at, self._next = time.monotonic() + COMMIT_EVERY_S, {}

    def _wait_ms(self) -> int:
        return self._marks.wait_ms(now_ms(), holding=bool(self._held))

    def _is_due(self, fetched: list[Messages]) -> bool:
        if fetched:
            return self._marks.due_after_fetch(now_ms(), behind=any(map(self._has_more, fetched)))
        return not self._wait_ms()

    def _take_lanes(self) -> None:
        """Start each lane at its committed offset, unless that was for an earlier topic of this name."""
        self._rebalances.happened, self._joined = False, True
        assigned = self._consumer.assignment()
        for partition in assigned:
            committed = self._consumer.committed(partition, metadata=True, timeout_ms=PROBE_TIMEOUT_MS)
            if committed and committed.metadata in ("", self._layout.topic_id):
                self._consumer.seek(partition, committed.offset)
            else:
                self._consumer.seek_to_beginning(partition)
        self._held, self._next, self._positions = {}, {}, {}
        self._marks.assign({partition.partition for partition in assigned})
        for spare in range(self._layout.partitions, self._layout.score_partitions):
            self._send(Block(spare, 0, 0), idle_ms=FOREVER)

    def _check_source(self) -> None:
        topic_id, partitions = client_patches.incarnation(self._consumer, self._source.topic)
        if self._joined and (topic_id, partitions) != (self._layout.topic_id, self._layout.partitions):
            change = (
                f"now has {partitions} partitions" if topic_id == self._layout.topic_id else "was deleted"
            )
            raise BeginAgain(f"topic {self._source.topic} {change}")

    def _score(self, group: MessageGroup) -> list[Scored]:
        while True:
            try:
                with turn():
                    return self._scorer.score_lanes(group, now_ms=now_ms())
            except RegistryUnavailable as outage:
                self._shift.troubled(str(outage))
                if self._shift.stop.wait(RETRY_S) or not self._shift.going():
                    raise Unavailable(str(outage)) from None

    def _has_more(self, messages: Messages) -> bool:
        return messages.next < (
            self._consumer.highwater(TopicPartition(self._source.topic, messages.partition)) or 0
        )

    def _hold(self, messages: Messages, scored: Scored) -> None:
        """A lane's blocks are written together, with the next probe."""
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
        self._health.untimed += scored.block.untimed
        if scored.rejects:
            self._health.dead_letters += self._dead_letters.send(self._outbox, messages, scored.rejects)

    def _held_events(self) -> int:
        return sum(len(e) for held in self._held.values() for block in held for e in block.events.values())

    def _write(self) -> None:
        with turn():
            blocks, self._held = [Block.join(held) for held in self._held.values()], {}
            for block in blocks:
                self._send(block)
                self._marks.wrote(block.partition, watermark=block.watermark, now_ms=now_ms())
        self._outbox.settle()
        self._next |= {block.partition: block.next for block in blocks}

    def _send(
        self,
        block: Block,
        *,
        idle_ms: int | None = None,
        other_idle_partitions: Sequence[tuple[int, int]] = (),
    ) -> None:
        fingerprints = self._fingerprints if block.events else {}
        envelope = BlockEnvelope(
            block,
            now_ms(),
            self._layout.topic_id,
            fingerprints,
            idle_ms,
            self._marks.resumed,
            other_idle_partitions,
        )
        for key, value in to_records(envelope):
            self._outbox.send(self._source.scores_topic, key, value, partition=block.partition)

    def _mark_idle_lanes(self) -> None:
        partitions = [TopicPartition(self._source.topic, lane) for lane in range(self._layout.partitions)]
        asked_ms = now_ms()
        ends = {
            tp.partition: end for tp, end in self._watcher.end_offsets(partitions, PROBE_TIMEOUT_MS).items()
        }
        assigned = self._consumer.assignment() if self._joined else ()
        self._positions = positions = {
            tp.partition: self._position(tp, ends[tp.partition]) for tp in assigned
        }
        self._health.lag = {lane: max(0, ends[lane] - position) for lane, position in positions.items()}
        marks = self._marks.probe(asked_ms, ends, positions)
        marks |= dict.fromkeys(self._held_by_transactions(positions), asked_ms)
        for lane, others in self._marks.carriers(marks).items():
            other_idle_partitions = [(other, positions[other]) for other in others]
            self._send(
                Block(lane, positions[lane], positions[lane]),
                idle_ms=marks[lane],
                other_idle_partitions=other_idle_partitions,
            )
        self._outbox.settle()
        self._marks.resumed &= not (marks or self._next)

    def _position(self, partition: TopicPartition, end: int) -> int:
        """The client looks at every partition to answer for one, so it is asked only of one that lags."""
        if partition.partition in self._next:
            return self._next[partition.partition]
        if self._positions.get(partition.partition) == end:
            return end
        if (position := self._consumer.position(partition, timeout_ms=PROBE_TIMEOUT_MS)) is None:
            raise Unavailable(f"partition {partition.partition} of {partition.topic} has no leader")
        return int(position)

    def _held_by_transactions(self, positions: dict[int, int]) -> list[int]:
        """Lanes that count as idle because all that they lack is behind a long-open upstream transaction."""
        partitions = positions.keys() & self._marks.stalled(now_ms())
        stalled = [TopicPartition(self._source.topic, lane) for lane in partitions]
        stable = self._consumer.end_offsets(stalled, PROBE_TIMEOUT_MS) if stalled else {}
        held = sorted(tp.partition for tp, end in stable.items() if positions[tp.partition] >= end)
        if held and held != self._behind_transaction:
            log.warning(
                "partitions %s of %s have been behind an open transaction for over a minute; judging the "
                "others without them, so their events may be late", held, self._source.topic,
            )  # fmt: skip
        self._behind_transaction = held
        return held

    def _offsets(self) -> dict[TopicPartition, OffsetAndMetadata]:
        topic, topic_id = self._source.topic, self._layout.topic_id
        return {
            TopicPartition(topic, lane): OffsetAndMetadata(end, topic_id, -1)
            for lane, end in self._next.items()
        }

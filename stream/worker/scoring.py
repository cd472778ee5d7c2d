"""A worker's scorer for a set of sources: fetch, score, write the blocks, await them, and only then commit.

Each step is taken for all the sources at once, so that it costs one request however many they are.
"""

import time
from contextlib import suppress
from itertools import takewhile

from stream.basics.clock import now_ms
from stream.basics.errors import Failure, Unavailable
from stream.basics.messages import MessageGroup
from stream.basics.turns import turn
from stream.cluster.admin import Admin
from stream.cluster.consumer import SharedConsumer
from stream.cluster.producer import CheckedProducer
from stream.config.deployment import Config, SourceSet
from stream.decoding import RegistryUnavailable
from stream.pipeline.merge import room_of_each
from stream.pipeline.scoring.scorer import Scored
from stream.service.health import WorkerHealth
from stream.service.supervised import RETRY_S, BeginAgain, SupervisedThread
from stream.worker.marks import IdleMarks
from stream.worker.source_scorer import HELD_EVENTS, SourceScorer
from stream.worker.start import Preparation

COMMIT_EVERY_S = 1.0
RETRY_TOPICS_S = 5.0


class ScorerLoop:
    def __init__(
        self, config: Config, sources: SourceSet, health: WorkerHealth, preparation: Preparation,
        thread: SupervisedThread, *, always_mark: bool = False,
    ) -> None:  # fmt: skip
        self._sources, self._health, self._preparation, self._thread = sources, health, preparation, thread
        self._admin = thread.keep(Admin(config.kafka))
        prepared, self._left_out = preparation.prepare(self._admin)
        for source in sources.sources:
            health.note("messages", source.topic, self._left_out.get(source.topic))
        ready = [source for source in sources.sources if source.topic in prepared]
        holders = sum(prepared[source.topic].partitions * len(source.monitors) for source in ready)
        self._producer = thread.keep(CheckedProducer(config.kafka))
        self._watcher = thread.keep(SharedConsumer(config.kafka, list(prepared), committed=False))
        self._consumer = thread.keep(
            SharedConsumer(config.kafka, list(prepared), group=sources.scorers_group, holders=holders)
        )
        self._scorers = {
            source.topic: SourceScorer(
                config, source, prepared[source.topic], health.sources[source.topic],
                IdleMarks(always=always_mark), self._consumer.topic(source.topic), self._producer,
                room_of_each(len(sources.sources)),
            )
            for source in ready
        }  # fmt: skip
        self._uncopied: dict[str, dict[int, int]] = {}  # by topic, commits that its own group lacks
        self._commit_at, self._retry_at, self._joined = 0.0, time.monotonic() + RETRY_TOPICS_S, False

    def work(self) -> None:
        while self._thread.going():
            self._step()
        with suppress(Failure):  # the judge drops what the next scorer repeats
            self._commit(wait=True)

    def _step(self) -> None:
        gather_ms = min(scorer.marks.interval_ms for scorer in self._scorers.values())
        fetched = self._consumer.groups(timeout_ms=self._wait_ms(), gather_ms=gather_ms)
        if self._consumer.rebalanced():
            self._take_partitions()
            return
        for topic in fetched:
            self._scorers[topic].check_topic()
        pieces = (
            (topic, piece)
            for topic, groups in fetched.items() for group in groups
            for piece in group.pieces(self._scorers[topic].scorer.piece_bytes)
        )  # fmt: skip
        for topic, piece in takewhile(lambda _: self._thread.going(), pieces):
            self._take(self._scorers[topic], piece)
        if not self._thread.going():  # no mark may pass what was fetched and left
            return
        if self._is_due(fetched):
            self._write()
            self._mark_idle_partitions()
            self._retry_left_out()
        if time.monotonic() > self._commit_at:
            self._commit(wait=False)

    def _wait_ms(self) -> int:
        now = now_ms()
        return min(each.marks.wait_ms(now, holding=each.holding) for each in self._scorers.values())

    def _is_due(self, fetched: dict[str, list[MessageGroup]]) -> bool:
        if not fetched:
            return not self._wait_ms()
        behind = any(
            self._scorers[topic].has_more(messages)
            for topic, groups in fetched.items() for group in groups for messages in group.partitions
        )  # fmt: skip
        return any(self._scorers[topic].marks.due_after_fetch(now_ms(), behind=behind) for topic in fetched)

    def _take_partitions(self) -> None:
        """A source that is new to a shared group goes on from where its own group was."""
        self._joined, self._uncopied, committed = True, {}, self._consumer.committed()
        for topic, scorer in self._scorers.items():
            commits, own_group = committed.get(topic, {}), scorer.source.scorers_group
            if self._sources.is_shared and self._consumer.topic(topic).assignment - commits.keys():
                commits = self._admin.offsets(own_group).get(topic, {}) | commits
            scorer.take_partitions(commits)

    def _take(self, scorer: SourceScorer, piece: MessageGroup) -> None:
        scored = self._score(scorer, piece)
        if sum(each.block.size for each in scored) > HELD_EVENTS:  # too large to be joined to others
            self._write()
            self._producer.settle()
        for messages, each in zip(piece.partitions, scored, strict=True):
            scorer.hold(messages, each)
        if scorer.held_size > HELD_EVENTS // len(self._scorers):
            scorer.write()
            self._producer.settle()

    def _score(self, scorer: SourceScorer, group: MessageGroup) -> list[Scored]:
        while True:
            try:
                with turn():
                    return scorer.scorer.score_group(group, now_ms=now_ms())
            except RegistryUnavailable as outage:
                self._thread.troubled(str(outage))
                if self._thread.stop.wait(RETRY_S) or not self._thread.going():
                    raise Unavailable(str(outage)) from None

    def _write(self) -> None:
        for scorer in self._scorers.values():
            scorer.write()

    def _mark_idle_partitions(self) -> None:
        """The marks share a request with the blocks. The judge takes one only at the offset that it names."""
        asked_ms = now_ms()
        ends = self._watcher.ends({t: range(each.topics.partitions) for t, each in self._scorers.items()})
        for topic, scorer in self._scorers.items():
            if self._joined:
                scorer.check_topic()
            failure = self._consumer.broken.get(topic)
            if not failure and topic not in ends:
                failure = Unavailable(f"a partition of {topic} has no leader")
            if failure and not self._sources.is_shared:
                raise failure
            self._health.note("messages", topic, failure)
            scorer.mark(asked_ms, {} if failure else ends[topic])
        self._producer.settle()
        if self._joined:
            self._thread.working()

    def _retry_left_out(self) -> None:
        if self._left_out and time.monotonic() > self._retry_at:
            self._retry_at = time.monotonic() + RETRY_TOPICS_S
            if mended := self._preparation.ready_among(self._admin, self._left_out):
                raise BeginAgain(f"topic {mended[0]} can be read now")

    def _commit(self, *, wait: bool) -> None:
        self._producer.settle()
        due = {
            t: (each.uncommitted, each.topics.topic_id)
            for t, each in self._scorers.items()
            if each.uncommitted
        }
        if due:
            self._consumer.commit(due, wait=wait)
            self._commit_at = time.monotonic() + COMMIT_EVERY_S
            for topic, (offsets, _) in due.items():
                self._scorers[topic].uncommitted = {}
                self._uncopied.setdefault(topic, {}).update(offsets)
            if self._sources.is_shared:
                self._copy_to_own_group(next(iter(self._uncopied)))

    def _copy_to_own_group(self, topic: str) -> None:
        """Each source in turn, so that one that stops sharing need not go back more than a few minutes."""
        scorer = self._scorers[topic]
        offsets = self._uncopied.pop(topic)
        self._admin.set_offsets(scorer.source.scorers_group, topic, offsets, scorer.topics.topic_id)

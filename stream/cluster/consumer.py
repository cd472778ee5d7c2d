"""Consumers of many topics and of one, whose errors name their cause. They commit nothing by themselves."""

from collections.abc import Collection, Iterable, Mapping

from kafka import ConsumerRebalanceListener
from kafka.structs import MemberState

from stream.basics.errors import Failure
from stream.basics.messages import MessageGroup, Messages
from stream.cluster import client_patches, clients
from stream.cluster.columns import QUIET_MS, ColumnConsumer
from stream.cluster.failures import explained, failure_of
from stream.cluster.topic_view import Commit, TopicView
from stream.config.kafka import KafkaConfig


class SharedConsumer(clients.Closing):
    """With a `group` it is given partitions of the `topics`, and needs its own thread. Else, assign some.

    `holders` sizes fetches by records: see `ColumnConsumer`. Unless `committed`, it sees open transactions.
    """

    def __init__(
        self, kafka: KafkaConfig, topics: Collection[str] = (), *, group: str | None = None,
        holders: int | None = None, committed: bool = True,
    ) -> None:  # fmt: skip
        settings = {"group_id": group, "holders": holders, "isolation_level": clients.isolation(committed)}
        self._client: ColumnConsumer = clients.consumer(kafka, ColumnConsumer, **settings)
        self._listener = _RebalanceListener()
        if group:
            self._client.subscribe(list(topics), listener=self._listener)

    def close(self) -> None:
        self._client.close(timeout_ms=1000)

    def topic(self, name: str) -> TopicView:
        return TopicView(self._client, name)

    @property
    def broken(self) -> dict[str, Failure]:
        """Why each topic that is no longer fetched could not be read. Assigning it anew tries again."""
        return {topic: failure_of(error) for topic, error in self._client.broken.items()}

    def groups(
        self, *, timeout_ms: int, gather_ms: int = 0, idle_ms: int = QUIET_MS
    ) -> dict[str, list[MessageGroup]]:
        """What has arrived, by topic, with short partitions together.

        While records keep coming, they gather for `gather_ms`. While none do, the broker holds a fetch for
        `idle_ms`, and this consumer's other requests wait behind it.
        """
        with explained(self._client):
            return self._client.groups(timeout_ms=timeout_ms, gather_ms=gather_ms, idle_ms=idle_ms)

    def ends(self, partitions: Mapping[str, Iterable[int]]) -> dict[str, dict[int, int]]:
        """In one request to each broker. A topic is left out if one of its partitions gives no answer."""
        with explained(self._client):
            return self._client.ends({topic: list(numbers) for topic, numbers in partitions.items()})

    def committed(self) -> dict[str, dict[int, Commit]]:
        """The group's offsets for each topic in the assignment, where it has some."""
        commits: dict[str, dict[int, Commit]] = {topic: {} for topic in self._client.assigned()}
        with explained(self._client):
            for tp, found in client_patches.committed(self._client, self._client.ask_ms).items():
                commits.setdefault(tp.topic, {})[tp.partition] = Commit(*found)
        return commits

    def commit(self, commits: Mapping[str, tuple[Mapping[int, int], str]], *, wait: bool = True) -> None:
        """Each topic's offsets with its note. Those of a topic that is gone or broken are left out."""
        broken, known = self._client.broken, client_patches.known_topics(self._client)
        alive = {topic: each for topic, each in commits.items() if topic in known and topic not in broken}
        with explained(self._client):
            self._client.commit_topics(alive, wait=wait)

    def rebalanced(self) -> bool:
        """True once after each new assignment."""
        if happened := self._listener.happened:
            self._listener.happened = False
        return happened

    def generation(self) -> int | None:
        """The group's count of rebalances, or None during one."""
        member = self._client.group_metadata()
        return member.generation_id if member.state == MemberState.STABLE else None


class Consumer(TopicView, clients.Closing):
    """A `SharedConsumer` of a single topic, which raises if that cannot be read."""

    def __init__(
        self, kafka: KafkaConfig, topic: str, *, group: str | None = None, holders: int | None = None,
        committed: bool = True,
    ) -> None:  # fmt: skip
        self._shared = SharedConsumer(kafka, [topic], group=group, holders=holders, committed=committed)
        super().__init__(self._shared._client, topic)
        self.rebalanced, self.generation = self._shared.rebalanced, self._shared.generation

    def close(self) -> None:
        self._shared.close()

    def groups(self, *, timeout_ms: int, gather_ms: int = 0, idle_ms: int = QUIET_MS) -> list[MessageGroup]:
        found = self._shared.groups(timeout_ms=timeout_ms, gather_ms=gather_ms, idle_ms=idle_ms)
        if failure := self._shared.broken.get(self.topic):
            raise failure
        return found.get(self.topic, [])

    def fetch(self, *, timeout_ms: int, idle_ms: int = QUIET_MS) -> list[Messages]:
        return [m for group in self.groups(timeout_ms=timeout_ms, idle_ms=idle_ms) for m in group.partitions]

    def ask_for(self, records: int) -> None:
        """From now on, fetch only about so many records of each partition."""
        self._client.ask_for(records)


class _RebalanceListener(ConsumerRebalanceListener):  # type: ignore[misc]
    """Listeners run on the client's own thread, where it cannot be called; so this only takes note."""

    happened = False

    def on_partitions_revoked(self, revoked: object) -> None:
        pass

    def on_partitions_assigned(self, assigned: object) -> None:
        self.happened = True

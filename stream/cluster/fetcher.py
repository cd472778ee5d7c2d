"""kafka-python's fetcher, made to spend little on partitions that have not moved. Uses private parts.

The client's own builds and compares an object for every partition in every fetch, and looks at each again on
every poll. With hundreds of quiet partitions, that is most of a worker's CPU.
"""

from collections import defaultdict
from functools import cache, lru_cache
from typing import Any

from kafka import TopicPartition, errors
from kafka.consumer.fetcher import Fetcher, FetchRequestData, FetchSessionHandler
from kafka.protocol.consumer import FetchRequest

Entries = dict[TopicPartition, Any]


class LeanFetcher(Fetcher):  # type: ignore[misc]
    broken: dict[str, Exception]  # topics that are not fetched, since one's error must not stop the others
    _validated_for: object = None

    def maybe_validate_positions(self) -> None:
        """Only new metadata or a seek can make it necessary. A fetch also reports a log that diverges."""
        if self._validated_for is not (metadata := self._manager.cluster._partitions):
            self._validated_for = metadata
            super().maybe_validate_positions()

    def after_seek(self) -> None:
        self._validated_for = None

    def _parse_fetched_data(self, fetched: Any) -> Any:
        try:
            return super()._parse_fetched_data(fetched)
        except errors.KafkaError as error:
            self.broken[fetched.topic_partition.topic] = error
            return None

    def _create_fetch_requests(self) -> dict[int, tuple[Any, dict[TopicPartition, int]]]:
        return {node: self._request(node, entries) for node, entries in self._entries_by_broker().items()}

    def _entries_by_broker(self) -> dict[int, Entries]:
        cluster, states = self._manager.cluster, self._subscriptions.assignment
        leaders = cluster._broker_partitions.keys()
        if leaders and leaders <= self._nodes_with_pending_fetch_requests:
            return {}
        by_broker: dict[int, Entries] = defaultdict(dict)
        is_free, max_bytes = cache(self._is_free), self.config["max_partition_fetch_bytes"]
        for tp in self._fetchable_partitions():
            if tp.topic not in self.broken and is_free(node := self._select_read_replica(tp)):
                offset, _, epoch = states[tp].position
                leader_epoch = cluster.leader_epoch_for_partition(tp)
                by_broker[node][tp] = _entry(tp.partition, offset, epoch, leader_epoch, max_bytes)
        return by_broker

    def _is_free(self, node: int | None) -> bool:
        if node == -1:  # an election; None is a topic that is gone, which the usual refreshes will notice
            self._manager.cluster.request_update()
        if node is None or node == -1:
            return False
        waiting = self._manager.connection_delay(node) > 0 or self._client.throttle_delay(node) > 0
        return not waiting and node not in self._nodes_with_pending_fetch_requests

    def _request(self, node: int, entries: Entries) -> tuple[Any, dict[TopicPartition, int]]:
        session = self._session_handlers.setdefault(node, _Session(node)).build_next(entries)
        request = FetchRequest(
            max_wait_ms=self.config["fetch_max_wait_ms"],
            min_bytes=self.config["fetch_min_bytes"],
            max_bytes=self.config["fetch_max_bytes"],
            isolation_level=self._isolation_level,
            session_id=session.id,
            session_epoch=session.epoch,
            topics=session.to_send,
            forgotten_topics_data=session.to_forget,
            rack_id="",
            min_version=FetchRequest.min_version_for_isolation_level(self._isolation_level),
            max_version=12,  # later ones name topics by id
        )
        return request, {tp: entry.fetch_offset for tp, entry in entries.items()}


@lru_cache(maxsize=8192)
def _entry(partition: int, offset: int, epoch: int, leader_epoch: int | None, max_bytes: int) -> Any:
    """The same object for as long as nothing changes, so that a session can compare by identity."""
    return FetchRequest.FetchTopic.FetchPartition(
        partition=partition,
        fetch_offset=offset,
        last_fetched_epoch=epoch,
        current_leader_epoch=-1 if leader_epoch is None else leader_epoch,
        partition_max_bytes=max_bytes,
    )


class _Session(FetchSessionHandler):  # type: ignore[misc]
    """A broker remembers a session's partitions, so a fetch names only those that have changed."""

    session_partitions: Entries

    def build_next(self, entries: Entries) -> Any:
        known = {} if self.next_metadata.is_full else self.session_partitions
        self.session_partitions = entries
        changed = {tp: entry for tp, entry in entries.items() if known.get(tp) is not entry}
        return FetchRequestData(changed, known.keys() - entries.keys(), self.next_metadata)

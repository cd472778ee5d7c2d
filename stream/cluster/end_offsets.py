"""The ends of many topics' partitions, where one that cannot answer holds up no other. Uses private parts."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from kafka import TopicPartition, errors
from kafka.protocol.consumer import ListOffsetsRequest

Wanted = Mapping[str, Sequence[int]]
Ends = dict[str, dict[int, int]]
LATEST = -1


async def end_offsets(fetcher: Any, wanted: Wanted, timeout_ms: int) -> Ends:
    """Runs on the client's own thread. Raises only if no broker answers in time."""
    manager, deadline = fetcher._manager, time.monotonic() + timeout_ms / 1000
    for update in [manager.cluster.add_topic(topic) for topic in wanted.keys() - manager.cluster._topics]:
        with suppress(errors.BrokerResponseError):  # the topic's own, such as that it does not exist
            await manager.wait_for(update, timeout_ms)
    while True:
        try:
            found = await _ask_leaders(fetcher, wanted, deadline)
            return {topic: ends for topic, ends in found.items() if len(ends) == len(wanted[topic])}
        except errors.RetriableError:
            if time.monotonic() > deadline:
                raise
            await manager._net.sleep(0.1)


async def _ask_leaders(fetcher: Any, wanted: Wanted, deadline: float) -> Ends:
    manager, found = fetcher._manager, defaultdict[str, dict[int, int]](dict)
    asked = [
        manager.send(_request(topics, fetcher._isolation_level), node_id=leader)
        for leader, topics in _by_leader(manager.cluster, wanted).items()
    ]
    failures = []
    for future in asked:
        try:
            response = await manager.wait_for(future, max(deadline - time.monotonic(), 0.001) * 1000)
        except errors.KafkaError as error:
            failures.append(error)
            manager.cluster.request_update()
            continue
        for topic in response.topics:
            found[topic.name] |= {p.partition_index: p.offset for p in topic.partitions if not p.error_code}
            if any(p.error_code for p in topic.partitions):
                manager.cluster.request_update()
    if failures and len(failures) == len(asked):
        raise failures[0]
    return found


def _by_leader(cluster: Any, wanted: Wanted) -> dict[int, dict[str, list[int]]]:
    by_leader: dict[int, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for topic, numbers in wanted.items():
        for number in numbers:
            if (leader := cluster.leader_for_partition(TopicPartition(topic, number))) not in (None, -1):
                by_leader[leader][topic].append(number)
    return by_leader


def _request(topics: Wanted, isolation: int) -> Any:
    return ListOffsetsRequest(
        isolation_level=isolation,
        topics=[(topic, list(map(_latest, numbers))) for topic, numbers in topics.items()],
        min_version=ListOffsetsRequest.min_version_for_isolation_level(isolation),
    )


@cache
def _latest(partition: int) -> Any:
    entry = ListOffsetsRequest.ListOffsetsTopic.ListOffsetsPartition
    return entry(partition_index=partition, current_leader_epoch=-1, timestamp=LATEST)

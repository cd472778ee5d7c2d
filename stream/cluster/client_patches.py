"""Patches to kafka-python 3.0 that need its private parts. Each has a test that fails without it."""

import logging
from collections.abc import Callable, Container, Iterable
from contextlib import suppress
from functools import partial
from typing import Any

from kafka import OffsetAndMetadata, TopicPartition, errors
from kafka.net.compat import KafkaNetClient
from kafka.protocol.consumer import OffsetResetStrategy
from kafka.util import WeakMethod

from stream.cluster.frames import reading_frames

log = logging.getLogger(__name__)

JOIN_MS = 30_000
TRIES = 4
TIMEOUTS = (errors.KafkaTimeoutError, errors.RequestTimedOutError)
REFUSALS = (errors.SaslAuthenticationFailedError, errors.UnsupportedSaslMechanismError)


class Client(KafkaNetClient):  # type: ignore[misc]
    """The network layer under every consumer, producer and admin client."""

    def __init__(self, **configs: Any) -> None:
        super().__init__(**configs)
        # The public setting of this name never reaches the metadata, so polling creates mistyped topics.
        self.cluster.config["allow_auto_create_topics"] = False
        self.failures: dict[str, list[BaseException]] = {}  # the last few by address, since it last answered
        # For one address, so that a silent one leaves time for the others.
        self._connect_ms = configs["request_timeout_ms"] * 4 // 15
        manager = self._manager
        manager.get_connection = self._noting_failures(manager.get_connection)
        manager._build_transport = reading_frames(manager._build_transport)
        self._net.run = partial(_forgetting_timeouts, self._net.run)

    def await_ready(self, node_id: int, timeout_ms: int = 30_000) -> bool:
        """Where this raises, the producer drops its pending transaction request and spins."""
        try:
            return bool(super().await_ready(node_id, timeout_ms))
        except errors.KafkaConnectionError:
            self.poll(timeout_ms=100)
            return False

    def _noting_failures(self, get_connection: Callable[..., Any]) -> Callable[..., Any]:
        """Keep why connections failed: the client only logs it, and then reports a timeout."""

        def connect(node_id: Any, timeout_ms: float | None = None, **options: Any) -> Any:
            if node_id in self._manager._conns:
                return get_connection(node_id, timeout_ms, **options)
            if (
                self.cluster.is_bootstrap(node_id)
                and not self._manager.bootstrapped
                and self._no_server_usable()
            ):
                raise errors.KafkaConnectionError("no bootstrap server can be used")
            connection = get_connection(node_id, timeout_ms and min(timeout_ms, self._connect_ms), **options)
            node = self.cluster.broker_metadata(node_id)
            address = f"{node.host}:{node.port}"
            connection.init_future.add_callback(lambda _: self.failures.pop(address, None))
            hurried = timeout_ms is not None and timeout_ms < self._connect_ms
            connection.init_future.add_errback(lambda error: self._note(address, error, hurried=hurried))
            return connection

        return connect

    def _note(self, address: str, error: BaseException, *, hurried: bool) -> None:
        if hurried and isinstance(error, TIMEOUTS):
            return  # the caller's time had nearly run out, which must not hide why earlier tries failed
        self.failures[address] = [*self.failures.get(address, []), error][-TRIES:]

    def _no_server_usable(self) -> bool:
        tried = list(self.failures.values())
        refused = any(isinstance(failures[-1], REFUSALS) for failures in tried)
        return refused or sum(len(failures) == TRIES for failures in tried) == len(
            self.cluster.bootstrap_brokers()
        )


def _forgetting_timeouts(run: Callable[..., Any], *args: Any) -> Any:
    """A timeout's traceback is a cycle, in which every wait that ran out keeps whole fetches in memory."""
    try:
        return run(*args)
    except errors.KafkaTimeoutError as error:
        raise error.with_traceback(None) from None


def finish_every_join(consumer: Any, *, longer_sessions_ms: Iterable[int]) -> None:
    """A join that outlasts `poll()` is lost or begun again without end. After this, `poll()` waits for it.

    If the broker refuses the session timeout, the longer ones are tried in turn.
    """
    group, longer = consumer._coordinator, iter(longer_sessions_ms)
    join, needed = group.ensure_active_group, group.need_rejoin

    def ensure_active_group(timeout_ms: int | None = None) -> Any:
        try:
            return join(JOIN_MS)
        except errors.InvalidSessionTimeoutError:
            refused_ms = group.config["session_timeout_ms"]
            if (session_ms := next(longer, None)) is None:
                raise errors.InvalidSessionTimeoutError(f"{refused_ms} ms") from None
        log.info(
            "the brokers' group.min.session.timeout.ms is over %d, so group %s tries %d",
            refused_ms, group.group_id, session_ms,
        )  # fmt: skip
        group.config["session_timeout_ms"] = group.heartbeat.config["session_timeout_ms"] = session_ms
        return ensure_active_group()

    group.ensure_active_group = ensure_active_group
    group.need_rejoin = lambda: needed() or group.rejoining


def ignore_missing_topics(consumer: Any) -> None:
    """Let no topic that is deleted or refused harm the others.

    For the first, the client asks for all its metadata ten times a second. For the second, it raises while it
    takes in the answer, and so never rebalances.
    """
    cluster, listener = consumer._cluster, consumer._coordinator._handle_metadata_update

    def on_update(_: object) -> None:
        cluster._need_update &= not cluster._partitions
        cluster.unauthorized_topics = set()
        listener(cluster)

    cluster.remove_listener(WeakMethod(listener))
    cluster.add_listener(on_update)


def seek(consumer: Any, partition: TopicPartition, offset: int | None, leader_epoch: int) -> None:
    """The public one forgets the epoch, by which the client notices that a log was truncated and regrew."""
    with suppress(KeyError):  # the group has taken the partition away meanwhile
        if offset is None:
            consumer._subscription.request_offset_reset(partition, OffsetResetStrategy.EARLIEST)
        else:
            consumer._subscription.seek(partition, OffsetAndMetadata(offset, "", leader_epoch))
    consumer._fetcher.after_seek()


def committed(consumer: Any, timeout_ms: int) -> Any:
    """Of the whole assignment, in one request. The public one takes a request for each partition."""
    return consumer._coordinator.fetch_committed_offsets(list(consumer.assignment()), timeout_ms)


def known_topics(consumer: Any) -> Container[str]:
    return consumer._cluster._partitions  # type: ignore[no-any-return]


def leader_epoch(consumer: Any, partition: TopicPartition) -> int:
    """Of the last batch fetched, or -1."""
    state = consumer._subscription.assignment.get(partition)
    return int(state.position.leader_epoch) if state and state.position else -1


def broker_version(admin: Any) -> tuple[int, ...]:
    return tuple(admin._manager.broker_version)


def broker_ids(admin: Any) -> list[int]:
    """The public `describe_cluster` raises KeyError on older brokers, such as 3.3."""
    return [broker["node_id"] for broker in admin._manager.run(admin._get_cluster_metadata, [])["brokers"]]


def find_coordinator(admin: Any, kind: str, name: str) -> None:
    """The admin client has no public way to ask only this."""
    admin._manager.run(admin._find_coordinator_id, name, kind.upper())


def commit_transaction(producer: Any, *, timeout_s: float) -> None:
    """The client's own has no timeout, and blocks for as long as the broker is away."""
    result = producer._transaction_manager.begin_commit()
    producer._sender.wakeup()
    if not result.wait(timeout_ms=timeout_s * 1000):
        raise errors.KafkaTimeoutError("the transaction's commit was not acknowledged")


def forget_empty_queues(producer: Any) -> None:
    """Its thread looks at every partition that was ever sent to, on each turn. Nothing may be in flight."""
    producer._accumulator._batches.clear()


def discard(producer: Any) -> None:
    """Close at once. `close()` alone raises if a send is pending, and leaves its thread sending."""
    producer._sender.force_close()
    producer._unregister_cleanup()
    producer._closed = True


def incarnation(consumer: Any, topic: str) -> tuple[str, int]:
    """A topic's id and partition count, as last heard. A topic that is made again has a new id."""
    cluster = consumer._client.cluster
    return str(cluster.topic_id(topic) or ""), len(cluster.partitions_for_topic(topic) or ())


def leaders(consumer: Any) -> int:
    """How many brokers lead partitions of its topics."""
    return len(consumer._cluster._broker_partitions)


def connection_failures(client: Any) -> dict[str, BaseException]:
    """By address, why a consumer, an admin client or a bare `Client` could not connect."""
    failures = getattr(client, "_client", client).failures
    return {address: tried[-1] for address, tried in list(failures.items())}

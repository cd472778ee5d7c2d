"""A producer whose every send is checked."""

from typing import Any

from kafka.errors import KafkaTimeoutError, TransactionalIdAuthorizationFailedError

from stream.basics.errors import Unavailable
from stream.cluster import client_patches, clients
from stream.cluster.failures import explained
from stream.config.kafka import KafkaConfig


class CheckedProducer(clients.Closing):
    """After any error, close it and go back to what was committed: later sends may overtake a lost one."""

    def __init__(self, kafka: KafkaConfig, *, transactional_id: str | None = None) -> None:
        # Sends wait for `settle`, and so share requests.
        self._producer = clients.producer(kafka, transactional_id=transactional_id, linger_ms=1000)
        self._transactional_id, self._timeout_s = transactional_id, kafka.request_timeout / 1000
        self._pending: list[Any] = []

    def send(
        self, topic: str, key: bytes | None, value: bytes | None,
        headers: list[tuple[str, bytes]] | None = None, *, partition: int | None = None,
    ) -> None:  # fmt: skip
        with explained():
            self._pending.append(self._producer.send(topic, value, key, headers, partition))

    def settle(self) -> list[int]:
        """Wait until the broker has acknowledged every send, and return their offsets."""
        pending, self._pending = self._pending, []
        with explained():
            if pending:
                self._producer.flush(self._timeout_s)
            offsets = [future.get(self._timeout_s).offset for future in pending]
        client_patches.forget_empty_queues(self._producer)
        return offsets

    def fence(self) -> None:
        """End any earlier holder of the transactional id, and abort what it left open."""
        with explained():
            try:
                self._producer.init_transactions()
            except TransactionalIdAuthorizationFailedError:  # the client's own does not say which
                raise TransactionalIdAuthorizationFailedError(self._transactional_id) from None
            except KafkaTimeoutError:
                raise Unavailable(
                    "Kafka starts no transaction, so no alert can be published: a broker may be down, "
                    "or their transaction.state.log.min.isr may be more than are in sync"
                ) from None

    def begin(self) -> None:
        with explained():
            self._producer.begin_transaction()

    def commit(self) -> None:
        self.settle()  # the client's commit can succeed although sends failed
        with explained():
            client_patches.commit_transaction(self._producer, timeout_s=self._timeout_s)

    def close(self) -> None:
        client_patches.discard(self._producer)

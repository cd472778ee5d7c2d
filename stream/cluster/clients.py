"""kafka-python's clients, patched and with safe defaults."""

import logging
import selectors
from abc import ABC, abstractmethod
from typing import Any, Self

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, errors
from kafka.coordinator.assignors.range import RangePartitionAssignor
from kafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor

from stream.basics.errors import Unavailable
from stream.cluster import client_patches
from stream.cluster.failures import failure_of
from stream.cluster.security import security_settings
from stream.config.kafka import KafkaConfig

# Tried in turn, unless the config gives one. The shorter, the sooner a dead process is replaced.
SESSION_TIMEOUTS_MS = (8000, 10_000, 15_000, 20_000, 30_000, 45_000, 60_000, 120_000, 300_000)

# The client logs every retry as an error. What matters reaches the caller as a Failure.
logging.getLogger("kafka").setLevel(logging.CRITICAL)


class Closing(ABC):
    """A connection that `with` closes."""

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class _Selector(selectors.DefaultSelector):
    def get_key(self, fileobj: Any) -> selectors.SelectorKey:
        """The client asks for a missing key before every wait. Naming a socket costs two system calls."""
        return super().get_key(fileobj if fileobj.fileno() < 0 else fileobj.fileno())


def isolation(committed: bool) -> str:
    return "read_committed" if committed else "read_uncommitted"


def consumer(kafka: KafkaConfig, kind: Any = KafkaConsumer, **overrides: Any) -> KafkaConsumer:
    """Reads committed records only, and commits nothing by itself. In a group, it needs its own thread."""
    sessions_ms = [kafka.session_timeout] if kafka.session_timeout else SESSION_TIMEOUTS_MS
    defaults = {
        "isolation_level": "read_committed",
        "enable_auto_commit": False,
        "auto_offset_reset": "earliest",
        "session_timeout_ms": sessions_ms[0],
        "heartbeat_interval_ms": 1000,
        "metadata_max_age_ms": 5000,
        # The first spreads topics of one partition over the members; the second is the client's usual choice.
        "partition_assignment_strategy": (RoundRobinPartitionAssignor, RangePartitionAssignor),
        "metrics_enabled": False,
    }
    client = _connect(kind, kafka, defaults | overrides)
    client_patches.finish_every_join(client, longer_sessions_ms=sessions_ms[1:])
    return client


def producer(kafka: KafkaConfig, **overrides: Any) -> KafkaProducer:
    """Idempotent. A send counts only once its `get()` returns; after one fails, discard the producer."""
    defaults = {
        "enable_idempotence": True,
        "batch_size": 512 << 10,
        "max_block_ms": kafka.request_timeout,
        "metrics_enabled": False,
    }
    return _connect(KafkaProducer, kafka, defaults | overrides)


def admin(kafka: KafkaConfig, **overrides: Any) -> KafkaAdminClient:
    return _connect(KafkaAdminClient, kafka, overrides)


def _connect(kind: Any, kafka: KafkaConfig, settings: dict[str, Any]) -> Any:
    made: list[client_patches.Client] = []

    def network(**configs: Any) -> client_patches.Client:
        made.append(client_patches.Client(**configs))
        return made[0]

    common = {
        "bootstrap_servers": kafka.bootstrap_servers,
        "client_id": "driftwire",
        "bootstrap_timeout_ms": kafka.request_timeout * 2 // 3,
        "request_timeout_ms": kafka.request_timeout,
        "reconnect_backoff_max_ms": 1000,
        "kafka_client": network,
        "selector": _Selector,
    }
    try:
        return kind(**common | security_settings(kafka) | settings)
    except errors.KafkaError as error:
        if not made:
            raise
        failure = failure_of(error, made[0])
        if not made[0].failures:  # connected, but asking for metadata ended the connection
            failure = Unavailable(
                f"Kafka at {','.join(kafka.bootstrap_servers)} does not answer requests; "
                "if it expects a login, set kafka.security_protocol and kafka.sasl"
            )
        made[0].close()
        raise failure from None

"""Whether a cluster can run a deployment's groups and transactions, and if not, which setting is the cause.

Nothing here joins a group or takes a transactional id, so it is safe beside a running deployment.
"""

import time
from collections.abc import Iterator

from monitors.words import counted, duration
from stream.basics.errors import Failure, Unavailable
from stream.cluster.admin import Admin, Coordinated
from stream.config.deployment import Config
from stream.config.kafka import KafkaConfig

CREATION_S = 10  # for Kafka's own topic, which the first request for a coordinator makes it create
REPLICATION = {
    "group": "offsets.topic.replication.factor",
    "transaction": "transaction.state.log.replication.factor",
}
MIN_ISR = "transaction.state.log.min.isr"
NEEDED_FOR = {"group": "no consumer group can form", "transaction": "no alert can be published"}


def require_coordinator(admin: Admin, kind: Coordinated, name: str) -> None:
    """Raises `Unavailable`, since the brokers that are missing may still be starting."""
    deadline, setting = time.monotonic() + CREATION_S, REPLICATION[kind]
    trouble = f"the cluster has no {kind} coordinator, so {NEEDED_FOR[kind]}"
    also = f" and {MIN_ISR}" if kind == "transaction" else ""
    while not admin.has_coordinator(kind, name):
        brokers, replicas = admin.broker_count(), admin.broker_setting(setting)
        if replicas is not None and replicas > brokers:
            raise Unavailable(
                f"{trouble}: the brokers' {setting} is {replicas}, and it has {counted(brokers, 'broker')}. "
                f"Start more brokers, or lower that setting{also}"
            )
        if time.monotonic() > deadline:
            raise Unavailable(f"{trouble}: a broker may be down, or their {setting} may be over {brokers}")
        time.sleep(0.2)


def cluster_problems(config: Config) -> Iterator[Failure]:
    """What would keep a worker waiting (`Unavailable`), and what this client may not do (other failures)."""
    with Admin(config.kafka) as admin:
        yield from _session_problems(admin, config.kafka)
        yield from _min_isr_problems(admin)
        for kind in ("group", "transaction"):
            try:
                for sources in config.source_sets:
                    require_coordinator(admin, kind, sources.judge_id)
            except Failure as failure:
                yield failure


def _min_isr_problems(admin: Admin) -> Iterator[Failure]:
    if admin.broker_version >= (3, 7):  # which never asks for more replicas in sync than there are
        return
    needed, replicas = admin.broker_setting(MIN_ISR), admin.broker_setting(REPLICATION["transaction"])
    if needed and replicas and needed > replicas:
        yield Unavailable(
            f"{NEEDED_FOR['transaction']}: the brokers' {MIN_ISR} is {needed}, "
            f"but their {REPLICATION['transaction']} is {replicas}"
        )


def _session_problems(admin: Admin, kafka: KafkaConfig) -> Iterator[Failure]:
    if kafka.session_timeout is None:
        return
    for setting, nearest in ("group.min.session.timeout.ms", max), ("group.max.session.timeout.ms", min):
        limit = admin.broker_setting(setting)
        if limit is not None and nearest(limit, kafka.session_timeout) != kafka.session_timeout:
            yield Unavailable(
                f"the brokers' {setting} is {limit}, so they refuse a kafka.session_timeout of "
                f"{duration(kafka.session_timeout)}; change it, or leave it out"
            )

import os
import uuid

import pytest

from stream.config.kafka import KafkaConfig
from tests.live import local_broker

pytest.register_assert_rewrite("tests.worker.deployment")
pytest_plugins = ["tests.decoding.registry", "tests.forward.fixtures"]

ONE_REPLICA = {"transaction.state.log.replication.factor": 1, "transaction.state.log.min.isr": 1}
QUICK_CLEANER = {"log.cleaner.backoff.ms": 500}


@pytest.fixture(scope="session")
def broker():
    """The address of a real broker: the one named in the environment, a container, or a local process."""
    if address := os.environ.get("KAFKA_BOOTSTRAP_SERVERS"):
        yield address
    elif docker_answers():
        with kafka_container() as container:
            yield container.get_bootstrap_server()
    else:
        with local_broker(properties=QUICK_CLEANER) as local:
            yield local.address


@pytest.fixture
def kafka(broker):
    return KafkaConfig(bootstrap_servers=broker)


@pytest.fixture
def name():
    """Unique, for topics and deployments on a shared broker."""
    return f"t{uuid.uuid4().hex[:10]}"


def kafka_container():
    """With Kafka's default of three replicas for the transaction log, a lone broker runs no transaction."""
    from testcontainers.community.kafka import KafkaContainer

    container = KafkaContainer().with_kraft()
    for key, value in (ONE_REPLICA | QUICK_CLEANER).items():
        container.with_env(f"KAFKA_{key.replace('.', '_').upper()}", str(value))
    return container


def docker_answers():
    import docker

    try:
        return docker.from_env(timeout=3).ping()
    except (docker.errors.DockerException, OSError):
        return False

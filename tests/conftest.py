import os
import uuid

import pytest

from stream.config.kafka import KafkaConfig
from tests.live import local_broker

pytest.register_assert_rewrite("tests.worker.deployment")
pytest_plugins = ["tests.decoding.registry", "tests.forward.fixtures"]


@pytest.fixture(scope="session")
def broker():
    """The address of a real broker: the one named in the environment, a container, or a local process."""
    if address := os.environ.get("KAFKA_BOOTSTRAP_SERVERS"):
        yield address
    elif docker_answers():
        from testcontainers.kafka import KafkaContainer

        with KafkaContainer().with_kraft() as container:
            yield container.get_bootstrap_server()
    else:
        with local_broker(properties={"log.cleaner.backoff.ms": 500}) as local:
            yield local.address


@pytest.fixture
def kafka(broker):
    return KafkaConfig(bootstrap_servers=broker)


@pytest.fixture
def name():
    """Unique, for topics and deployments on a shared broker."""
    return f"t{uuid.uuid4().hex[:10]}"


def docker_answers():
    import docker

    try:
        return docker.from_env(timeout=3).ping()
    except (docker.errors.DockerException, OSError):
        return False

from functools import partial

import pytest

from stream.cluster import clients
from stream.forward import endpoint
from tests.forward.samples import AlertTopic
from tests.forward.servers import Inbox


@pytest.fixture
def topic(broker, name):
    return AlertTopic(broker, name)


@pytest.fixture
def inbox():
    with Inbox() as server:
        yield server


@pytest.fixture
def quick_retries(monkeypatch):
    monkeypatch.setattr(endpoint, "FIRST_BACKOFF_S", 0.05)
    monkeypatch.setattr(endpoint, "LONGEST_BACKOFF_S", 0.2)


@pytest.fixture
def quick_clients(monkeypatch):
    quick = {"metadata_max_age_ms": 300, "heartbeat_interval_ms": 200}
    monkeypatch.setattr(clients, "consumer", partial(clients.consumer, **quick))
    monkeypatch.setattr("stream.cluster.reader.FOLLOW_MS", 50)
    monkeypatch.setattr("stream.cluster.reader.PROBE_S", 1)

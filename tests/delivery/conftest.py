import pytest

from stream.alerts import endpoint
from tests.delivery.samples import AlertTopic
from tests.delivery.servers import Inbox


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

import pytest

from tests.worker.deployment import Deployment


@pytest.fixture
def deployment(broker, name, tmp_path):
    return Deployment(broker, name, tmp_path)

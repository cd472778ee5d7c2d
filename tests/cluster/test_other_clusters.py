"""Real brokers that are set up as other people's are."""

import subprocess
from pathlib import Path

import pytest

from stream.basics.errors import Failure
from stream.cluster.admin import Admin
from stream.cluster.diagnosis import cluster_problems
from stream.cluster.election import Election
from stream.cluster.local import NoBroker, jars
from stream.cluster.topics import Topic, requirements_text
from stream.config.kafka import KafkaConfig
from tests.forward.servers import free_address, get, program
from tests.live import Worker, create_topic, driftwire, eventually, local_broker, missing
from tests.worker import test_pipeline
from tests.worker.deployment import Deployment

OLDER = "3.3.2"


@pytest.fixture(scope="module")
def strict(tmp_path_factory):
    """An older Kafka, which refuses `segment.*` settings and sessions under 12 s."""
    plugins, policy = tmp_path_factory.mktemp("plugins"), Path(__file__).with_name("NoSegmentSettings.java")
    try:
        subprocess.run([program("javac"), "-cp", jars(OLDER) / "*", "-d", plugins, policy], check=True)
    except NoBroker as why:
        missing(str(why))
    properties = {"create.topic.policy.class.name": policy.stem, "group.min.session.timeout.ms": 12_000}
    with local_broker(version=OLDER, plugins=plugins, properties=properties) as broker:
        yield broker.address


def test_the_pipeline_runs_at_its_defaults_on_an_older_and_stricter_kafka(strict, name, tmp_path):
    deployment = Deployment(strict, name, tmp_path)
    with Admin(deployment.kafka) as admin, pytest.raises(Failure, match=r"segment\.ms cannot be set"):
        admin.ensure(Topic(name, {"segment.ms": 60_000}))
    assert "segment." not in requirements_text(deployment.config)
    assert list(cluster_problems(deployment.config)) == []
    test_pipeline.test_each_monitor_fires_once_and_resolves_once_as_replay_does(deployment)


def test_a_session_timeout_from_the_config_is_used_or_its_refusal_names_both_settings(strict, name, tmp_path):
    create_topic(strict, name)
    with Election(KafkaConfig(bootstrap_servers=strict, session_timeout="12s"), name, name) as election:
        assert election.poll() == "leader"
    deployment = Deployment(strict, name, tmp_path, kafka={"session_timeout": "11s"})
    with Election(deployment.config.kafka, name, name) as election, pytest.raises(Failure) as refusal:
        election.poll()
    for cause in refusal.value, next(cluster_problems(deployment.config)):
        assert "kafka.session_timeout" in str(cause)
        assert "group.min.session.timeout.ms" in str(cause)


def test_an_older_kafka_that_wants_more_replicas_in_sync_than_it_has_is_named(
    strict, name, tmp_path, monkeypatch
):
    real, setting = Admin.broker_setting, "transaction.state.log.min.isr"
    monkeypatch.setattr(Admin, "broker_setting", lambda admin, key: real(admin, key) + (key == setting))
    (problem,) = cluster_problems(Deployment(strict, name, tmp_path).config)
    assert f"{setting} is 2, but their transaction.state.log.replication.factor is 1" in str(problem)


def test_a_lone_broker_that_wants_three_replicas_of_its_transaction_log_is_named(name, tmp_path):
    cause, address = "transaction.state.log.replication.factor is 3, and it has 1 broker", free_address()
    kafkas_defaults = {"transaction.state.log.replication.factor": 3, "transaction.state.log.min.isr": 2}
    with local_broker(properties=kafkas_defaults) as broker:
        deployment = Deployment(broker.address, name, tmp_path)
        check = driftwire("check", "--config", deployment.path)
        assert (check.returncode, cause in check.stderr, "valid" in check.stdout) == (1, True, False)
        with Worker(deployment.path, "--http", address) as process:
            process.wait_for(cause)
            assert "ready" not in process.log
            for probe in ("readyz", "healthz"):
                reply = eventually(lambda: get(f"http://{address}/{probe}"))  # noqa: B023
                assert (reply.status_code, cause in reply.text) == (503, True)

"""A broker of these tests' own, killed and started again."""

import os
import shutil
import time

import httpx
import pytest
from kafka import errors

from stream.cluster import client_patches, clients
from stream.cluster.local import free_ports
from stream.config.kafka import KafkaConfig
from tests.live import create_topic, eventually, local_broker, values, worker
from tests.worker.deployment import CLASSIFIER, INCIDENT, WARM_UP, Deployment


@pytest.fixture(scope="module")
def own():
    with local_broker() as broker:
        yield broker


def test_an_outage_is_waited_out_logged_once_and_raises_no_silence(own, name, tmp_path):
    deployment = Deployment(own.address, name, tmp_path, monitors=[CLASSIFIER | {"silence": "15s"}])
    address = f"127.0.0.1:{free_ports(1)[0]}"

    def healthy():
        return httpx.get(f"http://{address}/healthz").is_success

    with worker(deployment.path, "--http", address) as process:
        deployment.feed([*WARM_UP, INCIDENT[0]])
        deployment.catch_up()
        assert healthy()
        own.kill()
        eventually(lambda: not healthy())
        time.sleep(6)
        own.start()
        own.wait()
        eventually(healthy)
        deployment.feed(INCIDENT[1:])
        deployment.assert_same_as_replay()
        process.stop()
    assert (process.log.count("; waiting"), process.log.count("working again")) == (1, 1)


def test_a_log_that_is_lost_or_truncated_is_a_data_gap_and_what_follows_is_judged(own, name, tmp_path):
    """One worker runs throughout. The other is away until the logs have grown past their old ends."""
    running, away = (
        Deployment(own.address, f"{name}-{each}", folder(tmp_path / each), partitions=3) for each in "ab"
    )
    with worker(running.path):
        with worker(away.path) as process:
            for deployment in running, away:
                deployment.feed(WARM_UP)
                deployment.catch_up()
            process.stop()
        own.kill()
        for deployment in running, away:
            shutil.rmtree(own._folder / "0" / f"{deployment.topic}-0")
            (segment,) = (own._folder / "0" / f"{deployment.topic}-1").glob("*.log")
            os.truncate(segment, segment.stat().st_size // 2)
        own.start()
        own.wait()
        eventually(lambda: running.alerts(monitor="classifier"))
        running.feed([("drifted", 1500)])
        away.feed([("drifted", 7500)])
        with worker(away.path):
            for deployment in running, away:
                deployment.catch_up()
                gap, drift = deployment.alerts(monitor="classifier", state="firing")[:2]
                assert (gap["kind"], drift["kind"], "gone from its log" in gap["summary"]) == (
                    "data_gap",
                    "drift",
                    True,
                )


def folder(path):
    path.mkdir()
    return path


def test_transactions_neither_hang_nor_lose_records_when_the_broker_dies(own, name):
    kafka = KafkaConfig(bootstrap_servers=own.address)
    create_topic(own.address, name)
    patient, committing, abandoned = (
        clients.producer(kafka, transactional_id=f"{name}-{i}") for i in range(3)
    )
    for producer in (patient, committing, abandoned):
        producer.init_transactions()
        producer.begin_transaction()
        producer.partitions_for(name)
    create_topic(own.address, f"{name}-other")
    committing.send(f"{name}-other", b"x").get(10)
    own.kill()
    try:
        sent = patient.send(name, b"kept")
        with pytest.raises(errors.KafkaTimeoutError):
            client_patches.commit_transaction(committing, timeout_s=0.5)
        abandoned.send(name, b"dropped")
        for producer in (committing, abandoned):
            client_patches.discard(producer)
            eventually(lambda producer=producer: not producer._sender.is_alive(), 10)
    finally:
        own.start()
        own.wait()
    sent.get(40)  # without its patch, the request that adds the partition to the transaction is dropped
    client_patches.commit_transaction(patient, timeout_s=30)
    patient.close()
    assert eventually(lambda: values(own.address, name)) == [b"kept"]

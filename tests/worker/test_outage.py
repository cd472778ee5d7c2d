"""A broker of these tests' own, killed and started again."""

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

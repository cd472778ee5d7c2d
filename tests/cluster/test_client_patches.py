"""Faults of the client that need no broker to die. The others are in test_security.py and test_outage.py."""

import threading
import time
from contextlib import closing

import pytest

from stream.basics.errors import Failure
from stream.cluster import client_patches, clients
from stream.cluster.consumer import Consumer
from stream.cluster.producer import CheckedProducer
from tests.live import create_topic, eventually, values


def test_members_that_work_between_short_polls_settle_and_follow_growth(broker, kafka, name, quick_clients):
    create_topic(broker, name, 3)
    sizes, stop = [0, 0, 0], threading.Event()

    def member(index):
        with Consumer(kafka, name, group=name) as consumer:
            while not stop.wait(0.05):
                consumer.fetch(timeout_ms=0)
                sizes[index] = 0 if consumer.generation() is None else len(consumer.assignment)

    members = [threading.Thread(target=member, args=(index,)) for index in range(3)]
    try:
        for thread in members:
            thread.start()
            time.sleep(0.3)
        eventually(lambda: sizes == [1, 1, 1], 20)
        with clients.admin(kafka) as admin:
            admin.create_partitions({name: 6})
        eventually(lambda: sizes == [2, 2, 2], 20)
    finally:
        stop.set()
        for thread in members:
            thread.join()


def test_polling_creates_no_topic(kafka, name):
    with clients.consumer(kafka, group_id=name) as consumer, clients.admin(kafka) as admin:
        consumer.subscribe([name])
        consumer.poll(1000)
        assert name not in admin.list_topics()


def test_a_recreated_topic_is_another_incarnation(broker, kafka, name):
    create_topic(broker, name, 2)
    with clients.consumer(kafka, metadata_max_age_ms=200) as consumer, clients.admin(kafka) as admin:
        consumer.subscribe([name])
        first = eventually(lambda: (found := client_patches.incarnation(consumer, name))[1] == 2 and found)
        admin.delete_topics([name])
        create_topic(broker, name, 2)
        eventually(
            lambda: (found := client_patches.incarnation(consumer, name))[1] == 2 and found != first, 10
        )


def test_a_transaction_with_a_refused_record_does_not_commit(broker, kafka, name):
    create_topic(broker, name, max_message_bytes=1000)
    with closing(CheckedProducer(kafka, transactional_id=name)) as producer:
        producer.fence()
        producer.begin()
        producer.send(name, b"k", b"x" * 2000)
        with pytest.raises(Failure, match="MessageSizeTooLarge"):
            producer.commit()
    assert values(broker, name) == []

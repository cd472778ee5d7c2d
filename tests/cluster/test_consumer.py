"""Commits carry the leader's epoch, by which a later consumer notices that the log is another."""

from stream.cluster.consumer import Commit, Consumer
from tests.live import create_topic, eventually, produce


def test_a_commit_is_resumed_only_in_the_log_that_it_was_made_in(broker, kafka, name):
    create_topic(broker, name)
    produce(broker, name, [b"x"] * 10)
    with Consumer(kafka, name, group=name) as consumer:
        eventually(lambda: consumer.fetch(timeout_ms=100))
        consumer.commit({0: 6}, "note")
        assert consumer.committed(0) == Commit(6, "note", epoch=0)
    for epoch, first in (0, 6), (3, 0):  # no leader of this log has had epoch 3
        with Consumer(kafka, name) as consumer:
            consumer.assign({0: 0})
            consumer.seek(0, 6, epoch)
            assert eventually(lambda: consumer.fetch(timeout_ms=100), 15)[0].first == first

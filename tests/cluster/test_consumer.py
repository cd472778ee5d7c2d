"""Commits, and one consumer over many topics."""

from stream.basics.errors import Failure
from stream.cluster import batches
from stream.cluster.admin import Admin, TopicInfo
from stream.cluster.consumer import Consumer, SharedConsumer
from stream.cluster.topic_view import Commit
from stream.cluster.topics import Topic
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


def values_until(consumer, count):
    """What the next fetches hold, by topic."""
    found = {}

    def enough():
        for topic, groups in consumer.groups(timeout_ms=100, idle_ms=50).items():
            found.setdefault(topic, []).extend(value for group in groups for value in group.whole.values)
        return sum(map(len, found.values())) >= count

    eventually(enough, 20)
    return {topic: sorted(values) for topic, values in found.items()}


def fill(broker, *topics):
    for topic in topics:
        produce(broker, topic, [{"value": f"{topic}/{n}".encode(), "partition": n} for n in range(2)])
    return {topic: [f"{topic}/{n}".encode() for n in range(2)] for topic in topics}


def test_a_group_reads_and_commits_many_topics_and_a_deleted_one_harms_no_other(broker, kafka, name):
    a, b, absent = topics = [f"{name}-{n}" for n in range(3)]
    with Admin(kafka) as admin, SharedConsumer(kafka, topics, group=name) as consumer:
        made = admin.ensure_each(
            [Topic(a, partitions=2), Topic(b, partitions=2), Topic(name, {"no.such": 1})]
        )
        assert (made[a], made[b], "refused to create" in str(made[name])) == (2, 2, True)
        assert admin.describe([absent]) == {absent: TopicInfo("", 0)}
        expected = fill(broker, a, b)
        assert values_until(consumer, 4) == expected
        assert consumer.ends(dict.fromkeys(topics, range(2))) == {a: {0: 1, 1: 1}, b: {0: 1, 1: 1}}
        consumer.commit({a: ({0: 1}, "A"), b: ({1: 1}, "B"), absent: ({0: 1}, "")})
        commits = {a: {0: Commit(1, "A", 0)}, b: {1: Commit(1, "B", 0)}}
        assert consumer.committed() == admin.offsets(name) == commits
        assert (admin.has_members(name), admin.has_members(absent)) == (True, False)
        admin.delete([a])
        eventually(lambda: consumer.ends({a: [0], b: [0]}) == {b: {0: 1}})
        expected = fill(broker, b)
        assert values_until(consumer, 2) == expected


def test_topics_are_assigned_and_paused_apart_and_a_broken_one_stops_alone(broker, kafka, name, monkeypatch):
    good, bad = topics = [f"{name}-good", f"{name}-bad"]
    for topic in topics:
        create_topic(broker, topic, 2)
    expected, check = fill(broker, *topics), batches._check

    def refuse_bad(data, *positions):
        if b"-bad/" in bytes(data):
            raise Failure("unreadable")
        return check(data, *positions)

    with SharedConsumer(kafka) as consumer, monkeypatch.context() as patch:
        patch.setattr(batches, "_check", refuse_bad)
        for topic in topics:
            consumer.topic(topic).assign({0: 0, 1: 0})
        consumer.topic(good).read_only([1])
        assert values_until(consumer, 1) == {good: expected[good][1:]}
        consumer.topic(good).read_only([0, 1])
        assert values_until(consumer, 1) == {good: expected[good][:1]}
        assert {topic: str(why) for topic, why in consumer.broken.items()} == {bad: "unreadable"}
        patch.undo()
        consumer.topic(good).assign({})
        consumer.topic(bad).assign({0: 0, 1: 0})
        assert values_until(consumer, 2) == {bad: expected[bad]}
        assert (consumer.broken, consumer.topic(good).assignment) == ({}, set())

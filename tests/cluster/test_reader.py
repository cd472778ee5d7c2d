"""Spans of a topic, and their bounds."""

import pytest

from stream.basics.errors import BadUsage, Failure
from stream.cluster.bounds import Bound, parse_bound
from stream.cluster.reader import TopicReader
from tests.live import create_topic, produce


def test_a_span_of_time_is_inclusive_then_exclusive(broker, kafka, name):
    create_topic(broker, name, 2, retention_ms=-1)
    produce(
        broker, name, [{"value": b"%d" % i, "partition": i % 2, "timestamp_ms": 1000 * i} for i in range(10)]
    )
    reader = TopicReader(kafka, name, start=Bound(time_ms=3000), end=Bound(time_ms=7000))
    assert sorted(value for messages in reader for value in messages.values) == [b"3", b"4", b"5", b"6"]


def test_short_spans_are_taken_in_any_order_with_small_fetches(broker, kafka, name):
    create_topic(broker, name, 2)
    produce(
        broker, name, [{"value": b"%1000d" % i, "partition": i % 2} for i in range(4000)], batch_size=8000
    )
    with TopicReader(kafka, name) as reader:
        assert reader.offsets_at(Bound(offset=5000)) == {0: 2000, 1: 2000}
        for start in (1000, 1968, 0, 1000):
            taken = reader.take({0: range(start, start + 32), 1: range(0)})
            assert [int(v) for m in taken for v in m.values] == list(range(2 * start, 2 * start + 64, 2))
            assert len(taken[0].values.data) <= 64 << 10


def test_a_missing_topic_is_named(kafka, name):
    with pytest.raises(Failure, match=f"topic '{name}' does not exist"):
        TopicReader(kafka, name)


@pytest.mark.parametrize("text", ["1767225600", "yesterday", "7 days", "01/02/2026"])
def test_an_unclear_bound_is_refused(text):
    with pytest.raises(BadUsage, match=text):
        parse_bound(text)

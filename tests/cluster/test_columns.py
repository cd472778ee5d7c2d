"""Columns equal the client's public `poll()`, on a real broker."""

import gc
import time
import weakref
from contextlib import closing

import numpy as np
import pytest
from kafka import KafkaConsumer, TopicPartition
from kafka.errors import CorruptRecordError
from kafka.record.memory_records import MemoryRecordsBuilder

from stream.cluster import batches, client_patches, clients, columns
from stream.cluster.bounds import Bound
from stream.cluster.consumer import Consumer
from stream.cluster.reader import TopicReader
from tests.live import create_topic, eventually, produce


def polled(broker, topic, start=0, n=0):
    with KafkaConsumer(bootstrap_servers=broker, isolation_level="read_committed") as consumer:
        partition, records = TopicPartition(topic, n), []
        consumer.assign([partition])
        consumer.seek(partition, start)
        end = consumer.end_offsets([partition])[partition]
        while consumer.position(partition) < end:
            records += consumer.poll(100).get(partition, [])
    return [(r.offset, r.timestamp, r.key, r.value, r.headers) for r in records]


def records_of(m):
    return list(zip(m.offsets.tolist(), m.times.tolist(), m.keys, m.values, m.headers, strict=True))


def in_columns(kafka, topic, start=0, **span):
    reader = TopicReader(kafka, topic, start=Bound(offset=start), **span)
    return [record for messages in reader for record in records_of(messages)]


def unpacked(data):
    broken = {}
    groups = list(
        batches.Unpacker(broken).unpack([batches.FetchedPartition(memoryview(data), "t", 0, 0, [])])
    )
    return broken.get("t") or groups[0].group.whole


def varied(count):
    """Lengths on both sides of every varint boundary, nulls, repeated headers and times out of order."""
    rng = np.random.default_rng(0)
    for index in range(count):
        size = int(rng.choice([0, 1, 55, 58, 64, 127, 8180, 8192, 70_000], p=[0.12] * 8 + [0.04]))
        yield {
            "key": None if index % 3 == 0 else b"k" * (index % 200),
            "value": None
            if index % 3 == 1 and index % 2
            else rng.bytes(size // 2) + b"x" * (size - size // 2),
            "headers": [("h", b"1"), ("h", b""), ("é", b"v" * 100)][: index % 4],
            "timestamp_ms": 1_767_225_600_000 + int(rng.integers(-(10**10), 10**9)),
        }


@pytest.mark.parametrize("codec", [None, "gzip", "snappy", "lz4", "zstd"])
def test_every_codec_reads_the_same_from_the_start_and_from_mid_batch(broker, kafka, name, codec):
    create_topic(broker, name, retention_ms=-1)
    produce(broker, name, varied(600), compression_type=codec, batch_size=100_000)
    expected = polled(broker, name)
    assert len(expected) == 600
    assert in_columns(kafka, name) == expected
    assert in_columns(kafka, name, 301) == expected[301:]
    assert in_columns(kafka, name, 5, end=Bound(offset=7)) == expected[5:7]


@pytest.mark.parametrize("longest", [300, 9000])
def test_many_small_batches_of_uneven_length(broker, kafka, name, longest):
    create_topic(broker, name)
    sizes = [longest if index % 500 == 0 else index % 300 for index in range(9000)]
    produce(broker, name, [b"x" * size for size in sizes], batch_size=12_000 if longest > 300 else 2000)
    assert in_columns(kafka, name) == polled(broker, name)


def test_one_record_a_batch_with_log_append_time(broker, kafka, name):
    create_topic(broker, name, message_timestamp_type="LogAppendTime")
    produce(broker, name, varied(50), batch_size=0, linger_ms=0)
    assert in_columns(kafka, name) == polled(broker, name)


def test_a_fetch_that_inflates_is_read_in_bounded_parts(broker, kafka, name):
    create_topic(broker, name)
    produce(broker, name, [b"0" * 400_000] * 240, compression_type="zstd")
    sizes = [sum(map(len, messages.values)) for messages in TopicReader(kafka, name)]
    assert sum(sizes) == 96_000_000
    assert max(sizes) < batches.MAX_UNPACKED


def test_fetches_of_many_compressed_partitions_are_sized_by_what_they_unpack_to(
    broker, kafka, name, monkeypatch
):
    monkeypatch.setattr(columns, "ALL_BYTES", 8 << 20)
    create_topic(broker, name, 16)
    rng = np.random.default_rng(0)
    values = [{"value": rng.bytes(20_000) + bytes(60_000), "partition": at % 16} for at in range(800)]
    produce(broker, name, values, compression_type="lz4", batch_size=100_000)
    with TopicReader(kafka, name) as reader:
        fetches = iter(lambda: reader.read(range(16)), [])
        sizes = [sum(messages.values.sizes.sum() for messages in fetched) for fetched in fetches]
    assert sum(sizes) == 64_000_000
    assert 6 << 20 < max(sizes[2:]) < 17 << 20  # a read may return two fetches; the first two cannot know


@pytest.mark.parametrize("limit", [100_000, 7])
def test_short_partitions_are_unpacked_together_and_each_reads_as_alone(
    broker, kafka, name, monkeypatch, limit
):
    """Each has its own codec, start in mid-batch, and aborted offsets of the same producer."""
    monkeypatch.setattr(batches, "MAX_RECORDS", limit)
    create_topic(broker, name, 4, retention_ms=-1)
    for n, codec in enumerate([None, "gzip", None, "lz4"]):
        records = [record | {"partition": n} for record in varied(12 + 3 * n)]
        produce(broker, name, records, compression_type=codec, batch_size=20_000)
    with closing(clients.producer(kafka, transactional_id=name)) as writer:
        writer.init_transactions()
        for turn in range(6):
            writer.begin_transaction()
            for n in turn % 4, 3:
                writer.send(name, b"%d" % turn, partition=n).get(10)
            writer.commit_transaction() if turn % 3 else writer.abort_transaction()
    eventually(lambda: polled(broker, name, n=3)[-1][3] == b"5" == polled(broker, name, n=1)[-1][3])
    expected, found, widest = [polled(broker, name, n, n) for n in range(4)], [[], [], [], []], 0
    with Consumer(kafka, name) as consumer:
        consumer.assign({n: n for n in range(4)})
        ends = consumer.ends(range(4))
        while any(consumer.position(n) < end for n, end in ends.items()):
            for group in consumer.groups(timeout_ms=100):
                assert records_of(group.whole) == [r for m in group.partitions for r in records_of(m)]
                widest = max(widest, len(group.partitions))
                for messages in group.partitions:
                    found[messages.partition] += records_of(messages)
    assert found == expected
    assert widest > 1 or limit == 7


def test_a_wait_that_runs_out_keeps_no_fetch_in_memory(broker, kafka, name):
    create_topic(broker, name)
    produce(broker, name, [b"x" * 300_000] * 40)
    buffers, count = [], 0
    gc.disable()
    try:
        with Consumer(kafka, name) as consumer:
            consumer.assign({0: 0})
            while count < 40:
                for messages in consumer.fetch(timeout_ms=0):
                    buffers.append(weakref.ref(messages.values.data.obj))
                    count += len(messages.values)
            assert sum(buffer() is not None for buffer in buffers) <= 2 < len(buffers) / 4
    finally:
        gc.enable()


def test_many_brokers_share_one_budget_for_fetches(broker, kafka, name, monkeypatch):
    create_topic(broker, name)
    produce(broker, name, [b"x" * 50_000] * 200)
    monkeypatch.setattr(
        client_patches, "leaders", lambda consumer, real=client_patches.leaders: 32 * real(consumer)
    )
    largest = max(len(messages.values.data) for messages in TopicReader(kafka, name))
    assert columns.LEAST_BYTES < largest <= columns.ALL_BYTES / 32


def test_records_that_never_stop_coming_gather_however_slow_their_reader(broker, kafka, name):
    create_topic(broker, name)
    fetches = []
    with (
        closing(clients.producer(kafka)) as producer,
        Consumer(kafka, name) as consumer,
    ):
        consumer.assign({0: 0})
        started = time.monotonic()
        while time.monotonic() < started + 2:
            producer.send(name, b"x").get(10)
            time.sleep(0.02)  # the answer to a fetch that does not wait has arrived by now
            fetches += consumer.groups(timeout_ms=0, gather_ms=500)
    assert 2 <= len(fetches) <= 7


@pytest.mark.parametrize(("size", "least", "most"), [(50, 30_000, 41_000), (5000, 5400, 6300)])
def test_fetches_grow_to_a_number_of_records_or_of_bytes(broker, kafka, name, size, least, most):
    create_topic(broker, name)
    produce(broker, name, [b"x" * size] * (2 * most), batch_size=50_000)
    largest = max((messages.values for messages in TopicReader(kafka, name)), key=len)
    assert least < len(largest) < most
    assert not isinstance(largest.data.obj, bytes)  # it is still in the buffer that the socket filled


def test_aborted_and_open_transactions_are_left_out(broker, kafka, name):
    create_topic(broker, name)
    writers = [
        clients.producer(kafka, transactional_id=f"{name}-{i}", compression_type=c)
        for i, c in enumerate([None, "lz4"])
    ]
    for writer in writers:
        writer.init_transactions()
    for turn in range(6):
        for writer in writers:
            writer.begin_transaction()
        for writer in writers * 2:
            writer.send(name, f"{turn} {writers.index(writer)}".encode()).get(10)
        for index, writer in enumerate(writers):
            writer.abort_transaction() if (turn + index) % 3 == 0 else writer.commit_transaction()
    writers[0].begin_transaction()
    writers[0].send(name, b"open").get(10)
    expected = eventually(lambda: len(records := polled(broker, name)) == 16 and records)
    for start in range(0, 36, 5):
        assert in_columns(kafka, name, start) == [record for record in expected if record[0] >= start]
    for writer in writers:
        writer.close()


def test_compacted_gaps(broker, kafka, name):
    create_topic(broker, name, cleanup_policy="compact", segment_ms=100, min_cleanable_dirty_ratio=0.01)
    produce(
        broker, name, [{"key": b"%d" % (i if i % 7 == 0 else i % 3), "value": b"%d" % i} for i in range(300)]
    )

    def compacted():
        produce(broker, name, [{"key": b"roll", "value": b""}])
        return polled(broker, name)[1][0] > 1

    eventually(compacted)
    found, expected = (
        [r for r in records if r[0] < 300] for records in (in_columns(kafka, name), polled(broker, name))
    )
    assert found == expected
    assert len(found) < 60


def test_a_flipped_bit_in_any_batch_fails_the_crc_check():
    builder = MemoryRecordsBuilder(2, 0, 10_000)
    builder.append(1, None, b"value", [("empty", None)])
    builder.close()
    batch = bytes(builder.buffer())
    messages = unpacked((batch * 4)[:-3])
    assert (list(messages.values), list(messages.headers)) == ([b"value"] * 3, [[("empty", None)]] * 3)
    for index in range(3):
        for byte in (17, 21, 62, len(batch) - 1):
            data = bytearray(batch * 3)
            data[index * len(batch) + byte] ^= 1
            assert isinstance(unpacked(data), CorruptRecordError)

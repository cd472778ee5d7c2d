"""Batches that unpack to far more than a worker may hold."""

import json
import struct
import subprocess
import sys
import tracemalloc

import cramjam
import pytest
from crc32c import crc32c
from kafka.record.default_records import DefaultRecordBatchBuilder

from stream.basics.faults import MAX_MESSAGE_BYTES
from stream.cluster import batches, compression, large_batch
from stream.cluster.batches import FetchedPartition, Unpacker
from tests.cluster.test_columns import records_of
from tests.live import create_topic, produce

MB = 1 << 20
CODECS = {"none": 0, "gzip": 1, "snappy": 2, "lz4": 3, "zstd": 4}


def batch_of(records, codec):
    """Each record is (offset, time, key, value, headers). `bare snappy` is as librdkafka writes it."""
    builder = DefaultRecordBatchBuilder(2, CODECS.get(codec, 0), False, -1, -1, -1, 1 << 31)
    for record in records:
        builder.append(*record)
    batch = builder.build()
    if codec == "bare snappy":
        batch[61:], batch[22] = bytes(cramjam.snappy.compress_raw(bytes(batch[61:]))), 2
        struct.pack_into(">I", batch, 8, len(batch) - 12)
        struct.pack_into(">I", batch, 17, crc32c(batch[21:]))
    return bytes(batch)


def fetches(partitions, first=0):
    """What a consumer unpacks, fetch by fetch, of partitions that each hold one batch."""
    unpacker, offsets = Unpacker({}), dict.fromkeys(range(len(partitions)), first)
    while True:
        parts = [FetchedPartition(memoryview(partitions[n]), "t", n, at, []) for n, at in offsets.items()]
        if not (parts := [part for part in parts if part.first < part.next]):
            return
        fetched = [messages for each in unpacker.unpack(parts) for messages in each.group.partitions]
        assert [messages.first for messages in fetched] == [offsets[m.partition] for m in fetched]
        offsets |= {messages.partition: messages.next for messages in fetched}
        yield fetched


def read(batch, first=0):
    return [record for fetched in fetches([batch], first) for m in fetched for record in records_of(m)]


@pytest.fixture
def small_limits(monkeypatch):
    monkeypatch.setattr(batches, "MAX_UNPACKED", MB)
    monkeypatch.setattr(batches, "ALL_BYTES", 2 * MB)
    monkeypatch.setattr(batches, "MAX_RECORDS", 100)
    monkeypatch.setattr(large_batch, "MAX_MESSAGE_BYTES", MB // 2)


@pytest.mark.parametrize("codec", [*CODECS, "bare snappy"])
@pytest.mark.parametrize(("count", "size"), [(350, 9), (40, 100_000)])
def test_a_large_batch_is_read_whole_in_slices_from_any_offset(small_limits, codec, count, size):
    records = [(3 * n, 1000 - n, b"k%d" % n, b"%d" % n + bytes(size), [("h", b"1")]) for n in range(count)]
    batch = batch_of(records, codec)
    assert read(batch) == records
    assert read(batch, 3 * 31 - 1) == records[31:]
    for (messages,) in fetches([batch]):
        assert len(messages.values) <= 100
        assert codec == "none" or len(messages.values.data) <= 1.5 * MB


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
@pytest.mark.parametrize("part", ["value", "key", "header"])
def test_a_huge_record_is_never_held_and_its_neighbours_are_read(small_limits, codec, part):
    own = {"key": b"k", "value": b"v", "header": b"h"}
    key, value, header = (own | {part: bytes(12 * MB)}).values()
    before, after = (0, 5, None, b"before", []), (2, 7, None, b"after", [])
    batch = batch_of([before, (1, 6, key, value, [("h", header)]), after], codec)
    tracemalloc.start()
    first, cut, last = read(batch)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (first, last) == (before, after)
    assert cut[:3] == (1, 6, None if part == "key" else b"k")
    assert (len(cut[3]), cut[4]) == (MB // 2 + 1, [] if part == "header" else [("h", b"h")])
    assert peak < 6 * MB


def test_a_snappy_block_that_cannot_be_streamed_is_refused_as_one_message(small_limits, monkeypatch, caplog):
    monkeypatch.setattr(compression, "SNAPPY_BLOCK_BYTES", 2 * MB)
    (refused,) = read(batch_of([(n, 5, None, bytes(MB), []) for n in range(3)], "bare snappy"))
    assert (refused[0], len(refused[3])) == (2, MB // 2 + 1)
    assert "refused 3 messages" in caplog.text


@pytest.mark.parametrize("count", [8, 30])
def test_many_partitions_share_one_budget_and_each_gets_its_turn(small_limits, count):
    batch = batch_of([(n, 5, None, bytes(100_000), []) for n in range(count)], "zstd")
    sizes = [[messages.values.sizes.sum() for messages in fetched] for fetched in fetches([batch] * 20)]
    assert sum(map(sum, sizes)) == 20 * count * 100_000
    assert max(map(sum, sizes)) < 3 * MB


def test_a_record_with_a_million_headers_is_read_at_once():
    ((*_, headers),) = read(batch_of([(0, 5, None, b"v", [("h", b"")] * 1_000_000)], "zstd"))
    assert headers == [("h", b"")] * 256


READ_UNDER_A_CAP = """
import json, resource, sys
from stream.cluster.reader import TopicReader
from stream.config.kafka import KafkaConfig

resource.setrlimit(resource.RLIMIT_DATA, (300 << 20,) * 2)
reader = TopicReader(KafkaConfig(bootstrap_servers=sys.argv[1]), sys.argv[2])
print(json.dumps([size for messages in reader for size in messages.values.sizes.tolist()]))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux caps a process's data")
def test_batches_that_unpack_to_more_than_a_process_may_hold_are_read_from_a_broker(
    broker, name, monkeypatch
):
    create_topic(broker, name)
    huge = {"compression_type": "zstd", "max_request_size": 1 << 30, "batch_size": 1 << 30, "linger_ms": 1000}
    produce(broker, name, [bytes(300 * MB)], **huge)
    produce(broker, name, [bytes(MB)] * 300, **huge)
    produce(broker, name, [b"after"])
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    sizes = subprocess.check_output([sys.executable, "-c", READ_UNDER_A_CAP, broker, name])
    assert json.loads(sizes) == [MAX_MESSAGE_BYTES + 1, *[MB] * 300, 5]

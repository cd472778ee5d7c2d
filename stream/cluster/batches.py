"""Kafka's record batches (format 2), unpacked into columns with no object for each record.

A batch is a 61-byte header and its records, perhaps compressed.
"""

import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, chain, pairwise, starmap
from typing import Any, NamedTuple

import numpy as np
from crc32c import crc32c
from kafka import codec
from kafka.errors import CorruptRecordError
from numpy.typing import NDArray

from monitors.events import NO_TIME
from stream.basics.errors import Failure
from stream.basics.headers import HeaderTable
from stream.basics.messages import MessageGroup, Messages
from stream.basics.spans import Positions, at_every_byte
from stream.cluster.records import record_headers, record_starts, sized, varints

HEADER = np.dtype([
    ("base", ">i8"), ("length", ">i4"), ("epoch", ">i4"), ("magic", "i1"), ("crc", ">u4"), ("flags", ">i2"),
    ("last_delta", ">i4"), ("first_time", ">i8"), ("max_time", ">i8"), ("producer", ">i8"), ("rest", "V6"),
    ("count", ">i4"),
])  # fmt: skip
_LENGTH = struct.Struct(">8xI")
_PLACE = struct.Struct(">q4xi7xi")  # base, epoch and last_delta
MAGIC_AT, CHECKED_FROM = 16, 21  # the CRC covers a batch from the second on
CODEC, LOG_APPEND_TIME, TRANSACTIONAL, CONTROL = 7, 8, 16, 32
DECOMPRESS: list[Callable[[bytes], bytes]] = [
    bytes, codec.gzip_decode, codec.snappy_decode, codec.lz4_decode, codec.zstd_decode
]  # fmt: skip
BUNDLED_BYTES = 256 << 10  # of a part, up to which copying it costs less than a batch of its own
# The batches of a fetch that lie beyond these, once decompressed, are fetched again.
# A buffer of that size is just short enough for malloc to keep it for the next.
MAX_UNPACKED, MAX_RECORDS = 30 << 20, 100_000
_TOO_OLD = "the topic holds records in a format older than Kafka 0.11, which Driftwire does not read"


class FetchedPartition:
    """One partition's part of a fetch, as far as its batches are whole."""

    def __init__(
        self, data: memoryview, partition: int, first: int, aborted: Iterable[tuple[int, int]]
    ) -> None:
        """`aborted` holds the producer id and first offset of each aborted transaction that it touches."""
        self.partition, self.first, self.aborted = partition, first, aborted
        length_at, at, bounds, size = _LENGTH.unpack_from, 0, [0], len(data)
        while at + 12 <= size and (at := at + 12 + length_at(data, at)[0]) <= size:
            bounds.append(at)
        self.data, self.bounds = data[: bounds[-1]], bounds
        if data[bounds[-2] + MAGIC_AT] != 2:
            raise Failure(_TOO_OLD)
        base, self.leader_epoch, last_delta = _PLACE.unpack_from(data, bounds[-2])
        self.next = max(first, base + last_delta + 1)  # past any records lost to compaction


class Unpacked(NamedTuple):
    group: MessageGroup
    fetched_bytes: int  # of the batches that were taken
    unpacked_bytes: int  # of the same, decompressed


def unpack_all(parts: list[FetchedPartition]) -> Iterator[Unpacked]:
    """The committed messages of each part from its `first` on: the short ones together, then the long.

    A partition that the limits cut short ends before its part's `next`.
    """
    short = [part for part in parts if len(part.data) <= BUNDLED_BYTES]
    while short:
        yield (unpacked := _unpack(short))
        short = short[len(unpacked.group.partitions) :]
    yield from (_unpack([part]) for part in parts if len(part.data) > BUNDLED_BYTES)


def _unpack(parts: Sequence[FetchedPartition]) -> Unpacked:
    data, starts, ends, owners = _end_to_end(parts)
    headers = _check(data, starts, ends)
    count = int(headers["count"].cumsum().searchsorted(MAX_RECORDS)) + 1
    headers, starts = headers[:count], starts[:count] + HEADER.itemsize
    fetched_bytes = unpacked_bytes = int(ends[len(starts) - 1])
    if (codecs := headers["flags"] & CODEC).any():
        data, starts = _decompress(data, codecs, starts, ends[:count])
        fetched_bytes, unpacked_bytes = int(ends[len(starts) - 1]), len(data)
    headers, owners = headers[: len(starts)], owners[: len(starts)]
    parts = parts[: owners[-1] + 1]
    wanted = _committed(headers, parts, owners) & (headers["count"] > 0)
    offsets, times, keys_at = _read_records(data, headers[wanted], starts[wanted])
    owners = owners[wanted].repeat(headers["count"][wanted])
    new = offsets >= np.array([part.first for part in parts])[owners]  # a fetch starts at a batch's start
    if not new.all():
        offsets, times, keys_at, owners = offsets[new], times[new], keys_at[new], owners[new]
    keys, values_at = sized(data, keys_at)
    values, headers_at = sized(data, values_at)
    reached = max(parts[-1].first, int(headers[-1]["base"]) + int(headers[-1]["last_delta"]) + 1)

    def messages(part: FetchedPartition, rows: slice) -> Messages:
        return Messages(
            part.partition, part.first, reached if part is parts[-1] else part.next,
            offsets[rows], times[rows], values[rows], keys[rows],
            HeaderTable(rows.stop - rows.start, lambda: record_headers(data, headers_at[rows])),
        )  # fmt: skip

    cuts = starmap(slice, pairwise(owners.searchsorted(np.arange(len(parts) + 1)).tolist()))
    group = MessageGroup(list(map(messages, parts, cuts)), messages(parts[0], slice(0, len(offsets))))
    return Unpacked(group, fetched_bytes, unpacked_bytes)


def _end_to_end(parts: Sequence[FetchedPartition]) -> tuple[memoryview, Positions, Positions, Positions]:
    """One buffer, where each batch starts and ends in it, and which part it is from."""
    data = parts[0].data if len(parts) == 1 else memoryview(b"".join([part.data for part in parts]))
    owners = np.arange(len(parts)).repeat([len(part.bounds) - 1 for part in parts])
    ends = np.fromiter(chain.from_iterable(part.bounds[1:] for part in parts), np.int64, len(owners))
    ends += np.array([0, *accumulate(len(part.data) for part in parts)])[owners]
    return data, np.concatenate([[0], ends[:-1]]), ends, owners


def _check(data: memoryview, starts: Positions, ends: Positions) -> NDArray[Any]:
    if (np.frombuffer(data, np.uint8)[starts + MAGIC_AT] != 2).any():
        raise Failure(_TOO_OLD)
    headers = at_every_byte(data, HEADER.itemsize)[starts].view(HEADER)
    checked = zip((starts + CHECKED_FROM).tolist(), ends.tolist(), strict=True)
    if [crc32c(data[start:end]) for start, end in checked] != headers["crc"].tolist():
        raise CorruptRecordError(f"a batch at or after offset {headers['base'][0]} fails its CRC check")
    return headers


def _committed(headers: NDArray[Any], parts: Sequence[FetchedPartition], owners: Positions) -> Any:
    """Which batches hold records for a reader: neither transaction markers nor part of an aborted one."""
    control = headers["flags"] & CONTROL > 0
    wanted = ~control
    for index, part in enumerate(parts):
        for producer, first_offset in part.aborted:
            own = (owners == index) & (headers["producer"] == producer)
            own &= headers["base"] + headers["last_delta"] >= first_offset
            markers = np.flatnonzero(own & control)
            until = markers[0] if markers.size else len(own)
            wanted[:until] &= ~(own & (headers["flags"] & TRANSACTIONAL > 0))[:until]
    return wanted


def _decompress(
    data: memoryview, codecs: Any, starts: Positions, ends: Positions
) -> tuple[memoryview, Positions]:
    bodies, positions, size = [], [], 0
    for kind, start, end in zip(codecs.tolist(), starts.tolist(), ends.tolist(), strict=True):
        bodies.append(DECOMPRESS[kind](data[start:end].tobytes()) if end > start else b"")
        positions.append(size)
        if (size := size + len(bodies[-1])) > MAX_UNPACKED:
            break
    return memoryview(b"".join(bodies)), np.array(positions)


def _read_records(
    data: memoryview, headers: NDArray[Any], starts: Positions
) -> tuple[Positions, Positions, Positions]:
    """Each record's offset, its time, and the position of its key."""
    counts = headers["count"].astype(np.int64)
    _, at = varints(data, record_starts(data, starts, counts))
    time_deltas, at = varints(data, at + 1)
    offset_deltas, at = varints(data, at)
    times = np.repeat(headers["first_time"].astype(np.int64), counts) + time_deltas
    if (appended := headers["flags"] & LOG_APPEND_TIME > 0).any():
        times = np.where(np.repeat(appended, counts), np.repeat(headers["max_time"], counts), times)
    times[times < 0] = NO_TIME
    return np.repeat(headers["base"].astype(np.int64), counts) + offset_deltas, times, at

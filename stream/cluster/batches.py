"""Kafka's record batches (format 2), unpacked into columns with no object for each record.

A batch is a 61-byte header and its records, perhaps compressed. A record is a run of zigzag varints:
length, attributes (one byte), time delta, offset delta, key, value, headers.
"""

import struct
from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from crc32c import crc32c
from kafka import codec
from kafka.errors import CorruptRecordError
from kafka.record.util import decode_varint
from numpy.typing import NDArray

from monitors.events import NO_TIME
from stream.errors import Failure
from stream.headers import Columns, HeaderTable
from stream.messages import Messages
from stream.spans import Positions, Spans, at_every_byte

HEADER = np.dtype([
    ("base", ">i8"), ("length", ">i4"), ("epoch", ">i4"), ("magic", "i1"), ("crc", ">u4"), ("flags", ">i2"),
    ("last_delta", ">i4"), ("first_time", ">i8"), ("max_time", ">i8"), ("producer", ">i8"), ("rest", "V6"),
    ("count", ">i4"),
])  # fmt: skip
CHECKED_FROM = 21  # the CRC covers a batch from here on
CODEC, LOG_APPEND_TIME, TRANSACTIONAL, CONTROL = 7, 8, 16, 32
DECOMPRESS: list[Callable[[bytes], bytes]] = [
    bytes, codec.gzip_decode, codec.snappy_decode, codec.lz4_decode, codec.zstd_decode
]  # fmt: skip
ABREAST = 64  # batches, from which walking them side by side is quicker
# The batches of a fetch that lie beyond these, once decompressed, are fetched again.
MAX_UNPACKED, MAX_RECORDS = 16 << 20, 100_000


# The distance to the next record by a record's first two bytes; 0 where its length takes more than two.
_low, _high = np.ogrid[:256, :256]
STEPS = np.where(_low < 128, 1 + (_low >> 1), np.where(_high < 128, 2 + ((_low & 127 | _high << 7) >> 1), 0))


class Unpacked(NamedTuple):
    messages: Messages
    leader_epoch: int  # of the last batch
    fetched_bytes: int  # of the batches that were taken
    unpacked_bytes: int  # of the same, decompressed


def unpack(data: memoryview, *, partition: int, first: int, aborted: Iterable[tuple[int, int]]) -> Unpacked:
    """The committed messages from offset `first` on.

    `aborted` holds the producer id and first offset of each aborted transaction that the data touches.
    """
    starts, ends = _find_batches(data)
    headers = _check(data, starts, ends)
    count = np.searchsorted(headers["count"].cumsum(), MAX_RECORDS) + 1
    headers, starts, ends = headers[:count], starts[:count], ends[:count]
    wanted = _committed(headers, aborted) & (headers["count"] > 0)
    starts = starts + HEADER.itemsize
    fetched_bytes = unpacked_bytes = int(ends[-1])
    if (headers["flags"] & CODEC).any():
        data, starts = _decompress(data, headers["flags"] & CODEC, starts, ends)
        headers, wanted = headers[: len(starts)], wanted[: len(starts)]
        fetched_bytes, unpacked_bytes = int(ends[len(starts) - 1]), len(data)
    last = headers[-1]
    next_offset = int(last["base"]) + int(last["last_delta"]) + 1  # past any records lost to compaction
    offsets, times, keys_at = _read_records(data, headers[wanted], starts[wanted])
    skip = np.searchsorted(offsets, first)  # a fetch starts at the start of a batch
    keys, values_at = _sized(data, keys_at[skip:])
    values, headers_at = _sized(data, values_at)
    messages = Messages(
        partition, first, max(first, next_offset), offsets[skip:], times[skip:], values, keys,
        HeaderTable(len(values), partial(_headers, data, headers_at)),
    )  # fmt: skip
    return Unpacked(messages, int(last["epoch"]), fetched_bytes, unpacked_bytes)


def _find_batches(data: memoryview) -> tuple[Positions, Positions]:
    """Where whole batches start and end. A fetch may end in part of one."""
    length_at, at, bounds, size = struct.Struct(">8xI").unpack_from, 0, [0], len(data)
    while at + 12 <= size and (at := at + 12 + length_at(data, at)[0]) <= size:
        bounds.append(at)
    positions = np.array(bounds)
    return positions[:-1], positions[1:]


def _check(data: memoryview, starts: Positions, ends: Positions) -> NDArray[Any]:
    octets = np.frombuffer(data, np.uint8)
    if (octets[starts + 16] != 2).any():
        raise Failure(
            "the topic holds records in a format older than Kafka 0.11, which Driftwire does not read"
        )
    headers = at_every_byte(data, HEADER.itemsize)[starts].view(HEADER)
    if not _intact(data, starts, ends, headers["crc"]):
        raise CorruptRecordError(f"a batch at or after offset {headers['base'][0]} fails its CRC check")
    return headers


def _intact(data: memoryview, starts: Positions, ends: Positions, crcs: NDArray[Any]) -> bool:
    if len(data) > 2048 * len(starts):
        bounds = zip((starts + CHECKED_FROM).tolist(), ends.tolist(), strict=True)
        return bool([crc32c(data[a:z]) for a, z in bounds] == crcs.tolist())
    # Small batches take one call. The unchecked bytes between two become the first one's CRC, which clears
    # the register if it is right; zeros; and the word that makes a clear register new. An error carries on.
    joints = np.zeros(len(starts) - 1, [("clear", "<u4"), ("zeros", "V13"), ("renew", "<u4")])
    joints["clear"], joints["renew"] = ~crcs[:-1], 0x641F6454
    chain = bytearray(data)
    at_every_byte(chain, CHECKED_FROM)[starts[1:]] = joints.view((np.void, CHECKED_FROM))
    return bool(crc32c(memoryview(chain)[CHECKED_FROM : ends[-1]]) == crcs[-1])


def _committed(headers: NDArray[Any], aborted: Iterable[tuple[int, int]]) -> Any:
    """Which batches hold records for a reader: neither transaction markers nor part of an aborted one."""
    control = headers["flags"] & CONTROL > 0
    wanted = ~control
    for producer, first_offset in aborted:
        own = (headers["producer"] == producer) & (headers["base"] + headers["last_delta"] >= first_offset)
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
    _, at = _varints(data, _record_starts(data, starts, counts))
    time_deltas, at = _varints(data, at + 1)
    offset_deltas, at = _varints(data, at)
    times = np.repeat(headers["first_time"].astype(np.int64), counts) + time_deltas
    if (appended := headers["flags"] & LOG_APPEND_TIME > 0).any():
        times = np.where(np.repeat(appended, counts), np.repeat(headers["max_time"], counts), times)
    times[times < 0] = NO_TIME
    return np.repeat(headers["base"].astype(np.int64), counts) + offset_deltas, times, at


def _record_starts(data: memoryview, starts: Positions, counts: Positions) -> Positions:
    """Each record gives the place of the next, so NumPy helps only by walking many batches side by side."""
    if counts.sum() > ABREAST * counts.max(initial=0):
        heads, places = at_every_byte(data, ">u2"), np.empty((counts.max(), len(starts)), np.int64)
        places[0] = starts
        for index in range(1, len(places)):
            places[index] = places[index - 1] + STEPS.take(
                heads[np.minimum(places[index - 1], len(heads) - 1)]
            )
        found = places.T[np.arange(len(places)) < counts[:, None]]
        if (found[1:] > found[:-1]).all():  # no length took three bytes
            return found
    steps, walked = _step_lists(), []
    for at, count in zip(starts.tolist(), counts.tolist(), strict=True):
        for _ in range(count):
            walked.append(at)
            at += steps[data[at]][data[at + 1]] or _long_step(data, at)
    return np.fromiter(walked, np.int64, len(walked))


def _long_step(data: memoryview, at: int) -> int:
    if data[at + 2] < 128:
        return 3 + ((data[at] & 127 | (data[at + 1] & 127) << 7 | data[at + 2] << 14) >> 1)
    return int(sum(decode_varint(data, at))) - at


@cache
def _step_lists() -> Any:
    return STEPS.tolist()


def _varints(data: memoryview, at: Positions) -> tuple[Positions, Positions]:
    """The zigzag varint at each position, and the position after it."""
    octets = np.frombuffer(data, np.uint8)
    octet = octets.take(at)
    values, shift = (octet & 127).astype(np.int64), 7
    while (more := octet >> 7).any():
        octet = octets.take(at := at + more) * more
        values |= (octet & 127).astype(np.int64) << shift
        shift += 7
    return (values >> 1) ^ -(values & 1), at + 1


def _sized(data: memoryview, at: Positions) -> tuple[Spans, Positions]:
    """The bytes that follow their length at each position, and the position after them."""
    sizes, starts = _varints(data, at)
    return Spans(data, starts, sizes), starts + np.maximum(sizes, 0)


def _headers(data: memoryview, at: Positions) -> Columns:
    """Every record's first header, then every second one, and so on."""
    counts, at = _varints(data, at)
    records, firsts, places = np.arange(len(at)), counts.cumsum() - counts, np.empty(counts.sum(), np.int64)
    for index in range(counts.max(initial=0)):
        records, at = records[more := counts[records] > index], at[more]
        places[firsts[records] + index] = at
        at = _sized(data, _sized(data, at)[1])[1]
    names, at = _sized(data, places)
    return np.arange(len(counts)).repeat(counts), names, _sized(data, at)[0]

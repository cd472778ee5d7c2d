"""Kafka's record batches (format 2), unpacked into columns with no object for each record.

A batch is a 61-byte header and its records, perhaps compressed. No more is ever unpacked than the limits
below allow, however well it was compressed: the rest is left, and fetched again.
"""

import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import accumulate, chain, pairwise, starmap
from typing import Any, NamedTuple

import numpy as np
from crc32c import crc32c
from kafka.errors import CorruptRecordError
from numpy.typing import NDArray

from monitors.events import NO_TIME
from stream.basics.errors import Failure
from stream.basics.headers import HeaderTable
from stream.basics.messages import MessageGroup, Messages
from stream.basics.spans import Positions, at_every_byte
from stream.cluster.compression import TooLarge, decompress
from stream.cluster.large_batch import LargeBatch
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
BUNDLED_BYTES = 256 << 10  # of a part, up to which copying it costs less than a group of its own
# In one group. A buffer of that size is just short enough for malloc to keep it for the next.
MAX_UNPACKED, MAX_RECORDS = 30 << 20, 100_000
ALL_BYTES, ALL_RECORDS = 64 << 20, 800_000  # in all the groups of one fetch, after which no other is begun
_TOO_OLD = "the topic holds records in a format older than Kafka 0.11, which Driftwire does not read"

Key = tuple[str, int]  # a topic and a partition


class FetchedPartition:
    """One partition's part of a fetch, as far as its batches are whole."""

    def __init__(
        self, data: memoryview, topic: str, partition: int, first: int, aborted: Iterable[tuple[int, int]]
    ) -> None:
        """`aborted` holds the producer id and first offset of each aborted transaction that it touches."""
        self.topic, self.partition, self.first, self.aborted = topic, partition, first, aborted
        self.key = topic, partition
        length_at, at, bounds, size = _LENGTH.unpack_from, 0, [0], len(data)
        while at + 12 <= size and (at := at + 12 + length_at(data, at)[0]) <= size:
            bounds.append(at)
        self.data, self.bounds = data[: bounds[-1]], bounds
        if data[bounds[-2] + MAGIC_AT] != 2:
            raise Failure(_TOO_OLD)
        base, self.leader_epoch, last_delta = _PLACE.unpack_from(data, bounds[-2])
        self.next = max(first, base + last_delta + 1)  # past any records lost to compaction


class Unpacked(NamedTuple):
    topic: str
    group: MessageGroup
    fetched_bytes: int  # of the batches that were taken
    unpacked_bytes: int  # of the same, decompressed


class Unpacker:
    """Unpacks one consumer's fetches. What it remembers between them only makes it fair and quick."""

    def __init__(self, broken: dict[str, Exception]) -> None:
        """A topic that cannot be unpacked is put in `broken`, and the others go on."""
        self._broken = broken
        self._served: dict[Key, int] = {}  # the number of the last fetch that each partition was read from
        self._fetches = 0
        self._large: dict[Key, tuple[bytes, LargeBatch]] = {}  # at most one, with its header

    def unpack(self, parts: Iterable[FetchedPartition]) -> Iterator[Unpacked]:
        """The committed messages of each part from its `first` on.

        A partition that the limits cut short ends before its part's `next`, or is left out.
        """
        self._fetches += 1
        waiting = sorted(parts, key=lambda part: (part.key not in self._large, self._served.get(part.key, 0)))
        size = records = 0
        for unpacked in chain.from_iterable(map(self._unpack_all, _bundles(waiting))):
            yield unpacked
            served = {(unpacked.topic, m.partition): self._fetches for m in unpacked.group.partitions}
            self._served |= served
            size, records = size + unpacked.unpacked_bytes, records + len(unpacked.group.whole.values)
            # Another large batch would make it begin this one again.
            if size >= ALL_BYTES or records >= ALL_RECORDS or self._large.keys() & served:
                return

    def _unpack_all(self, parts: Sequence[FetchedPartition]) -> Iterator[Unpacked]:
        try:
            while parts:
                yield (unpacked := self._unpack(parts))
                parts = parts[len(unpacked.group.partitions) :]
        except (Failure, CorruptRecordError) as error:
            self._broken[parts[0].topic] = error

    def _unpack(self, parts: Sequence[FetchedPartition]) -> Unpacked:
        data, starts, ends, owners = _end_to_end(parts)
        headers = _check(data, starts, ends)
        known, large = self._large.pop(parts[0].key, (b"", None))
        if known != data[: HEADER.itemsize]:
            large = None
        count = 0 if large else int(headers["count"].cumsum().searchsorted(MAX_RECORDS, "right"))
        records, starts = _records(data, headers[:count], starts[:count] + HEADER.itemsize, ends[:count])
        if count := len(starts):
            headers = headers[:count]
        else:
            records, headers = self._slice(parts[0], headers[:1], large)
            count, starts = 1, np.zeros(1, np.int64)
        group = _group(parts[: owners[count - 1] + 1], records, headers, starts, owners[:count])
        return Unpacked(parts[0].topic, group, int(ends[count - 1]), len(records))

    def _slice(
        self, part: FetchedPartition, header: NDArray[Any], large: LargeBatch | None
    ) -> tuple[memoryview, NDArray[Any]]:
        """The next records of a part's first batch, and the header that they would have as a batch."""
        ((base, flags, count, last_delta),) = header[["base", "flags", "count", "last_delta"]].tolist()
        if large is None or large.next_delta > part.first - base:
            body = part.data[HEADER.itemsize : part.bounds[1]]
            large = LargeBatch(flags & CODEC, body, count=count, last_delta=last_delta)
        records, header["count"], header["last_delta"] = large.slice(
            part.first - base, max_bytes=MAX_UNPACKED, max_records=MAX_RECORDS
        )
        known = bytes(part.data[: HEADER.itemsize])
        self._large = {} if large.finished else {part.key: (known, large)}
        return records, header


def _bundles(parts: Iterable[FetchedPartition]) -> Iterable[list[FetchedPartition]]:
    """Each topic's short parts together, and each long one alone, in the order of their first."""
    bundles = defaultdict(list)
    for part in parts:
        bundles[part.topic if len(part.data) <= BUNDLED_BYTES else part.key].append(part)
    return bundles.values()


def _group(
    parts: Sequence[FetchedPartition], data: memoryview, headers: NDArray[Any], starts: Positions,
    owners: Positions,
) -> MessageGroup:  # fmt: skip
    """`data` holds each batch's records from its place in `starts`, and `owners` says whose batch it is."""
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
    return MessageGroup(list(map(messages, parts, cuts)), messages(parts[0], slice(0, len(offsets))))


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


def _records(
    data: memoryview, headers: NDArray[Any], starts: Positions, ends: Positions
) -> tuple[memoryview, Positions]:
    """The records of as many batches as fit, which may be none, and where those of each batch start."""
    if not (codecs := headers["flags"] & CODEC).any():
        return data[: ends.max(initial=0)], starts
    taken, bounds = list[bytes](), [0]
    with suppress(TooLarge):
        for codec, start, end in zip(codecs.tolist(), starts.tolist(), ends.tolist(), strict=True):
            taken.append(decompress(codec, data[start:end], limit=MAX_UNPACKED - bounds[-1]))
            bounds.append(bounds[-1] + len(taken[-1]))
    return memoryview(b"".join(taken)), np.array(bounds[:-1], np.int64)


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

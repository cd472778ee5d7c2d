"""A batch that is too large to unpack at once, read as a stream and handed out in slices of whole records.

A record too long for any slice keeps its offset, time, key and headers. Its value is cut to just over the
limit for a message, so that it is refused like any other that is too large.
"""

import io
import logging
from collections.abc import Iterator
from typing import Any, NamedTuple

from kafka.record.util import decode_varint, encode_varint

from stream.basics.faults import MAX_MESSAGE_BYTES
from stream.cluster.compression import CHUNK_BYTES, TooLarge, chunks

log = logging.getLogger(__name__)

KEY_BYTES = HEADERS_BYTES = 1 << 20  # of a record that is cut; longer ones are left out


class Slice(NamedTuple):
    records: memoryview
    length: int  # in records
    last_delta: int  # of the last offset that it covers, from the batch's first


class LargeBatch:
    def __init__(self, codec: int, body: memoryview, *, count: int, last_delta: int) -> None:
        self._stream = io.BufferedReader(_Joined(chunks(codec, body)), CHUNK_BYTES)
        self._unread, self._last_delta = count, last_delta
        self.next_delta = 0  # it cannot go back before this

    @property
    def finished(self) -> bool:
        return not self._unread

    def slice(self, first_delta: int, *, max_bytes: int, max_records: int) -> Slice:
        """The records from an offset on, until they take half of `max_bytes`. None is longer than that."""
        records, length = bytearray(), 0
        while self._unread and length < max_records and len(records) < max_bytes // 2:
            self._unread -= 1
            record = self._record(max_bytes)
            self.next_delta = decode_varint(record, decode_varint(record, 1)[1])[0] + 1
            if self.next_delta > first_delta:
                records += _varint(len(record))
                records += record
                length += 1
        return Slice(memoryview(records), length, self._last_delta if self.finished else self.next_delta - 1)

    def _record(self, max_bytes: int) -> bytes:
        try:
            size = self._number()
            return self._stream.read(size) if size <= max_bytes else self._cut_record(size)
        except TooLarge:
            log.warning("refused %d messages in a snappy block that is too large to unpack", self._unread + 1)
            self._unread = 0
            return _too_large(b"\0", 0, self._last_delta)

    def _cut_record(self, size: int) -> bytes:
        end = self._stream.tell() + size
        attributes, time_delta, offset_delta = self._stream.read(1), self._number(), self._number()
        key_size = self._number()
        key = self._head(key_size, KEY_BYTES)
        value = self._head(self._number(), MAX_MESSAGE_BYTES)
        headers_size = end - self._stream.tell()
        headers = self._head(headers_size, HEADERS_BYTES)
        return _too_large(
            attributes, time_delta, offset_delta,
            key if len(key) == key_size else None, value, headers if len(headers) == headers_size else b"\0",
        )  # fmt: skip

    def _head(self, size: int, kept: int) -> bytes:
        """Read past so many bytes, and return the first of them."""
        head = self._stream.read(max(min(size, kept), 0))
        for left in range(size - len(head), 0, -CHUNK_BYTES):
            self._stream.read(min(left, CHUNK_BYTES))
        return head

    def _number(self) -> int:
        octets = self._stream.read(1)
        while octets[-1] > 127 and len(octets) < 10:
            octets += self._stream.read(1)
        return int(decode_varint(octets)[0])


def _too_large(
    attributes: bytes, time_delta: int, offset_delta: int,
    key: bytes | None = None, value: bytes = b"", headers: bytes = b"\0",
) -> bytes:  # fmt: skip
    size = MAX_MESSAGE_BYTES + 1
    numbers = _varint(time_delta), _varint(offset_delta), _varint(-1 if key is None else len(key))
    return b"".join([attributes, *numbers, key or b"", _varint(size), value.ljust(size), headers])


def _varint(number: int) -> bytearray:
    encode_varint(number, (octets := bytearray()).append)
    return octets


class _Joined(io.RawIOBase):
    """Chunks, end to end, as a file."""

    def __init__(self, chunks: Iterator[bytes | memoryview]) -> None:
        self._chunks, self._chunk, self._position = filter(None, chunks), memoryview(b""), 0

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def readinto(self, buffer: Any) -> int:
        self._chunk = self._chunk or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(self._chunk))
        buffer[:size], self._chunk = self._chunk[:size], self._chunk[size:]
        self._position += size
        return size

"""A batch's records, decompressed a chunk at a time: 40 KB of zstd can hold a gigabyte."""

import gzip
import io
from collections.abc import Callable, Iterator
from functools import partial

import cramjam
import lz4.frame
import zstandard

CHUNK_BYTES = 64 << 10
SNAPPY_BLOCK_BYTES = 64 << 20  # a block can only be unpacked whole
_XERIAL = b"\x82SNAPPY\0"  # Java's framing of snappy: a header of 16 bytes, then blocks after their lengths


class TooLarge(Exception):
    pass


def decompress(codec: int, body: memoryview, *, limit: int) -> bytes:
    """Raises `TooLarge` as soon as the result would be longer than `limit`."""
    taken = []
    for chunk in chunks(codec, body):
        if (limit := limit - len(chunk)) < 0:
            raise TooLarge
        taken.append(chunk)
    return b"".join(taken)


def chunks(codec: int, body: memoryview) -> Iterator[bytes | memoryview]:
    """`codec` is the number that Kafka gives it in a batch's flags."""
    return _CODECS[codec if body else 0](body)  # compaction can leave a batch with no records


def _plain(body: memoryview) -> Iterator[memoryview]:
    yield body


def _gzip(body: memoryview) -> Iterator[bytes]:
    return iter(partial(gzip.GzipFile(fileobj=io.BytesIO(body)).read, CHUNK_BYTES), b"")


def _snappy(body: memoryview) -> Iterator[memoryview]:
    if body[: len(_XERIAL)] != _XERIAL:  # librdkafka writes one bare block
        yield _snappy_block(body)
        return
    at = 16
    while at < len(body):
        start, at = at + 4, at + 4 + int.from_bytes(body[at : at + 4])
        yield _snappy_block(body[start:at])


def _snappy_block(block: memoryview) -> memoryview:
    if cramjam.snappy.decompress_raw_len(block) > SNAPPY_BLOCK_BYTES:
        raise TooLarge
    return memoryview(cramjam.snappy.decompress_raw(block))


def _lz4(body: memoryview) -> Iterator[bytes]:
    context, finished = lz4.frame.create_decompression_context(), False
    while not finished:
        chunk, used, finished = lz4.frame.decompress_chunk(context, body, CHUNK_BYTES)
        body, finished = body[used:], finished or not (chunk or used)
        yield chunk


def _zstd(body: memoryview) -> Iterator[bytes]:
    reader = zstandard.ZstdDecompressor().stream_reader(body, read_across_frames=True)
    return iter(partial(reader.read, CHUNK_BYTES), b"")


_CODECS: list[Callable[[memoryview], Iterator[bytes | memoryview]]] = [_plain, _gzip, _snappy, _lz4, _zstd]

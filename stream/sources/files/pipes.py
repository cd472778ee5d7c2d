"""Reading what cannot go back, and may pause: pipes, and unpacked streams."""

import io
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from queue import Empty, Queue
from threading import Thread
from typing import IO, Any

PIECE_BYTES = 2**20
_PATIENCE_S = 0.2  # with a pipe that has sent something


def arrivals(descriptor: int) -> Iterator[bytes]:
    """A pipe's bytes, in large pieces while they flow and in small ones while they trickle."""
    queue: Queue[bytes] = Queue(16)
    Thread(target=_fill, args=(descriptor, queue), daemon=True).start()  # only a thread can wait on Windows
    while last := queue.get():
        piece, deadline = bytearray(last), time.monotonic() + _PATIENCE_S
        with suppress(Empty):
            while last and len(piece) < PIECE_BYTES:
                piece += (last := queue.get(timeout=max(deadline - time.monotonic(), 0)))
        yield bytes(piece)
        if not last:
            return


def _fill(descriptor: int, queue: Queue[bytes]) -> None:
    try:
        while data := os.read(descriptor, PIECE_BYTES):
            queue.put(data)
    finally:
        queue.put(b"")


def joined(pieces: Iterator[bytes]) -> IO[bytes]:
    """A file whose `read1` gives one piece."""
    return io.BufferedReader(_Pieces(pieces), PIECE_BYTES)


class _Pieces(io.RawIOBase):
    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces, self._piece = pieces, io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if size := self._piece.readinto(buffer):
            return size
        self._piece = io.BytesIO(next(self._pieces, b""))
        return self._piece.readinto(buffer)

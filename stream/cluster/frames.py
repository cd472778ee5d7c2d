"""Each response of a broker, read straight into the one buffer that it stays in. Uses private parts.

kafka-python reads 4 KiB at a time and copies a response five times. It also drops what it has read if the
peer then hangs up, as a broker does straight after it has said that a password is wrong.
"""

import io
import socket
import ssl
import sys
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from kafka import errors
from kafka.protocol.consumer import FetchResponse

SMALL_BYTES = 4096  # more than any header or id


def reading_frames(build_transport: Callable[..., Any]) -> Callable[..., Any]:
    async def build(*args: Any, **options: Any) -> Any:
        transport = await build_transport(*args, **options)
        transport._sock_recv = _Frames(transport).receive
        return transport

    return build


class _Frames:
    def __init__(self, transport: Any) -> None:
        self._transport, self._low_water = transport, 1
        self._expect(4, is_size=True)

    def receive(self) -> tuple[list["_Frame"], Exception | None]:
        """The responses that are now complete. A hang-up is reported once those before it are handed over."""
        parser, frames = self._transport._protocol.parser, list[_Frame]()
        parser.receive_bytes = lambda frames: [parser._process_response(frame) for frame in frames]
        try:
            while count := self._transport._sock.recv_into(self._buffer[self._filled :]):
                self._filled += count
                if self._filled < len(self._buffer):
                    continue
                if self._is_size:
                    parser._validate_frame_size(size := int.from_bytes(self._buffer, signed=True))
                    self._expect(size, is_size=False)
                else:
                    frames.append(_Frame(self._buffer))
                    self._expect(4, is_size=True)
            error = errors.KafkaConnectionError("the broker hung up")
        except (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
            self._wake_after(len(self._buffer) - self._filled)
            return frames, None
        except (OSError, errors.InvalidReceiveError) as failure:
            error = errors.KafkaConnectionError(failure)
        return frames, None if frames else error

    def _wake_after(self, missing: int) -> None:
        """Sleep through most of a long response. The margin is for what TLS has read ahead."""
        wanted = min(max(missing - (64 << 10), 1), 2 << 20)
        if wanted != self._low_water and sys.platform == "linux":
            self._transport._sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, wanted)
            self._low_water = wanted

    def _expect(self, size: int, *, is_size: bool) -> None:
        self._buffer, self._filled, self._is_size = np.empty(size, np.uint8).data, 0, is_size


class _Frame(io.BytesIO):
    """The parser reads a header in small pieces, and then all the rest, which is not copied."""

    def __init__(self, data: memoryview) -> None:
        super().__init__(data[:SMALL_BYTES])
        self._data = data

    def read(self, size: int | None = None) -> Any:
        return self._data[self.tell() :] if size is None else super().read(size)


@cache
def leave_records_in_place() -> None:
    """The decoder of a fetch copies its records out by calling `bytes`. Give it one that only copies ids."""
    layout, compiled = FetchResponse._struct, FetchResponse._struct.compiled_decode_from

    def decoder(*args: Any, **options: Any) -> Any:
        decode = compiled(*args, **options)
        decode.__globals__["bytes"] = lambda view: view if len(view) > SMALL_BYTES else bytes(view)
        return decode

    layout.compiled_decode_from = decoder

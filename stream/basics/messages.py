"""Raw messages as columns, from a fetch or from a file."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream.basics.headers import Headers, HeaderTable
from stream.basics.spans import Spans

PIECE_BYTES = 2**21  # of messages, whose events may take a hundred times as much


@dataclass(frozen=True, slots=True)
class Messages:
    """All of a partition's messages, if any, in the offset range [first, next). Offsets are sparse."""

    partition: int
    first: int
    next: int
    offsets: NDArray[np.int64]
    times: NDArray[np.int64]  # record timestamps in UTC ms, or NO_TIME
    values: Sequence[bytes | None]  # None is a tombstone
    keys: Sequence[bytes | None]  # keys and headers are unpacked on first use, so unused ones cost nothing
    headers: Sequence[Headers]

    def between(self, start: int, end: int) -> "Messages":
        """A run of them by position. Runs that follow each other have offset ranges that do."""
        if (start, end) == (0, len(self.offsets)):
            return self
        return Messages(
            self.partition,
            self.offsets.item(start) if start else self.first,
            self.offsets.item(end) if end < len(self.offsets) else self.next,
            self.offsets[start:end],
            self.times[start:end],
            self.values[start:end],
            self.keys[start:end],
            HeaderTable.of(self.headers).between(start, end),
        )

    def pieces(self, size: int = PIECE_BYTES) -> Iterator["Messages"]:
        """Runs of at most so many bytes, or of one message. Scoring one at a time bounds the memory."""
        return (self.between(start, end) for start, end in _runs(self, size))


class MessageGroup(NamedTuple):
    """Several partitions' messages, to be worked on together, since each batch has a fixed cost."""

    partitions: list[Messages]
    whole: Messages  # the same, end to end, under the first one's partition and range

    def pieces(self, size: int = PIECE_BYTES) -> Iterator["MessageGroup"]:
        """As those of `Messages`. A partition with no messages is in exactly one."""
        total, firsts = (
            len(self.whole.offsets),
            [0, *accumulate(len(part.offsets) for part in self.partitions)],
        )
        for start, end in _runs(self.whole, size):
            parts = [
                part.between(max(start, first) - first, min(end, last) - first)
                for part, first, last in zip(self.partitions, firsts, firsts[1:], strict=False)
                if max(start, first) < min(end, last)
                or (first == last and (start <= first < end or first == end == total))
            ]
            yield MessageGroup(parts, self.whole.between(start, end))


def _runs(messages: Messages, size: int) -> Iterator[tuple[int, int]]:
    """At least one, even of no messages."""
    totals = np.append(0, Spans.of(messages.values).sizes.clip(0).cumsum())
    start, count = 0, len(messages.offsets)
    while (end := max(int(totals.searchsorted(totals[start] + size, "right")) - 1, start + 1)) < count:
        yield start, end
        start = end
    yield start, count

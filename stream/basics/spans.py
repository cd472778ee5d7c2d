"""Byte strings that stay in the buffer they arrived in, until one is asked for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitors.events import Categorical

Positions = NDArray[np.int64]
Octets = NDArray[np.uint8]
LONG_BYTES, BLOCK_BYTES, CACHED_BYTES = 2048, 512, 2**17
STACK_BYTES = 2**20  # of messages, so that their numbers are scored while in the CPU's cache


@dataclass(frozen=True, slots=True, eq=False)
class Spans(Sequence[bytes | None]):
    data: memoryview
    starts: Positions
    sizes: Positions  # -1 for None

    @staticmethod
    def of(values: Sequence[bytes | None]) -> "Spans":
        """
        >>> list(Spans.of([b"ab", None, b"", b"c"])[1:])
        [None, b'', b'c']
        """
        if isinstance(values, Spans):
            return values
        sizes = np.array([-1 if value is None else len(value) for value in values], np.int64)
        data = memoryview(b"".join(filter(None, values)))
        return Spans(data, sizes.clip(0).cumsum() - sizes.clip(0), sizes)

    @property
    def ends(self) -> Positions:
        return self.starts + self.sizes

    @property
    def octets(self) -> Octets:
        return np.frombuffer(self.data, np.uint8)

    @property
    def long(self) -> bool:
        """Whether a call for each costs less than a pass over all."""
        return bool(self.sizes.sum() > LONG_BYTES * len(self))

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, rows: Any) -> Any:
        if isinstance(rows, slice | np.ndarray):
            return Spans(self.data, self.starts[rows], self.sizes[rows])
        start, size = self.starts.item(rows), self.sizes.item(rows)
        return self.data[start : start + size].tobytes() if size >= 0 else None

    def __iter__(self) -> Iterator[bytes | None]:
        data, bounds = self.data, zip(self.starts.tolist(), self.ends.tolist(), strict=True)
        return (data[start:end].tobytes() if start <= end else None for start, end in bounds)

    def views(self) -> list[memoryview]:
        """As iterating, with no copies. None of them is None."""
        data = self.data
        return [data[start:end] for start, end in zip(self.starts.tolist(), self.ends.tolist(), strict=True)]

    def pieces(self, size: int) -> list[slice]:
        """Runs of about so many bytes. None of them is None."""
        ends = self.sizes.cumsum()
        cuts = ends.searchsorted(np.arange(size, ends[-1] - size // 2, size)) + 1 if len(ends) else ends
        return [slice(*bounds) for bounds in pairwise(sorted({0, *cuts.tolist(), len(ends)}))]

    def between(self, starts: Positions, ends: Positions) -> "Spans":
        """Other spans of the same buffer."""
        return Spans(self.data, starts, ends - starts)

    def matrix(self) -> Octets:
        """A row for each. They are equally long, and not empty."""
        size = self.sizes.item(0)
        return at_every_byte(self.data, size)[self.starts].view(np.uint8).reshape(-1, size)

    def open_with(self, prefix: bytes) -> NDArray[np.bool_]:
        """Which of them do. The buffer is no shorter than the prefix."""
        if not prefix:
            return np.ones(len(self), np.bool_)
        heads = at_every_byte(self.data, len(prefix))
        same: NDArray[np.bool_] = heads[self.starts.clip(0, len(heads) - 1)] == np.void(prefix)
        return same & (self.sizes >= len(prefix))

    def enclosed_by(self, first: bytes, last: bytes) -> bool:
        """Whether every one starts and ends with these bytes."""
        return bool(
            self.sizes.min() > 1
            and (self.octets.take(self.starts) == ord(first)).all()
            and (self.octets.take(self.ends - 1) == ord(last)).all()
        )

    def places(self, low: int, high: int) -> Positions:
        """Where bytes from `low` to `high` stand, in the spans and between them.

        >>> Spans.of([b"0" * 2000 + b"a", b"zb"]).places(ord("a"), ord("c")).tolist()
        [2000, 2002]
        """
        first, last = int(self.starts.min()), int(self.ends.max())
        octets = self.octets[first:last]
        if not self.long:
            parts = (
                octets[at : at + CACHED_BYTES] - low <= high - low
                for at in range(0, len(octets) + 1, CACHED_BYTES)
            )
            return np.concatenate(list(parts)).nonzero()[0] + first
        # Long spans are mostly digits, which lie below brackets and letters: pass over blocks of those.
        peaks = np.maximum.reduceat(octets, np.arange(0, len(octets), BLOCK_BYTES))
        busy, whole = np.flatnonzero(peaks[:-1] >= low), (len(peaks) - 1) * BLOCK_BYTES
        kept = np.append(octets[:whole].reshape(-1, BLOCK_BYTES)[busy], octets[whole:])
        block, at = np.divmod(np.flatnonzero(kept - low <= high - low), BLOCK_BYTES)
        places: Positions = first + np.append(busy, len(peaks) - 1)[block] * BLOCK_BYTES + at
        return places


def joined(*parts: Spans | bytes) -> Spans:
    """Row by row, the parts end to end in a new buffer. None of them is None. No object is made for a row.

    >>> bytes(joined(Spans.of([b"abc", b"", b"efghi"]), b"=", Spans.of([b"1", b"2", b"3"]), b";").data)
    b'abc=1;=2;efghi=3;'
    """
    widths = [part.sizes if isinstance(part, Spans) else len(part) for part in parts]
    sizes: Any = sum(widths)
    text = np.empty(sizes.sum(), np.uint8).data
    places = starts = sizes.cumsum() - sizes
    for part, width in zip(parts, widths, strict=True):
        if isinstance(part, Spans):
            _copy(part, text, places)
        elif len(text):
            at_every_byte(text, len(part))[places] = np.void(part)
        places = places + width
    return Spans(text, starts, sizes)


def _copy(spans: Spans, text: memoryview, places: Positions) -> None:
    """NumPy copies pieces of one width only. Two that overlap cover any size up to twice the smallest."""
    while len(spans):
        least, most = int(spans.sizes.min()), int(spans.sizes.max())
        longer = spans.sizes > 2 * least
        some = slice(None) if most <= 2 * least else ~longer
        for width, shift in (least, 0), (more := min(most - least, least), spans.sizes[some] - more):
            if width:
                pieces = at_every_byte(spans.data, width)[spans.starts[some] + shift]
                at_every_byte(text, width)[places[some] + shift] = pieces
        spans, places = spans[longer], places[longer]


def grouped(keys: NDArray[np.integer]) -> list[Positions]:
    """The positions of each distinct key, in the keys' order.

    >>> grouped(np.array([8, 4, 8]))
    [array([1]), array([0, 2])]
    """
    if not len(keys) or keys.min() == keys.max():
        return [np.arange(len(keys))] if len(keys) else []
    order = keys.argsort(kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)


def by_key(keys: Sequence[Any]) -> dict[Any, Positions]:
    """
    >>> by_key([(2, 3), (6,), (2, 3)])
    {(2, 3): array([0, 2]), (6,): array([1])}
    """
    kinds = Categorical.of(keys)
    return dict(zip(kinds.names, grouped(kinds.codes), strict=True))


def at_every_byte(buffer: Any, dtype: Any) -> NDArray[Any]:
    """A view whose item i starts at byte i. A number for `dtype` stands for that many raw bytes."""
    kind = np.dtype((np.void, dtype) if isinstance(dtype, int) else dtype)
    return np.ndarray((len(buffer) - kind.itemsize + 1,), kind, buffer, strides=(1,))

"""Byte strings that stay in the buffer they arrived in, until one is asked for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, slots=True, eq=False)
class Spans(Sequence[bytes | None]):
    data: bytes
    starts: NDArray[np.int64]
    sizes: NDArray[np.int64]  # -1 for None

    @staticmethod
    def of(values: Sequence[bytes | None]) -> "Spans":
        """
        >>> list(Spans.of([b"ab", None, b"", b"c"])[1:])
        [None, b'', b'c']
        """
        if isinstance(values, Spans):
            return values
        sizes = np.array([-1 if value is None else len(value) for value in values], np.int64)
        return Spans(b"".join(filter(None, values)), sizes.clip(0).cumsum() - sizes.clip(0), sizes)

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, rows: Any) -> Any:
        if isinstance(rows, slice | np.ndarray):
            return Spans(self.data, self.starts[rows], self.sizes[rows])
        start, size = self.starts.item(rows), self.sizes.item(rows)
        return self.data[start : start + size] if size >= 0 else None

    def __iter__(self) -> Iterator[bytes | None]:
        data, bounds = self.data, zip(self.starts.tolist(), (self.starts + self.sizes).tolist(), strict=True)
        return (data[start:end] if start <= end else None for start, end in bounds)

    def views(self) -> list[memoryview]:
        view, ends = memoryview(self.data), self.starts + self.sizes
        return [view[start:end] for start, end in zip(self.starts.tolist(), ends.tolist(), strict=True)]

    def with_gaps(self, inner: "Spans", filler: bytes) -> list[Any]:
        """Each with a filler in place of its inner span, where it has one."""
        data, edges = (
            self.data,
            (self.starts, inner.starts, inner.starts + inner.sizes, self.starts + self.sizes),
        )
        return [
            b"".join((data[a:b], filler, data[c:d])) if b <= c else data[a:d] if a <= d else None
            for a, b, c, d in zip(*(edge.tolist() for edge in edges), strict=True)
        ]

    def enclosed_by(self, first: bytes, last: bytes) -> bool:
        """Whether every one starts and ends with these bytes."""
        octets = np.frombuffer(self.data, np.uint8)
        return bool(
            self.sizes.min() > 1
            and (octets[self.starts] == ord(first)).all()
            and (octets[self.starts + self.sizes - 1] == ord(last)).all()
        )

    def lines(self) -> memoryview:
        """All of them, none empty, each followed by a newline. No object is made for each.

        >>> bytes(Spans.of([b"abc", b"d", b"efghi"]).lines())
        b'abc\\nd\\nefghi\\n'
        """
        ends = (self.sizes + 1).cumsum()
        text, places = np.full(ends[-1], ord("\n"), np.uint8), ends - self.sizes - 1
        # NumPy copies pieces of one width only. Two that overlap cover any size up to twice that width.
        widths = 1 << (np.frexp(self.sizes)[1] - 1)
        for width in (1 << bit for bit in range(int(widths.max()).bit_length()) if 1 << bit >= widths.min()):
            rows = np.flatnonzero(widths == width)
            for shift in (0, self.sizes[rows] - width):
                at_every_byte(text, width)[places[rows] + shift] = at_every_byte(self.data, width)[
                    self.starts[rows] + shift
                ]
        return text.data


def at_every_byte(buffer: Any, dtype: Any) -> NDArray[Any]:
    """A view whose item i starts at byte i. A number for `dtype` stands for that many raw bytes."""
    kind = np.dtype((np.void, dtype) if isinstance(dtype, int) else dtype)
    return np.ndarray((len(buffer) - kind.itemsize + 1,), kind, buffer, strides=(1,))

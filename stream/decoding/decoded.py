"""A batch after decoding: a column for each path that some monitor reads."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream.decoding.faults import Fault, Faults, Unreadable
from stream.decoding.json_arrays import grouped
from stream.decoding.paths import Path, follow, spell
from stream.decoding.shapes import Tensor, squeezed, tensor_of, unpack
from stream.spans import Spans

FastPath = Callable[[Spans, "Decoded"], list[int]]  # adds what it can, and returns the positions that it left
STACK_BYTES = 2**19  # so that a stack is scored while it is still in the CPU's cache


@dataclass(frozen=True)
class Wanted:
    arrays: tuple[Path, ...]  # lead to numbers
    fields: tuple[Path, ...]  # lead to times, ids and other plain values


@dataclass(frozen=True, slots=True)
class Stack:
    """The tensors of several messages that have the same shape."""

    messages: NDArray[np.intp]  # rising positions in the batch
    numbers: NDArray[np.floating]  # its first axis runs over those messages
    labels: Sequence[Sequence[str]] | None = None  # the classes of each row, or one list for all
    tokens: bool = False

    def only(self, kept: NDArray[np.bool_]) -> "Stack":
        labels = self.labels
        if labels and len(labels) > 1:
            labels = list(compress(labels, kept.repeat(len(labels) // len(kept))))
        return Stack(self.messages[kept], self.numbers[kept], labels, self.tokens)


class Decoded:
    """For each array path, every decoded message is either in a stack or among the misfits."""

    def __init__(self, size: int, wanted: Wanted) -> None:
        self.faults: Faults = {}  # messages that could not be decoded at all
        self.fields: dict[Path, list[Any]] = {path: [None] * size for path in wanted.fields}
        self.stacks: dict[Path, list[Stack]] = {path: [] for path in wanted.arrays}
        self.misfits: dict[Path, Faults] = {path: {} for path in wanted.arrays}

    def read(self, positions: Iterable[int], decode: Callable[[int], Any]) -> None:
        """The careful path: decode each message whole, and follow every path through it."""
        found: dict[Path, list[tuple[int, Any]]] = {path: [] for path in self.stacks}
        for position in positions:
            try:
                document = decode(position)
            except Unreadable as error:
                self.faults[position] = error.fault
                continue
            for path, column in self.fields.items():
                column[position] = follow(document, path)
            for path, values in found.items():
                values.append((position, follow(document, path)))
        for path, values in found.items():
            self.add_values(path, values)

    def add_values(self, path: Path, values: Iterable[tuple[int, Any]]) -> None:
        """Put what was found at an array path through the shape step."""
        groups: dict[tuple[Any, ...], list[tuple[int, Tensor]]] = defaultdict(list)
        for pair in self._shaped(path, values):
            tensor = pair[1]
            groups[tensor.shape, tensor.dtype, tensor.tokens, tensor.labels is None].append(pair)
        for group in groups.values():
            self.stacks[path] += map(_stacked, in_stacks(group, len(group[0][1].data)))

    def add_packed(
        self, path: Path, positions: list[int], packed: list[Any], dtype: str, shape: tuple[int, ...] = (-1,)
    ) -> None:
        """Add one array of packed numbers for each position."""
        messages = np.array(positions, np.intp)
        for alike in grouped(np.fromiter(map(len, packed), np.intp, len(packed))):
            for part in in_stacks(alike, len(packed[alike[0]])):
                numbers = unpack(b"".join([packed[at] for at in part.tolist()]), dtype)
                self.stacks[path].append(Stack(messages[part], numbers.reshape(len(part), *squeezed(shape))))

    def _shaped(self, path: Path, values: Iterable[tuple[int, Any]]) -> Iterator[tuple[int, Tensor]]:
        name, misfits = spell(path)[:200], self.misfits[path]
        missing = Fault("missing_field", f"{name} is missing or null")
        for position, value in values:
            if value is None:
                misfits[position] = missing
                continue
            try:
                yield position, tensor_of(value)
            except Unreadable as error:
                misfits[position] = Fault(error.fault.reason, f"{name}: {error.fault.detail}")
            except (ValueError, RecursionError):  # a structure odd enough to trip Python or NumPy
                misfits[position] = Fault("bad_shape", f"{name} has no shape that can be scored")


def in_stacks(items: Any, bytes_each: int) -> Iterator[Any]:
    step = STACK_BYTES // (bytes_each + 1) + 1
    return (items[at : at + step] for at in range(0, len(items), step))


def _stacked(group: list[tuple[int, Tensor]]) -> Stack:
    positions, tensors = zip(*group, strict=True)
    first = tensors[0]
    numbers = unpack(b"".join([tensor.data for tensor in tensors]), first.dtype)
    labels = first.labels and [row for tensor in tensors for row in tensor.labels]
    return Stack(
        np.array(positions), numbers.reshape(len(group), *squeezed(first.shape)), labels, first.tokens
    )

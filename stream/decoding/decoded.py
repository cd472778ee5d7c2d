"""A batch after decoding: a column for each path that some monitor reads."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, repeat
from operator import setitem
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream.basics.faults import Fault, Faults, Unreadable
from stream.basics.paths import Path, spell
from stream.basics.spans import STACK_BYTES, Positions, Spans, grouped
from stream.decoding.alike import joint_tensor, size_of
from stream.decoding.completions import STREAMED, answers_path, is_chunk, is_empty, why_no_tokens
from stream.decoding.following import follow_each
from stream.decoding.shapes import Tensor, squeezed, tensor_of, unpack

# It adds what it can of the messages at some positions, and returns the positions that it left.
FastPath = Callable[[Spans, Positions, "Decoded"], Positions]


@dataclass(frozen=True)
class Wanted:
    arrays: tuple[Path, ...]  # lead to numbers
    fields: tuple[Path, ...]  # lead to times, ids and other plain values
    cells: tuple[Path, ...] = ()  # those among `fields` that are only read by `cells_of`


@dataclass(frozen=True, slots=True)
class Stack:
    """The tensors of several messages that have the same shape."""

    messages: NDArray[np.intp]  # rising positions in the batch
    numbers: NDArray[np.floating]  # its first axis runs over those messages
    labels: Sequence[Sequence[Any]] | None = None  # the classes of each row as written, or one list for all
    tokens: int = 0  # a message's rows are the tokens of so many completions

    def only(self, kept: NDArray[np.bool_]) -> "Stack":
        labels = self.labels
        if labels and len(labels) > 1:
            labels = list(compress(labels, kept.repeat(len(labels) // len(kept))))
        return Stack(self.messages[kept], self.numbers[kept], labels, self.tokens)


class Decoded:
    """For each array path, every decoded message is either in a stack or in `path_faults`."""

    def __init__(self, size: int, wanted: Wanted) -> None:
        self.faults: Faults = {}  # messages that could not be decoded at all
        self.absent = np.zeros(size, np.bool_)  # tombstones, and messages that no monitor needs
        self.fields: dict[Path, list[Any]] = {path: [None] * size for path in wanted.fields}
        self.stacks: dict[Path, list[Stack]] = {path: [] for path in wanted.arrays}
        self.path_faults: dict[Path, Faults] = {path: {} for path in wanted.arrays}

    def add_documents(self, positions: Positions, documents: list[Any]) -> None:
        """The reference decoder: follow every path through messages that were decoded whole."""
        for path in self.fields:
            self.add_field(path, positions, follow_each(documents, path))
        for path in self.stacks:
            if answers := answers_path(path):
                self._add_responses(path, answers, positions, documents)
            else:
                self.add_values(path, positions, follow_each(documents, path))

    def add_field(self, path: Path, positions: Positions, values: Iterable[Any]) -> None:
        column = self.fields[path]
        if len(positions) and positions[-1] - positions[0] + 1 == len(positions):
            column[positions[0] : positions[-1] + 1] = values
        else:
            deque(map(setitem, repeat(column), positions.tolist(), values), maxlen=0)

    def add_values(self, path: Path, positions: Positions, values: list[Any]) -> None:
        """Put what was found at an array path through the shape step: together those that are alike."""
        if not values or self._add_alike(path, positions, values):
            return
        left = []
        for group in grouped(np.fromiter(map(size_of, values), np.int64, len(values))):
            if len(group) == len(values) or not self._add_alike(
                path, positions[group], _picked(values, group)
            ):
                left += group.tolist()
        self.stacks[path] += stacks_of(
            self._shaped(path, ((positions.item(at), values[at]) for at in sorted(left)))
        )

    def add_missing(self, path: Path, positions: Positions) -> None:
        self.path_faults[path] |= dict.fromkeys(positions.tolist(), _missing(path))

    def add_packed(
        self, path: Path, positions: Positions, packed: Spans, dtype: str, shape: tuple[int, ...] = (-1,)
    ) -> None:
        """Add equally long arrays of packed numbers."""
        for piece in packed.pieces(STACK_BYTES):
            self.stacks[path].append(stack_of(positions[piece], Tensor(packed[piece].matrix(), dtype, shape)))

    def _add_responses(self, path: Path, answers: Path, positions: Positions, documents: list[Any]) -> None:
        """A language model's, of which some have no tokens to score."""
        whole = np.array([not is_chunk(document, answers, path) for document in documents], np.bool_)
        values = [
            None if is_empty(value) else value
            for value in follow_each(list(compress(documents, whole)), path)
        ]
        if answers[-1] == "output" and "*" in path:  # the parts of a response are one completion
            values = [None if value is None else [value] for value in values]
        self.add_values(path, positions[whole], values)
        faults = self.path_faults[path]
        for at, document in zip(positions.tolist(), documents, strict=True):
            if at in faults:
                faults[at] = why_no_tokens(document, answers) or faults[at]
        faults |= dict.fromkeys(positions[~whole].tolist(), STREAMED)

    def _add_alike(self, path: Path, positions: Positions, values: list[Any]) -> bool:
        if tensor := len(values) > 1 and joint_tensor(values):
            self.stacks[path].append(stack_of(positions, tensor))
        return bool(tensor)

    def _shaped(self, path: Path, values: Iterable[tuple[int, Any]]) -> Iterator[tuple[int, Tensor]]:
        name, path_faults = spell(path)[:200], self.path_faults[path]
        missing = _missing(path)
        for position, value in values:
            if value is None:
                path_faults[position] = missing
                continue
            try:
                yield position, tensor_of(value)
            except Unreadable as error:
                path_faults[position] = Fault(error.fault.reason, f"{name}: {error.fault.detail}")
            except (ValueError, RecursionError):  # a structure odd enough to trip Python or NumPy
                path_faults[position] = Fault("bad_shape", f"{name} has no shape that can be scored")


def _missing(path: Path) -> Fault:
    return Fault("missing_field", f"{spell(path)[:200]} is missing or null")


def _picked(values: list[Any], positions: Positions) -> list[Any]:
    return list(map(values.__getitem__, positions.tolist()))


def stacks_of(tensors: Iterable[tuple[int, Tensor]]) -> Iterator[Stack]:
    """From each message's position and tensor."""
    groups: dict[tuple[Any, ...], list[tuple[int, Tensor]]] = defaultdict(list)
    for pair in tensors:
        tensor = pair[1]
        groups[tensor.shape, tensor.dtype, tensor.tokens, tensor.labels is None].append(pair)
    return map(_stacked, groups.values())


def _stacked(group: list[tuple[int, Tensor]]) -> Stack:
    positions, tensors = zip(*group, strict=True)
    first = tensors[0]
    data = b"".join([tensor.data for tensor in tensors]) if len(tensors) > 1 else first.data
    labels = first.labels and [row for tensor in tensors for row in tensor.labels]
    return stack_of(np.array(positions), Tensor(data, first.dtype, first.shape, labels, first.tokens))


def stack_of(positions: Positions, joint: Tensor) -> Stack:
    numbers = unpack(joint.data, joint.dtype).reshape(len(positions), *squeezed(joint.shape))
    return Stack(positions, numbers, joint.labels, joint.tokens)

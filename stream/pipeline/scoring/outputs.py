"""The scores of a batch's stacks, back in the order of its messages."""

from collections.abc import Iterable
from functools import cache, cached_property
from itertools import compress, cycle, repeat
from operator import getitem
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitors.events import Categorical
from monitors.scoring.logits import score_rows
from monitors.scoring.settings import LogitScore
from stream.basics.classes import ClassNames
from stream.basics.faults import MAX_TEXT_CHARS, SKIPPED, Faults
from stream.basics.texts import texts_of
from stream.config.monitor import Reading
from stream.decoding.binary import positive_columns
from stream.decoding.decoded import Stack

_MANY = 4096  # events


class Outputs:
    """One row for each event, and one for each message that gave none. Monitors that read alike share it."""

    def __init__(
        self, stacks: Iterable[Stack], faults: Faults, score: LogitScore | None, reading: Reading
    ) -> None:
        """Takes logits of shape (messages, rows, K), or with no `score`, the scores (messages, events).

        Each stack is scored as it comes, while it is in the CPU's cache. Making them may add to `faults`.
        """
        self.stacks, self._winners = list[Stack](), list[NDArray[np.intp]]()
        self._scores = {score: list[NDArray[np.floating]]()}
        for stack in stacks:
            self.stacks.append(stack)
            self._winners.append(_winners(stack) if score else np.zeros(0, np.intp))
            self._scores[score].append(_scores(stack, self._winners[-1], score))
        self.faults = {at: fault for at, fault in faults.items() if fault is not SKIPPED}
        self.skipped, self._reading = sorted(faults.keys() - self.faults.keys()), reading

    @cached_property
    def message(self) -> NDArray[np.intp]:
        """Each row's position in the batch."""
        return self._unsorted[self._order]

    @cached_property
    def row(self) -> NDArray[np.int32] | None:
        """Each one's place in its message; None if no message has several."""
        if all(events_each(stack) == 1 for stack in self.stacks):
            return None
        return self._in_order(
            [np.tile(np.arange(events_each(s), dtype=np.int32), len(s.messages)) for s in self.stacks],
            np.int32,
        )

    @cached_property
    def batch_size(self) -> NDArray[np.int32] | None:
        """The number of events in each one's message, where that is more than one; otherwise 0."""
        sizes = [size if size > 1 else 0 for size in map(events_each, self.stacks)]
        return self._for_each_event(sizes) if any(sizes) else None

    @cached_property
    def reason(self) -> Categorical | None:
        if not self.faults:
            return None
        reasons = Categorical.of(["", *(fault.reason for fault in self.faults.values())])
        codes = np.zeros(len(self.message), np.int32)
        codes[-len(self.faults) :] = reasons.codes[1:]
        return Categorical(codes[self._order], reasons.names)

    @cached_property
    def width(self) -> NDArray[np.int32]:
        return self._for_each_event([0 if stack.tokens else stack.numbers.shape[2] for stack in self.stacks])

    @cached_property
    def probability(self) -> NDArray[np.float32] | None:
        """That of class 1, for rows of two classes; NaN for others. None if there are no such rows."""
        if not any(self._binary):
            return None
        parts = zip(self._binary, self._counts, strict=True)
        return self._in_order(
            [part[1] if part else np.full(count, np.nan) for part, count in parts], np.float32, blank=np.nan
        )

    @cached_property
    def predicted(self) -> Categorical:
        """The label or index of the largest logit, or of the class that the decision threshold picks."""
        columns, names = self._winners, self._reading.class_names
        if threshold := self._reading.decision_threshold:
            columns = [
                np.where(p > np.float32(threshold), one, 1 - one) for one, p in filter(None, self._binary)
            ]
        blank = Categorical(np.zeros(len(self.faults), np.int32), [""])
        if any(stack.labels for stack in self.stacks):
            parts = map(_predicted, self.stacks, columns, repeat(names))
            return Categorical.join([*parts, blank])[self._order]
        return _indexes(np.concatenate([*columns, blank.codes - 1]), names)[self._order]

    def scores(self, score: LogitScore | None) -> NDArray[np.float32]:
        """NaN for a message that gave no event."""
        parts = self._scores.get(score) or list(map(_scores, self.stacks, self._winners, repeat(score)))
        return self._in_order(parts, np.float32, blank=np.nan)

    def logits(self, rows: NDArray[np.intp]) -> NDArray[np.floating]:
        """The logits behind some rows that have the same K."""
        alike = np.array([not s.tokens and s.numbers.shape[2] == self.width[rows[0]] for s in self.stacks])
        places = np.repeat([*alike, False], [*self._counts, len(self.faults)]).cumsum() - 1
        joined = np.concatenate(list(map(_rows, compress(self.stacks, alike))))
        logits: NDArray[np.floating] = joined[places[self._order][rows]]
        return logits

    def _for_each_event(self, numbers: list[int]) -> NDArray[np.int32]:
        """From a number for each stack."""
        if len(numbers) == 1 and not self.faults and len(self.message) > _MANY:
            return np.broadcast_to(np.int32(numbers[0]), len(self.message))
        return np.repeat(np.array([*numbers, 0], np.int32), [*self._counts, len(self.faults)])[self._order]

    def _in_order(self, parts: list[NDArray[Any]], dtype: type, *, blank: float = 0) -> NDArray[Any]:
        """From a column for each stack."""
        return np.concatenate([*parts, np.full(len(self.faults), blank, dtype)], dtype=dtype)[self._order]

    @cached_property
    def _binary(self) -> list[tuple[NDArray[np.intp], NDArray[np.float32]] | None]:
        return [_class_one(stack, self._reading.class_names) for stack in self.stacks]

    @cached_property
    def _counts(self) -> list[int]:
        return [len(stack.messages) * events_each(stack) for stack in self.stacks]

    @cached_property
    def _unsorted(self) -> NDArray[np.intp]:
        if [len(stack.messages) for stack in self.stacks] == [1] and not self.faults:
            return np.broadcast_to(self.stacks[0].messages, self._counts[0])
        scored = [
            s.messages if events_each(s) == 1 else s.messages.repeat(events_each(s)) for s in self.stacks
        ]
        return np.concatenate([*scored, np.fromiter(self.faults, np.intp, len(self.faults))])

    @cached_property
    def _order(self) -> NDArray[np.intp] | slice:
        messages = self._unsorted
        return slice(None) if (messages[1:] >= messages[:-1]).all() else messages.argsort(kind="stable")


def spread(column: NDArray[Any], message: NDArray[np.intp]) -> NDArray[Any]:
    """Each event's message's value. Those of one large message share it, to save memory."""
    if len(message) > _MANY and message[0] == message[-1]:
        return np.broadcast_to(column[message[:1]], len(message))
    each: NDArray[Any] = column[message]
    return each


def events_each(stack: Stack) -> int:
    return stack.tokens or int(stack.numbers.shape[1])


def _rows(stack: Stack) -> NDArray[np.floating]:
    return stack.numbers.reshape(-1, stack.numbers.shape[2])


def _class_one(stack: Stack, names: ClassNames) -> tuple[NDArray[np.intp], NDArray[np.float32]] | None:
    """Its column and its probability in each row; None unless the rows have two classes."""
    if stack.tokens or stack.numbers.shape[2] != 2:
        return None
    columns, _ = positive_columns(stack, names)
    with np.errstate(over="ignore"):
        against = np.subtract(_rows(stack)[:, 0], _rows(stack)[:, 1], dtype=np.float64)
        odds = np.exp(np.where(columns, against, -against) if stack.labels else against, out=against)
    odds += 1
    return columns, np.reciprocal(odds, out=odds).astype(np.float32)


def _winners(stack: Stack) -> NDArray[np.intp]:
    """The column of each event's largest logit. A completion has none: -1."""
    return np.full(len(stack.messages) * stack.tokens, -1) if stack.tokens else _rows(stack).argmax(axis=1)


def _scores(stack: Stack, winners: NDArray[np.intp], score: LogitScore | None) -> NDArray[np.floating]:
    if score is None:
        return stack.numbers.ravel()
    if stack.tokens:
        usable = np.isfinite(stack.numbers).sum(axis=2) > 1
        scores = score_rows(stack.numbers[usable], score).astype(np.float64)
        counts = usable.reshape(len(winners), -1).sum(axis=1)
        means: NDArray[np.float64] = np.add.reduceat(scores, counts.cumsum() - counts) / counts
        return means
    return score_rows(_rows(stack), score, winners)


@cache
def _index_names(size: int) -> list[str]:
    return ["", *map(str, range(size))]


def _indexes(winners: NDArray[np.integer], names: ClassNames) -> Categorical:
    """From indexes of classes, with -1 for none. Of many classes, only those that occur are named."""
    codes, size = winners.astype(np.int32) + 1, max(1 << int(winners.max(initial=0)).bit_length(), 32)
    if size <= max(4 * len(winners), 32) and not names.names:
        return Categorical(codes, _index_names(size))
    is_used = np.bincount(codes) > 0
    used, places = np.flatnonzero(is_used), is_used.cumsum(dtype=np.int32) - 1
    name = names.names.__getitem__ if names.names else str
    return Categorical(places[codes], [name(code - 1) if code else "" for code in used.tolist()])


def _predicted(stack: Stack, winners: NDArray[np.intp], names: ClassNames) -> Categorical:
    if not stack.labels:
        return _indexes(winners, names)
    if len(stack.labels) == 1 and len(stack.labels[0]) <= len(winners):
        return _named(list(stack.labels[0]), names)[winners]
    return _named(list(map(getitem, cycle(stack.labels), winners.tolist())), names)


def _named(labels: list[Any], names: ClassNames) -> Categorical:
    """With no names in the config, a label stays as it is written, as segments already hold it."""
    texts = texts_of(labels)
    if names.names:
        return names.named(texts)
    return Categorical.of([name[:MAX_TEXT_CHARS] for name in texts.names])[texts.codes]

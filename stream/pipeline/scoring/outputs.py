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
from stream.basics.faults import MAX_TEXT_CHARS, Faults
from stream.basics.texts import texts_of
from stream.decoding.decoded import Stack


class Outputs:
    """One row for each event, and one for each message that gave none. Monitors that read alike share it."""

    def __init__(
        self, stacks: Iterable[Stack], faults: Faults, score: LogitScore | None, refused: Faults
    ) -> None:
        """Takes logits of shape (messages, rows, K), or with no `score`, alignments (messages, events).

        Each stack is scored as it comes, while it is in the CPU's cache. Making them may add to `faults`.
        The `refused` are in no stack, and their faults prevail.
        """
        self.stacks, self._winners = list[Stack](), list[NDArray[np.intp]]()
        self._scores = {score: list[NDArray[np.floating]]()}
        for stack in stacks:
            self.stacks.append(stack)
            self._winners.append(_winners(stack) if score else np.zeros(0, np.intp))
            self._scores[score].append(_scores(stack, self._winners[-1], score))
        self.faults = faults | refused

    @cached_property
    def message(self) -> NDArray[np.intp]:
        """Each row's position in the batch."""
        return self._unsorted[self._order]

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
        widths = [0 if stack.tokens else stack.numbers.shape[2] for stack in self.stacks]
        return np.repeat(np.array([*widths, 0], np.int32), [*self._counts, len(self.faults)])[self._order]

    @cached_property
    def predicted(self) -> Categorical:
        blank = Categorical(np.zeros(len(self.faults), np.int32), [""])
        if any(stack.labels for stack in self.stacks):
            return Categorical.join([*map(_predicted, self.stacks, self._winners), blank])[self._order]
        return _indexes(np.concatenate([*self._winners, blank.codes - 1]))[self._order]

    def scores(self, score: LogitScore | None) -> NDArray[np.float32]:
        """NaN for a message that gave no event."""
        parts = self._scores.get(score) or list(map(_scores, self.stacks, self._winners, repeat(score)))
        return np.concatenate([*parts, np.full(len(self.faults), np.nan)], dtype=np.float32)[self._order]

    def logits(self, rows: NDArray[np.intp]) -> NDArray[np.floating]:
        """The logits behind some rows that have the same K."""
        alike = np.array([not s.tokens and s.numbers.shape[2] == self.width[rows[0]] for s in self.stacks])
        places = np.repeat([*alike, False], [*self._counts, len(self.faults)]).cumsum() - 1
        joined = np.concatenate(list(map(_rows, compress(self.stacks, alike))))
        logits: NDArray[np.floating] = joined[places[self._order][rows]]
        return logits

    @cached_property
    def _counts(self) -> list[int]:
        return [len(stack.messages) * _events_each(stack) for stack in self.stacks]

    @cached_property
    def _unsorted(self) -> NDArray[np.intp]:
        scored = [
            s.messages if _events_each(s) == 1 else s.messages.repeat(_events_each(s)) for s in self.stacks
        ]
        return np.concatenate([*scored, np.fromiter(self.faults, np.intp, len(self.faults))])

    @cached_property
    def _order(self) -> NDArray[np.intp] | slice:
        messages = self._unsorted
        return slice(None) if (messages[1:] >= messages[:-1]).all() else messages.argsort(kind="stable")


def _events_each(stack: Stack) -> int:
    return 1 if stack.tokens else int(stack.numbers.shape[1])


def _rows(stack: Stack) -> NDArray[np.floating]:
    return stack.numbers.reshape(-1, stack.numbers.shape[2])


def _winners(stack: Stack) -> NDArray[np.intp]:
    """The column of each event's largest logit. A completion has none: -1."""
    return np.full(len(stack.messages), -1) if stack.tokens else _rows(stack).argmax(axis=1)


def _scores(stack: Stack, winners: NDArray[np.intp], score: LogitScore | None) -> NDArray[np.floating]:
    if score is None:
        return stack.numbers.ravel()
    if stack.tokens:
        usable = np.isfinite(stack.numbers).sum(axis=2) > 1
        scores, counts = score_rows(stack.numbers[usable], score).astype(np.float64), usable.sum(axis=1)
        means: NDArray[np.float64] = np.add.reduceat(scores, counts.cumsum() - counts) / counts
        return means
    return score_rows(_rows(stack), score, winners)


@cache
def _index_names(size: int) -> list[str]:
    return ["", *map(str, range(size))]


def _indexes(winners: NDArray[np.integer]) -> Categorical:
    if (size := 1 << int(winners.max(initial=0)).bit_length()) <= max(len(winners), 32):
        return Categorical(winners.astype(np.int32) + 1, _index_names(max(size, 32)))
    used, codes = np.unique(winners, return_inverse=True)
    return Categorical(codes.astype(np.int32), [str(index) if index >= 0 else "" for index in used.tolist()])


def _predicted(stack: Stack, winners: NDArray[np.intp]) -> Categorical:
    if not stack.labels:
        return _indexes(winners)
    if len(stack.labels) == 1 and len(stack.labels[0]) <= len(winners):
        return _names(list(stack.labels[0]))[winners]
    return _names(list(map(getitem, cycle(stack.labels), winners.tolist())))


def _names(labels: list[Any]) -> Categorical:
    texts = texts_of(labels)
    return Categorical.of([name[:MAX_TEXT_CHARS] for name in texts.names])[texts.codes]

"""The scores of a batch's stacks, back in the order of its messages."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, repeat

import numpy as np
from numpy.typing import NDArray

from monitors.events import Labels
from monitors.scoring.logits import score_rows
from monitors.scoring.settings import LogitScore
from stream.decoding.decoded import STACK_BYTES, Stack
from stream.decoding.faults import Faults

_INDEX_NAMES = ["", *map(str, range(32))]


@dataclass(frozen=True)
class Outputs:
    """One row for each event, and one for each message that gave none. Monitors that read alike share it."""

    stacks: Sequence[Stack]  # logits of shape (messages, rows, K), or alignment scores (messages, events)
    faults: Faults

    @cached_property
    def message(self) -> NDArray[np.intp]:
        """Each row's position in the batch."""
        return self._unsorted[self._order]

    @cached_property
    def reason(self) -> Labels | None:
        if not self.faults:
            return None
        reasons = Labels.of(["", *(fault.reason for fault in self.faults.values())])
        codes = np.zeros(len(self.message), np.int32)
        codes[-len(self.faults) :] = reasons.codes[1:]
        return Labels(codes[self._order], reasons.names)

    @cached_property
    def width(self) -> NDArray[np.int32]:
        widths = [0 if stack.tokens else stack.numbers.shape[2] for stack in self.stacks]
        return np.repeat(np.array([*widths, 0], np.int32), [*self._counts, len(self.faults)])[self._order]

    @cached_property
    def predicted(self) -> Labels:
        blank = Labels(np.zeros(len(self.faults), np.int32), _INDEX_NAMES)
        if any(stack.labels for stack in self.stacks):
            return Labels.join([*map(_predicted, self.stacks, self._winners), blank])[self._order]
        return _indexes(np.concatenate([*self._winners, blank.codes - 1]))[self._order]

    def scores(self, score: LogitScore | None) -> NDArray[np.float32]:
        """NaN for a message that gave no event. None stands for alignment, which needs no more work."""
        if score:
            parts = list(map(_scores, self.stacks, self._winners, repeat(score)))
        else:
            parts = [stack.numbers.ravel() for stack in self.stacks]
        return np.concatenate([*parts, np.full(len(self.faults), np.nan)], dtype=np.float32)[self._order]

    def logits(self, rows: NDArray[np.intp]) -> NDArray[np.floating]:
        """The logits behind some rows that have the same K."""
        alike = np.array([not s.tokens and s.numbers.shape[2] == self.width[rows[0]] for s in self.stacks])
        places = np.repeat([*alike, False], [*self._counts, len(self.faults)]).cumsum() - 1
        joined = np.concatenate(list(map(_rows, compress(self.stacks, alike))))
        logits: NDArray[np.floating] = joined[places[self._order][rows]]
        return logits

    @cached_property
    def _winners(self) -> list[NDArray[np.intp]]:
        """For each stack, the column of each event's largest logit. A completion has none: -1."""
        return [np.full(len(s.messages), -1) if s.tokens else _rows(s).argmax(axis=1) for s in self.stacks]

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


def _scores(stack: Stack, winners: NDArray[np.intp], score: LogitScore) -> NDArray[np.floating]:
    if stack.tokens:
        usable = [tokens[np.isfinite(tokens).sum(axis=1) > 1] for tokens in stack.numbers]
        return np.array([score_rows(tokens, score).mean(dtype=np.float64) for tokens in usable])
    rows = _rows(stack)
    step = STACK_BYTES // (8 * rows.shape[1]) + 1
    pieces = (slice(at, at + step) for at in range(0, len(rows), step))
    return np.concatenate([score_rows(rows[piece], score, winners[piece]) for piece in pieces])


def _indexes(winners: NDArray[np.integer]) -> Labels:
    if winners.max(initial=0) < len(_INDEX_NAMES) - 1:
        return Labels(winners.astype(np.int32) + 1, _INDEX_NAMES)
    used, codes = np.unique(winners, return_inverse=True)
    return Labels(codes.astype(np.int32), [str(index) if index >= 0 else "" for index in used.tolist()])


def _predicted(stack: Stack, winners: NDArray[np.intp]) -> Labels:
    if not stack.labels:
        return _indexes(winners)
    if len(stack.labels) == 1:
        return Labels.of(stack.labels[0])[winners]
    return Labels.of([labels[winner] for labels, winner in zip(stack.labels, winners.tolist(), strict=True)])

"""One partition's watermark: the largest time so far that can be believed.

1. A time that jumps ahead of the watermark is *stray*, and moves nothing, if most of the next messages are
   back before it. So the message of a jump, and those after it, are held until enough have followed.
2. If the partition falls idle first, those that have come decide, and so does the wall clock.
3. After a run of events with no usable time of their own, their records' timestamps are used.

But for rule 2, the result depends on the partition's messages alone, and not on how they are cut into blocks.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from monitors.events import NO_TIME
from stream.basics.packing import by_attribute, by_key
from stream.pipeline.block import Block, MessageTimes, at_watermark, block_from_tree, block_to_tree

JUMP_MS = 10_000
LOOKAHEAD = 32  # messages; also the run of events without a time after which records' timestamps are used
LAST_JUMP_MS = 7 * 86_400_000  # the last message of all is not believed after so long a jump
KEYS = {
    "stamp": "watermark", "held_ms": "held_ms", "written_ms": "written_ms", "untimed": "untimed",
    "ahead": "ahead",
}  # fmt: skip

Times = NDArray[np.int64]


@dataclass
class PartitionClock:
    """Blocks go in, and come out with each event at its watermark."""

    watermark: int = NO_TIME
    held: Block | None = None
    held_ms: int = 0  # when the first of the held messages was written
    written_ms: int = 0  # and the last
    untimed: int = LOOKAHEAD  # events since the last that had a time of its own
    ahead: bool = False  # when it last fell idle, its times were ahead of the wall clock
    fallbacks: int = 0  # messages that took their record's timestamp; whoever reports them clears it

    def add(self, block: Block, written_ms: int) -> Block | None:
        """What is certain now, if anything is."""
        if block.times is None:
            return self._as_given(block)
        count, block = len(block.times.own), replace(block, times=self._with_fallback(block.times))
        whole = Block.join([self.held, block]) if self.held else block
        assert whole.times
        times = without_strays(whole.times.own, self.watermark)
        jump = _undecided_jump(whole.times.own, times, self.watermark)
        certain, held = (whole, None) if jump is None else whole.split(whole.times.offsets.item(jump))
        if not self.held or jump is None or jump >= len(times) - count:
            self.held_ms = written_ms
        self.held, self.written_ms = held, written_ms
        return self._timed(certain, times)

    def settle(self, *, now_ms: int | None = None) -> Block:
        """The held messages, since no more are coming for now. `now_ms` is the wall time of the last."""
        block, self.held = self.held, None
        assert block and block.times  # noqa: PT018
        times = without_strays(block.times.own, self.watermark)
        if now_ms is not None:
            future = times > now_ms + JUMP_MS
            if not self.ahead:  # twice running, it is the producer's clock that is fast
                times = np.where(future, NO_TIME, times)
            self.ahead = bool(future.any())
        return self._timed(block, times)

    def _as_given(self, block: Block) -> Block | None:
        """An idle mark has no times of messages, and neither has a block from the first release."""
        if not block.events:
            return None
        before = [self.settle()] if self.held else []
        events = {name: at_watermark(events, self.watermark) for name, events in block.events.items()}
        self.watermark = max(self.watermark, block.watermark)
        return Block.join([*before, replace(block, events=events)])

    def _with_fallback(self, times: MessageTimes) -> MessageTimes:
        timed = times.own != NO_TIME
        if times.fallback is None:
            self.untimed *= not timed.any()
            return times
        count = np.cumsum(times.fallback != NO_TIME) + self.untimed
        untimed = count - np.fmax.accumulate(count * timed)
        used = (untimed > LOOKAHEAD) & (times.fallback != NO_TIME)
        self.untimed = int(untimed[-1]) if len(untimed) else self.untimed
        self.fallbacks += int(used.sum())
        return MessageTimes(times.offsets, np.where(used, times.fallback, times.own))

    def _timed(self, block: Block, times: Times) -> Block:
        """`times` are those that are believed, of the block's messages and perhaps of more."""
        assert block.times
        offsets = block.times.offsets
        watermarks = np.maximum(np.fmax.accumulate(times[: len(offsets)]), self.watermark)
        self.watermark = int(watermarks[-1]) if len(watermarks) else self.watermark
        timed = {}
        for name, events in block.events.items():
            rows = (
                slice(None) if np.array_equal(offsets, events.offset) else offsets.searchsorted(events.offset)
            )
            timed[name] = replace(events, time=watermarks[rows])
        return replace(block, events=timed, watermark=self.watermark)

    def state(self) -> dict[str, Any]:
        return by_key(self, KEYS) | {"held": self.held and block_to_tree(self.held)}

    @classmethod
    def restored(cls, state: dict[str, Any]) -> Self:
        held = block_from_tree(state["held"]) if state.get("held") else None
        return cls(held=held, **by_attribute(state, KEYS))


def timed_alone(block: Block) -> Block:
    """A block with its events at the watermarks that its own messages give."""
    if not block.times:
        return block
    clock = PartitionClock()
    parts = [clock.add(block, 0), clock.held and clock.settle()]
    return replace(Block.join([part for part in parts if part]), times=block.times, untimed=block.untimed)


def without_strays(times: Times, watermark: int = NO_TIME) -> Times:
    """The same times, with NO_TIME for each stray one.

    >>> (without_strays(np.array([0, 500_000, 1, 2, 3, 600_000, 600_001])) == NO_TIME).tolist()
    [False, True, False, False, False, False, False]
    """
    timed, before = times != NO_TIME, np.fmax.accumulate(np.append(watermark, times[:-1]))
    if not ((times > before + JUMP_MS).any() and (timed & (times < before - JUMP_MS)).any()):
        return times
    known = times[timed]
    doubted = _is_ahead_of_most_that_follow(known)
    trusted = np.fmax.accumulate(np.where(doubted, NO_TIME, known))
    for at in np.flatnonzero(doubted & (known > trusted)).tolist():
        if known.item(at) > max(watermark, trusted.item(at)) + JUMP_MS:
            known[at] = NO_TIME
        else:
            watermark = max(watermark, known.item(at))
    believed = times.copy()
    believed[timed] = known
    return believed


def _is_ahead_of_most_that_follow(times: Times) -> NDArray[np.bool_]:
    earlier, limits = np.zeros(len(times), np.int8), times - JUMP_MS
    for step in range(1, LOOKAHEAD + 1):
        earlier[:-step] += times[step:] < limits[:-step]
    return 2 * earlier > np.minimum(LOOKAHEAD, np.arange(len(times))[::-1])


def _undecided_jump(times: Times, believed: Times, watermark: int) -> int | None:
    """The position of the first jump that too few messages follow."""
    if not len(last := np.flatnonzero(times != NO_TIME)[-LOOKAHEAD:]):
        return None
    start = believed[: last[0]].max(initial=watermark)
    before = np.fmax.accumulate(np.append(start, times[last[:-1]]))
    jumps = last[times[last] > before + JUMP_MS]
    return int(jumps[0]) if len(jumps) else None

"""One order for the events of all partitions, whatever the workers, batch sizes and timing.

1. An event's watermark is the largest event time so far in its partition, but for stray ones: see `clock`.
2. Events leave in (watermark, partition, offset) order. Each partition is already in that order.
3. An event leaves once every other partition has passed it, or has an idle mark that is later, by the grace,
   than the writing of the event's block. Marks are in wall time, so lagging event times work too.
4. Rows below the offset that a partition expects are repeats, and are dropped.
5. An event that sorts before one that has left goes next, marked late and with that one's watermark.
"""

from collections import Counter, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, Self

import numpy as np

from monitors.events import NO_TIME, Events
from stream.basics.packing import by_attribute, by_key
from stream.pipeline.block import Block, events_from_tree, events_to_tree, size_of
from stream.pipeline.clock import LAST_JUMP_MS, PartitionClock

GRACE_MS = 1000
FOREVER = 2**62  # the mark of a partition that has ended, or that does not exist
BUFFERED_EVENTS = 400_000  # shared among the partitions; one that holds its share is not read
FEW = 100  # events, among which a long gap is nothing strange
BUFFER_KEYS = {"expected": "expected", "expected_row": "expected_row", "idle_ms": "idle_ms"}

Key = tuple[int, int]  # watermark and partition


@dataclass(slots=True)
class WaitingEvents:
    """What is left of one monitor's events from one block; never empty."""

    written_ms: int
    events: Events


@dataclass
class PartitionBuffer:
    expected: int | None = None  # the next offset; None before the first block
    expected_row: int = 0  # of the message there, which may come in several blocks
    idle_ms: int | None = None
    clock: PartitionClock = field(default_factory=PartitionClock)
    runs: dict[str, deque[WaitingEvents]] = field(default_factory=dict)  # by monitor
    # For a partition of actuals (see `actuals`). Whoever reads it sets them, and they are not saved.
    delay_ms: int = 0  # its times count as so much later
    lead_ms: int = 0  # and its idle mark

    @property
    def watermark(self) -> int:
        return self.clock.watermark + self.delay_ms

    def add(self, block: Block, written_ms: int) -> None:
        before = self.watermark
        if certain := self.clock.add(block, written_ms):
            self._queue(certain, written_ms)
        if self.watermark > before or (self.idle_ms == FOREVER and block.events):
            self.idle_ms = None

    def start_again(self) -> None:
        """The next block may begin at any offset. Watermarks go on from here."""
        self.expected, self.expected_row = None, 0
        self.settle(most_held=0)

    def settle(self, most_held: float) -> None:
        """Stop holding events behind a jump in time, if the partition is idle or they are too many."""
        clock = self.clock
        if not clock.held:
            return
        if self.idle_ms == FOREVER or clock.held.size >= most_held:
            self._queue(clock.settle(), clock.written_ms)
        elif (self.idle_ms or 0) > clock.held_ms + GRACE_MS:
            self._queue(clock.settle(now_ms=clock.written_ms), clock.written_ms)

    def _queue(self, block: Block, written_ms: int) -> None:
        for monitor, events in block.events.items():
            if len(events) and self.delay_ms:  # a present time must also be waited for by the wall clock
                events = replace(events, time=events.time + self.delay_ms * (events.time != NO_TIME))
                due_ms = min(max(events.time.item(-1), written_ms), written_ms + self.delay_ms)
                self.runs.setdefault(monitor, deque()).append(WaitingEvents(due_ms, events))
            elif len(events):
                self.runs.setdefault(monitor, deque()).append(WaitingEvents(written_ms, events))

    def oldest_ms(self, monitor: str | None = None) -> int:
        """When the oldest waiting event, of one monitor or of any, was written; FOREVER if none waits."""
        held = self.clock.held.events if self.clock.held else {}
        times = [(name, self.clock.held_ms) for name, events in held.items() if len(events)]
        times += [(name, runs[0].written_ms) for name, runs in self.runs.items() if runs]
        return min((ms for name, ms in times if monitor in (None, name)), default=FOREVER)

    def buffered(self) -> int:
        return sum(size_of(run.events) for runs in self.runs.values() for run in runs)

    def state(self) -> dict[str, Any]:
        runs = [(m, run.written_ms, events_to_tree(run.events)) for m in self.runs for run in self.runs[m]]
        return by_key(self, BUFFER_KEYS) | self.clock.state() | {"runs": runs}

    @classmethod
    def restored(cls, state: dict[str, Any]) -> Self:
        buffer = cls(clock=PartitionClock.restored(state), **by_attribute(state, BUFFER_KEYS))
        for monitor, written_ms, events, *_ in state["runs"]:
            buffer.runs.setdefault(monitor, deque()).append(
                WaitingEvents(written_ms, events_from_tree(events))
            )
        return buffer


class Merge:
    def __init__(self, partitions: Iterable[int]) -> None:
        self.partitions = {partition: PartitionBuffer() for partition in partitions}
        self.capacity = BUFFERED_EVENTS
        self.waits_for: int | None = None  # the partition that holds back buffered events
        self._released: dict[str, Key] = {}  # each monitor's latest
        self._counts: Counter[str] = Counter()  # not saved, since only a replay comes to an end

    def add(self, block: Block, *, written_ms: int = 0, idle_ms: int | None = None) -> int:
        """Take a partition's next block, and return how many offsets are missing before it.

        `idle_ms` is a wall time by which the partition held nothing beyond this block.
        """
        buffer = self.partitions[block.partition]
        expected = block.first if buffer.expected is None else buffer.expected
        if (block.next, block.next_row) < (place := (expected, buffer.expected_row)):
            return 0
        buffer.add(block.split(*place)[1] if (block.first, 0) < place else block, written_ms)
        if idle_ms is not None:
            buffer.idle_ms = idle_ms
        buffer.expected, buffer.expected_row = block.next, block.next_row
        return max(0, block.first - expected)

    def wanted(self) -> list[int]:
        """The partitions worth reading. They always include the one that holds back the others."""
        full = {number for number, buffer in self._holding().items() if buffer.buffered() >= self.room}
        return [number for number in self.partitions if number not in full]

    @property
    def room(self) -> float:
        """In events, for each partition."""
        return self.capacity / max(1, len(self.partitions))

    def oldest_ms(self, monitor: str | None = None) -> int:
        return min((buffer.oldest_ms(monitor) for buffer in self._holding().values()), default=FOREVER)

    def forget(self, monitor: str) -> None:
        self._released.pop(monitor, None)
        for buffer in self.partitions.values():
            buffer.runs.pop(monitor, None)
            if buffer.clock.held:
                buffer.clock.held.events.pop(monitor, None)

    def release(self) -> dict[str, Events]:
        """Each monitor's events whose place in the order is now certain."""
        if not (holding := self._holding()):
            self.waits_for = None
            return {}
        for buffer in holding.values():
            buffer.settle(self.room)
        (watermark, partition), slowest = self._bound()
        parts: dict[str, list[Events]] = {}
        for number, buffer in sorted(holding.items()):
            until = watermark if number <= partition else watermark - 1
            for monitor, runs in buffer.runs.items():
                parts.setdefault(monitor, []).extend(_take(runs, until))
            buffer.runs = {monitor: runs for monitor, runs in buffer.runs.items() if runs}
        self.waits_for = slowest if any(buffer.runs for buffer in holding.values()) else None
        return {monitor: self._in_order(monitor, taken) for monitor, taken in parts.items() if taken}

    def _holding(self) -> dict[int, PartitionBuffer]:
        """The partitions with events, which on a slow topic are few."""
        return {number: each for number, each in self.partitions.items() if each.runs or each.clock.held}

    def _bound(self) -> tuple[Key, int | None]:
        """The last key that may leave, and the partition that sets it."""
        bound, slowest, runs = (FOREVER, 0), None, cache(self._first_keys)
        for passed in sorted((buffer.watermark, partition) for partition, buffer in self.partitions.items()):
            if passed >= bound:
                break
            if (cleared := max(passed, self._cleared_by_mark(passed[1], runs))) < bound:
                bound, slowest = cleared, passed[1]
        return bound, slowest

    def _first_keys(self) -> list[tuple[int, int, int]]:
        """Each run's first watermark, its partition and its writing, in order."""
        return sorted(
            (run.events.time.item(0), number, run.written_ms)
            for number, buffer in self._holding().items()
            for runs in buffer.runs.values()
            for run in runs
        )

    def _cleared_by_mark(self, partition: int, runs: Callable[[], list[tuple[int, int, int]]]) -> Key:
        """The key just before the first event that this partition's mark is too early for."""
        buffer = self.partitions[partition]
        if buffer.idle_ms is None and buffer.lead_ms < FOREVER:
            return NO_TIME, -1
        idle_ms = (buffer.idle_ms or 0) + buffer.lead_ms
        for watermark, number, written_ms in runs() if idle_ms < FOREVER else ():
            if number != partition and written_ms + GRACE_MS >= idle_ms:
                return watermark, number - 1
        return FOREVER, 0

    def _in_order(self, monitor: str, parts: list[Events]) -> Events:
        events = Events.join(parts)
        if parts[0].partition[0] != parts[-1].partition[0]:
            events = events[np.argsort(events.time, kind="stable")]
        watermark, partition = last = self._released.get(monitor, (NO_TIME, 0))
        self._counts[monitor] += len(events)
        if self._counts[monitor] > FEW and all(each.idle_ms == FOREVER for each in self.partitions.values()):
            events = _without_last_jump(events, watermark)
        self._released[monitor] = max(last, (int(events.time[-1]), int(events.partition[-1])))
        if (int(events.time[0]), int(events.partition[0])) >= last:
            return events
        late = (events.time < watermark) | ((events.time == watermark) & (events.partition < partition))
        return replace(events, time=np.maximum(events.time, watermark), late=late)

    def state(self) -> dict[str, Any]:
        """Buffered events are saved too, so that a restored merge reads no block twice."""
        buffers = {str(partition): buffer.state() for partition, buffer in self.partitions.items()}
        return {"lanes": buffers, "released": self._released}

    def restore(self, state: dict[str, Any]) -> None:
        self._released = {monitor: tuple(key) for monitor, key in state["released"].items()}
        self.partitions |= {
            int(number): PartitionBuffer.restored(saved) for number, saved in state["lanes"].items()
        }


def room_of_each(sources: int) -> int:
    """The capacity of each merge, among sources that share a judge."""
    return max(BUFFERED_EVENTS // sources, BUFFERED_EVENTS // 100)


def _without_last_jump(events: Events, watermark: int) -> Events:
    """No message follows the very last to confirm its time, so a long jump to it is not believed."""
    last = (events.offset == events.offset[-1]) & (events.partition == events.partition[-1])
    before = int(events.time[~last].max(initial=watermark))
    if before == NO_TIME or events.time[-1] <= before + LAST_JUMP_MS:
        return events
    return replace(events, time=np.minimum(events.time, before))


def _take(runs: deque[WaitingEvents], watermark: int) -> list[Events]:
    """Remove and return the events up to and including a watermark."""
    taken = []
    while runs and runs[0].events.time[-1] <= watermark:
        taken.append(runs.popleft().events)
    if runs and (count := np.searchsorted(runs[0].events.time, watermark, "right")):
        taken.append(runs[0].events[:count])
        runs[0].events = runs[0].events[count:]
    return taken

"""What a scorer hands to the judge."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitors.events import NO_TIME, Categorical, Events
from stream.basics.packing import by_attribute, by_key

SPARE_NAMES = 40
EVENT_BYTES = 32  # about, without an id
COLUMN_KEYS = {
    "time": "time", "partition": "partition", "offset": "offset", "score": "score", "reason": "reason",
    "predicted": "predicted", "segment": "segment", "version": "version", "width": "width", "id": "id",
    "late": "late", "probability": "probability", "actual": "actual", "row": "row",
    "batch_size": "batch_size",
}  # fmt: skip
BLOCK_KEYS = {
    "partition": "partition", "first": "first", "next": "next", "stamp": "watermark", "untimed": "untimed",
    "next_row": "next_row",
}  # fmt: skip
TIMES_KEYS = {"offsets": "offsets", "own": "own", "fallback": "fallback"}


@dataclass(frozen=True, slots=True)
class MessageTimes:
    """The time of each message, including those that every monitor skips."""

    offsets: NDArray[np.int64]
    own: NDArray[np.int64]  # NO_TIME where it cannot be used
    fallback: NDArray[np.int64] | None = None  # for a scored message without one, its record's; else NO_TIME

    def __getitem__(self, rows: slice) -> "MessageTimes":
        fallback = None if self.fallback is None else self.fallback[rows]
        return MessageTimes(self.offsets[rows], self.own[rows], fallback)

    @staticmethod
    def join(parts: Sequence["MessageTimes"]) -> "MessageTimes":
        offsets, own = np.concatenate([p.offsets for p in parts]), np.concatenate([p.own for p in parts])
        if all(part.fallback is None for part in parts):
            return MessageTimes(offsets, own)
        fallbacks = [np.full(len(p.own), NO_TIME) if p.fallback is None else p.fallback for p in parts]
        return MessageTimes(offsets, own, np.concatenate(fallbacks))


@dataclass(frozen=True, slots=True)
class Block:
    """Every monitor's events from the offset range [first, next) of one partition.

    An event's `time` is the largest usable event time so far in this block, counting messages that a monitor
    skips. The merge replaces it with the partition's watermark, which it works out from `times`.
    """

    partition: int
    first: int
    next: int
    watermark: int = NO_TIME  # the largest usable event time in the block
    events: dict[str, Events] = field(default_factory=dict)  # by monitor
    untimed: int = 0  # messages whose time was missing or too far ahead
    times: MessageTimes | None = None  # without them, the events' times are believed as they are
    next_row: int = 0  # it also holds the rows before this one of the message at `next`

    @property
    def size(self) -> int:
        """The `size_of` all monitors' events."""
        return sum(map(size_of, self.events.values()))

    def split(self, offset: int, row: int = 0) -> tuple["Block", "Block"]:
        """What lies before a row of a message, and the rest. Both have the time of a message that is cut."""
        cuts = {name: _position(events, offset, row) for name, events in self.events.items()}
        before = {name: self.events[name][:cut] for name, cut in cuts.items()}
        after = {name: self.events[name][cut:] for name, cut in cuts.items()}
        head = replace(self, next=offset, next_row=row, events=before)
        rest = replace(self, first=offset, events=after)
        if not self.times:
            return head, rest
        stop, start = self.times.offsets.searchsorted([offset + (row > 0), offset]).tolist()
        head = replace(head, watermark=int(self.times.own[:stop].max(initial=NO_TIME)))
        return replace(head, times=self.times[:stop]), replace(rest, times=self.times[start:])

    def parts(self, most: int) -> Iterator["Block"]:
        """The same block as several, in which no monitor's events exceed this size. Nothing is copied."""
        rest, counts = self, {name: most // _weight(events) for name, events in self.events.items()}
        while cuts := [_place(e, counts[name]) for name, e in rest.events.items() if len(e) > counts[name]]:
            head, rest = rest.split(*min(cuts))
            assert head.size, "the events of one message lack their rows"
            yield head
        yield rest

    @staticmethod
    def join(blocks: Sequence["Block"]) -> "Block":
        """Blocks that follow each other in one partition, as one."""
        if len(blocks) == 1:
            return blocks[0]
        watermark, parts = NO_TIME, dict[str, list[Events]]()
        for block in blocks:
            for name, events in block.events.items():
                parts.setdefault(name, []).append(at_watermark(events, watermark))
            watermark = max(watermark, block.watermark)
        times = [block.times for block in blocks if block.times]
        return replace(
            blocks[0],
            next=blocks[-1].next,
            next_row=blocks[-1].next_row,
            watermark=watermark,
            events={name: Events.join(each) for name, each in parts.items()},
            untimed=sum(block.untimed for block in blocks),
            times=MessageTimes.join(times) if len(times) == len(blocks) else None,
        )


def size_of(events: Events) -> int:
    """The memory that they take, in events without an id."""
    return len(events) * _weight(events)


def _weight(events: Events) -> int:
    return 1 + (0 if events.id is None else events.id.itemsize // EVENT_BYTES)


def _place(events: Events, index: int) -> tuple[int, int]:
    return events.offset.item(index), 0 if events.row is None else events.row.item(index)


def _position(events: Events, offset: int, row: int) -> int:
    """How many events lie before a row of a message."""
    start, stop = events.offset.searchsorted([offset, offset + 1]).tolist()
    rows = np.zeros(stop - start) if events.row is None else events.row[start:stop]
    return int(start + rows.searchsorted(row))


def at_watermark(events: Events, watermark: int) -> Events:
    """The same events, with none before a watermark that their partition has already reached."""
    if len(events) and events.time[0] < watermark:
        return replace(events, time=np.maximum(events.time, watermark))
    return events


def block_to_tree(block: Block) -> dict[str, Any]:
    return by_key(block, BLOCK_KEYS) | {
        "events": {name: events_to_tree(events) for name, events in block.events.items()},
        "times": block.times and by_key(block.times, TIMES_KEYS),
    }


def block_from_tree(tree: dict[str, Any]) -> Block:
    events = {name: events_from_tree(events) for name, events in tree["events"].items()}
    times = MessageTimes(**by_attribute(tree["times"], TIMES_KEYS)) if tree.get("times") else None
    return Block(events=events, times=times, **by_attribute(tree, BLOCK_KEYS))


def events_to_tree(events: Events) -> dict[str, Any]:
    """The columns as plain arrays and lists, for storing."""
    return {
        key: _categorical_to_tree(column) if isinstance(column, Categorical) else column
        for key, column in by_key(events, COLUMN_KEYS).items()
        if column is not None
    }


def _categorical_to_tree(column: Categorical) -> list[Any]:
    """A few events that were cut from many leave the others' names behind."""
    if len(column.names) <= len(column.codes) + SPARE_NAMES:
        return [column.codes, list(column.names)]
    used, codes = np.unique(column.codes, return_inverse=True)
    return [codes.astype(np.int32), [column.names[code] for code in used.tolist()]]


def events_from_tree(tree: dict[str, Any]) -> Events:
    columns = by_attribute(tree, COLUMN_KEYS)
    columns |= {name: Categorical(*column) for name, column in columns.items() if isinstance(column, list)}
    return Events(**columns)

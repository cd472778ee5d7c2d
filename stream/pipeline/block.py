"""What a scorer hands to the judge."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from monitors.events import NO_TIME, Categorical, Events
from stream.basics.packing import by_attribute, by_key

SPARE_NAMES = 40
COLUMN_KEYS = {
    "time": "time", "partition": "partition", "offset": "offset", "score": "score", "reason": "reason",
    "predicted": "predicted", "segment": "segment", "version": "version", "width": "width", "id": "id",
    "late": "late",
}  # fmt: skip


@dataclass(frozen=True, slots=True)
class Block:
    """Every monitor's events from the offset range [first, next) of one partition.

    An event's `time` is the largest usable event time so far in this block, counting messages that
    a monitor skips. The merge raises it to the partition's watermark.
    """

    partition: int
    first: int
    next: int
    watermark: int = NO_TIME  # the largest usable event time in the block
    events: dict[str, Events] = field(default_factory=dict)  # by monitor
    untimed: int = 0  # messages whose time was missing or too far ahead of the wall clock

    @staticmethod
    def join(blocks: Sequence["Block"]) -> "Block":
        """Blocks that follow each other in one partition, as one."""
        watermark, parts = NO_TIME, {name: list[Events]() for name in blocks[0].events}
        for block in blocks:
            for name, events in block.events.items():
                parts[name].append(at_watermark(events, watermark))
            watermark = max(watermark, block.watermark)
        joined = {name: Events.join(each) for name, each in parts.items()}
        untimed = sum(block.untimed for block in blocks)
        return Block(blocks[0].partition, blocks[0].first, blocks[-1].next, watermark, joined, untimed)


def at_watermark(events: Events, watermark: int) -> Events:
    """The same events, with none before a watermark that their partition has already reached."""
    if len(events) and events.time[0] < watermark:
        return replace(events, time=np.maximum(events.time, watermark))
    return events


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

"""What a scorer hands to the judge."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from monitors.events import NO_TIME, Categorical, Events

SPARE_NAMES = 40


@dataclass(frozen=True, slots=True)
class Block:
    """Every monitor's events from the offset range [first, next) of one lane.

    An event's `time` is the largest usable event time so far in this block, counting messages that
    a monitor skips. The merge raises it to the lane's watermark.
    """

    partition: int
    first: int
    next: int
    watermark: int = NO_TIME  # the largest usable event time in the block
    events: dict[str, Events] = field(default_factory=dict)  # by monitor
    untimed: int = 0  # messages whose time was missing or too far ahead of the wall clock

    @staticmethod
    def join(blocks: Sequence["Block"]) -> "Block":
        """Blocks that follow each other in one lane, as one."""
        watermark, parts = NO_TIME, {name: list[Events]() for name in blocks[0].events}
        for block in blocks:
            for name, events in block.events.items():
                parts[name].append(at_watermark(events, watermark))
            watermark = max(watermark, block.watermark)
        joined, untimed = (
            {name: Events.join(each) for name, each in parts.items()},
            sum(b.untimed for b in blocks),
        )
        return Block(blocks[0].partition, blocks[0].first, blocks[-1].next, watermark, joined, untimed)


def at_watermark(events: Events, watermark: int) -> Events:
    """The same events, with none before a watermark that their lane has already reached."""
    return (
        replace(events, time=np.maximum(events.time, watermark))
        if len(events) and events.time[0] < watermark
        else events
    )


def events_to_tree(events: Events) -> dict[str, Any]:
    """The columns as plain arrays and lists, for storing."""
    return {
        name: _labels_to_tree(column) if isinstance(column, Categorical) else column
        for name, column in events.columns().items()
    }


def _labels_to_tree(labels: Categorical) -> list[Any]:
    """A few events that were cut from many leave the others' names behind."""
    if len(labels.names) <= len(labels.codes) + SPARE_NAMES:
        return [labels.codes, list(labels.names)]
    used, codes = np.unique(labels.codes, return_inverse=True)
    return [codes.astype(np.int32), [labels.names[code] for code in used.tolist()]]


def events_from_tree(tree: dict[str, Any]) -> Events:
    columns: dict[str, Any] = {
        name: Categorical(*c) if isinstance(c, list) else c for name, c in tree.items()
    }
    return Events(**columns)

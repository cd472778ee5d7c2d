"""What a scorer hands to the judge."""

from dataclasses import dataclass, field
from typing import Any

from monitors.events import NO_TIME, Events, Labels


@dataclass(frozen=True, slots=True)
class Block:
    """Every monitor's events from the offset range [first, next) of one lane.

    An event's `time` is the largest usable event time so far in this block, counting messages that
    a monitor skips. The merge raises it to the lane's stamp.
    """

    partition: int
    first: int
    next: int
    stamp: int = NO_TIME  # the largest usable event time in the block
    events: dict[str, Events] = field(default_factory=dict)  # by monitor
    untimed: int = 0  # messages whose time was missing or too far ahead of the wall clock


def events_to_tree(events: Events) -> dict[str, Any]:
    """The columns as plain arrays and lists, for storing."""
    return {
        name: [column.codes, list(column.names)] if isinstance(column, Labels) else column
        for name, column in events.columns().items()
    }


def events_from_tree(tree: dict[str, Any]) -> Events:
    columns: dict[str, Any] = {name: Labels(*c) if isinstance(c, list) else c for name, c in tree.items()}
    return Events(**columns)

"""What a scorer hands to the judge."""

from dataclasses import dataclass, field

from monitors.events import NO_TIME, Events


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

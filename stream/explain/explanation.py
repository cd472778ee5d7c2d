"""An explanation, as `--json` prints it."""

from typing import Any

import msgspec


class Cause(msgspec.Struct, frozen=True, kw_only=True):
    field: str  # a path, as a config writes it, or $partition
    value: str
    test: str  # how the value applies: equals, among, range, new, missing, present, median or size
    change: (
        str  # of a slice: worse, grew, new or unknown. "everywhere" for a field that changed in all events
    )
    sentence: str
    also: dict[str, str] = {}  # a second field with its value, where the slice takes both
    held_share: float | None = None  # of the extra troubled events
    rate: float | None = None  # of troubled events in the slice
    rate_before: float | None = None
    traffic_share: float | None = None
    traffic_share_before: float | None = None


class SampledEvent(msgspec.Struct, frozen=True, kw_only=True):
    partition: int
    offset: int
    row: int | None  # in a message that holds several events
    id: str | None
    score: float | None
    fault: str | None  # why it could not be scored
    message: Any = msgspec.UNSET  # only on request


class Explanation(msgspec.Struct, frozen=True, kw_only=True):
    incident: str
    monitor: str
    kind: str
    summary: str  # the alert's
    causes: list[Cause] = []
    notes: list[str] = []  # why there is no cause, and what limits the comparison
    segment_by: list[str] | None = None  # the setting that would have isolated the fault
    troubled: str | None = None  # what counted as a troubled event
    rate: float | None = None
    rate_before: float | None = None
    events: int = 0  # that were compared
    events_before: int = 0
    fields: list[str] = []  # that were tried
    ignored: dict[str, str] = {}  # other fields, each with the reason
    examples: list[SampledEvent] = []

"""Messages whose event time cannot be used, and why."""

from typing import NamedTuple

import numpy as np

from monitors.events import NO_TIME
from stream.basics.dates import DateOrder
from stream.basics.paths import parse_path
from stream.basics.times import parse_time
from stream.config.monitor import MonitorConfig
from stream.pipeline.scoring.batch import Batch

_AHEAD = "it is more than 5 minutes ahead of this clock; a time with no zone is taken as UTC"


class Untimed(NamedTuple):
    offset: int
    cause: ValueError
    is_missing: bool


def untimed(batch: Batch, monitor: MonitorConfig) -> list[Untimed]:
    """A message that cannot be decoded is not among them: it is invalid."""
    field, order = monitor.fields.time, monitor.date_order
    positions = list(filter(batch.is_decoded, np.flatnonzero(batch.times(field) == NO_TIME).tolist()))
    values = batch.values(parse_path(field)) if field and positions else [None] * len(batch.offsets)
    return [
        Untimed(batch.offsets.item(at), _cause(values[at], order), values[at] in (None, ""))
        for at in positions
    ]


def _cause(value: object, order: DateOrder | None) -> ValueError:
    try:
        parse_time(value, order)
    except ValueError as error:
        return error
    return ValueError(_AHEAD)

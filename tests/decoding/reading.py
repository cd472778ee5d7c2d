"""Short ways to put messages through a scorer, and to compare what comes out."""

import json
import math

import numpy as np

from monitors.events import Categorical
from stream.basics.messages import Messages
from stream.config.monitor import MonitorConfig
from stream.pipeline.scoring.scorer import Scorer

START = 1_767_225_600_000
NOW = START + 3_600_000
BLANKS = ("", 0, b"", None)


def monitor(**settings):
    return MonitorConfig.model_validate({"name": "m", "topic": "t", **settings})


def messages(values, *, first=0, times=None, keys=None, headers=None):
    """A value that is not bytes or None is written as JSON."""
    size = len(values)
    encoded = [v if v is None or isinstance(v, bytes) else json.dumps(v).encode() for v in values]
    offsets, times = first + np.arange(size), np.array(times or [START] * size, np.int64)
    return Messages(
        0, first, first + size, offsets, times, encoded, keys or [None] * size, headers or [[]] * size
    )


def scored(values, /, *, registry=None, times=None, keys=None, headers=None, **settings):
    batch = messages(values, times=times, keys=keys, headers=headers)
    return Scorer([monitor(**settings)], registry).score(batch, now_ms=NOW)


def column(result, name, monitor="m"):
    values = getattr(result.block.events[monitor], name)
    return (
        [values.names[code] for code in values.codes] if isinstance(values, Categorical) else values.tolist()
    )


def outcomes(values, /, **settings):
    """For each event, its score, or its reason if it has none."""
    result = scored(values, **settings)
    reasons = column(result, "reason") if result.rejects else [""] * len(column(result, "score"))
    return [reason or round(score, 4) for reason, score in zip(reasons, column(result, "score"), strict=True)]


def rows(result, monitor="m"):
    """Each event as a dict of its columns that are not blank, but for time, which depends on the batch."""
    names = result.block.events[monitor].columns().keys() - {"time"}
    events = [
        dict(zip(names, row, strict=True))
        for row in zip(*(column(result, n, monitor) for n in names), strict=True)
    ]
    return [
        {name: value for name, value in event.items() if value not in BLANKS and value == value}
        | {"offset": event["offset"], "score": None if math.isnan(event["score"]) else event["score"].hex()}
        for event in events
    ]

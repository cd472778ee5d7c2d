"""The records inside Kafka's batches, found with no object for each.

A record is a run of zigzag varints: length, attributes (one byte), time delta, offset delta, key, value
and headers.
"""

from functools import cache
from typing import Any

import numpy as np
from kafka.record.util import decode_varint

from stream.basics.headers import Columns
from stream.basics.spans import Positions, Spans, at_every_byte

SIDE_BY_SIDE = 64  # batches, from which walking them side by side is quicker
MAX_HEADERS = 256  # of one record; later ones are not read

# The distance to the next record by a record's first two bytes; 0 where its length takes more than two.
_low, _high = np.ogrid[:256, :256]
STEPS = np.where(_low < 128, 1 + (_low >> 1), np.where(_high < 128, 2 + ((_low & 127 | _high << 7) >> 1), 0))


def record_starts(data: memoryview, starts: Positions, counts: Positions) -> Positions:
    """Each record gives the place of the next, so NumPy helps only by walking many batches side by side."""
    if counts.sum() > SIDE_BY_SIDE * counts.max(initial=0):
        heads, places = at_every_byte(data, ">u2"), np.empty((counts.max(), len(starts)), np.int64)
        places[0] = starts
        for index in range(1, len(places)):
            places[index] = places[index - 1] + STEPS.take(
                heads[np.minimum(places[index - 1], len(heads) - 1)]
            )
        found = places.T[np.arange(len(places)) < counts[:, None]]
        if (found[1:] > found[:-1]).all():  # no length took three bytes
            return found
    steps, walked = _step_lists(), []
    for at, count in zip(starts.tolist(), counts.tolist(), strict=True):
        for _ in range(count):
            walked.append(at)
            at += steps[data[at]][data[at + 1]] or _long_step(data, at)
    return np.fromiter(walked, np.int64, len(walked))


def _long_step(data: memoryview, at: int) -> int:
    if data[at + 2] < 128:
        return 3 + ((data[at] & 127 | (data[at + 1] & 127) << 7 | data[at + 2] << 14) >> 1)
    return int(sum(decode_varint(data, at))) - at


@cache
def _step_lists() -> Any:
    return STEPS.tolist()


def varints(data: memoryview, at: Positions) -> tuple[Positions, Positions]:
    """The zigzag varint at each position, and the position after it."""
    octets = np.frombuffer(data, np.uint8)
    octet = octets.take(at)
    values, shift = (octet & 127).astype(np.int64), 7
    while (more := octet >> 7).any():
        octet = octets.take(at := at + more) * more
        values |= (octet & 127).astype(np.int64) << shift
        shift += 7
    return (values >> 1) ^ -(values & 1), at + 1


def sized(data: memoryview, at: Positions) -> tuple[Spans, Positions]:
    """The bytes that follow their length at each position, and the position after them."""
    sizes, starts = varints(data, at)
    return Spans(data, starts, sizes), starts + np.maximum(sizes, 0)


def record_headers(data: memoryview, at: Positions) -> Columns:
    """Every record's first header, then every second one, and so on."""
    counts, at = varints(data, at)
    counts = np.minimum(counts, MAX_HEADERS)
    records, firsts, places = np.arange(len(at)), counts.cumsum() - counts, np.empty(counts.sum(), np.int64)
    for index in range(counts.max(initial=0)):
        records, at = records[more := counts[records] > index], at[more]
        places[firsts[records] + index] = at
        at = sized(data, sized(data, at)[1])[1]
    names, at = sized(data, places)
    return np.arange(len(counts)).repeat(counts), names, sized(data, at)[0]

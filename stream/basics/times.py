"""Event times as UTC milliseconds."""

import struct
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from itertools import repeat
from operator import itemgetter, sub
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitors.events import NO_TIME
from stream.basics.dates import COMPACT, DateOrder, compact_date, written_date
from stream.basics.faults import brief, each

_EPOCH, _NAIVE_EPOCH = datetime(1970, 1, 1, tzinfo=UTC), datetime(1970, 1, 1)
_MILLISECOND = timedelta(milliseconds=1)
# A count since 1970 has one unit that puts it between 1973 and 5138: s, ms, us or ns.
_UNIT_STARTS = (10**11, 10**14, 10**17)
# Programs write the years 1, 1601, 1753, 1900 and 9999 for "no time".
_USABLE_MS = range(-69 * 365 * 86_400_000, 10**14)


def parse_time(value: Any, order: DateOrder | None = None) -> int:
    """Epoch seconds, ms, us or ns, or a date (UTC if it has no zone). Raises ValueError with the cause.

    >>> parse_time("2026-01-01T01:00:00+01:00"), parse_time(1767225600.25), parse_time("1767225600000000")
    (1767225600000, 1767225600250, 1767225600000)
    """
    if isinstance(value, str | bytes):
        value = _from_text(
            (value if isinstance(value, str) else value.decode(errors="replace")).strip(), order
        )
    if isinstance(value, (int, float)) and 0 <= value < 2**63:
        if value % 1 or not (compact := compact_date(int(value), order)):
            return _from_count(value)
        value = compact
    if not isinstance(value, date):
        raise ValueError("the time is missing" if value is None else f"{brief(value)} is not a time")
    moment = value if isinstance(value, datetime) else datetime(value.year, value.month, value.day)
    time_ms = (moment - (_EPOCH if moment.tzinfo else _NAIVE_EPOCH)) // _MILLISECOND
    if time_ms not in _USABLE_MS:
        raise ValueError(f"{value.isoformat()} is not a usable time, since its year is {value.year}")
    return time_ms


def _from_count(count: float) -> int:
    if count < _UNIT_STARTS[0]:
        return round(count * 1_000_000) // 1000  # rounded first, as 0.123 is held as 0.12299...
    return int(count) // (1 if count < _UNIT_STARTS[1] else 1000 if count < _UNIT_STARTS[2] else 1_000_000)


def _from_text(text: str, order: DateOrder | None) -> datetime | float | None:
    if text[4:5] != "-":
        for number in (int, float):
            with suppress(ValueError):
                return number(text)
    with suppress(ValueError):
        return datetime.fromisoformat(text) if text else None
    if written := written_date(text, order):
        return written
    raise ValueError(f"{brief(text)} is neither a date nor a count of seconds, ms, us or ns since 1970")


def parse_times(values: Sequence[Any], order: DateOrder | None = None) -> NDArray[np.int64]:
    """`parse_time` of each, with NO_TIME where it fails."""
    if order == "ymd":
        times, left = np.empty(len(values), np.int64), list(range(len(values)))
    elif (counts := _integers(values)) is None:
        times, left = _usual(values)
    elif not len(counts) or COMPACT[0].stop <= counts.min() <= counts.max() < COMPACT[1].start:
        return counts
    else:
        units = [counts < start for start in (0, *_UNIT_STARTS)]
        times = np.select(units, [NO_TIME, counts * 1000, counts, counts // 1000], counts // 1_000_000)
        left = np.flatnonzero(
            np.any([(counts >= c.start) & (counts < c.stop) for c in COMPACT], axis=0)
        ).tolist()
    times[left] = each(lambda at: parse_time(values[at], order), left, (ValueError,), NO_TIME)[0]
    return times


def _usual(values: Sequence[Any]) -> tuple[NDArray[np.int64], list[int]]:
    """Seconds with a fraction, or ISO 8601 with a zone, many at once; and the positions of all else."""
    if float in (kinds := set(map(type, values))) and kinds <= {float, int, type(None)}:
        with suppress(OverflowError):
            seconds = np.array(values, np.float64)
            usual = (seconds >= 0) & (seconds < 2**32)  # up to here a float holds every microsecond
            micros = np.rint(np.where(usual, seconds, 0) * 1e6).astype(np.int64)
            return micros // 1000, np.flatnonzero(~usual).tolist()
    with suppress(TypeError, LookupError, ValueError):
        if set(map(itemgetter(4), values)) == {"-"}:
            spans = map(sub, map(datetime.fromisoformat, values), repeat(_EPOCH))
            return _usual(list(map(timedelta.total_seconds, spans)))
    return np.empty(len(values), np.int64), list(range(len(values)))


def _integers(values: Sequence[Any]) -> NDArray[np.int64] | None:
    """The values as they are, if each is an integer or missing."""
    pack = struct.Struct(f"{len(values)}q").pack
    with suppress(struct.error, TypeError):
        return np.frombuffer(pack(*values), np.int64)
    with suppress(struct.error, TypeError):
        return np.frombuffer(pack(*[-1 if value is None else value for value in values]), np.int64)
    with suppress(struct.error, TypeError, ValueError):  # digits as text, from a CSV file
        return np.frombuffer(pack(*map(int, map(str.strip, values))), np.int64)
    return None

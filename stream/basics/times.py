"""Event times as UTC milliseconds."""

import re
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
from stream.basics.faults import brief, each

_EPOCH, _NAIVE_EPOCH = datetime(1970, 1, 1, tzinfo=UTC), datetime(1970, 1, 1)
# A count since 1970 has one unit that puts it between 1973 and 5138: s, ms, us or ns.
_UNIT_STARTS = (10**11, 10**14, 10**17)
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?:[T ]+(\d\d?)(:.*?))? ?(?:UTC|GMT)?")
_YEAR_LAST = re.compile(r"\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?\b")


class DayOrMonthFirst(ValueError):
    """A date such as 01/02/2026."""


def parse_time(value: Any) -> int:
    """Epoch seconds, ms, us or ns, or ISO 8601 (UTC if it has no zone). Raises ValueError with the cause.

    >>> parse_time("2026-01-01T01:00:00+01:00"), parse_time(1767225600.25), parse_time("1767225600000000")
    (1767225600000, 1767225600250, 1767225600000)
    """
    if isinstance(value, str):
        value = _from_text(value.strip())
    elif isinstance(value, bytes):
        value = _from_text(value.decode(errors="replace").strip())
    if isinstance(value, datetime):
        since = value - (_EPOCH if value.tzinfo else _NAIVE_EPOCH)
        return since.days * 86_400_000 + since.seconds * 1000 + since.microseconds // 1000
    if isinstance(value, (int, float)) and 0 <= value < 2**63:
        return _from_count(value)
    if isinstance(value, date):
        return (value - _EPOCH.date()).days * 86_400_000
    raise ValueError("the time is missing" if value is None else f"{brief(value)} is not a time")


def _from_count(count: float) -> int:
    if count < _UNIT_STARTS[0]:
        return round(count * 1_000_000) // 1000  # rounded first, as 0.123 is held as 0.12299...
    return int(count) // (1 if count < _UNIT_STARTS[1] else 1000 if count < _UNIT_STARTS[2] else 1_000_000)


def _from_text(text: str) -> datetime | float | None:
    if text[4:5] != "-":
        for number in (int, float):
            try:
                return number(text)
            except ValueError:
                pass
    try:
        return datetime.fromisoformat(text) if text else None
    except ValueError:
        pass
    if _YEAR_LAST.match(text):
        raise DayOrMonthFirst(
            f"{brief(text)} could be day-first or month-first; write the year first, as ISO 8601 does"
        )
    if match := _YEAR_FIRST.fullmatch(text[:64].upper()):
        year, month, day, hour, rest = match.groups("0")
        try:
            return datetime.fromisoformat(
                f"{year}-{month:0>2}-{day:0>2}T{hour:0>2}{rest if match[5] else ''}"
            )
        except ValueError:
            pass
    raise ValueError(f"{brief(text)} is neither ISO 8601 nor a count of seconds, ms, us or ns since 1970")


def parse_times(values: Sequence[Any]) -> NDArray[np.int64]:
    """`parse_time` of each, with NO_TIME where it fails."""
    if (counts := _integers(values)) is None:
        times, left = _usual(values)
        times[left] = each(parse_time, map(values.__getitem__, left), (ValueError,), NO_TIME)[0]
        return times
    if not len(counts) or _UNIT_STARTS[0] <= counts.min() <= counts.max() < _UNIT_STARTS[1]:
        return counts
    units = [counts < start for start in (0, *_UNIT_STARTS)]
    return np.select(units, [NO_TIME, counts * 1000, counts, counts // 1000], counts // 1_000_000)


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

"""Where a span of a topic begins or ends, as a user writes it."""

import re
from dataclasses import dataclass

from monitors.strict import duration_ms
from stream.basics.clock import now_ms
from stream.basics.errors import BadUsage
from stream.basics.times import parse_time

EPOCH_SECONDS_FROM = 10**9


@dataclass(frozen=True)
class Bound:
    """One end of a span: a record timestamp, or an offset that applies to every partition."""

    time_ms: int | None = None
    offset: int | None = None


def parse_bound(text: str) -> Bound:
    """An ISO 8601 time, an age such as `7d`, an offset such as `1200`, or epoch time after an `@`.

    >>> parse_bound("2026-01-01T00:00:00Z") == parse_bound("@1767225600")
    True
    >>> parse_bound("1200")
    Bound(time_ms=None, offset=1200)
    """
    if match := re.fullmatch(r"(offset:)?([0-9]{1,18})", text):
        if not match[1] and int(text) >= EPOCH_SECONDS_FROM:
            raise BadUsage(f"{text} could be an offset or an epoch time; write offset:{text} or @{text}")
        return Bound(offset=int(match[2]))
    try:
        if re.fullmatch(r"[\d.]+ ?[a-z]+", text):
            return Bound(time_ms=now_ms() - duration_ms(text))
        return Bound(time_ms=parse_time(text.removeprefix("@")))
    except ValueError as error:
        raise BadUsage(f"{text!r} is not a time, an age such as 7d or an offset: {error}") from None

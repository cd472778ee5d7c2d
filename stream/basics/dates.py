"""Dates as people and spreadsheets write them. None is guessed: 01/02/2026 needs its order to be given."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from typing import Literal

from stream.basics.faults import brief

DateOrder = Literal["dmy", "mdy", "ymd"]
# 202601130930, also with seconds or milliseconds. As counts since 1970, these would lie in 1976 or 2612.
COMPACT = [range(1990 * 10**digits, 2100 * 10**digits) for digits in (8, 10, 13)]
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})[A-Z]{{0,6}}\.?"
_WEEKDAY = r"(?:(?:MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*,? +)?"
_CLOCK = r"(?:[T:, ]+(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:[.,]\d+)?)?)? ?(?P<half>AM|PM)?)?"
_ZONE = r" ?(?:UTC|GMT|Z)?(?P<zone>[+-]\d\d(?::?\d\d)?)?(?: UTC)?"
_DAY, _YEAR = r"(?P<day>\d\d?)", r"(?P<year>\d{4}|\d\d)"
_NUMERIC = re.compile(r"(\d{4}|\d\d?)[-/.](\d\d?)[-/.](\d{4}|\d\d?)" + _CLOCK + _ZONE)
_NAMED = [
    re.compile(_WEEKDAY + pattern)
    for pattern in (
        rf"{_DAY}[-/ ]{_MONTH}[-/, ] ?{_YEAR}{_CLOCK}{_ZONE}",
        rf"{_MONTH} +{_DAY},? {_YEAR}{_CLOCK}{_ZONE}",
        rf"{_MONTH} +{_DAY}{_CLOCK}{_ZONE} {_YEAR}",  # as `date` prints it
    )
]


class DayOrMonthFirst(ValueError):
    """A date such as 01/02/2026."""


def written_date(text: str, order: DateOrder | None) -> datetime | None:
    """None if the text has no known form. Raises ValueError if it has one, and is no single date.

    >>> print(written_date("13/01/2026 9:30 pm", None), written_date("Tue, 13 Jan 2026 09:30:00 +0100", None))
    2026-01-13 21:30:00 2026-01-13 09:30:00+01:00
    """
    upper = text[:64].upper()
    if match := _NUMERIC.fullmatch(upper):
        return _at_clock(_numeric_date(text, match, order), match)
    if match := next(filter(None, (pattern.fullmatch(upper) for pattern in _NAMED)), None):
        return _at_clock((match["year"], str(_MONTHS.index(match["month"]) + 1), match["day"]), match)
    return None


def compact_date(number: int, order: DateOrder | None) -> datetime | None:
    """A number such as 20260113093000. One of eight digits could be seconds, so it needs the order."""
    if any(number in numbers for numbers in COMPACT) or (order == "ymd" and 10**7 <= number < 10**8):
        with suppress(ValueError):
            digits = str(number).ljust(17, "0")
            return datetime.fromisoformat(f"{digits[:8]}T{digits[8:14]}.{digits[14:]}")
    return None


def date_order_of(values: Iterable[object]) -> DateOrder | None:
    """The one order that a column's dates allow, such as 01/02/2026 and 13/02/2026; None if it is open."""
    matches = filter(None, (_NUMERIC.fullmatch(str(value).strip()[:64].upper()) for value in values))
    orders = {found[0] for match in matches if len(match[3]) == 4 and len(found := _possible(match)) == 1}
    return orders.pop() if len(orders) == 1 else None


def _possible(match: re.Match[str]) -> list[DateOrder]:
    months: dict[DateOrder, str] = {"dmy": match[2], "mdy": match[1]}
    return [order for order, month in months.items() if int(month) <= 12]


def _numeric_date(text: str, match: re.Match[str], order: DateOrder | None) -> tuple[str, str, str]:
    if len(match[1]) == 4:
        order = "ymd"
    elif order is None:
        possible = _possible(match) or ["dmy"]
        if len(match[3]) < 4 or (len(possible) > 1 and int(match[1]) != int(match[2])):
            ways = "set date_order to dmy or mdy, or write the year first"
            raise DayOrMonthFirst(f"{brief(text)} could be day-first or month-first; {ways}")
        order = possible[0]
    parts = dict(zip(order, match.groups(), strict=False))
    return parts["y"], parts["m"], parts["d"]


def _at_clock(date: tuple[str, str, str], match: re.Match[str]) -> datetime:
    (year, month, day), hour = date, int(match["hour"] or 0)
    if match["half"] and hour <= 12:
        hour = hour % 12 + 12 * (match["half"] == "PM")
    clock = f"{hour:02}{match['rest'] or ''}{match['zone'] or ''}"
    try:
        return datetime.fromisoformat(f"{'20' * (len(year) == 2)}{year}-{month:0>2}-{day:0>2}T{clock}")
    except ValueError as error:
        raise ValueError(f"{brief(match[0])} is no date: {error}") from None

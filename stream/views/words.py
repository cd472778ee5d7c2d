"""Figures as people read them, the same on a page and at a terminal."""

from datetime import UTC, datetime, timedelta

from monitors.window import Sensitivity
from monitors.words import counted, duration

UNKNOWN = "\N{EN DASH}"


def percent(share: float | None) -> str:
    """
    >>> percent(0.0512), percent(0.0004), percent(0)
    ('5.1%', '0.04%', '0.0%')
    """
    if share is None:
        return UNKNOWN
    return f"{share * 100:.2g}%" if 0 < share < 0.001 else f"{share:.1%}"


def number(value: float | None) -> str:
    """
    >>> number(12000), number(3.14159), number(20140.5)
    ('12,000', '3.142', '20,140')
    """
    if value is None:
        return UNKNOWN
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def moment(time: datetime | int) -> str:
    """
    >>> moment(1_700_000_000_000)
    '2023-11-14 22:13:20'
    """
    if isinstance(time, int):
        time = datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=time)
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M:%S}"


def place(unit: str | None, partition: int, offset: int) -> str:
    """
    >>> place(None, 2, 1200), place("line", 0, 1200)
    ('partition 2, offset 1200', 'line 1200')
    """
    return f"{unit} {offset}" if unit else f"partition {partition}, offset {offset}"


def catchable(sensitivity: Sensitivity) -> str:
    """
    >>> catchable(Sensitivity(share=0.04, events=3112, ms=310_000, half_events=60))
    '4% of events turning into outliers, after about 3,100 events (5.2m); half of them after 60'
    >>> catchable(Sensitivity(share=None, events=None, ms=None, half_events=None))
    'none: not even half of the events turning into outliers would be caught'
    """
    half = sensitivity.half_events
    if sensitivity.share is None or sensitivity.events is None:
        caught = f"caught in under {half:,} events" if half else "caught"
        return f"none: not even half of the events turning into outliers would be {caught}"
    events = counted(int(float(f"{sensitivity.events:.2g}")), "event")
    soon = f"{events} ({duration(sensitivity.ms)})" if sensitivity.ms else events
    smallest = f"{sensitivity.share:.0%} of events turning into outliers, after about {soon}"
    return f"{smallest}; half of them after {half:,}" if half and sensitivity.share < 0.5 else smallest


def sentence(text: str) -> str:
    """
    >>> sentence("no events on Orders")
    'No events on Orders.'
    """
    return text[:1].upper() + text[1:] + ("" if text.endswith((".", "?")) else ".")

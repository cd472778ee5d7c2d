"""Figures as people read them, the same on a page and at a terminal."""

from datetime import UTC, datetime, timedelta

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

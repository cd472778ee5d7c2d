"""Figures and places, as alerts and pages spell them."""

from monitors.events import segment_values
from monitors.strict import UNIT_MS


def place(segment: str, version: str) -> str:
    """
    >>> place('{"locale":"de"}', "v2")
    'locale=de, version v2'
    """
    return pairs(segment_values(segment), version)


def subject(monitor: str, segment: dict[str, str], version: str | None) -> str:
    """
    >>> subject("captions", {"locale": "de"}, None), subject("captions", {}, None)
    ('captions (locale=de)', 'captions')
    """
    return f"{monitor} ({pairs(segment, version)})" if segment or version else monitor


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def percent(share: float) -> str:
    """
    >>> percent(0.05), percent(0.00123), percent(0.346), percent(1)
    ('5%', '0.12%', '35%', '100%')
    """
    return f"{float(f'{100 * share:.2g}'):g}%"


def duration(ms: int) -> str:
    """
    >>> duration(250), duration(90_000), duration(7_500_000)
    ('250ms', '90s', '2.1h')
    """
    unit = next((unit for unit in "dhm" if ms >= 2 * UNIT_MS[unit]), "s" if ms >= 1000 else "ms")
    return f"{round(ms / UNIT_MS[unit], 1 if ms < 10 * UNIT_MS[unit] else 0):g}{unit}"


def pairs(segment: dict[str, str], version: str | None) -> str:
    pairs = [f"{name}={value}" for name, value in segment.items()]
    return ", ".join([*pairs, f"version {version}"] if version else pairs)

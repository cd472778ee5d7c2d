"""When to tell a receiver again of an incident that stays open.

Reminders fall at whole intervals after the incident's latest alert was published. So one time, up to which
all have been sent, is the whole state; it is kept in the note of the receiver's committed offsets.
"""

from collections.abc import Iterable
from typing import NamedTuple

from stream.alerts.published import Published

NOTE = "reminded until "


class Reminder(NamedTuple):
    number: int  # from 1, for each alert
    age_ms: int  # of the alert


class Reminders:
    def __init__(self, every_ms: int | None, note: str, *, now_ms: int) -> None:
        self._every_ms = every_ms
        self.sent_until_ms = int(note.removeprefix(NOTE)) if note.startswith(NOTE) else now_ms

    @property
    def note(self) -> str:
        return f"{NOTE}{self.sent_until_ms}" if self._every_ms else ""

    def due(self, latest: Iterable[Published], *, now_ms: int) -> list[tuple[Published, Reminder]]:
        """One for each of these alerts, however many fell due while no forwarder ran."""
        if not (every_ms := self._every_ms):
            return []
        due = []
        for published in latest:
            number = (now_ms - published.record.time_ms) // every_ms
            if number > max(0, (self.sent_until_ms - published.record.time_ms) // every_ms):
                due.append((published, Reminder(number, number * every_ms)))
        return due

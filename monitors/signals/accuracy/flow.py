"""Whether actuals have stopped coming. They may come one by one, or in an upload each night."""

from monitors.events import NO_TIME
from monitors.ledger import Moment
from monitors.saved import Saved, keys
from monitors.settings import Rules
from monitors.strict import UNIT_MS
from monitors.words import counted, duration

FEWEST_EVENTS, SHORTEST_MS = 1000, 10 * UNIT_MS["m"]  # without an actual, before they count as stopped


class Flow(Saved):
    """When actuals have come. Each moment here is a number of events seen, and a time."""

    saved = keys("began", "first", "last", "count", "longest_ms")

    def __init__(self, rules: Rules) -> None:
        self._join, self._reference_events = rules.actuals, rules.reference.events
        self.began: list[int] = []  # the first check after the first event
        self.first: list[int] = []
        self.last: list[int] = []
        self.count = 0
        self.longest_ms = 0  # between two actuals

    def check(self, received: int, at: Moment) -> str | None:
        """What to say if they have stopped."""
        now = [at.seen, at.time]
        if not (self.began and self.began[0]):
            self.began = now
        if received:
            if self.last and self.last[1] != NO_TIME:
                self.longest_ms = max(self.longest_ms, at.time - self.last[1])
            self.first, self.last, self.count = self.first or now, now, self.count + received
        if received or not self._overdue(at):
            return None
        seen, time = self.last or self.began
        span = counted(at.seen - seen, "event") + (
            "" if time == NO_TIME else f" ({duration(at.time - time)})"
        )
        cause = "their producer, and the `actuals` settings" if self._join else "fields.actual"
        return f"no actual has come for {span}; check {cause}"

    def _overdue(self, at: Moment) -> bool:
        """Many events have passed, and either a whole `within` or much more time than in any earlier gap."""
        (seen, time), join = self.last or self.began, self._join
        if at.seen - seen < max(FEWEST_EVENTS, 20 * (seen - self.began[0]) / max(self.count, 1)):
            return False
        if not (self.last or join):
            return at.seen - seen >= self._reference_events
        if time == NO_TIME or (join and at.time - time > join.within):
            return True
        one_upload = join and not (self.last and seen - self.first[0] >= FEWEST_EVENTS)
        return not one_upload and at.time - time > max(5 * self.longest_ms, SHORTEST_MS)

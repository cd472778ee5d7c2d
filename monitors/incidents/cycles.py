"""Daily and weekly cycles: mild drifts that end by themselves, and come back.

While the reference matures, a drift incident that resolves without ever being large leaves a *spell*. The
same traffic is harmless in the same hours of the next day and of the next week. If it does come back it is
harmless in those hours of every day, until it has stayed away for over a week. A ramp never resolves, and
so leaves no spell; at other hours the reference is as strict as ever.
"""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field

import numpy as np

from monitors.events import NO_TIME
from monitors.saved import Saved, Tree, keys
from monitors.statistics.rows import WHOLE, Bools, Floats, Ints, Rows
from monitors.strict import UNIT_MS

HOUR, DAY = UNIT_MS["h"], UNIT_MS["d"]
SHORTEST, LONGEST_DAILY, LONGEST = 15 * UNIT_MS["m"], 22 * HOUR, 3 * DAY
MARGIN = 2 * HOUR
MOST_SPELLS = 256


@dataclass
class RecurringDrift:
    slot: int
    rising: bool
    start: int  # of its last occurrence
    length: int
    tails: list[float]  # what was seen at its worst, in the signal's own terms; more is worse
    excess: int  # its size, as the signal measures it
    recurred: bool = False
    days: int | None = None  # while it is expected: the days since its last occurrence...
    seen: int = 0  # ...and the excess so far
    focus: list[int] = field(default_factory=list)  # whatever else the signal needs to measure that

    def due(self, now: int) -> int | None:
        """How many days after the last occurrence the hour from `now` is, if it is one of the spell's."""
        lags = [7] if self.length > LONGEST_DAILY else [*range(1, 9)] if self.recurred else [1, 7]
        for days in [0] * self.recurred + lags:
            if -MARGIN - HOUR < now - self.start - days * DAY <= self.length + MARGIN:
                return days
        return None

    def tick(self, now: int) -> None:
        if self.days and self.seen >= 0.4 * self.excess:
            self.start, self.recurred = self.start + self.days * DAY, True
        self.seen = max(self.seen, 0)  # the calm hours of its margin do not count against it
        if self.days != (days := self.due(now)):
            self.days, self.seen = days, 0


class Cycles(Saved):
    saved = keys("since", "hour")

    def __init__(self, matures_for: int) -> None:
        self.matures_for = matures_for
        self.since = NO_TIME  # when the monitor first had a reference
        self.hour = NO_TIME  # the start of the present one
        self.spells: list[RecurringDrift] = []

    def state(self) -> Tree:
        return super().state() | {"spells": [asdict(spell) for spell in self.spells]}

    def restore(self, tree: Tree) -> None:
        super().restore(tree)
        self.spells = [RecurringDrift(**spell) for spell in tree["spells"] if self.matures_for]

    def forget(self, slots: Ints) -> None:
        self.spells = [spell for spell in self.spells if spell.slot not in slots]

    def start_again(self) -> None:
        self.since = NO_TIME

    def begin(self, now: int) -> None:
        if self.since == NO_TIME:
            self.since = now

    def tick(self, now: int) -> bool:
        """Move on to the hour of `now`, and say whether that changes what is harmless."""
        if now - self.hour < HOUR:
            return False
        before, self.hour = self._expected(), now - now % HOUR
        for spell in self.spells:
            spell.tick(self.hour)
        self.spells = [spell for spell in self.spells if now - spell.start - spell.length < 9 * DAY]
        return before != self._expected()

    def until_tick(self, times: Ints) -> int:
        """How many of these events come before the next hour that could matter."""
        if self.spells or self._maturing(self.hour):
            return int(np.searchsorted(times, self.hour + HOUR))
        return len(times)

    def remember(self, spell: RecurringDrift) -> None:
        lasted = SHORTEST <= spell.length <= LONGEST and spell.start != NO_TIME
        if lasted and self._maturing(spell.start + spell.length):
            self.spells = [*self.spells, spell][-MOST_SPELLS:]

    def watch(self, rows: Rows, excess: Callable[[RecurringDrift, Bools], int]) -> None:
        """`excess` measures how much of a cycle some of the rows hold."""
        for spell in self._expected():
            spell.seen += excess(spell, (rows.slot == spell.slot) | (spell.slot == WHOLE))

    def allowed(self, slots: int, usual: Floats, *, rising: bool = False) -> tuple[Ints, list[Floats]]:
        """The tails that are harmless in this hour: a list of them, and by slot a place in the list."""
        tails = {WHOLE: usual}
        for spell in sorted(self._expected(), key=lambda spell: spell.slot):
            if spell.rising == rising:
                tails[spell.slot] = np.maximum(tails.get(spell.slot, tails[WHOLE]), spell.tails)
        places = np.zeros(slots, np.int64)
        places[list(tails)] = range(len(tails))
        return places, list(tails.values())

    def allows(self, slot: int, *, rising: bool = False) -> bool:
        return any(spell.slot in (WHOLE, slot) and spell.rising == rising for spell in self._expected())

    @property
    def in_spell(self) -> bool:
        return any(spell.slot == WHOLE for spell in self._expected())

    def _expected(self) -> list[RecurringDrift]:
        return [spell for spell in self.spells if spell.days is not None]

    def _maturing(self, now: int) -> bool:
        return self.since != NO_TIME and now < self.since + self.matures_for

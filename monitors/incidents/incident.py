"""What a watch knows of one spell of trouble that its charts have found."""

import copy

import numpy as np

from monitors.events import NO_TIME
from monitors.incidents.escalation import Escalation
from monitors.incidents.tally import Tally
from monitors.saved import Saved, Tree, keys
from monitors.statistics.cusum import Hit
from monitors.statistics.rows import WHOLE, Bools

LONGEST_ABSENCE = 1000


class Incident(Saved):
    saved = keys(
        *("slot", "version", "onset_position", "onset_time", "critical"),
        *(
            "hold",
            "lenient",
            "recovery",
            "focus",
            "tally",
            "until_end",
            "end_time",
            "absent",
            "longest_absence",
        ),
        gravity="escalation",
    )

    def __init__(self, hit: Hit, *, hold: int = 1, lenient: bool = False) -> None:
        self.version = ""  # part of its identity, so its first alert settles it
        self.slot, self.onset_position, self.onset_time = hit.slot, hit.onset_position, hit.onset_time
        self.critical = False
        self.hold = hold  # how many times its limit `recovery` must reach
        self.lenient = lenient  # it began in the hours of a daily cycle, and so may end at that level
        self.focus = 0  # which of the things that its watch follows set it off
        self.recovery = [0]  # the sums of the charts that run backwards
        self.tally, self.escalation = Tally(), Escalation(hit.onset_time)
        # The tally and the time at the last event that spoke against recovery.
        self.until_end, self.end_time = Tally(), NO_TIME
        self.absent = 0  # events of other versions of its segment, since the last of its own
        self.longest_absence = LONGEST_ABSENCE  # after so many, its version no longer serves

    @classmethod
    def restored(cls, tree: Tree) -> "Incident":
        incident = cls(Hit(0, WHOLE, 0, NO_TIME))
        incident.restore(tree)
        return incident

    def main_slots(self) -> list[int]:
        """Its own, and any that holds a tenth of its suspects."""
        suspects = self.tally.suspects
        return [self.slot, *np.flatnonzero(10 * suspects > suspects.sum()).tolist()]

    def mark_end(self, time: int) -> None:
        """Should it recover without a setback from here, this was its end."""
        self.until_end, self.end_time = copy.deepcopy(self.tally), time

    def up_to_end(self, now: int) -> tuple["Incident", int]:
        """As it was when the trouble ended, and that time."""
        if not self.until_end.counts.events.any():  # it was saved before ends were marked
            return self, now
        ended = copy.copy(self)
        ended.tally = self.until_end
        return ended, self.end_time

    def withdrawal(self, own: Bools, replacing: Bools) -> int | None:
        """The row by which other versions have served for too long without an event of its own."""
        passed = self.absent + replacing.cumsum()
        absent = passed - np.maximum.accumulate(passed * own)
        self.absent, over = int(absent[-1]), absent >= self.longest_absence
        return int(over.argmax()) if over.any() else None

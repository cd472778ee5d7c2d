"""What a watch knows of one spell of trouble that its charts have found."""

import numpy as np

from monitors.events import NO_TIME
from monitors.incidents.escalation import Escalation
from monitors.incidents.tally import Tally
from monitors.saved import Saved, Tree, keys
from monitors.statistics.cusum import Hit
from monitors.statistics.rows import WHOLE


class Incident(Saved):
    saved = keys(
        *("slot", "version", "onset_position", "onset_time", "critical"),
        *("hold", "lenient", "recovery", "focus", "tally"),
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

    @classmethod
    def restored(cls, tree: Tree) -> "Incident":
        incident = cls(Hit(0, WHOLE, 0, NO_TIME))
        incident.restore(tree)
        return incident

    def main_slots(self) -> list[int]:
        """Its own, and any that holds a tenth of its suspects."""
        suspects = self.tally.suspects
        return [self.slot, *np.flatnonzero(10 * suspects > suspects.sum()).tolist()]

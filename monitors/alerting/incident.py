"""One spell of trouble that charts have found, and the kinds of trouble there are."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from monitors.alert import Kind
from monitors.alerting.gravity import Gravity
from monitors.alerting.tally import Tally
from monitors.columns import WHOLE, Bools, Rows
from monitors.detecting.cusum import Hit
from monitors.events import NO_TIME
from monitors.learning.ranks import BINS, NO_BIN, TWENTIETH
from monitors.learning.references import References
from monitors.saved import Saved, Tree


@dataclass(frozen=True)
class Concern:
    kind: Kind
    direction: Literal["low", "high"] | None
    bad_symbols: range
    large: float  # the share of bad symbols at which an incident is large

    @property
    def rising(self) -> bool:
        return self.direction == "high"

    def suspects(self, rows: Rows) -> Bools:
        """The events that an alert should describe and give examples of."""
        found: Bools = rows.flagged
        if self.kind in ("invalid_rate", "stuck"):
            found = (rows.slot == WHOLE) == (self.kind == "invalid_rate")
        elif self.rising:
            found = (rows.bin >= BINS - TWENTIETH) & (rows.bin != NO_BIN)
        elif self.kind == "drift":  # a fixed threshold may flag next to nothing
            found |= rows.bin < TWENTIETH
        return found


class Incident(Saved):
    saved = (
        *("id", "slot", "version", "onset_position", "onset_time", "critical"),
        *("hold", "lenient", "recovery", "tally", "gravity"),
    )

    def __init__(self, hit: Hit, *, hold: int = 1, lenient: bool = False) -> None:
        self.id = self.version = ""  # given by its first alert
        self.slot, self.onset_position, self.onset_time = hit.slot, hit.onset_position, hit.onset_time
        self.critical = False
        self.hold = hold  # how many times its limit `recovery` must reach
        self.lenient = lenient  # it began in the hours of a daily cycle, and so may end at that level
        self.recovery = 0  # the sum of the chart that runs backwards
        self.tally, self.gravity = Tally(), Gravity(hit.onset_time)

    @classmethod
    def restored(cls, tree: Tree) -> "Incident":
        incident = cls(Hit(0, WHOLE, 0, NO_TIME))
        incident.restore(tree)
        return incident

    def main_slots(self) -> list[int]:
        """Its own, and any that holds a tenth of its suspects."""
        suspects = self.tally.suspects
        return [self.slot, *np.flatnonzero(10 * suspects > suspects.sum()).tolist()]

    def see(self, rows: Rows, concern: Concern, references: References) -> None:
        if not len(rows):
            return
        suspects = np.flatnonzero(concern.suspects(rows))
        if concern.kind in ("drift", "flag_rate"):
            badness = references.standardised(rows)[suspects] * (1 if concern.rising else -1)
        else:
            badness = np.zeros(len(suspects))
        self.tally.add(rows, suspects, badness)

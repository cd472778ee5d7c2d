"""The one share that each event is tested on, since charts for every class would be slow.

It is the one that led in the last short block of events, or in the last long one, of the whole monitor or of
the event's own segment.
"""

import numpy as np

from monitors.baseline.baseline import Run
from monitors.saved import Saved, keys
from monitors.signals.class_mix.bands import Bands
from monitors.statistics.leaders import CLEAREST, Leaders, Led
from monitors.statistics.rows import Bins, Groups

SHORT, LONG = 128, 1024  # events in a block
# A segment's own leader never wins by less than a standard error, and always does by over two.
OWN_LEADS = 4, CLEAREST // 2


class Leading(Saved):
    saved = keys("short", "long", "own_short", "own_long")

    def __init__(self) -> None:
        self.short, self.long, self.own_short, self.own_long = map(Leaders, (SHORT, LONG, SHORT, LONG))
        self.short.grow(1)
        self.long.grow(1)

    def parts(self) -> list[Saved]:
        return [self.own_short, self.own_long]  # the whole monitor's have one row

    def follow(self, run: Run, bands: Bands, *, segmented: bool) -> Bins:
        """Each row's candidate."""

        def led(groups: Groups, *blocks: Leaders) -> Led:
            symbols = groups.gather(run.rows.decision)
            leader, lead = _clearer(
                *(each.follow(symbols, 2 * bands.width, groups, bands.leads) for each in blocks)
            )
            return groups.scatter(leader), groups.scatter(lead)

        leader, lead = led(Groups.one(len(run.rows)), self.short, self.long)
        if segmented:
            leader, _ = _clearer(
                (leader, lead.clip(*OWN_LEADS)), led(run.groups, self.own_short, self.own_long)
            )
        return leader


def _clearer(first: Led, second: Led) -> Led:
    return np.where(second[1] > first[1], second[0], first[0]), np.maximum(first[1], second[1])

"""Each slot's K, the number of classes. An event with another K is invalid.

It is the reference's. Until there is one it is the commonest so far, so that a stray first message decides
nothing: a slot keeps count of its K's lead over all others, and changes when that has run out.
"""

import numpy as np
from numpy.typing import NDArray

from monitors.baseline.references import References
from monitors.saved import Saved, keys
from monitors.statistics.rows import WHOLE, Bools, Ints

Widths = NDArray[np.int32]


class Votes(Saved):
    by_slot = keys("lead")

    def __init__(self, references: References) -> None:
        self.references = references
        self.lead = np.zeros(0, np.int64)

    def until_change(self, slot: Ints, widths: Widths) -> int:
        """How many of these events come before one that gives its slot another K; all, if none does."""
        if self.references.count[1:].all():
            return len(slot)
        self._begin(slot, widths)
        votes, first = self._votes(slot, widths), len(slot)
        for contested in np.unique(slot[votes < 0]):
            at = np.flatnonzero(slot[:first] == contested)
            lost = at[self.lead[contested] + votes[at].cumsum() < 0]
            first = int(lost[0]) if len(lost) else first
        return first

    def differing(self, slot: Ints, widths: Widths) -> Bools:
        """Count the events, and say which have another K than their slot."""
        if not self.references.count[1:].all():
            self.lead += np.bincount(slot, self._votes(slot, widths), len(self.lead)).astype(np.int64)
        own = self.references.width.take(slot)
        if (unset := (own == 0) & (widths > 0) & (slot != WHOLE)).any():  # a reference that names no K
            self._begin(slot[unset], widths[unset])
            own = self.references.width.take(slot)
        differs: Bools = (own != widths) & (widths > 0) & (slot != WHOLE)
        return differs

    def _begin(self, slot: Ints, widths: Widths) -> None:
        unset = np.flatnonzero((self.references.width.take(slot) == 0) & (widths > 0) & (slot != WHOLE))[::-1]
        self.references.width[slot[unset]] = widths[unset]  # the last assignment stands

    def _votes(self, slot: Ints, widths: Widths) -> Ints:
        voting = (self.references.count.take(slot) == 0) & (widths > 0) & (slot != WHOLE)
        votes: Ints = np.where(self.references.width.take(slot) == widths, 1, -1) * voting
        return votes

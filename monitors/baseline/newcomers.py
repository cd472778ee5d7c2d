"""Segments that appear once others have their references, and that may be broken from their first event.

Such a segment would learn its fault as normal. So its first scores are compared with the references of the
busiest segments that were there before it. If it is far from every one of them, and large enough that a
monitor without segments would notice, it *borrows* the closest reference. It is then judged like any other
segment, and gathers a reference of its own only from events that are part of no incident.
"""

import numpy as np

from monitors.baseline.likeness import clearly_more, tail_inflation
from monitors.baseline.repeats import repeated
from monitors.baseline.traffic import Traffic
from monitors.baseline.warmup import SHORTEST, WarmUp
from monitors.saved import Saved, keys
from monitors.statistics.fit import HIGH, LOW
from monitors.statistics.rows import Ints

FIRST_LOOK = 100  # events of the segment; it is looked at again each time that they double
PEERS = 32
NOTICED = 0.02  # of all traffic, that the segment adds to a twentieth


class Newcomers(Saved):
    by_slot = keys("looked", "accepted")

    def __init__(self, warm_up: WarmUp, large: tuple[float, float]) -> None:
        """`large` are the shares in the lowest and the highest twentieth that are far from normal."""
        self.warm_up, self.references, self.table = warm_up, warm_up.references, warm_up.table
        self.large = np.array(large)
        self.looked = np.zeros(0, np.int64)  # at so many of the slot's scores
        self.accepted = np.zeros(0, bool)  # by a rebaseline

    def next_look(self) -> Ints:
        """By slot, at how many gathered scores."""
        return np.maximum(2 * self.looked, FIRST_LOOK)

    def look(self, position: int, traffic: Traffic, *, at_all: bool) -> bool:
        """Compare the segments that are due, or all that are still gathering. Says whether any borrows."""
        waiting, references, lent = self.warm_up.waiting, self.references, False
        due = (waiting >= self.next_look()) & (references.count == 0)
        self.looked[due] = waiting[due]
        shares = waiting / np.maximum(position - self.warm_up.first_position, 1)
        if at_all:  # one that began small has a provisional reference by now, and may have grown
            due |= waiting >= FIRST_LOOK
            self.looked = np.minimum(self.looked, waiting)  # a pause may have taken scores away
            shares = np.maximum(shares, self.table.volume / max(self.table.volume.sum(), 1))
        for slot in np.flatnonzero(
            due & (shares >= NOTICED) & ~self.accepted & ~references.borrowed
        ).tolist():
            if peer := self._closest_if_far(slot, shares[slot], traffic):
                self.warm_up.forget(np.array([slot]))
                references.borrow(slot, peer)
                lent = True
        return lent

    def _closest_if_far(self, slot: int, share: float, traffic: Traffic) -> int | None:
        if not len(peers := self._peers(slot)):
            return None
        scores, quantiles = self.warm_up.scores_of(slot), self.references.quantiles[peers]
        low, high = (
            (scores < quantiles[:, LOW, None]).mean(axis=1),
            (scores > quantiles[:, HIGH, None]).mean(axis=1),
        )
        closest = int(np.maximum(low / self.large[0], high / self.large[1]).argmin())
        tails = np.array([low[closest], high[closest]])
        tails *= (tails >= self.large) & (share * (tails - 0.05) >= NOTICED)
        events = len(scores) / tail_inflation(traffic, rising=bool(tails[1] > tails[0]))
        far = clearly_more(tails, np.full(2, 0.05), tolerance=0.2, events=events)
        return int(peers[closest]) if far or repeated(scores[None]).all() else None

    def _peers(self, slot: int) -> Ints:
        references, versions = self.references, self.table.versions
        sound = (references.complete | (references.count >= SHORTEST)) & ~references.borrowed
        earlier = np.flatnonzero(sound & (references.since <= self.warm_up.first_position[slot]))
        peers = earlier[[versions[peer] == versions[slot] and peer != slot for peer in earlier]]
        return peers[np.argsort(-self.table.volume[peers], kind="stable")[:PEERS]]

"""Which of many shares to watch: the one that was furthest out of its band in the last block of events.

The choice is made before the events that it is tested on, so choosing among many costs no false alarms.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from monitors.saved import Saved, keys, widened
from monitors.statistics.rows import Bins, Floats, Groups, Ints

CLEAREST = 16  # quarters of a standard error, past which one leader is as clear as another

Led = tuple[Bins, NDArray[np.int8]]  # each event's leader, and its lead
Lead = Callable[[Ints, Ints], Floats]  # from blocks' slots and counts of symbols, to each candidate's lead


class Leaders(Saved):
    """Each slot's events are cut into blocks of one size."""

    by_slot = keys("filled", "counts", "leader", "lead")

    def __init__(self, size: int) -> None:
        self._size = size
        self.filled = np.zeros(0, np.int16)  # events in the open block
        self.counts = np.zeros((0, 0), np.int16)  # of their symbols
        self.leader = np.zeros(0, np.uint8)  # of the last whole block
        self.lead = np.zeros(0, np.int8)  # by how many quarters of a standard error it was out of its band

    def follow(self, symbols: Bins, kinds: int, groups: Groups, leads: Lead) -> Led:
        """Events are in the order of `groups`."""
        slots, size = groups.slots, self._size
        self.counts = widened(self.counts, kinds)
        if len(slots) == 1 and int(self.filled[slot := slots[0]]) + len(symbols) < size:  # as on a slow topic
            self.filled[slot] += len(symbols)
            self.counts[slot] += np.bincount(symbols, minlength=kinds)
            return self.leader[slots].repeat(len(symbols)), self.lead[slots].repeat(len(symbols))
        filled = self.filled[slots]
        whole, self.filled[slots] = np.divmod(filled + groups.sizes, size)
        lasts = (whole + 1).cumsum() - 1  # each slot's last block is open, and may be empty
        firsts = lasts - whole
        lengths = np.full(lasts[-1] + 1, size)
        lengths[lasts] = self.filled[slots]
        lengths[firsts] -= filled
        places = np.arange(0, kinds * len(lengths), kinds).repeat(lengths)
        places += symbols
        counts = np.bincount(places, minlength=kinds * len(lengths)).reshape(-1, kinds)
        counts[firsts] += self.counts[slots]
        self.counts[slots] = counts[lasts]

        leader, lead = self.leader[slots].repeat(whole + 1), self.lead[slots].repeat(whole + 1)
        if whole.any():
            ended = np.delete(np.arange(len(lengths)), lasts)
            found = leads(slots.repeat(whole), counts[ended])
            leader[ended + 1] = found.argmax(axis=1)
            lead[ended + 1] = np.floor(4 * found.max(axis=1)).clip(-CLEAREST, CLEAREST)
            self.leader[slots], self.lead[slots] = leader[lasts], lead[lasts]
        return leader.repeat(lengths), lead.repeat(lengths)

"""When a gap between events is too long.

Unless it is given a duration, the monitor learns how long a gap usually is in each hour of the week: the
mean length of the gap that a random instant of that hour falls in. Time passes at one over that length, and
a gap is too long once PATIENCE usual gaps have gone by. A night that is usually silent counts as one.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from monitors.events import NO_TIME
from monitors.saved import Saved, keys
from monitors.statistics.rows import Ints
from monitors.strict import UNIT_MS

SECOND, HOUR, DAY, WEEK = (UNIT_MS[unit] for unit in "shdw")
HOURS = WEEK // HOUR
PATIENCE = 20
SHORTEST = 5 * UNIT_MS["m"]  # that a learned limit can be
NEGLIGIBLE = 2 * SECOND
FEWEST_EVENTS = 100  # to learn from, before any gap is too long
LONGEST = 52 * WEEK  # of a gap; among the first events, as after one from 1970, it is a week


@dataclass(frozen=True)
class Pause:
    position: int  # of the event that ends it
    start: int
    deadline: int  # when it became too long
    critical: bool


def _spent(start: int, end: int) -> Ints:
    """How much of a span falls in each hour of the week."""
    starts = np.arange(HOURS) * HOUR
    before, after = (time // WEEK * HOUR + (time % WEEK - starts).clip(0, HOUR) for time in (start, end))
    spent: Ints = after - before
    return spent


class Gaps(Saved):
    saved = keys("last", "since", "first_position", "lengths", "ignored", "missed")

    def __init__(self, setting: Literal["auto", "off"] | int) -> None:
        self.setting = setting
        self.last = NO_TIME  # of the last event
        self.start_again(0)

    def start_again(self, position: int) -> None:
        self.since, self.first_position = self.last, position
        self.lengths = np.zeros(
            HOURS, np.int64
        )  # gaps in seconds, times the milliseconds of each in the hour
        self.ignored = np.zeros(HOURS, np.int64)  # milliseconds in gaps that were not learned
        self.missed = np.full(HOURS, NO_TIME)  # the last critical gap that began in the hour

    def overdue(self, position: int, now: int) -> Pause | None:
        """The present gap, if it is too long at `now`."""
        if self.setting == "off" or self.last == NO_TIME:
            return None
        if self.setting != "auto":
            deadline = self.last + self.setting
            return Pause(position, self.last, deadline, critical=True) if deadline < now else None
        if position - self.first_position < FEWEST_EVENTS or now - self.last <= SHORTEST:
            return None
        return self._learned_limit(position, min(now, self.last + LONGEST))

    def after_quiet(self, position: int, ms: int, now_ms: int) -> Pause | None:
        """The present gap, if this long is too long. It is armed before anything is learned."""
        count, timed = position - self.first_position, self.last != NO_TIME
        if self.setting == "off" or (timed and (self.setting != "auto" or count >= FEWEST_EVENTS)):
            return self.overdue(position, self.last + ms)
        if self.setting != "auto":
            limit = self.setting
        elif timed and count > 1:
            limit = max(SHORTEST, PATIENCE * (self.last - self.since) // (count - 1))
        else:
            limit = HOUR if position else SHORTEST
        start = self.last if timed else now_ms - ms
        return Pause(position, start, start + limit, critical=self.setting != "auto") if ms > limit else None

    def follow(self, times: Ints, position: int) -> list[tuple[Pause, int]]:
        """The gaps up to these events that were too long, each with its end."""
        times, found, start = np.concatenate(([self.last], times)), [], 0
        lengths = times[1:] - times[:-1]
        long = lengths > (min(self.setting, SHORTEST) if isinstance(self.setting, int) else SHORTEST)
        for row in np.flatnonzero(long).tolist():
            self._learn_short(times[start:row], lengths[start:row])
            self.last, end, start = int(times[row]), int(times[row + 1]), row + 1
            if gap := self._end_gap(position + row, end):
                found.append((gap, end))
        self._learn_short(times[start:-1], lengths[start:])
        self.last = int(times[-1])
        return found

    def _end_gap(self, position: int, end: int) -> Pause | None:
        start, gap = self.last, self.overdue(position, end)
        if end - start > (WEEK if position < FEWEST_EVENTS else LONGEST):  # a clock is being set
            self.last = end
            self.start_again(position)
            return None
        hour, outage = start // HOUR % HOURS, bool(gap and gap.critical)
        if outage:  # the same gap two weeks running is a new timetable
            outage, self.missed[hour] = not 6 * DAY < start - self.missed[hour] < 8 * DAY, start
        if outage:
            self.ignored += _spent(start, end)
        else:
            self._learn_long(start, end)
        return gap

    def _learn_long(self, start: int, end: int) -> None:
        """The edges of a night must not dull the busy hours that they reach into."""
        lengths, spent = np.full(HOURS, end - start), _spent(start, end)
        if 2 * HOUR < end - start < WEEK - HOUR:
            first, last = start // HOUR % HOURS, end // HOUR % HOURS
            lengths[first], lengths[last] = HOUR, 0
            self.ignored[last] += spent[last]
        self.lengths += lengths // SECOND * spent

    def _learn_short(self, starts: Ints, lengths: Ints) -> None:
        if len(at := np.flatnonzero(lengths > NEGLIGIBLE)):
            np.add.at(self.lengths, starts[at] // HOUR % HOURS, lengths[at] // SECOND * lengths[at])

    def _learned_limit(self, position: int, now: int) -> Pause | None:
        passed = _spent(self.since, self.last)
        watched = passed - self.ignored
        known = (passed >= HOUR) & (watched > 0)
        overall = self.lengths.sum(dtype=float) / max(watched.sum(), 1)
        learned = known * self.lengths / np.maximum(watched, 1)
        other_days = np.tile(learned.reshape(7, -1).max(axis=0), 7)
        seconds = np.where(known, learned, np.maximum(other_days, overall))
        usual = np.maximum(seconds * SECOND, SHORTEST / PATIENCE).tolist()
        time, left = self.last, float(PATIENCE)
        while time < now:
            hour, end = time // HOUR % HOURS, time - time % HOUR + HOUR
            # Traffic may come back an hour later than usual, as it does when the clocks change.
            length = usual[hour] if time == self.last else max(usual[hour], usual[hour - 1])
            if (deadline := time + int(left * length)) < min(end, now):
                return Pause(position, self.last, deadline, critical=bool(known[hour]))
            time, left = end, left - (end - time) / length
        return None

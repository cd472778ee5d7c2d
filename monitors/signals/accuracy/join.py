"""Actuals meet their predictions, by id.

1. An actual answers the latest prediction with its id, unless that has waited longer than `within`. Waiting
   is measured by the predictions' own times.
2. An actual that finds none is *early*, and waits a little for the next prediction with its id.
3. A prediction's first actual stands.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from monitors.actuals.settings import JoinSettings
from monitors.events import NO_TIME, Events
from monitors.saved import Saved, Tree, keys
from monitors.signals.accuracy.predictions import (
    Table,
    code_of,
    codes_of,
    predictions,
    table_from_tree,
    table_to_tree,
)
from monitors.signals.accuracy.turns import Turns
from monitors.signals.accuracy.waiting import Waiting, in_sample, keys_of
from monitors.statistics.rows import Ints, Rows
from monitors.strict import UNIT_MS

EARLY_MS, MOST_EARLY = 5 * UNIT_MS["m"], 10_000
ARRIVAL = np.dtype([("key", "u8"), ("time", "i8"), ("number", "i8"), ("actual", "u4")])
NONE = -1
_NO_TURNS = np.zeros(0, np.int64)


class Answered(NamedTuple):
    """Predictions with their actuals, and the turn at which each got it."""

    turns: Ints
    rows: Table


@dataclass
class Arrivals:
    """What became of a run's actuals. The plain arrays hold a turn for each."""

    received: Ints
    sought: Ints  # those that would have found a prediction, had there been one
    matched: Ints
    named: Answered  # each prediction that has been given a class, by an actual or by default
    settled: Answered  # to be judged now: the matched or, with a default, those whose time is up
    repeated: Ints = field(default_factory=_NO_TURNS.copy)
    unmatched: Ints = field(default_factory=_NO_TURNS.copy)
    unreadable: Ints = field(default_factory=_NO_TURNS.copy)


class Join(Saved):
    saved = keys("waiting", "clock", "sampled")

    def __init__(self, settings: JoinSettings) -> None:
        self.settings, self.waiting = settings, Waiting()
        self.clock = NO_TIME  # of the last prediction
        self.sampled = 0  # actuals so far that were in the sample
        self.early = np.zeros(0, ARRIVAL)

    def state(self) -> Tree:
        return super().state() | {"early": table_to_tree(self.early)}

    def restore(self, tree: Tree) -> None:
        super().restore(tree)
        self.early = table_from_tree(tree["early"], ARRIVAL)

    def end_epoch(self, seen: int) -> None:
        self.waiting.resample(seen=seen, time=self.clock, within=self.settings.within)

    def add(self, events: Events, rows: Rows, valid: Ints) -> None:
        """Let the sample of a run's valid events wait."""
        if events.id is not None:
            keys = keys_of(events.id)[valid]
            sampled = in_sample(keys, self.waiting.level)
            kept = predictions(events, rows, valid[sampled])
            kept["key"] = keys[sampled]
            self.waiting.add(kept)

    def match(self, actuals: Events, turns: Turns, times: Ints) -> Arrivals:
        """Join the actuals of a run, whose predictions have been added and have these times."""
        new, new_turns, unreadable = self._sample(actuals, turns)
        arrivals = np.concatenate((self.early, new))
        arrived = np.concatenate((np.full(len(self.early), NONE), new_turns))
        last_turn = self._last_turns(arrivals, new_turns, turns)
        row, turn = self._pair(arrivals, arrived, last_turn, turns, np.append(self.clock, times))
        matched, repeated = self._answer(row[row != NONE], turn[row != NONE], arrivals[row != NONE])
        self.early = arrivals[(row == NONE) & (last_turn == len(turns))]
        # While the sample widens, an actual may be in it although its prediction was not.
        sought = in_sample(arrivals["key"], self.waiting.older_level) | (row != NONE) & (turn == arrived)
        named, settled = self.expire(matched, turns, times)
        return Arrivals(
            received=turns.of_actual,
            sought=arrived[sought & (arrived != NONE)],
            matched=matched.turns,
            named=named,
            settled=settled,
            repeated=repeated,
            unmatched=last_turn[sought & (row == NONE) & (last_turn < len(turns))],
            unreadable=unreadable,
        )

    def expire(self, matched: Answered, turns: Turns, times: Ints) -> tuple[Answered, Answered]:
        """End the wait of those whose time is up. Returns a run's `named` and `settled`."""
        within, self.clock = self.settings.within, int(times[-1]) if len(times) else self.clock
        rows = self.waiting.expire(self.clock - within if len(times) else NO_TIME)
        if self.settings.default is None:
            return matched, matched
        rows, turn = rows.copy(), turns.of_prediction[times.searchsorted(rows["time"] + within, "right")]
        blank = rows["actual"] == 0
        rows["actual"][blank] = code_of(self.settings.default)
        named = Answered(np.append(matched.turns, turn[blank]), np.append(matched.rows, rows[blank]))
        return named, Answered(turn, rows)

    def _sample(self, actuals: Events, turns: Turns) -> tuple[Table, Ints, Ints]:
        """Those in the sample, their turns, and the turns of those that lack an id or a class."""
        new = np.zeros(len(actuals), ARRIVAL)
        if actuals.id is not None and actuals.predicted is not None:
            new["key"], new["actual"] = keys_of(actuals.id), codes_of(actuals.predicted)
        new["time"] = turns.time[turns.of_actual]
        readable = (new["key"] != 0) & (new["actual"] != 0)
        sampled = readable & in_sample(new["key"], self.waiting.level)
        new = new[sampled]
        new["number"], self.sampled = self.sampled + np.arange(len(new)), self.sampled + len(new)
        return new, turns.of_actual[sampled], turns.of_actual[~readable]

    def _last_turns(self, arrivals: Table, new_turns: Ints, turns: Turns) -> Ints:
        """The turn at which each would be given up as unmatched; past the run's end if that is not in it."""
        too_old = turns.time.searchsorted(arrivals["time"] + min(EARLY_MS, self.settings.within), "right")
        successor = arrivals["number"] + MOST_EARLY - (self.sampled - len(new_turns))
        last: Ints = np.minimum(too_old, np.append(new_turns, len(turns)).take(successor, mode="clip"))
        return last

    def _pair(
        self, arrivals: Table, arrived: Ints, last_turn: Ints, turns: Turns, clocks: Ints
    ) -> tuple[Ints, Ints]:
        """Each actual's waiting row, or NONE, and the turn at which the two meet."""
        chosen = self.waiting.candidates(arrivals["key"]) if len(arrivals) else _NO_TURNS
        if not len(chosen):
            return np.full(len(arrivals), NONE), arrived
        rows = self.waiting.rows[chosen]
        seen = np.where(arrived == NONE, turns.start, turns.seen[arrived])
        before, after = _neighbours(rows, arrivals["key"], seen)
        in_time = rows["time"][before] + self.settings.within >= clocks[seen - turns.start]
        looks_back = (before != NONE) & in_time & (arrived != NONE)
        ahead = np.where(after == NONE, len(turns.of_prediction), rows["position"][after] - turns.start)
        meeting = np.append(turns.of_prediction, len(turns))[ahead]
        row = np.select([looks_back, meeting < last_turn], [chosen[before], chosen[after]], NONE)
        return row, np.where(looks_back, arrived, meeting)

    def _answer(self, row: Ints, turn: Ints, arrivals: Table) -> tuple[Answered, Ints]:
        """The predictions that get their first actual, and the turns of the other actuals."""
        first = np.zeros(len(row), bool)
        first[np.unique(row, return_index=True)[1]] = True
        first &= self.waiting.rows["actual"][row] == 0
        self.waiting.answer(row[first], arrivals["actual"][first])
        order = np.flatnonzero(first)[turn[first].argsort()]
        return Answered(turn[order], self.waiting.rows[row[order]]), turn[~first]


def _neighbours(rows: Table, keys: Ints, seen: Ints) -> tuple[Ints, Ints]:
    """For each key, its last row among the first `seen` events and its first after them, or NONE."""
    order = rows["key"].argsort(kind="stable")
    sorted_keys, size = rows["key"][order], len(rows)
    ranks = sorted_keys.searchsorted(sorted_keys) * (size + 1) + order  # by key, and then by position
    place = ranks.searchsorted(
        sorted_keys.searchsorted(keys) * (size + 1) + rows["position"].searchsorted(seen)
    )

    def row_at(places: Ints) -> Ints:
        inside = places.clip(0, size - 1)
        return np.where((inside == places) & (sorted_keys[inside] == keys), order[inside], NONE)

    return row_at(place - 1), row_at(place)

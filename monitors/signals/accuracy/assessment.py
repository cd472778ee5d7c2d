"""One reference, and all that is measured against it. A rebaseline starts a new one."""

import copy
import math

import numpy as np

from monitors.actuals.figures import AccuracyFigures, ActualCounts
from monitors.alert import State
from monitors.events import NO_TIME
from monitors.ledger import Moment
from monitors.saved import Saved, Tree, keys
from monitors.settings import TOLERANCES, Rules
from monitors.signals.accuracy.bands import Bands
from monitors.signals.accuracy.comparison import Comparison, Fall
from monitors.signals.accuracy.history import History
from monitors.signals.accuracy.measures import ACCURACY, RIGHT, TRIALS, Counts
from monitors.signals.accuracy.predictions import (
    FLAGGED,
    PREDICTION,
    UNFLAGGED,
    Table,
    table_from_tree,
    table_to_tree,
)
from monitors.statistics.rows import Ints, Rows
from monitors.strict import UNIT_MS

EDGE_EVENTS = 5000  # the most scores from which the bands are found
STEP_ACTUALS = 10  # the fewest in a step
SHORTEST_STEP, LONGEST_STEP = 300, 5000  # turns
MOST_SEGMENTS = 2000
UNTIMED_LIMIT = 8.0


class Assessment(Saved):
    saved = keys(
        *("start", "start_time", "ready", "reference_end", "first_positions", "first_scores"),
        *("bands", "history", "comparison", "segments", "steps", "stepped", "critical", "onset"),
    )

    def __init__(self, rules: Rules, start: int) -> None:
        self._rules = rules
        self.start, self.start_time = start, NO_TIME  # of its first event
        self.ready: int | None = None  # how many events had been seen when the bands were found
        self.reference_end = start + rules.reference.events
        self.first_positions, self.first_scores = np.zeros(0, np.int64), np.zeros(0, np.float32)
        self.bands = Bands()
        self.history = History(self.bands)
        self.comparison = Comparison(scale=rules.tolerances[1] / TOLERANCES["normal"][1])
        self.segments: dict[str, list[int]] = {}  # by code, the actuals of the reference and the wrong ones
        self.steps, self.stepped = 0, [0, NO_TIME]  # the turn and time of the last
        self.pending = np.zeros(0, PREDICTION)
        self.critical = False  # the open incident is
        self.onset = [0, NO_TIME]  # its position and time

    def state(self) -> Tree:
        return super().state() | {"pending": table_to_tree(self.pending)}

    def restore(self, tree: Tree) -> None:
        super().restore(tree)
        self.pending = table_from_tree(tree["pending"])

    def adopt(self, edges: list[float], counts: Counts) -> None:
        """Take a file's reference."""
        self.bands.edges, self.ready, self.reference_end = np.array(edges, np.float32), 0, 0
        self._learn(counts, in_reference_period=True)

    def add_events(self, rows: Rows, valid: Ints) -> None:
        periods, positions, scores = self.history.periods, rows.position[valid], rows.score[valid]
        periods.extend(int(rows.position[0]), rows.time)
        if self.start_time == NO_TIME:
            self.start_time = int(
                rows.time[min(int(rows.time.searchsorted(NO_TIME, "right")), len(rows) - 1)]
            )
        if self.ready is None:
            positions = self.first_positions = np.append(self.first_positions, positions)
            scores = self.first_scores = np.append(self.first_scores, scores)
            periods.counts[:] = 0  # they are counted again, by band once there are bands
            if len(scores) >= (enough := min(self._rules.reference.events, EDGE_EVENTS)):
                self.bands.fit(scores[:enough])
                self.ready = int(positions[enough - 1]) + 1
                self.first_positions, self.first_scores = positions[:0], scores[:0]
        periods.add_events(positions, self.bands.of(scores))

    def add_actuals(self, rows: Table) -> None:
        if len(rows):
            self.pending = np.concatenate((self.pending, rows))

    def drop_pending(self) -> None:
        self.pending = self.pending[:0]

    def is_due(self, turn: int, at: Moment, more_actuals: int) -> bool:
        """A step has a fixed cost, so on fast traffic the steps grow longer."""
        if self.ready is None or at.seen < self.ready or len(self.pending) + more_actuals < STEP_ACTUALS:
            return False
        turns, waited = turn - self.stepped[0], at.time - self.stepped[1]
        if waited >= UNIT_MS["h"] or turns >= LONGEST_STEP:
            return True
        return turns >= SHORTEST_STEP and (waited >= UNIT_MS["m"] or turns >= turn // 50)

    def step(self, turn: int, at: Moment, *, each_for: int) -> tuple[State | None, Fall | None]:
        """Judge the actuals since the last step. Returns how the incident changes, and why."""
        rows, self.pending, self.stepped = self.pending, self.pending[:0], [turn, at.time]
        if not self.comparison.calm.trials[ACCURACY]:
            for part in np.array_split(
                rows, max(min(len(rows) // STEP_ACTUALS, turn // SHORTEST_STEP, 16), 1)
            ):
                counts = self.history.record(part, at.seen, each_for=each_for)
                self._learn(counts, part, in_reference_period=True)
            return None, None
        counts = self.history.record(rows, at.seen, each_for=each_for)
        middle = rows[np.argsort(rows["position"])[len(rows) // 2]]
        onset = int(middle["position"]), int(middle["time"])
        was_open = self.comparison.fallen.any()
        fall = self.comparison.judge(counts, onset, limit=self._limit(at))
        self._learn(counts, rows, in_reference_period=onset[0] < self.reference_end)
        if fall and not was_open:
            self.onset, self.critical = list(fall.onset), fall.critical
            return "firing", fall
        if was_open and not self.comparison.fallen.any():
            return "resolved", None
        if fall and fall.critical and not self.critical:
            self.critical = True
            return "escalated", fall
        return None, None

    def figures(
        self, names: list[str], positive: str | None, now: Moment, actuals: ActualCounts
    ) -> AccuracyFigures:
        history = copy.deepcopy(self.history)
        history.record(self.pending, now.seen, each_for=round(1 / actuals.share_kept))
        return AccuracyFigures(
            recent=history.measured_lately(names, now.seen),
            total=history.measured_in_total(names),
            expected=self.comparison.expected(),
            positive=positive,
            flagged=history.of_flag(FLAGGED),
            unflagged=history.of_flag(UNFLAGGED),
            bands=history.by_band(),
            periods=history.by_period(now),
            incidents=history.by_incident(now.seen),
            actuals=actuals,
        )

    def _learn(self, counts: Counts, rows: Table | None = None, *, in_reference_period: bool) -> None:
        self.steps += 1
        self.bands.add(counts.table[ACCURACY, TRIALS], counts.table[ACCURACY, RIGHT])
        if self.comparison.fallen.any():
            return
        if rows is not None and (in_reference_period or self.comparison.learning[ACCURACY]):
            self._learn_segments(rows[rows["segment"] != 0])
        self.comparison.learn(counts, in_reference_period=in_reference_period)

    def _learn_segments(self, rows: Table) -> None:
        for code, actuals, wrong in zip(
            *(column.tolist() for column in errors_by_segment(rows)), strict=True
        ):
            if str(code) in self.segments or len(self.segments) < MOST_SEGMENTS:
                before = self.segments.get(str(code), [0, 0])
                self.segments[str(code)] = [before[0] + actuals, before[1] + wrong]

    def _limit(self, at: Moment) -> float:
        """The evidence that an incident takes grows with the number of steps in the false-alarm budget."""
        if at.time == NO_TIME:
            return UNTIMED_LIMIT
        step_ms = max((at.time - self.start_time) / self.steps, 100)
        return math.log(self._rules.false_alarm_every / step_ms) - 0.5


def errors_by_segment(rows: Table) -> tuple[Ints, Ints, Ints]:
    """The segments' codes, their actuals, and their wrong predictions."""
    codes, segment, actuals = np.unique(rows["segment"], return_inverse=True, return_counts=True)
    return codes, actuals, np.bincount(segment[rows["predicted"] != rows["actual"]], minlength=len(codes))

"""The signal: it brings actuals to their predictions, and has them judged every hundred turns."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from monitors.actuals.figures import AccuracyFigures
from monitors.alert import Alert, digest
from monitors.baseline.baseline import Baseline, Run
from monitors.events import NO_TIME, Categorical, Events, segment_values
from monitors.ledger import Finding, Ledger, Moment
from monitors.reference import Reference
from monitors.saved import Tree, keys
from monitors.settings import Rules
from monitors.signal import Signal
from monitors.signals.accuracy import wording
from monitors.signals.accuracy.assessment import Assessment
from monitors.signals.accuracy.classes import UNKNOWN, KnownClasses
from monitors.signals.accuracy.estimate import Estimate
from monitors.signals.accuracy.history import OPEN
from monitors.signals.accuracy.join import Answered, Arrivals, Join
from monitors.signals.accuracy.predictions import predictions
from monitors.signals.accuracy.stored import accuracy_in, counts_of, reference_of, with_accuracy
from monitors.signals.accuracy.supply import Supply
from monitors.signals.accuracy.turns import Turns
from monitors.statistics.rows import WHOLE, Bools, Ints, Rows

CHECK_TURNS = 100
ESTIMATED_KINDS = ("drift", "class_mix")  # their alerts get an estimate...
ESTIMATED_EVENTS = 1000  # ...from at most so many of their last events
COSTED_KINDS = (*ESTIMATED_KINDS, "accuracy", "stuck", "flag_rate", "release")  # none depends on the clock
NO_EVENTS = Events(*(np.zeros(0, kind) for kind in ("i8", "i4", "i8", "f4")))  # type: ignore[arg-type]


class Accuracy(Signal):
    name = "accuracy"
    saved = keys("turns", "time", "given_digest", "classes", "supply", "assessment")

    def __init__(self, rules: Rules, baseline: Baseline, ledger: Ledger) -> None:
        super().__init__(rules, baseline, ledger)
        given = accuracy_in(baseline.given)
        self._on = rules.has_actuals or given is not None
        self.given_digest = digest(given.model_dump_json()) if given else ""
        self.turns, self.time = 0, NO_TIME
        self.classes = KnownClasses()
        self.classes.admit(rules.declared_classes, 0)
        if rules.actuals and rules.actuals.default:
            self.classes.quote(Categorical.of([rules.actuals.default]))
        self.supply = Supply(rules, self.classes)
        self.join = Join(rules.actuals) if rules.actuals else None
        self._offered = NO_EVENTS
        self.begin(self.baseline.given)

    def state(self) -> Tree:
        if not self._on:
            return {}
        return super().state() | ({"join": self.join.state()} if self.join else {})

    def restore(self, tree: Tree) -> None:
        if not (self._on and tree):
            self.begin(self.baseline.given)
            return
        given_digest = self.given_digest
        super().restore(tree)
        self.classes.admit(self.rules.declared_classes, 0)
        if self.join and "join" in tree:
            self.join.restore(tree["join"])
        if given_digest and given_digest != self.given_digest:
            self.begin(self.baseline.given)
        self.given_digest = given_digest

    def begin(self, references: Mapping[str, Reference]) -> None:
        """Start again, from the accuracy that these references carry, or else by learning it."""
        self.assessment = Assessment(self.rules, self.baseline.seen)
        if given := accuracy_in(references):
            self.classes.admit(given.classes, 0)
            self.assessment.adopt(given.edges, counts_of(given, self.classes.names))

    def resume(self) -> list[Finding]:
        now = self.baseline.now()
        if not self.rules.has_actuals:
            return [
                Finding(
                    key, "resolved", now, "the monitor has no actuals any more", resolution="reconfigured"
                )
                for key in (self.name, Supply.name)
            ]
        if not self.assessment.comparison.fallen.any():
            return [
                Finding(
                    self.name, "resolved", now, "the reference has been replaced", resolution="reconfigured"
                )
            ]
        return []

    def rebaseline(self, slots: list[int] | None) -> list[Finding]:
        if slots is None:
            self.supply.forgive()
        return []

    def end_epoch(self) -> None:
        self.assessment.history.thin(self.baseline.seen)
        if self.join:
            self.join.end_epoch(self.baseline.seen)

    def offer(self, actuals: Events) -> None:
        """Take actuals in the order of their times. Each is joined just before the first later event."""
        if self.join and actuals:
            self._offered = actuals
            if actuals.predicted is not None:
                self.classes.quote(actuals.predicted)

    def update(self, run: Run) -> list[Finding]:
        if not self._on:
            return []
        events, rows, valid = run.events, run.rows, np.flatnonzero(run.rows.slot != WHOLE)
        self._rows, self._estimate, found = rows, Estimate(self.assessment.bands), []
        if self.rules.has_actuals:
            self.classes.learn(events, valid, self.baseline.seen)
            self.assessment.add_events(rows, valid)
            if self.join and events.actual is None:
                self.join.add(events, rows, valid)
                found = self._join(self.join, rows.time, int(self._offered.time.searchsorted(rows.time[-1])))
            else:
                found = self._inline(events, rows, valid)
        run.estimate = self._estimate.each(rows)
        return found

    def settle(self) -> list[Finding]:
        """Join the actuals that come after the last event."""
        if not (self.join and len(self._offered)):
            return []
        self._estimate = Estimate(self.assessment.bands)
        return self._join(self.join, self._offered.time[:0], len(self._offered))

    def comment(self, finding: Finding) -> Mapping[str, Any]:
        if not self._on or finding.fields.get("kind") not in ESTIMATED_KINDS or finding.state == "resolved":
            return {}
        position, segments = finding.at.position, self.baseline.table.segments
        rows = self.baseline.recent.up_to(self._rows[: position + 1 - int(self._rows.position[0])])
        rows = rows[rows.position >= (finding.onset or finding.at)[0]]
        if segment := finding.fields.get("segment"):
            rows = rows[np.array([segment_values(text) == segment for text in segments])[rows.slot]]
        return {"estimated_accuracy": self._estimate.mean(rows[-ESTIMATED_EVENTS:], position)}

    def note(self, finding: Finding, alert: Alert) -> None:
        history, onset = self.assessment.history, (finding.onset or finding.at)[0]
        if len(history.periods.starts) and alert.kind in COSTED_KINDS and onset >= self.assessment.start:
            end = finding.at.position if finding.state == "resolved" else OPEN
            if alert.end:
                end = min(end, history.periods.start_at(round(1000 * alert.end.timestamp())))
            history.note(alert.incident, onset, end)

    def current(self) -> list[Finding]:
        now = self.baseline.now()
        told = wording.so_far(self.assessment, now.seen) if self.name in self.ledger.open else None
        return [Finding(self.name, "firing", now, *told)] if told else []

    def window_figures(self, *, latest: bool) -> Mapping[str, Any]:
        return {"accuracy": self.figures()} if latest else {}

    def figures(self) -> AccuracyFigures | None:
        if not self.rules.has_actuals:
            return None
        actuals = self.supply.figures(len(self.join.waiting) if self.join else 0, 1 / self._each_for)
        names = self.classes.names
        ordered = names == (list(self.rules.declared_classes) or ["0", "1"])
        positive = names[1] if ordered and len(names) == 2 else None
        return self.assessment.figures(names, positive, self.baseline.now(), actuals)

    def added_to(self, references: dict[str, Reference]) -> dict[str, Reference]:
        assessment = self.assessment
        accuracy = reference_of(assessment.comparison.calm, assessment.bands.edges, self.classes.names)
        return with_accuracy(references, accuracy)

    @property
    def _each_for(self) -> int:
        return 1 << self.join.waiting.level if self.join else 1

    def _turns(self, predicted: Ints, actual: Ints) -> Turns:
        turns = Turns.of(predicted, actual, first=self.turns, start=self.baseline.seen, time=self.time)
        self.turns, self.time = self.turns + len(turns), int(turns.time[-1])
        return turns

    def _join(self, join: Join, times: Ints, count: int) -> list[Finding]:
        """The events with these times, and the first so many of the actuals that were offered."""
        actuals, self._offered = self._offered[:count], self._offered[count:]
        turns = self._turns(times, actuals.time)
        return self._judge(turns, join.match(actuals, turns, times))

    def _inline(self, events: Events, rows: Rows, valid: Ints) -> list[Finding]:
        known = valid[:0]
        if events.actual is not None:
            known = valid[np.array([bool(name) for name in events.actual.names])[events.actual.codes[valid]]]
            self.classes.quote(events.actual[known])
        answered = Answered(known, predictions(events, rows, known))
        arrivals = Arrivals(received=known, sought=known, matched=known, named=answered, settled=answered)
        turns = self._turns(rows.time, rows.time[:0])
        if self.join and self.join.settings.default is not None:  # the others still wait for the default
            self.join.add(events, rows, valid)
            arrivals.named, arrivals.settled = self.join.expire(answered, turns, rows.time)
        return self._judge(turns, arrivals)

    def _numbered(self, answered: Answered, turns: Turns) -> tuple[Answered, Bools]:
        """A copy with the classes' numbers in place of their codes, and which rows have known classes."""
        rows, seen = answered.rows.copy(), turns.seen[answered.turns]
        predicted, actual = (self.classes.numbers(rows[name], seen) for name in ("predicted", "actual"))
        rows["predicted"], rows["actual"] = predicted, actual
        return Answered(answered.turns, rows), (predicted != UNKNOWN) & (actual != UNKNOWN)

    def _judge(self, turns: Turns, arrivals: Arrivals) -> list[Finding]:
        settled, known = self._numbered(arrivals.settled, turns)
        chosen = known & (settled.rows["position"] >= self.assessment.start)
        if arrivals.named is not arrivals.settled:
            known = self._numbered(arrivals.named, turns)[1]
        checks = np.arange(-(turns.first + 1) % CHECK_TURNS, len(turns), CHECK_TURNS)
        counts = self.supply.by_check(checks, arrivals, unknown_class=arrivals.named.turns[~known])
        rows, stops = settled.rows[chosen], settled.turns[chosen].searchsorted(checks, "right")
        found, taken = [], 0
        for turn, count, stop in zip(checks.tolist(), counts, stops.tolist(), strict=True):
            at = turns.moment(turn)
            found += self.supply.check(count, at)
            if self.assessment.is_due(turns.first + turn, at, stop - taken):
                self.assessment.add_actuals(rows[taken:stop])
                found, taken = found + self._step(turns.first + turn, at), stop
        self.assessment.add_actuals(rows[taken:])
        return found

    def _step(self, turn: int, at: Moment) -> list[Finding]:
        assessment = self.assessment
        # With no actuals to go by, the default would be taken for the truth.
        blind = self.supply.troubles and self.join and self.join.settings.default is not None
        if blind or (self.baseline.warm_up.held and not assessment.steps):
            assessment.drop_pending()
            return []
        state, fall = assessment.step(turn, at, each_for=self._each_for)
        self._estimate.follow(at.seen)
        if state == "resolved":
            return [Finding(self.name, state, at, *wording.recovery(assessment))]
        if not (state and fall):
            return []
        detail, fields = wording.describe(fall, assessment, self.classes.names, self.baseline.table.segments)
        fields |= {"kind": self.name, "severity": "critical" if fall.critical else "warning"}
        return [Finding(self.name, state, at, detail, fields, fall.onset)]

"""Whether scores have fallen or risen."""

import math
from collections.abc import Mapping
from typing import Any

from monitors.baseline.baseline import Baseline, Run
from monitors.baseline.dependence import TRUSTED
from monitors.events import Events
from monitors.incidents.cycles import Cycles
from monitors.ledger import Finding, Ledger
from monitors.saved import keys
from monitors.settings import Cusum, Rules
from monitors.signal import Signal
from monitors.signals.drift.direction import Direction, excess
from monitors.signals.drift.rivers import RiverDetector
from monitors.signals.drift.sensitivity import sensitivity
from monitors.window import Sensitivity

BLIND, SEEING = 4000, 3000  # distinct events to catch a change in half of them: too many; few enough again


class Drift(Signal):
    """A watch for each direction. They share the learned cycles, and any of river's detectors."""

    name = "drift"
    saved = keys("low", "high", "river", "cycles")
    _sensitivity: Sensitivity | None = None

    def __init__(self, rules: Rules, baseline: Baseline, ledger: Ledger) -> None:
        super().__init__(rules, baseline, ledger)
        self.cycles = Cycles(rules.reference.matures_for)
        self.river = RiverDetector(rules.detector, baseline.references)
        self.low, self.high = (Direction(self, self.cycles, rising=rising) for rising in (False, True))

    def until_boundary(self, events: Events) -> int:
        if self.cycles.tick(int(events.time[0])):
            self.tune()
        return self.cycles.until_tick(events.time)

    def update(self, run: Run) -> list[Finding]:
        alarms, found = self.river.alarms(run.rows), []
        for watch in (self.low, self.high) if run.count or self.low.open or self.high.open else ():
            work = watch.judge(run, run.rows.bin, alarms.get(watch.rising))
            run.troubled |= work.claimed
            found += work.found
            for incident, time in work.recovered:
                watch.remember(incident, time)
        self.cycles.watch(run.rows, lambda cycle, mine: excess(run.rows.bin[mine], rising=cycle.rising))
        run.cyclic |= self.cycles.in_spell
        return found

    def end_epoch(self) -> None:
        if self.baseline.references.count.any():
            self.cycles.begin(self.baseline.time)

    def tune(self) -> None:
        self.low.tune()
        self.high.tune()
        assert self.low.whole
        charted = isinstance(self.rules.detector, Cusum)
        self._sensitivity = sensitivity(self.low.whole, self.baseline) if charted else None

    def window_figures(self, *, latest: bool) -> Mapping[str, Any]:
        return {"sensitivity": self._sensitivity}

    def review(self) -> list[Finding]:
        """A monitor that could not catch a gross change says so."""
        if self.baseline.traffic.dependence.measured < TRUSTED:
            return []
        seen, now = self._sensitivity, self.baseline.now()
        events = 0 if seen is None else seen.half_events
        distinct = math.inf if events is None else events * self.baseline.traffic.evidence_share
        if distinct <= SEEING:
            return [Finding("blind", "resolved", now, "a large fall of the scores would be caught again")]
        if distinct <= BLIND:
            return []
        delay = "would not be caught" if events is None else f"would take {events:,} events to catch"
        detail = (
            f"drift can go unseen, since half of the events moving into the reference's lowest 5% {delay}; "
            "check that the reference is of normal, varied traffic, and that sensitivity is not too low"
        )
        return [Finding("blind", "firing", now, detail, {"kind": "blind", "severity": "warning"})]

    def rebaseline(self, slots: list[int] | None) -> list[Finding]:
        if slots is None:
            self.river.reset()
            self.cycles.start_again()
        return self.low.rebaseline(slots) + self.high.rebaseline(slots)

    def current(self) -> list[Finding]:
        return self.low.current() + self.high.current()

    def busy_slots(self) -> list[int]:
        return self.low.busy_slots() + self.high.busy_slots()

"""Whether scores have fallen or risen."""

from monitors.baseline.baseline import Baseline, Run
from monitors.events import Events
from monitors.ledger import Finding, Ledger
from monitors.saved import keys
from monitors.settings import Rules
from monitors.signal import Signal
from monitors.signals.drift.cycles import Cycles
from monitors.signals.drift.direction import Direction
from monitors.signals.drift.rivers import RiverDetector


class Drift(Signal):
    """A watch for each direction. They share the learned cycles, and any of river's detectors."""

    name = "drift"
    saved = keys("low", "high", "river", "cycles")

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
        self.cycles.watch(run.rows)
        run.cyclic |= self.cycles.in_spell
        return found

    def end_epoch(self) -> None:
        if self.baseline.references.count.any():
            self.cycles.begin(self.baseline.time)

    def tune(self) -> None:
        self.low.tune()
        self.high.tune()

    def rebaseline(self, slots: list[int] | None) -> list[Finding]:
        if slots is None:
            self.river.reset()
            self.cycles.start_again()
        return self.low.rebaseline(slots) + self.high.rebaseline(slots)

    def busy_slots(self) -> list[int]:
        return self.low.busy_slots() + self.high.busy_slots()

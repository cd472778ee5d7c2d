"""Whether events come."""

from monitors.baseline.baseline import Baseline, Run
from monitors.ledger import Finding, Ledger, Moment
from monitors.saved import keys
from monitors.settings import Rules
from monitors.signal import Signal
from monitors.signals.gaps import Gaps, Pause
from monitors.words import duration


class Silence(Signal):
    name = "silence"
    saved = keys("gaps")

    def __init__(self, rules: Rules, baseline: Baseline, ledger: Ledger) -> None:
        super().__init__(rules, baseline, ledger)
        self.gaps = Gaps(rules.silence)

    def update(self, run: Run) -> list[Finding]:
        """The silences that end with these events."""
        times, position = run.rows.time, self.baseline.seen
        found = [self._end(position, self.gaps.last, int(times[0]))] if self.name in self.ledger.open else []
        announced = bool(found)
        for pause, end in self.gaps.follow(times, position):
            if not (announced and pause.position == position):
                found += self._begin(pause), self._end(pause.position, pause.start, end)
        return found

    def quiet_for(self, ms: int) -> list[Finding]:
        pause = self.gaps.overdue(self.baseline.seen, self.gaps.last + ms)
        return [self._begin(pause)] if pause else []

    def rebaseline(self, slots: list[int] | None) -> list[Finding]:
        if slots is None:
            self.gaps.start_again(self.baseline.seen)
        return []

    def _begin(self, pause: Pause) -> Finding:
        usual = ", far longer than usual" if self.rules.silence == "auto" else ""
        length = duration(pause.deadline - pause.start)
        detail = (
            f"no events on {self.rules.topic} for {length}{usual}; check the model server and its producer"
        )
        fields = {"kind": "silence", "severity": "critical" if pause.critical else "warning"}
        at = Moment(pause.position, pause.deadline, pause.position)
        return Finding(self.name, "firing", at, detail, fields, onset=(pause.position, pause.start))

    def _end(self, position: int, start: int, end: int) -> Finding:
        at = Moment(position, end, position + 1)
        return Finding(self.name, "resolved", at, f"events are arriving again after {duration(end - start)}")

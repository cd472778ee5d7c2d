"""Whether events come."""

from monitors.baseline.baseline import Baseline, Run
from monitors.events import NO_TIME
from monitors.ledger import Finding, Ledger, Moment
from monitors.saved import keys
from monitors.settings import Rules
from monitors.signal import Signal
from monitors.signals.gaps import Gaps, Pause
from monitors.words import counted, duration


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

    def quiet_for(self, ms: int, now_ms: int, unmatched: int) -> list[Finding]:
        pause = self.gaps.after_quiet(self.baseline.seen, ms, now_ms)
        return [self._begin(pause, unmatched)] if pause else []

    def rebaseline(self, slots: list[int] | None) -> list[Finding]:
        if slots is None:
            self.gaps.start_again(self.baseline.seen)
        return []

    def _begin(self, pause: Pause, unmatched: int = 0) -> Finding:
        usual = ", far longer than usual" if self.rules.silence == "auto" and pause.position > 1 else ""
        advice = "; check the model server and its producer"
        if unmatched:
            advice = f"; {counted(unmatched, 'message')} came, but none matched `where`"
        detail = (
            f"no events on {self.rules.topic} for {duration(pause.deadline - pause.start)}{usual}{advice}"
        )
        fields = {"kind": "silence", "severity": "critical" if pause.critical else "warning"}
        at = Moment(pause.position, pause.deadline, pause.position)
        return Finding(self.name, "firing", at, detail, fields, onset=(pause.position, pause.start))

    def _end(self, position: int, start: int, end: int) -> Finding:
        at = Moment(position, end, position + 1)
        after = "" if start == NO_TIME else f" again after {duration(end - start)}"
        return Finding(self.name, "resolved", at, f"events are arriving{after}")

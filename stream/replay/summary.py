"""What a replay came to, in words."""

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from monitors.alert import Alert
from monitors.events import NO_TIME
from monitors.monitor import Monitor, Verdict
from monitors.signals.accuracy.signal import Accuracy
from monitors.signals.accuracy.wording import measured_text, share_text
from monitors.words import counted
from stream.basics.errors import Failure
from stream.replay.drill import Drill
from stream.replay.references import GivenReferences, period
from stream.sources.source import EventSource
from stream.views.words import catchable, percent

if TYPE_CHECKING:
    from stream.views.replay_report import DrillResult


class Summary:
    """One monitor's totals."""

    def __init__(
        self, source: EventSource, monitor: Monitor, given: GivenReferences, remarks: list[str]
    ) -> None:
        """`remarks` are those on the other files that were read for this monitor."""
        self.source, self.monitor, self._given, self._origin = source, monitor, given.references, given.origin
        self._remarks = [*given.remarks, *remarks]
        self._valid = self._thresholded = self._flags = 0
        self._first_ms = NO_TIME
        self._incidents: dict[str, Alert] = {}  # the last alert of each

    def add(self, verdict: Verdict) -> None:
        self._valid += int(np.isfinite(verdict.events.score).sum())
        self._thresholded += int(verdict.judged.sum())
        self._flags += int(verdict.flagged.sum())
        self._incidents |= {alert.incident: alert for alert in verdict.alerts}
        if self._first_ms == NO_TIME and len(times := verdict.events.time[verdict.events.time != NO_TIME]):
            self._first_ms = int(times[0])

    def facts(self) -> list[tuple[str, str]]:
        progress = self.monitor.progress()
        times = period(self._first_ms, self.monitor.time) or ", with no times"
        invalid = f"; {progress.seen - self._valid:,} invalid" if progress.seen > self._valid else ""
        flagged = f", {percent(self._flags / max(1, self._thresholded))} flagged" if self._thresholded else ""
        return [
            ("events", f"{progress.seen:,}{times}{invalid}" if progress.seen else "none"),
            ("reference", self._reference()),
            ("judged", counted(progress.judged, "event") + flagged),
            *([("smallest change", catchable(progress.sensitivity))] if progress.sensitivity else []),
            *_accuracy_facts(self.monitor),
            ("incidents", self._incident_counts()),
        ]

    def drill(self) -> "DrillResult | None":
        return self.monitor.result() if isinstance(self.monitor, Drill) and not self.failure() else None

    def warnings(self) -> list[str]:
        """All that was said on standard error, and what the terminal's facts say in passing."""
        untimed = (
            "the events have no times, so no incident can turn critical by lasting, and no silence is seen"
        )
        return [*self._remarks, *[untimed] * (self._first_ms == NO_TIME and self._valid > 0)]

    def failure(self) -> Failure | None:
        """A replay that judged nothing must not pass for a quiet one."""
        rules = self.monitor.rules
        if not self._valid:
            return self.source.nothing_scored()
        if self.monitor.progress().judged:
            return None
        return Failure(
            f"monitor {rules.name} judged nothing: all {self._valid:,} events went into the reference, "
            f"which takes {rules.reference.events:,}. Replay more history, lower reference.events in the "
            "config, or take normal from elsewhere with --reference FILE or --reference FROM..TO"
        )

    def _reference(self) -> str:
        progress, parts = self.monitor.progress(), []
        if self._given:
            count = sum(reference.count for reference in self._given.values())
            segments = "" if "" in self._given else f" in {counted(len(self._given), 'segment')}"
            parts.append(f"{count:,} events{segments} from {self._origin}")
        is_scored = self.monitor.rules.score.kind != "none"
        if learned := progress.in_references if is_scored else self._valid - progress.judged:
            which = f"the first {learned:,}"
            if self._given or self.monitor.progress().segments > 1:
                other = "other " if self._given else ""
                which = f"{counted(learned, 'event')}, the first of each {other}segment"
            parts.append(which + period(progress.reference_start_ms, progress.reference_end_ms))
        return "; and ".join(parts) or "none"

    def _incident_counts(self) -> str:
        if not (last := self._incidents.values()):
            return "none"
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in Counter(a.kind for a in last).most_common())
        critical = sum(alert.severity == "critical" for alert in last)
        still_open = sum(alert.state != "resolved" for alert in last)
        return f"{kinds} ({critical or 'none'} critical, {still_open or 'none'} still open)"


def _accuracy_facts(monitor: Monitor) -> Iterator[tuple[str, str]]:
    if not (figures := monitor.signal(Accuracy).figures()):
        return
    counts, total = figures.actuals, figures.total
    outcomes = {
        "matched": counts.matched * bool(monitor.rules.actuals),
        "repeated": counts.repeated,
        "matched no prediction": counts.unmatched,
        "named no class": counts.unknown_class,
        "could not be read": counts.unreadable,
    }
    parts = [
        f"{counts.received:,}",
        *(f"{count:,} {outcome}" for outcome, count in outcomes.items() if count),
    ]
    if counts.share_kept < 1:
        parts.append(f"{percent(counts.share_kept)} of the predictions were kept waiting")
    if (join := monitor.rules.actuals) and join.default is not None:
        parts.append(
            f"{counted(counts.waiting, 'prediction')} are younger than actuals.within, and not counted"
        )
    yield "actuals", "; ".join(parts)
    if total.accuracy:
        expected = f"; {share_text(figures.expected.value)} in the reference" if figures.expected else ""
        weighted = "; weighted to stand for all traffic" * total.corrected
        yield "accuracy", measured_text(total.accuracy) + expected + weighted
    for each in total.classes:
        if each.name == figures.positive and each.precision and each.recall:
            yield (
                f"class {each.name}",
                f"precision {share_text(each.precision.value)}, recall {share_text(each.recall.value)}",
            )

"""What the alerts of a watch say of an incident, whatever its kind."""

from typing import Any, NamedTuple

import numpy as np

from monitors.alert import Example, Excess
from monitors.baseline.baseline import Baseline
from monitors.events import NO_TIME, segment_values
from monitors.incidents.incident import Incident
from monitors.saved import padded
from monitors.statistics.counts import rounded
from monitors.statistics.rows import WHOLE, Floats, Ints, Rows
from monitors.words import duration, percent, place

MOST_NAMED = 3

Facts = dict[str, Any]  # fields of an alert


class Sentence(NamedTuple):
    trouble: str
    figures: str
    advice: str
    during: str = "for"  # leads from the trouble to how long it has lasted

    def text(self, incident: Incident, facts: Facts, lasted: str) -> str:
        length = lasted and f" {self.during} {lasted}"
        clauses = self.trouble + length, self.figures, _where(incident, facts)
        return f"{', '.join(filter(None, clauses))}; {self.advice}"


def more_flags(facts: Facts) -> str:
    """The flag rate, if it is well above the expected one."""
    rate, expected = facts["flag_rate"], facts["expected_flag_rate"]
    if rate is None or expected is None or rate <= 1.4 * expected or (rate - expected) * facts["events"] < 3:
        return ""
    return f"with {percent(rate)} of events flagged against {percent(expected)} expected"


def lasted(incident: Incident, time: int) -> str:
    if incident.onset_time == NO_TIME:
        return f"{int(incident.tally.counts.events.sum()):,} events"
    return duration(time - incident.onset_time)


def figures(incident: Incident, baseline: Baseline, topic: str) -> Facts:
    counts = incident.tally.counts
    return {
        "severity": "critical" if incident.critical else "warning",
        "segment": segment_values(baseline.table.segments[incident.slot]),
        "version": incident.version or None,
        "events": int(counts.events.sum()),
        "flag_rate": counts.flag_rate(),
        "expected_flag_rate": counts.mean(baseline.thresholds.expected),
        "threshold": counts.mean_threshold(),
        "examples": examples(incident.tally.examples, topic),
    }


def examples(rows: Rows, topic: str) -> list[Example]:
    columns = (column.tolist() for column in (rows.partition, rows.offset, rows.row, rows.id, rows.score))
    return [
        Example(
            topic=topic,
            partition=partition,
            offset=offset,
            row=row,
            id=name.decode(errors="replace") or None,
            score=None if np.isnan(score) else rounded(score),
        )
        for partition, offset, row, name, score in zip(*columns, strict=True)
    ]


def segments(incident: Incident, baseline: Baseline, usual_rates: Floats | None = None) -> list[Excess]:
    """`usual_rates` are, by slot, the share of normal events that would be suspects."""
    table, events = baseline.table, incident.tally.counts.events
    expected = events * (1.0 if usual_rates is None else usual_rates[: len(events)])
    if incident.slot != WHOLE or not events[1:].any():
        return []
    names = [place(*key) for key in zip(table.segments, table.versions, strict=True)]
    suspects, usual = padded(incident.tally.suspects, len(events)), expected if expected[1:].any() else events
    return _excesses(suspects, usual / usual[1:].sum(), names, first=incident.escalation.critical_slot)


def _where(incident: Incident, facts: Facts) -> str:
    if not (ranked := facts.get("segments")):
        return ""
    if incident.escalation.critical_slot:
        return f"and far more in {ranked[0].name}"
    return f"{percent(ranked[0].share)} of them in {ranked[0].name}" if ranked[0].share >= 0.3 else ""


def _excesses(counts: Ints, usual: Floats, names: list[str], *, first: int = 0) -> list[Excess]:
    """Those that hold the most beyond their usual share, and more than chance would; and `first`."""
    total = max(int(counts.sum()), 1)
    extra = counts - usual * total
    clear = (
        (counts >= 3) & (extra > 3 * np.sqrt(usual * (1 - usual).clip(0) * total)) & (extra > 0.03 * total)
    )
    clear[first], extra[first] = True, np.inf
    ranked = sorted((-extra[code], names[code], code) for code in np.flatnonzero(clear) if names[code])
    return [
        Excess(name=name, share=round(counts[code] / total, 3), expected_share=round(usual[code], 3))
        for _, name, code in ranked[:MOST_NAMED]
    ]

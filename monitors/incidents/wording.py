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

    def text(self, incident: Incident, facts: Facts, time: int) -> str:
        length = f" for {lasted(incident, time)}" if incident.critical else ""
        return f"{self.trouble}{length}, {self.figures}{_where(incident, facts)}; {self.advice}"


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
        "flag_rate": counts.flag_rate(),
        "expected_flag_rate": counts.mean(baseline.thresholds.expected),
        "threshold": counts.mean_threshold(),
        "examples": examples(incident.tally.examples, topic),
    }


def examples(rows: Rows, topic: str) -> list[Example]:
    columns = (column.tolist() for column in (rows.partition, rows.offset, rows.id, rows.score))
    return [
        Example(
            topic=topic,
            partition=partition,
            offset=offset,
            id=name.decode(errors="replace") or None,
            score=None if np.isnan(score) else rounded(score),
        )
        for partition, offset, name, score in zip(*columns, strict=True)
    ]


def classes(incident: Incident, baseline: Baseline) -> list[Excess]:
    counts = incident.tally.labels
    usual = padded(baseline.classes.usual, len(counts))
    return (
        _excesses(counts, (usual / usual.sum())[: len(counts)], baseline.classes.names) if usual.any() else []
    )


def segments(incident: Incident, baseline: Baseline) -> list[Excess]:
    table, events = baseline.table, incident.tally.counts.events
    if incident.slot != WHOLE or not events[1:].any():
        return []
    names = [place(*key) for key in zip(table.segments, table.versions, strict=True)]
    suspects = padded(incident.tally.suspects, len(events))
    return _excesses(suspects, events / events[1:].sum(), names, first=incident.escalation.critical_slot)


def _where(incident: Incident, facts: Facts) -> str:
    if incident.escalation.critical_slot and facts["segments"]:
        return f", and far more in {facts['segments'][0].name}"
    for name, lead in ("segments", "in"), ("classes", "predicted as"):
        if (ranked := facts.get(name)) and ranked[0].share >= 0.3:
            return f", {percent(ranked[0].share)} of them {lead} {ranked[0].name}"
    return ""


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

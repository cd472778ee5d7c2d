"""From an incident's sample to its explanation."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import msgspec
import numpy as np

from monitors.alert import Alert
from monitors.events import segment_values
from monitors.statistics.rows import Bools, Ints
from stream.basics.paths import parse_path
from stream.explain.causes import CLEAR_RISE, Slice, causes
from stream.explain.comparison import Comparison
from stream.explain.explanation import Explanation, SampledEvent
from stream.explain.fields import PARTITION, Field
from stream.explain.ignoring import why_ignored
from stream.explain.sample import EVENTS, EventSample
from stream.explain.sessions import with_sessions
from stream.explain.steps import Step
from stream.explain.trouble import KINDS, Trouble, counts_for, troubles
from stream.explain.wording import cause_of

EXAMPLES = 5
LEAST_BEFORE = 100  # events, without which a segment or version counts as new
FEWEST_BEFORE = 40  # events, below which they are no basis at all
FEW_EVENTS = 300  # below which finding no cause says little
_NO_EVENTS = {
    "silence": "no messages came, so there are none to compare. Look at the model server and its producer",
    "data_gap": "its messages were deleted before they were read",
    "actuals": "it is about the actuals. `driftwire check` shows how many of their ids match",
}


@dataclass(frozen=True)
class Depth:
    events: int = EVENTS  # to compare, of each period
    messages: bool = False  # whether examples hold their messages


def unexplained(alert: Alert, notes: Sequence[str]) -> Explanation:
    summary = alert.recap or alert.summary
    return Explanation(
        incident=alert.incident, monitor=alert.monitor, kind=alert.kind, summary=summary, notes=list(notes)
    )


def without_events(alert: Alert) -> Explanation | None:
    """For an incident that is not about what some events hold."""
    if alert.kind in KINDS:
        return None
    why = _NO_EVENTS.get(alert.kind, "it is about the monitor, not about some of its events")
    return unexplained(alert, [f"No field explains it: {why}."])


def explain(alert: Alert, sample: EventSample | None, depth: Depth, notes: Sequence[str] = ()) -> Explanation:
    """A segment's incident is looked for within the segment, and failing that, is put down to the segment."""
    if sample is None:
        return unexplained(alert, notes or ["None of its events could be found."])
    sample = sample.only(counts_for(alert, sample.events))
    if not sample.during.any():
        lacking = "an actual" if alert.kind == "accuracy" else "a score"
        return unexplained(alert, [*notes, f"None of its events that were read has {lacking}."])
    if np.count_nonzero(~sample.during) < FEWEST_BEFORE:
        sample = sample.only(sample.during)
    own = _in_scope(alert, sample)
    if own.all() or min((own & ~sample.during).sum(), 10 * (own & sample.during).sum()) < LEAST_BEFORE:
        return _explained(alert, sample, depth, notes)
    inside = _explained(alert, sample.only(own), depth, notes)
    if inside.causes:
        return inside
    whole, naming = alert.model_copy(update={"segment": {}}), [*alert.segment, sample.monitor.fields.version]
    outside = _explained(whole, sample, depth, notes, only=naming)
    return outside if outside.causes else inside


def _explained(
    alert: Alert, sample: EventSample, depth: Depth, notes: Sequence[str], only: Sequence[str | None] = ()
) -> Explanation:
    sample = sample.thinned(depth.events)
    if not (chosen := _clearest_trouble(alert, sample)):
        return unexplained(alert, [*notes, "There are no events from before it to compare with."])
    trouble, comparison = chosen
    fields = sample.fields()
    ignored = {f.name: why for f in fields if (why := why_ignored(f, sample.events, comparison.before))}
    wanted = {parse_path(name) for name in only if name}
    tried = [field for field in fields if field.name not in ignored and (not wanted or field.path in wanted)]
    comparison = with_sessions(comparison, tried, sample.message)
    found = causes(tried, comparison)
    return msgspec.structs.replace(
        unexplained(alert, [*_verdict(found, tried, comparison, trouble), *notes, *_remarks(sample, fields)]),
        causes=[cause_of(each, trouble) for each in found],
        segment_by=_segment_by(found, sample),
        troubled=trouble.state,
        rate=round(comparison.rate, 4),
        rate_before=round(comparison.rate_before, 4),
        events=int(comparison.totals[2]),
        events_before=int(comparison.totals[0]),
        fields=[field.name for field in tried],
        ignored=ignored,
        examples=_examples(sample, _worst(found, comparison, trouble), depth.messages),
    )


def _in_scope(alert: Alert, sample: EventSample) -> Bools:
    events, own = sample.events, np.ones(len(sample.events), bool)
    if alert.segment and events.segment:
        own &= np.array([segment_values(name) == alert.segment for name in events.segment.names])[
            events.segment.codes
        ]
    if alert.version and events.version and alert.kind != "release":
        own &= np.array([name == alert.version for name in events.version.names])[events.version.codes]
    return own


def _clearest_trouble(alert: Alert, sample: EventSample) -> tuple[Trouble, Comparison] | None:
    """The first way to tell troubled events that shows the incident nearly as well as any."""

    def choose(before: Bools) -> tuple[Trouble, Comparison] | None:
        ways = [
            (way, Comparison(before, sample.during, way.holds, sample.stretch, usual_rate=way.usual_rate))
            for way in troubles(alert, sample.events, before)
        ]
        best = max((comparison.rise for _, comparison in ways), default=0)
        return next((way for way in ways if way[1].rise >= min(0.7 * best, best)), None)

    # An earlier incident would set the scale for this one, so it is taken out first.
    first = choose(~sample.during)
    final = first and choose(first[1].without_strays().before)
    return final and (final[0], final[1].without_strays())


def _verdict(
    found: Sequence[Slice | Step], tried: Sequence[Field], comparison: Comparison, trouble: Trouble
) -> list[str]:
    if found:
        held = sum(each.held if isinstance(each, Slice) else 1 for each in found)
        return [f"No field explains the rest of the extra {trouble.noun}."] * bool(held < 0.7)
    if not tried:
        return ["No field explains it: the messages hold nothing but outputs, ids and times."]
    if comparison.rise < CLEAR_RISE:
        return ["No field explains it: its events are not clearly worse than those just before it."]
    if comparison.evened().totals[2] < FEW_EVENTS:
        return ["No field explains it yet, but it has so few independent events that a cause may not show."]
    return [f"No field explains it: none changed at its onset, or sets the extra {trouble.noun} apart."]


def _remarks(sample: EventSample, fields: Sequence[Field]) -> Iterator[str]:
    faults = Counter(sample.places[index].fault for index in sample.message[sample.during].tolist())
    if fault := next((fault for fault, _ in faults.most_common(2) if fault), None):
        yield f"The commonest fault is: {fault}."
    if len(fields) == sample.most_fields:
        yield f"Only the first {len(fields):,} fields were tried."


def _segment_by(found: Sequence[Slice | Step], sample: EventSample) -> list[str] | None:
    """Only a field with one value for a whole message, and with few enough values, can make segments."""
    if not found or not isinstance(first := found[0], Slice):
        return None
    monitor = sample.monitor
    given = {parse_path(name) for name in [*monitor.segment_by, monitor.fields.version] if name}
    fields = [condition.field for condition in first.conditions if condition.test != "range"]
    names = [
        field.name
        for field in fields
        if field.path not in given
        and {"*", PARTITION}.isdisjoint(field.path)
        and len(field.texts.names) <= monitor.max_segments
    ]
    return [*monitor.segment_by, *names] if names else None


def _worst(found: Sequence[Slice | Step], comparison: Comparison, trouble: Trouble) -> Ints:
    """Troubled events of the first cause, the worst first."""
    inside = found[0].holds if found and isinstance(found[0], Slice) else True
    rows = np.flatnonzero(comparison.during & trouble.holds & inside)
    return rows if trouble.badness is None else rows[np.argsort(-trouble.badness[rows], kind="stable")]


def _examples(sample: EventSample, worst: Ints, messages: bool) -> list[SampledEvent]:
    rows = worst[:EXAMPLES]
    chosen = sample.only(rows)
    events, contents = chosen.events, sample.contents(rows) if messages else [msgspec.UNSET] * len(rows)
    return [
        SampledEvent(
            partition=events.partition.item(at),
            offset=events.offset.item(at),
            row=chosen.rows.item(at) if events.batch_size is not None and events.batch_size[at] > 1 else None,
            id=None if events.id is None else events.id[at].decode(errors="replace") or None,
            score=float(str(events.score[at])) if np.isfinite(events.score[at]) else None,
            fault=sample.places[chosen.message[at]].fault or None,
            message=content,
        )
        for at, content in enumerate(contents)
    ]

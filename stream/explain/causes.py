"""The search for causes: slices that hold the trouble, and fields that changed with it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from monitors.statistics.rows import Bools
from stream.explain.comparison import Comparison
from stream.explain.conditions import Condition
from stream.explain.fields import Field
from stream.explain.slices import Split, standing_out
from stream.explain.steps import Step, steps

MOST_SLICES, MOST_STEPS = 5, 5
LEAST_HELD = 0.1  # of the extra troubled events, by each slice
LEAST_HELD_TOGETHER = 0.3
CLEAR_RISE = 3  # standard errors


@dataclass(frozen=True)
class Slice:
    conditions: list[Condition]  # all of which hold
    split: Split
    held: float  # its share of the extra troubled events
    alike: list[Condition]  # others that pick nearly the same events
    steps: list[Step]  # what else changed in its events

    @property
    def holds(self) -> Bools:
        return _all(self.conditions)


def causes(fields: Sequence[Field], comparison: Comparison) -> list[Slice | Step]:
    """The likeliest first. A slice has the rest of the traffic to compare with, and so goes before a step."""
    slices = list(_slices(fields, comparison))
    if sum(each.held for each in slices) < LEAST_HELD_TOGETHER:
        slices = []
    changed = {step.field.path: step for step in _steps(fields, comparison)}
    # Where a field changed everywhere, that its extremes do worst is a detail.
    first = [changed.pop(each.conditions[0].field.path, each) for each in slices]
    return [*first, *changed.values()]


def _slices(fields: Sequence[Field], whole: Comparison) -> Iterator[Slice]:
    """Each is the best among the events that the earlier ones leave."""
    rest = whole
    for _ in range(MOST_SLICES):
        if rest.rise < CLEAR_RISE:
            return
        if not (found := list(_standing_out(fields, rest, least=LEAST_HELD * whole.extra / rest.extra))):
            return
        best = _likeliest(found, rest)
        conditions = [best, *_narrower(best, fields, rest)]
        holds, known = _all(conditions), rest.within(best.field.known)
        split = Split.of(holds, known)
        changed = _steps_within([f for f in fields if all(f is not c.field for c in conditions)], holds, rest)
        told = {each.field.path for each in conditions} | {step.field.path for step in changed}
        alike = [c for c in found if c.field.path not in told and _overlap(c.holds, holds, rest) > 0.97]
        yield Slice(conditions, split, min(split.held[0] / whole.extra, 1), alike[:2], changed)
        rest = rest.within(~holds)


def _standing_out(fields: Sequence[Field], comparison: Comparison, *, least: float) -> Iterator[Condition]:
    """Failing all else, one session may be the cause, if it holds most of the trouble."""
    yield from standing_out(fields, comparison.evened(), least=least)
    if comparison.sessions is not None:
        for condition in standing_out(fields, replace(comparison, sessions=None), least=max(least, 0.6)):
            if np.ptp(comparison.sessions[condition.holds & comparison.during]) == 0:
                yield condition


def _likeliest(found: list[Condition], comparison: Comparison) -> Condition:
    """Values that go together, as a build and its SDK do, differ in few sessions. All the events decide."""
    best = found[0]
    rivals = [
        other
        for other in found[1:]
        if other.test == best.test == "equals" and _overlap(other.holds, best.holds, comparison) > 0.5
    ]
    return max([best, *rivals], key=lambda c: Split.of(c.holds, comparison.within(c.field.known)).fit[0])


def _narrower(first: Condition, fields: Sequence[Field], comparison: Comparison) -> list[Condition]:
    """A second condition, if the trouble within the first lies in a part of it."""
    inside = replace(comparison.evened().within(first.holds), usual_rate=comparison.rate_before)
    others = [field for field in fields if field is not first.field]
    second = next(standing_out(others, inside, least=0.8), None) if inside.rise > CLEAR_RISE else None
    return [second] if second and inside.within(~second.holds).rise < CLEAR_RISE else []


def _steps(fields: Sequence[Field], comparison: Comparison) -> list[Step]:
    """The best timed first. One item of a list stands for all that did the same."""
    found: dict[object, Step] = {}
    for step in sorted(steps(fields, comparison), key=lambda step: (round(step.misfit / 2), -step.share)):
        found.setdefault((step.test, *(part for part in step.field.path if not str(part).isdecimal())), step)
    return list(found.values())[:MOST_STEPS]


def _steps_within(fields: Sequence[Field], holds: Bools, comparison: Comparison) -> list[Step]:
    """A new slice is compared with all earlier events. That it has values of its own is then no news."""
    inside = comparison.within(holds)
    is_new = inside.totals[0] < 100
    found = _steps(fields, replace(inside, before=comparison.before) if is_new else inside)
    everywhere = {step.field.path for step in steps([step.field for step in found], comparison)}
    return [
        s for s in found if s.field.path not in everywhere and not (is_new and s.test in ("equals", "new"))
    ]


def _all(conditions: list[Condition]) -> Bools:
    holds: Bools = np.logical_and.reduce([condition.holds for condition in conditions])
    return holds


def _overlap(first: Bools, second: Bools, comparison: Comparison) -> float:
    return float(
        (first & second)[comparison.during].sum() / max((first | second)[comparison.during].sum(), 1)
    )

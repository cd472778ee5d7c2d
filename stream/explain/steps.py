"""Fields that changed in nearly all events when the trouble began.

No event is left to compare with, so the only evidence is the timing. The field must have been steady, have
moved at once, and have brought the trouble with it. One that creeps, or that often changes, is not named.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from monitors.statistics.rows import Bools, Floats, Ints
from stream.explain.comparison import STRETCHES, Comparison
from stream.explain.conditions import Test, equal_to, vague_conditions
from stream.explain.fields import Field
from stream.explain.ignoring import is_named_as_id

PARTS = 8  # of each side of a change, over which a field must be steady
LEAST_EVENTS = 5 * PARTS
NEARLY_ALL, LEAST_MOVED = 0.9, 0.3  # shares of the events
MISTIMED = 6  # the misfit from which a change did not come with the trouble
RARE = 4  # times that, for a new unit or a lost field, which is less often a coincidence than a new release


@dataclass(frozen=True)
class Step:
    field: Field
    test: Test | Literal["median", "size"]
    value: str
    before: float  # the share of events that met the test, or the median, or the median size
    during: float
    share: float  # of the events, those that changed
    misfit: float  # of its timing


class Sides(NamedTuple):
    """The sample's rows on each side of a change, in the order of time."""

    earlier: Ints
    later: Ints
    misfit: float  # of its timing


def steps(fields: Iterable[Field], comparison: Comparison) -> Iterator[Step]:
    for field in fields:
        known = comparison.within(field.known)
        if step := _of_value(field, known) or _of_level(field, known):
            yield step


def _of_value(field: Field, comparison: Comparison) -> Step | None:
    """It went missing or constant, or took new values."""
    if not (sure := _far_from_onset(comparison)):
        return None
    commonest = equal_to(field, int(field.counts(sure.during).argmax()))
    usual = field.texts.codes == field.counts(sure.before).argmax()
    for condition in [commonest] * bool(commonest.value) + vague_conditions(field, sure):
        is_rare = condition.test == "missing" or usual[sure.before].mean() < 0.3
        if not (sides := _change(condition.holds, comparison, is_rare=is_rare)):
            continue
        before, during = (float(condition.holds[rows].mean()) for rows in sides[:2])
        if (
            during >= NEARLY_ALL
            and _is_steady(usual[sides.earlier])
            and _is_steady(condition.holds[sides.earlier])
        ):
            return Step(field, condition.test, condition.value, before, during, during, sides.misfit)
    return None


def _of_level(field: Field, comparison: Comparison) -> Step | None:
    """Its numbers moved, or grew or shrank around zero."""
    if field.numbers is None or is_named_as_id(field):
        return None
    present = comparison.within(np.isfinite(field.numbers))
    if not (sides := _jump(field.numbers, present) or _jump(np.abs(field.numbers), present)):
        return None
    before, during = (field.numbers[rows] for rows in sides[:2])
    share, value = _share_moved(before, during), f"{np.median(during):.4g}"
    was, now = float(np.median(np.abs(before))), float(np.median(np.abs(during)))
    for factor in (10 ** round(np.log10(now / was)), now / was) if was and now else ():  # as by a new unit
        if _share_moved(before * factor, during) < min(share / 5, 0.1):
            return Step(field, "size", value, was, was * factor, 1, sides.misfit)
    if (misfit := RARE * sides.misfit) >= MISTIMED:  # unlike a new unit, a new level is no rare thing
        return None
    return Step(field, "median", value, float(np.median(before)), float(np.median(during)), share, misfit)


def _jump(numbers: Floats, comparison: Comparison) -> Sides | None:
    """Where the median moved far more at once than it does on either side."""
    if not (sure := _far_from_onset(comparison)):
        return None
    was, now = (np.quantile(numbers[rows], np.linspace(0, 1, 51)) for rows in (sure.before, sure.during))
    cut = np.median([was, now])
    if not (sides := _change((numbers > cut) == (np.median(now) > np.median(was)), comparison)):
        return None
    before, during = (
        [np.median(part) for part in np.array_split(numbers[rows], PARTS)] for rows in sides[:2]
    )
    jump = abs(np.median(during[:3]) - np.median(before[-3:]))
    return sides if jump > 3 * np.ptp(before) and jump > 0.7 * np.ptp(during) else None


def _far_from_onset(comparison: Comparison) -> Comparison | None:
    """An onset is an estimate, so events close to it may belong to either period."""
    late = comparison.stretch >= STRETCHES * 2 // 3
    sure = comparison.within(np.where(comparison.during, comparison.stretch >= STRETCHES // 3, ~late))
    return sure if sure.before.any() and sure.during.any() else None


def _change(changed: Bools, comparison: Comparison, *, is_rare: bool = True) -> Sides | None:
    """Where far more events began to be `changed`, if the trouble began there too."""
    rows, onset = np.flatnonzero(comparison.before | comparison.during), int(comparison.totals[0])
    at = int(np.argmin(np.cumsum(changed[rows] - changed[rows].mean()))) + 1
    earlier, later = rows[:at], rows[at:]
    if not max(onset // 2, LEAST_EVENTS) <= at <= min((onset + len(rows)) // 2, len(rows) - LEAST_EVENTS):
        return None
    if changed[later].mean() - changed[earlier].mean() < LEAST_MOVED:
        return None
    misfit = _misfit(comparison.troubled[rows], at, onset, comparison.dispersion) / (RARE if is_rare else 1)
    return Sides(earlier, later, misfit) if misfit < MISTIMED else None


def _misfit(troubled: Bools, at: int, onset: int, dispersion: float) -> float:
    """The log likelihood by which some other event fits better as the first of the trouble."""
    early, late = sorted((at, onset))
    end = late + (len(troubled) - late) // 3 + 1
    calm, bad = np.clip([troubled[:early].mean(), troubled[late:end].mean()], 0.01, 0.99)
    for_calm = np.where(troubled[:end], np.log(calm / bad), np.log((1 - calm) / (1 - bad))).cumsum()
    between = troubled[at : for_calm.argmax()]
    if between.sum() - calm * len(between) > 4 * np.sqrt(dispersion * calm * (1 - calm) * len(between)):
        return _misfit(troubled[: at + len(between)], at, at, dispersion)  # it had begun, and then grew
    return float(for_calm.max() - for_calm[at - 1]) / dispersion


def _is_steady(holds: Bools) -> bool:
    shares, share = [part.mean() for part in np.array_split(holds, PARTS)], holds.mean()
    return bool(np.var(shares) <= max(0.1 * share * (1 - share), 0.001))


def _share_moved(before: Floats, during: Floats) -> float:
    """The least share of the numbers that must have changed: the Kolmogorov-Smirnov distance."""
    points = np.concatenate((before, during))
    below = [np.sort(numbers).searchsorted(points, "right") / len(numbers) for numbers in (before, during)]
    return float(np.abs(below[0] - below[1]).max())

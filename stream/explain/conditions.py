"""The ways to pick events by one field, and how many events each way picks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import gammaln

from monitors.statistics.rows import Bools, Floats, Ints
from stream.explain.comparison import Comparison
from stream.explain.fields import Field
from stream.explain.ignoring import is_named_as_id

Test = Literal["equals", "among", "range", "new", "missing", "present"]
LEVELS = np.concatenate(([0.005, 0.01], np.arange(1, 50) / 50, [0.99, 0.995]))  # where a range may end
VAGUE = 100  # "missing" or "new" says less than a value does, so it is charged as one of so many tries


@dataclass(frozen=True)
class Condition:
    field: Field
    test: Test
    value: str
    holds: Bools  # for each event of the sample


class Family(NamedTuple):
    """Conditions of one form on one field."""

    counts: Floats  # for each of a comparison's groups, the events that each condition picks
    log_tries: Floats | float  # of how many each was picked from
    condition: Callable[[int], Condition]


def families(field: Field, comparison: Comparison) -> Iterator[Family]:
    yield from _values(field, comparison)
    if vague := vague_conditions(field, comparison):
        yield Family(
            np.transpose([comparison.counts(each.holds) for each in vague]), np.log(VAGUE), vague.__getitem__
        )
    if field.numbers is not None and not is_named_as_id(field):
        yield from _ranges(field, field.numbers, comparison)


def equal_to(field: Field, code: int) -> Condition:
    return Condition(field, "equals", field.texts.names[code], field.texts.codes == code)


def vague_conditions(field: Field, comparison: Comparison) -> list[Condition]:
    found, missing = list[Condition](), field.missing
    if missing.any():
        found += (
            Condition(field, "missing", "missing", missing),
            Condition(field, "present", "present", ~missing),
        )
    if _keeps_its_values(field, comparison):
        is_new = (field.counts(comparison.before) == 0)[field.texts.codes]
        found.append(Condition(field, "new", "new", is_new & ~missing))
    return found


def _keeps_its_values(field: Field, comparison: Comparison) -> bool:
    """Before the incident, the later half brought hardly any that the earlier had not."""
    early = comparison.stretch < comparison.stretch[comparison.before].max(initial=0) / 2
    first, second = (field.counts(comparison.before & half) for half in (early, ~early))
    return bool(20 * second[first == 0].sum() < second.sum())


def _values(field: Field, comparison: Comparison) -> Iterator[Family]:
    """Each value alone; and for text, the three, four or more that are worst."""
    counts = np.array([field.counts(rows & ~field.missing) for rows in comparison.groups], float)
    codes = np.flatnonzero(counts[2] > 1)
    codes = codes[np.argsort((counts[2] * comparison.rate - counts[3])[codes] / (counts[2, codes] + 5))]
    yield Family(counts[:, codes], np.log(max(len(codes), 1)), lambda index: equal_to(field, codes[index]))
    if field.numbers is None or is_named_as_id(field):
        sizes = np.arange(3, len(codes) // 2 + 1)
        ways = gammaln(len(codes) + 1) - gammaln(sizes + 1) - gammaln(len(codes) - sizes + 1)
        together = counts[:, codes].cumsum(axis=1)[:, sizes - 1]
        yield Family(together, ways + np.log(VAGUE), lambda index: _among(field, codes[: sizes[index]]))


def _among(field: Field, codes: Ints) -> Condition:
    value = ", ".join(field.texts.names[code] for code in codes.tolist())
    return Condition(field, "among", value, np.isin(field.texts.codes, codes))


def _ranges(field: Field, numbers: Floats, comparison: Comparison) -> Iterator[Family]:
    groups = [np.sort(numbers[rows & np.isfinite(numbers)]) for rows in comparison.groups]
    if not len(groups[2]) or groups[2][0] == groups[2][-1]:
        return
    edges = [-np.inf, *_cuts(groups[0], groups[2]), np.inf]
    below, last = np.array([group.searchsorted(edges) for group in groups], float), len(edges) - 1

    def family(pairs: list[tuple[int, int]]) -> Family:
        low, high = np.array(pairs, np.int64).reshape(-1, 2).T
        return Family(
            below[:, high] - below[:, low],
            np.log(VAGUE + len(pairs)),
            lambda index: _between(field, numbers, edges[low[index]], edges[high[index]]),
        )

    yield family([pair for cut in range(1, last) for pair in ((0, cut), (cut, last))])
    yield family(list(combinations(range(1, last), 2)))


def _cuts(before: Floats, during: Floats) -> list[float]:
    """Spread over the incident's numbers and at the ends of the earlier ones, each as round as it can be."""
    ends = before[[0, len(before) // 500, -1 - len(before) // 500, -1]] if len(before) else before
    points = np.unique(np.concatenate((np.quantile(during, LEVELS, method="lower"), ends)))
    places = np.unique([during.searchsorted(points), during.searchsorted(points, "right")])
    places = places[(places > 0) & (places < len(during))]
    places = places[np.diff(places, prepend=-2) > 1]
    return [_roundest(during[place - 1], during[place]) for place in places]


def _roundest(low: float, high: float) -> float:
    """The number with the fewest digits that is above `low` and not above `high`.

    >>> _roundest(497.2, 503.9), _roundest(71, 72), _roundest(-0.3, 0.2)
    (500.0, 72.0, 0.0)
    """
    middle = (low + high) / 2
    rounded = (float(f"{number:.{digits}g}") for digits in range(1, 17) for number in (middle, high))
    return 0.0 if low < 0 <= high else next((number for number in rounded if low < number <= high), high)


def _between(field: Field, numbers: Floats, low: float, high: float) -> Condition:
    if np.isfinite(low) and np.isfinite(high):
        value = f"{low:.15g} to {high:.15g}"
    else:
        value = f">= {low:.15g}" if np.isfinite(low) else f"< {high:.15g}"
    return Condition(field, "range", value, (numbers >= low) & (numbers < high))

"""Which of an object's numbers, or of a table's columns, could be one for each class."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import compress
from typing import NamedTuple

import numpy as np

from stream.basics.paths import Step
from stream.sources.guessing.names import Meaning, family_meaning, family_of, meaning_of, says_predicted
from stream.sources.guessing.numbers import Matrix, near_one, rounding_of

Columns = dict[str, Matrix]  # by key, with NaN where a row has no number
_MOST_SEARCHED = 200  # columns, among which any run may be the classes
_OUTPUTS = ("logits", "logprobs", "probability", "confidence", "score")


class ClassGroup(NamedTuple):
    keys: list[str]
    stem: str = ""  # what their names share
    sums_to_one: bool = False
    derived: tuple[str, ...] = ()  # other keys, whose numbers are worked out from these

    @property
    def meaning(self) -> Meaning:
        return family_meaning(self.stem)

    def step(self, all_keys: list[str]) -> Step:
        """The shortest way to name these keys and no others."""
        starting = [key for key in all_keys if self.stem and key.lower().startswith(self.stem.lower())]
        return f"{self.stem}*" if starting == self.keys else tuple(self.keys)


def class_groups(columns: Columns) -> Iterator[ClassGroup]:
    """A set that sums to 1; those that are named alike; and failing both, all that have no telling name."""
    families = list(_families(columns))
    barred = {key for family in families if family.meaning in ("input", "truth") for key in family.keys}
    barred |= {key for key in columns if meaning_of(key) in ("input", "truth") and not says_predicted(key)}
    members = {key for family in families for key in family.keys}
    free = {key: cells for key, cells in columns.items() if key not in barred}
    plain = {key: cells for key, cells in free.items() if key in members or not meaning_of(key)}
    named = [{key: columns[key] for key in family.keys} for family in families if family.meaning in _OUTPUTS]
    keys = next(filter(None, map(_summing_to_one, [*named, plain, free])), [])
    if keys:
        stem = next((family.stem for family in families if set(keys) <= set(family.keys)), "")
        derived = tuple(key for key in set(columns).difference(keys) if _is_derived(columns, key, keys))
        yield ClassGroup(keys, stem, True, derived)
        families = [family for family in families if not {*keys, *derived} & set(family.keys)]
    yield from families
    if not keys and not families and len(plain) > 1:
        # Among many classes, one may well be called "box" or "time".
        is_many = len(plain) > 20 and len(plain) > 0.9 * len(free)
        odd = {key for key in free if is_many and meaning_of(key) == "other" and (free[key] % 1 > 0).any()}
        yield ClassGroup([key for key in free if key in plain or key in odd])


def _families(columns: Columns) -> Iterator[ClassGroup]:
    families = defaultdict(list)
    for key in columns:
        if family := family_of(key):
            families[family[0]].append((key, family[1]))
    for stem, members in families.items():
        # `prob_max` and `predicted_prob` stand beside the classes, and are none.
        keys = [
            key for key, own in members if len(members) > 20 or own.isdecimal() or _names_a_class(key, own)
        ]
        if len(keys) > 1:
            yield ClassGroup(keys, stem)


def _names_a_class(key: str, own: str) -> bool:
    is_summary = own.lower() in ("max", "min", "mean", "sum", "top", "best", "diff")
    return not is_summary and not meaning_of(own) and meaning_of(key) in _OUTPUTS


def _summing_to_one(columns: Columns) -> list[str]:
    """The longest run of columns that does, or else any set. One-hot columns are labels or inputs."""
    keys = [key for key, cells in columns.items() if not ((cells < 0) | (cells > 1.001)).mean() > 0.05]
    if len(keys) < 2:
        return []
    matrix = np.column_stack([columns[key] for key in keys])
    if not len(matrix := matrix[~np.isnan(matrix).any(axis=1)]):
        return []
    running = np.column_stack([np.zeros(len(matrix)), matrix.cumsum(axis=1)])
    shortest = 2 if len(keys) <= _MOST_SEARCHED and len(matrix) >= 3 else len(keys)
    for size in range(len(keys), shortest - 1, -1):
        sums = running[:, size:] - running[:, :-size]
        for start in np.flatnonzero(near_one(sums, 0.05)).tolist():
            run = matrix[:, start : start + size]
            if (run % 1).any() and near_one(sums[:, start], rounding_of(run[:50], size)):
                return keys[start : start + size]
    if len(matrix) < 2 * len(keys):
        return []
    taken = np.linalg.lstsq(matrix, np.ones(len(matrix)))[0] > 0.5  # they may not stand side by side
    run = matrix[:, taken]
    fits = (
        taken.sum() > 1 and (run % 1).any() and near_one(run.sum(axis=1), rounding_of(run[:50], taken.sum()))
    )
    return list(compress(keys, taken)) if fits else []


def _is_derived(columns: Columns, key: str, classes: list[str]) -> bool:
    """Whether it is their largest, or a sum of some."""
    matrix = np.column_stack([columns[name] for name in [key, *classes]])
    matrix = matrix[np.isfinite(matrix).all(axis=1)]
    cells, shares = matrix[:, 0], matrix[:, 1:]
    if not (cells % 1).any():
        return False
    if np.allclose(cells, shares.max(axis=1), atol=0.011):
        return True
    if len(cells) < 2 * len(classes):
        return False
    weights = np.linalg.lstsq(shares, cells)[0].round()
    return bool(weights.any()) and np.allclose(shares @ weights, cells, atol=0.021)

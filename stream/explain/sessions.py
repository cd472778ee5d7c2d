"""Events that are no independent evidence, because they share a session or a message.

A session's id need not be in the message. Any field whose values come in bursts, such as a user, groups
events nearly as well. So does the combination of those that have few values, such as a locale and a build.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from monitors.statistics.rows import Bools, Ints
from stream.explain.comparison import LONG_STRETCH, Comparison, centred
from stream.explain.fields import Field

MANY = 20  # values
BURSTY = 2  # times the variance that a value's count in a long stretch would have by chance
LEAST_LIKENESS = 0.1


def with_sessions(comparison: Comparison, fields: Sequence[Field], messages: Ints) -> Comparison:
    """Grouped by message or by a bursty field: whichever makes the trouble most alike within groups."""
    groupings = [messages, *_groupings(fields, comparison)]
    likeness = [_likeness(groups, comparison) for groups in groupings]
    likeness[0] *= 0.9  # a session that does nearly as well holds its messages whole
    if max(likeness) < LEAST_LIKENESS:
        return comparison
    sessions = groupings[int(np.argmax(likeness))]
    return replace(
        comparison, sessions=sessions, counted=_few_of_each(sessions, math.ceil(2 / max(likeness)))
    )


def _groupings(fields: Sequence[Field], comparison: Comparison) -> Iterator[Ints]:
    combined = np.zeros(len(comparison.during), np.int64)
    for field in (field for field in fields if _is_bursty(field, comparison)):
        codes, count = field.texts.codes, len(field.texts.names)
        if count > MANY:
            yield np.where(field.missing, count + np.arange(len(codes)), codes)
        else:
            combined = np.unique(combined * count + codes, return_inverse=True)[1]
    if len(np.unique(combined[comparison.during])) > 2 * MANY:
        yield combined


def _is_bursty(field: Field, comparison: Comparison) -> bool:
    """By Pearson's chi-square of its values against time."""
    rows = (comparison.before if comparison.totals[0] else comparison.during) & ~field.missing
    values = np.unique(field.texts.codes[rows], return_inverse=True)[1]
    times = np.unique(comparison.stretch[rows] // LONG_STRETCH, return_inverse=True)[1]
    if not (values.any() and times.any()):
        return False
    seen = np.zeros((values.max() + 1, times.max() + 1))
    np.add.at(seen, (values, times), 1)
    expected = np.outer(seen.sum(axis=1), seen.sum(axis=0)) / len(values)
    return bool(((seen - expected) ** 2 / expected).sum() > BURSTY * (values.max() * times.max() + 5))


def _likeness(groups: Ints, comparison: Comparison) -> float:
    """The share of the trouble's variance that lies between groups: the intraclass correlation."""
    sizes = np.bincount(groups[comparison.during], minlength=groups.max() + 1)
    shared = comparison.during & (sizes[groups] > 1)
    troubled, freedom = comparison.troubled[shared], shared.sum() - np.count_nonzero(sizes > 1)
    if freedom < 0.3 * comparison.totals[2] or not troubled.var():
        return 0.0
    return float(1 - (centred(troubled, groups[shared]) ** 2).sum() / freedom / troubled.var())


def _few_of_each(groups: Ints, most: int) -> Bools:
    order = np.lexsort((np.random.default_rng(0).random(len(groups)), groups))
    chosen = np.zeros(len(groups), bool)
    chosen[order] = np.arange(len(groups)) - groups[order].searchsorted(groups[order]) < most
    return chosen

"""Fields that can be no cause: the model's own outputs, ids and times."""

import re
from collections.abc import Callable

import numpy as np

from monitors.events import Categorical, Events
from monitors.statistics.rows import Bools, Floats
from stream.basics.paths import Path, Step, in_payload, parse_path
from stream.basics.times import parse_times
from stream.config.monitor import MonitorConfig
from stream.explain.fields import PARTITION, Field
from stream.sources.guessing.names import plain_name

_ID = re.compile(r"(^|_)(id|uuid|guid|seq|offset)$|^\$(key|partition)$")
_TIME = re.compile(r"(^|_)(ts|time|timestamp|date|datetime|created|updated|at)(_[mun]?s)?$")
_CALENDAR = re.compile(r"(^|_)(date|day|hour|minute|month|week|weekday|year)$")
_OUTPUT = re.compile(r"conf|prob|score|logit|entropy|margin|pred|certain|label|class|decision|output|^p(_|$)")
_YEAR_2000_MS, _YEAR_2100_MS = 946_684_800_000, 4_102_444_800_000
_YEAR_MS = 365 * 86_400_000
MANY = 20  # distinct values


def read_by(monitor: MonitorConfig) -> Callable[[Path], bool]:
    """Whether a path lies in the monitor's outputs, time, id or actual."""
    fields = monitor.fields
    named = filter(None, [fields.time, fields.id, fields.predicted, fields.actual])
    own = [*monitor.reading.arrays, *map(parse_path, named)]
    return lambda path: any(_lies_in(path, each) for each in own)


def why_ignored(field: Field, events: Events, before: Bools) -> str | None:
    name = plain_name(field.path[-1]) if field.path else ""
    if _CALENDAR.search(name) or _holds_times(field, named=bool(_TIME.search(name))):
        return "time"
    is_named_as_output = any(_OUTPUT.search(plain_name(step)) for step in field.path)
    if _follows_scores(field, events, before, least=0.6 if is_named_as_output else 0.98):
        return "output"
    if events.predicted and _is_alike(field.texts, events.predicted, least=0.97 if is_named_as_output else 1):
        return "output"
    return None


def is_named_as_id(field: Field) -> bool:
    """One id may be at fault, such as a tenant's, but a range of them means nothing."""
    return bool(field.path and _ID.search(plain_name(field.path[-1])))


def _lies_in(path: Path, outer: Path) -> bool:
    if not outer:
        return bool(path) and in_payload(path) and path != (PARTITION,)
    return len(outer) <= len(path) and all(map(_matches, outer, path))


def _matches(pattern: Step, step: Step) -> bool:
    """The case of a column's name does not matter."""
    if isinstance(pattern, tuple):
        return any(_matches(each, step) for each in pattern)
    name, pattern = str(step).casefold(), pattern.casefold()
    return name.startswith(pattern[:-1]) if pattern.endswith("*") else name == pattern


def _holds_times(field: Field, *, named: bool) -> bool:
    """A number may be an epoch time by chance. Unless named so, it must take many close values."""
    names = [name for name in field.texts.names[:50] if name]
    times = parse_times(names)
    times = times[(times > _YEAR_2000_MS) & (times < _YEAR_2100_MS)]
    if len(times) <= 0.9 * len(names):
        return False
    return named or (len(names) > MANY and int(np.ptp(times)) < _YEAR_MS)


def _follows_scores(field: Field, events: Events, before: Bools, *, least: float) -> bool:
    """As a confidence does, which would "explain" any drift."""
    if field.numbers is None:
        return False
    for outputs in (column for column in (events.score, events.probability) if column is not None):
        rows = (before if before.any() else True) & np.isfinite(field.numbers) & np.isfinite(outputs)
        if len(np.unique(field.numbers[rows])) > MANY and np.ptp(outputs[rows]) > 0:
            correlation = np.corrcoef(_ranks(field.numbers[rows]), _ranks(outputs[rows].astype(float)))
            if abs(correlation[0, 1]) > least:
                return True
    return False


def _ranks(numbers: Floats) -> Floats:
    return np.sort(numbers).searchsorted(numbers).astype(float)


def _is_alike(texts: Categorical, predicted: Categorical, *, least: float) -> bool:
    """Whether it names the predicted class: each value goes with one class, and each class with one value."""
    scored = np.array([bool(name) for name in predicted.names])[predicted.codes]
    values, classes = texts.codes[scored].astype(np.int64), predicted.codes[scored].astype(np.int64)
    if len(np.unique(classes)) < 2:
        return False
    return min(_determined(values, classes), _determined(classes, values)) >= least


def _determined(given: np.ndarray, other: np.ndarray) -> float:
    """Goodman and Kruskal's lambda: the share of errors in guessing `other` that `given` removes."""
    width = other.max() + 1
    pairs, counts = np.unique(given * width + other, return_counts=True)
    best = np.zeros(given.max() + 1, np.int64)
    np.maximum.at(best, pairs // width, counts)
    blind = np.bincount(other).max()
    return float((best.sum() - blind) / max(len(other) - blind, 1))

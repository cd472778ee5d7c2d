"""Actuals that are looked up by id, whenever they came; and where an id and an actual are in a sample."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from monitors.events import Categorical, Events
from monitors.signals.accuracy.waiting import keys_of
from stream.basics.classes import canonical
from stream.basics.errors import BadUsage
from stream.basics.faults import brief
from stream.basics.paths import Path, parse_path, spell
from stream.pipeline.scoring.scorer import Scored
from stream.sources.guessing.context import plain_fields
from stream.sources.guessing.found import FoundField
from stream.sources.guessing.names import meaning_of, plain_name
from stream.sources.guessing.sample import Sample
from stream.sources.guessing.settings import Settings
from stream.sources.source import EventSource

WITHIN = "7d"  # for a join that was worked out
_MAX_DEPTH = 4


class ActualsTable:
    """All the actuals of a source, in memory. An id's first stands."""

    def __init__(self, source: EventSource) -> None:
        """`source` is read by an `actuals_reader`."""
        keys, classes = [np.zeros(0, np.uint64)], [Categorical.of([])]
        for events in (events for portion in source.read() for events in portion.block.events.values()):
            if events.id is not None and events.predicted is not None:
                readable = np.isfinite(events.score) & (events.id != b"")
                keys.append(keys_of(events.id[readable]))
                classes.append(events.predicted[readable])
        self._keys, first = np.unique(np.concatenate(keys), return_index=True)
        self._classes, self._found = Categorical.join(classes)[first], np.zeros(len(first), bool)

    def __len__(self) -> int:
        return len(self._keys)

    @property
    def found(self) -> int:
        """How many have met an event."""
        return int(self._found.sum())

    def filled(self, events: Events, default: str | None = None) -> Events:
        """The events with their `actual`."""
        names = list(dict.fromkeys([*self._classes.names, default or ""]))
        codes = np.full(len(events), names.index(default or ""), np.int32)
        if events.id is not None and len(self):
            keys = keys_of(events.id)
            rows = self._keys.searchsorted(keys).clip(max=len(self) - 1)
            known = self._keys[rows] == keys
            codes[known], self._found[rows[known]] = self._classes.codes[rows[known]], True
        return replace(events, actual=Categorical(codes, names))


def guessed_join(
    predictions: Sample, actuals: Sample, id_path: str | None, tried: list[Scored]
) -> tuple[str, Settings]:
    """The path of the predictions' id, and the `actuals` section but for its topic.

    `tried` are the predictions as their monitor reads them, which shows its classes.
    """
    time = plain_fields(actuals.documents, ("",), None)[0]["fields"].get("time")
    fields = [field for field in _plain_fields(actuals) if spell(field.path) != time]
    ours = [FoundField(predictions.documents, parse_path(id_path))] if id_path else _plain_fields(predictions)
    own_id, their_id = _only("id", _likeliest_ids(ours, fields), fields)
    classes = [field for field in fields if field is not their_id and field.repeats]
    for meaning in "truth", "class":
        classes = [field for field in classes if meaning_of(str(field.path[-1])) == meaning] or classes
    known = _classes(tried)
    classes = [field for field in classes if _mostly_among(field, known)] or classes
    (actual,) = _only("true class", [(field,) for field in classes], fields)
    paths = {"id": spell(their_id.path), "actual": spell(actual.path)} | ({"time": time} if time else {})
    return spell(own_id.path), {"format": actuals.format, "fields": paths, "within": WITHIN}


def _classes(tried: list[Scored]) -> set[str]:
    runs = [events.predicted for scored in tried for events in scored.block.events.values()]
    names = {canonical(name) for predicted in runs if predicted for name in predicted.names} - {""}
    return names | {"0", "1"} if names & {"0", "1"} else names  # a rare class may not have come yet


def _mostly_among(field: FoundField, classes: set[str]) -> bool:
    return (
        2 * sum(count for name, count in field.names.items() if canonical(name) in classes)
        > field.names.total()
    )


def _likeliest_ids(ours: list[FoundField], theirs: list[FoundField]) -> list[tuple[FoundField, ...]]:
    """Pairs whose values hardly repeat. Samples may not overlap, so the same name counts too."""

    def likeness(own: FoundField, other: FoundField) -> int:
        same_name = plain_name(own.path[-1]) == plain_name(other.path[-1])
        return 2 * bool(own.names.keys() & other.names.keys()) + same_name

    pairs = [(own, other) for own in filter(_is_unique, ours) for other in filter(_is_unique, theirs)]
    best = max((likeness(*pair) for pair in pairs), default=0)
    return [pair for pair in pairs if likeness(*pair) == best]


def _is_unique(field: FoundField) -> bool:
    is_fraction = any(isinstance(value, float) and not value.is_integer() for value in field.values)
    return 2 * len(field.names) > field.names.total() and not is_fraction


def _only(what: str, found: list[tuple[FoundField, ...]], fields: list[FoundField]) -> tuple[FoundField, ...]:
    if len(found) != 1:
        raise BadUsage(
            f"cannot tell which field of the actuals is the {what}; they have "
            f"{brief([spell(field.path) for field in fields])}. In a config, give the monitor fields.id and "
            f"`actuals: {{topic: TOPIC, fields: {{id: PATH, actual: PATH}}, within: {WITHIN}}}`"
        )
    return found[0]


def _plain_fields(sample: Sample) -> list[FoundField]:
    paths = dict.fromkeys(path for document in sample.documents[:20] for path in _paths(document, ()))
    return [FoundField(sample.documents, path) for path in paths]


def _paths(value: Any, path: Path) -> Iterator[Path]:
    if not isinstance(value, dict):
        yield from [path] * bool(path)
    elif len(path) < _MAX_DEPTH:
        for key, inner in value.items():
            yield from _paths(inner, (*path, str(key)))

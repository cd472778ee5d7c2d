"""The search for every field of the sampled messages that could be a model's output."""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from stream.basics.errors import Failure
from stream.basics.faults import Unreadable
from stream.decoding.following import follow
from stream.decoding.shapes import (
    NO_ALTERNATIVES,
    entry_keys,
    is_shaped,
    spelled_out,
    tensor_of,
)
from stream.sources.guessing.found import FoundField
from stream.sources.guessing.groups import class_groups
from stream.sources.guessing.names import family_of, meaning_of, says_predicted

_MAX_DEPTH = 8


def fields_in(documents: list[Any], *, tabular: bool) -> Iterator[FoundField]:
    """A row of a table is never read whole, since its keys are not known to be all classes."""
    values = _usual(documents)
    if tabular:
        return _in_objects(FoundField(documents), values)
    is_bare = bool(values) and not isinstance(values[0], dict)
    return _under(FoundField(documents, meaning="output" if is_bare else "", predicted=is_bare), values)


def _under(field: FoundField, values: list[Any]) -> Iterator[FoundField]:
    """`values` are those at the field's path, with the items of each `*` taken one by one."""
    if len(field.path) > _MAX_DEPTH or field.meaning in ("input", "other") or not (values := _usual(values)):
        return
    first, items = values[0], _items(values)
    if isinstance(first, list) and _has_objects(first) and not items:
        return
    if not _has_objects(first) or _is_completion(values) or _are_rows(field, values):
        yield field
    elif isinstance(first, dict):
        yield from _in_objects(field, values)
    elif all(isinstance(item, dict) and is_shaped(item) and "name" in item for item in items):
        for at, item in enumerate(first):
            if (tensor := field.child(str(item["name"] or at))).meaning not in ("input", "other"):
                yield tensor
    elif field.path[-1:] == ("choices",) and items[0].keys() & {"logprobs", "finish_reason"}:
        yield from _in_completions(field.child("0"), [value[0] for value in values])
    else:
        yield from _under(field.child("*"), items)


def _in_completions(field: FoundField, choices: list[Any]) -> list[FoundField]:
    """Nothing else in a language model's answer is a score, though its tokens' figures look like a row."""
    if not (found := [each for each in _under(field, choices) if each.has_tokens]):
        raise Failure(f"these are a language model's completions, and {NO_ALTERNATIVES}")
    return found[:1]


def _in_objects(field: FoundField, objects: list[dict[Any, Any]]) -> Iterator[FoundField]:
    counts = Counter(key for fields in objects for key in fields if isinstance(key, str) and key)
    counts["data"] += counts["data_base64"]
    keys = [key for key, count in counts.items() if 20 * count >= len(objects)]
    cells = {key: [fields.get(key) for fields in objects] for key in keys}
    numbers = {key: np.array(list(map(_number, column))) for key, column in cells.items()}
    columns = {key: column for key, column in numbers.items() if np.isfinite(column).any()}
    stems = {family[0] for family in map(family_of, columns) if family}
    # A numbered column is a class even if all its cells are bad.
    columns = {key: numbers[key] for key in keys if key in columns or _is_numbered(key, stems)}
    taken = set[str]()
    for group in class_groups(columns):
        taken.update(
            group.keys if group.stem or group.sums_to_one or len(group.keys) > 50 else (), group.derived
        )
        if group.meaning not in ("input", "other"):
            name, meaning = (group.stem, group.meaning) if group.meaning else (field.name, field.meaning)
            predicted = field.predicted or bool(group.derived) or all(map(says_predicted, group.keys))
            yield FoundField(field.documents, (*field.path, group.step(keys)), name, meaning, predicted)
    for key in keys:
        if key not in taken:
            values = _usual([follow(fields, (key,)) for fields in objects])
            is_plain = not any(isinstance(value, dict | list | np.ndarray) for value in values[:1])
            yield from _under(field.child(key, inherits=len(keys) == 1 or not is_plain), values)


def _is_numbered(key: str, stems: set[str]) -> bool:
    stem, own = family_of(key) or ("", "")
    return bool(stem) and stem in stems and own.isdecimal()


def _are_rows(field: FoundField, values: list[Any]) -> bool:
    """Whether these objects, or lists of them, are numbers in one of the forms that the shape step reads."""
    first = values[0]
    if isinstance(first, dict):
        return is_shaped(first) or _are_class_maps(field, values)
    if not (items := _items(values)):
        return False
    if isinstance(items[0], list):
        return _are_rows(field, items)
    if is_shaped(items[0]):
        return "name" not in items[0]
    if not (keys := entry_keys(items[0])):
        return _are_class_maps(field, items)
    # A list in which a label comes twice, or alone, holds the winners of several events.
    labels = [[str(follow(entry, keys[:1])) for entry in value] for value in values]
    return max(map(len, labels)) > 1 and all(len(set(row)) == len(row) for row in labels)


def _are_class_maps(field: FoundField, objects: list[dict[Any, Any]]) -> bool:
    first = objects[0]
    if len(first) < 2 or not all(_is_number(value) or value is None for value in first.values()):
        return False
    is_named = field.meaning in ("logits", "logprobs", "probability")
    keys_vary = len({key for fields in objects for key in fields}) > 1.5 * max(map(len, objects))
    if is_named or keys_vary:
        return True
    is_plain = all(meaning_of(str(key)) in ("", "class") for key in first)
    # The keys of a whole message are searched for the classes, if there are enough messages to tell by.
    return is_plain and (bool(field.path) or len(objects) < 3)


def _is_completion(values: list[Any]) -> bool:
    for value in values[:20]:
        with suppress(Unreadable, ValueError):
            if tensor_of(value).tokens:
                return True
    return False


def _usual(values: list[Any]) -> list[Any]:
    """Those of the commonest form, with JSON in strings opened."""
    opened = (spelled_out(v) if isinstance(v, str) and v.lstrip()[:1] in ("[", "{") else v for v in values)
    present = [
        value for value in opened if value is not None and (not isinstance(value, list | dict) or value)
    ]
    forms = [(isinstance(value, dict), _has_objects(value)) for value in present]
    usual = max(set(forms), key=lambda form: (forms.count(form), form), default=None)
    return [value for value, form in zip(present, forms, strict=True) if form == usual]


def _items(values: list[Any]) -> list[Any]:
    return _usual([item for value in values if isinstance(value, list) for item in value[:50]])


def _has_objects(value: Any) -> bool:
    while isinstance(value, list) and value:
        value = value[0]
    return isinstance(value, dict)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _number(value: Any) -> float:
    with suppress(OverflowError):
        return float(value) if _is_number(value) else math.nan
    return math.nan

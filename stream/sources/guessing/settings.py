"""The keys of a monitor that reads a chosen field."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from stream.basics.classes import canonical
from stream.basics.errors import BadUsage
from stream.basics.faults import brief
from stream.basics.paths import Path, spell
from stream.config.mistakes import explain
from stream.sources.guessing.beside import names_each_number
from stream.sources.guessing.found import FoundField
from stream.sources.guessing.names import says_true
from stream.sources.guessing.rule import Candidate, Values

Settings = dict[str, Any]
Model = TypeVar("Model", bound=BaseModel)


def valid(model: type[Model], settings: Settings) -> Model:
    """Settings that came from samples or options, checked as those of a config are."""
    try:
        return model.model_validate(settings)
    except ValidationError as error:
        raise BadUsage("; ".join(explain(error.errors(), settings, model))) from None


def written(path: Path) -> str | tuple[str, ...]:
    """As a config has it."""
    return path[0] if len(path) == 1 and isinstance(path[0], tuple) else spell(path)


def settings_of(chosen: Candidate, values: Values, fields: Sequence[FoundField]) -> dict[str, Settings]:
    """For independent labels a monitor each, by label; otherwise one, under ""."""
    field, path = chosen.field, written(chosen.field.path)
    if len(field.path) > 1 and isinstance(field.path[-1], tuple):
        raise BadUsage(
            f"the classes seem to be {brief(field.path[-1])} under {spell(field.path[:-1])}, where other "
            "fields stand beside them; log them in an object of their own, or name one with --field"
        )
    if values == "independent":
        shared = {"fields": {"logits": path}, "values": "probabilities"}
        return {label: shared | {"only_class": label} for label in _labels(field)}
    keys = _keys(chosen, values, fields)
    winner = field if values == "class" else chosen.winner
    named = {"predicted": written(winner.path)} if winner and values != "alignment" else {}
    if not field.has_tokens and (named or ("values" in keys and field.is_numeric)):
        named |= _actual(replace(chosen, winner=winner), fields)
    return {"": keys | {"fields": keys["fields"] | named}}


def _keys(chosen: Candidate, values: Values, fields: Sequence[FoundField]) -> Settings:
    field, path = chosen.field, written(chosen.field.path)
    if values == "class":
        return {"fields": {}}
    if values in ("value", "alignment"):
        return {
            "score": {"kind": "value" if values == "value" else "alignment_likelihood"},
            "fields": {values: path},
        }
    keys: Settings = {"fields": {"logits": path}, "values": values}
    if field.is_numeric:
        keys |= {"masked_at": field.numbers.floor, "binary": _binary(chosen)}
        keys |= {} if chosen.one_each or field.has_tokens else _class_names(field, fields)
    return {key: value for key, value in keys.items() if value is not None}


def _labels(field: FoundField) -> list[str]:
    if not field.is_numeric:
        raise BadUsage(f"{spell(field.path)} holds no numbers")
    named = [str(label) for tensor in field.tensors.values() for row in tensor.labels or () for label in row]
    return list(dict.fromkeys(named)) or list(map(str, range(field.numbers.rows.shape[1])))


def _binary(chosen: Candidate) -> bool | None:
    """Set wherever a list could be taken in two ways."""
    shapes = [tensor.shape for tensor in chosen.field.tensors.values()]
    if chosen.one_each:
        return any(shapes) or None
    return False if any(shape[-1:] == (1,) for shape in shapes) else None


def _class_names(field: FoundField, fields: Sequence[FoundField]) -> Settings:
    """From a list of classes beside the numbers. If they are sorted, position is not class."""
    for other in fields:
        if other.meaning == "class" and other is not field and names_each_number(field, other):
            if field.numbers.are_sorted:
                return {"fields": {"logits": written(field.path), "predicted": written(_first_of(other))}}
            width = field.numbers.rows.shape[1]
            if len(names := {tuple(texts[:width]) for texts in other.texts.values()}) == 1:
                return {"classes": list(names.pop())}
    return {}


def _first_of(field: FoundField) -> Path:
    """The path of the first class in each list, be that one of plain values or of objects."""
    value, depth = field.values[min(field.texts)], 0
    while isinstance(value, list):
        value, depth = value[0], depth + 1
    if depth > field.path.count("*"):
        return (*field.path, *["*"] * (depth - field.path.count("*") - 1), "0")
    last = max((at for at, step in enumerate(field.path) if step == "*"), default=len(field.path))
    return (*field.path[:last], "0", *field.path[last + 1 :])


def _actual(chosen: Candidate, fields: Sequence[FoundField]) -> Settings:
    """The one field that is called the true class, if it names the model's classes, one for each event."""
    field, winner = chosen.field, chosen.winner
    if winner:
        sizes = {at: len(texts) for at, texts in winner.texts.items()}
        known = set(winner.names)
    else:
        sizes = {at: rows.size if chosen.one_each else len(rows) for at, rows in field.arrays.items()}
        known = {"0", "1"} if chosen.one_each else set(_labels(field))
    found = []
    for other in fields:
        if other.meaning == "truth" and says_true(other.name) and other.texts:
            texts = [canonical(text) for texts in other.texts.values() for text in texts]
            fits = all(len(texts) == sizes.get(at, len(texts)) for at, texts in other.texts.items())
            if fits and 2 * sum(map(set(map(canonical, known)).__contains__, texts)) > len(texts):
                found.append(other)
    return {"actual": written(found[0].path)} if len(found) == 1 else {}

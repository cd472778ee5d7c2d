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
from stream.sources.guessing.found import FoundField
from stream.sources.guessing.names import says_true
from stream.sources.guessing.rule import Candidate, Values, lists_the_classes

Settings = dict[str, Any]
Model = TypeVar("Model", bound=BaseModel)


def valid(model: type[Model], settings: Settings) -> Model:
    """Settings that came from samples or options, checked as those of a config are."""
    try:
        return model.model_validate(settings)
    except ValidationError as error:
        raise BadUsage("; ".join(explain(error, settings, model))) from None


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
    winner = {"predicted": written(chosen.winner.path)} if chosen.winner else {}
    if values == "class":
        return {"": {"fields": {"predicted": path} | _actual(replace(chosen, winner=field), fields)}}
    if values == "value":
        return {
            "": {
                "score": {"kind": "value"},
                "fields": {"value": path} | winner | (winner and _actual(chosen, fields)),
            }
        }
    if values == "alignment":
        return {"": {"score": {"kind": "alignment_likelihood"}, "fields": {"alignment": path}}}
    settings: Settings = {
        "fields": {"logits": path} | winner,
        "values": values,
        "masked_at": field.numbers.floor,
    }
    settings |= {"binary": _binary(chosen)} | ({} if chosen.one_each else _class_names(field, fields))
    settings["fields"] |= {} if field.has_tokens else _actual(chosen, fields)
    return {"": {key: value for key, value in settings.items() if value is not None}}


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
        if other.meaning == "class" and lists_the_classes(other, field):
            if field.numbers.are_sorted:
                return {"fields": {"logits": written(field.path), "predicted": written((*other.path, "0"))}}
            width = field.numbers.rows.shape[1]
            if len(names := {tuple(texts[:width]) for texts in other.texts.values()}) == 1:
                return {"classes": list(names.pop())}
    return {}


def _actual(chosen: Candidate, fields: Sequence[FoundField]) -> Settings:
    """The one field that is called the true class, if it names the model's classes, one for each event."""
    field, winner = chosen.field, chosen.winner
    if winner:
        sizes = {at: len(texts) for at, texts in winner.texts.items()}
        known = {text for texts in winner.texts.values() for text in texts}
    else:
        arrays = dict(zip(field.tensors, field.numbers.arrays, strict=True))
        sizes = {at: rows.size if chosen.one_each else len(rows) for at, rows in arrays.items()}
        known = {"0", "1"} if chosen.one_each else set(_labels(field))
    found = []
    for other in fields:
        if other.meaning == "truth" and says_true(other.name) and other.texts:
            texts = [canonical(text) for texts in other.texts.values() for text in texts]
            fits = all(len(texts) == sizes.get(at, len(texts)) for at, texts in other.texts.items())
            if fits and 2 * sum(map(set(map(canonical, known)).__contains__, texts)) > len(texts):
                found.append(other)
    return {"actual": written(found[0].path)} if len(found) == 1 else {}

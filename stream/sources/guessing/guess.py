"""A monitor's settings, worked out from a sample. It goes ahead only when one reading is clearly the best."""

import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stream.basics.dates import DateOrder
from stream.basics.errors import BadUsage, Failure
from stream.basics.faults import brief
from stream.basics.paths import Path, parse_path
from stream.config.monitor import Format
from stream.decoding.following import follow
from stream.sources.guessing.context import plain_fields, responses
from stream.sources.guessing.found import FoundField, field_at
from stream.sources.guessing.rule import Candidate, Rank, Values, candidates, with_no_name
from stream.sources.guessing.sample import Sample
from stream.sources.guessing.search import fields_in
from stream.sources.guessing.settings import Settings, settings_of, written

_MEANS: dict[Values, str] = {
    "logits": "logits",
    "logprobs": "log-probabilities",
    "probabilities": "probabilities",
    "percent": "probabilities in per cent",
    "independent": "a probability of its own for each label",
    "alignment": "the alignment of a pair",
    "value": "any number, such as a confidence or an estimate",
    "class": "predicted classes",
}
_LISTED = 6
MOST_LABELS = 50


@dataclass(frozen=True)
class Hints:
    """What the user has settled."""

    format: Format | None = None
    field: str | None = None  # where the outputs are
    values: Values | None = None  # what they mean
    binary: bool | None = None
    only_class: str | None = None  # of independent labels
    date_order: DateOrder | None = None
    ignored: str | None = None  # a field that is no output, such as a label


NO_HINTS = Hints()


@dataclass(frozen=True)
class Guess:
    monitors: dict[str, Settings]  # less a name and a topic; for independent labels one each, else under ""
    notes: list[str]

    def only(self) -> Settings:
        first, *others = self.monitors
        if others:
            raise BadUsage(
                f"{_listing(list(map(brief, self.monitors)), 'and')} are independent probabilities, and no "
                f"one score fits them all. Choose one, as in --only-class {_quoted(first)}; "
                f"`driftwire init` writes a monitor for each of up to {MOST_LABELS}"
            )
        return self.monitors[first]


@np.errstate(all="ignore")  # the numbers are anyone's
def guess(sample: Sample, hints: Hints) -> Guess:
    hints = replace(hints, values="independent") if hints.only_class else hints
    where, documents = responses(sample)
    documents = [_without(document, hints.ignored) for document in documents]
    fields = _fields(documents, hints, tabular=sample.tabular)
    found = [
        with_no_name(each) if sample.unnamed else each for each in candidates(fields, binary=hints.binary)
    ]
    embeddings = [field for field in fields if field.meaning == "embedding" and field.is_numeric]
    if not hints.field and len(embeddings) == 2 and all(each.rank > Rank.NAMED for each in found):
        outputs, pair = embeddings[0], [written(field.path) for field in embeddings]
        monitors = {"": {"score": {"kind": "alignment_likelihood"}, "fields": {"embeddings": pair}}}
    else:
        chosen = _named(found, fields[0]) if hints.field else _best(found, documents, hints)
        values = _values(chosen, hints, "the array" if sample.unnamed else _name(chosen.field))
        outputs, monitors = chosen.field, _only(hints.only_class, settings_of(chosen, values, fields))
    context, notes = plain_fields(documents, outputs.path, hints.date_order)
    shared = {"format": sample.format, "where": where} | context
    for label, own in monitors.items():
        monitors[label] = shared | own | {"fields": own["fields"] | context["fields"]}
    return Guess(monitors, notes)


def _fields(documents: list[Any], hints: Hints, *, tabular: bool) -> list[FoundField]:
    """One that the user has named comes first. The others may still say what it means."""
    found = fields_in(documents, tabular=tabular or bool(hints.ignored))
    if not hints.field:
        return list(found)
    fields = [named := field_at(documents, _path(hints.field, documents))]
    with suppress(Failure):
        fields += [field for field in found if field.path != named.path]
    return fields


def _only(label: str | None, monitors: dict[str, Settings]) -> dict[str, Settings]:
    if label and label not in monitors:
        raise BadUsage(f"there is no class {label!r}, only {_listing(list(map(brief, monitors)), 'and')}")
    return {label: monitors[label]} if label else monitors


def _without(document: Any, field: str | None) -> Any:
    if field is None or not isinstance(document, dict):
        return document
    return {key: value for key, value in document.items() if str(key).casefold() != field.casefold()}


def _path(text: str, documents: list[Any]) -> Path:
    """A path, or the classes' columns with commas between them."""
    try:
        paths = [parse_path(text), *[parse_path(tuple(map(str.strip, text.split(","))))] * ("," in text)]
    except ValueError as error:
        raise BadUsage(f"--field {text!r}: {error}") from None
    for path in paths:
        parts = [(name,) for name in path[0]] if path and isinstance(path[0], tuple) else [path]
        if all(any(follow(document, part) is not None for document in documents) for part in parts):
            return path
    raise BadUsage(f"nothing is found at --field {text!r}, as in {brief(documents[0])}")


def _named(found: list[Candidate], field: FoundField) -> Candidate:
    if not found or found[0].field is not field:
        example = next(value for value in field.values if value is not None)
        raise BadUsage(f"{_name(field)} holds neither numbers nor classes: {field.fault or brief(example)}")
    return found[0]


def _best(found: list[Candidate], documents: list[Any], hints: Hints) -> Candidate:
    most = max((each.field.count for each in found), default=0)
    usual = [each for each in found if 3 * each.field.count >= most or each.field.has_tokens]
    rivals = [each for each in usual if each.rank <= Rank.CLASS] or usual  # --values must not favour an input
    usual = sorted([each for each in rivals if hints.values in each.could_be] or rivals, key=_standing)
    if not usual:
        raise Failure(f"found no outputs of a model in {brief(documents[0])}; name their field with --field")
    best = [each for each in usual if _standing(each) == _standing(usual[0])]
    if best[0].rank in (Rank.OTHER_SCORE, Rank.UNLIKELY) and not (hints.values and len(best) == 1):
        raise BadUsage(f"no field is clearly a model's output. {_choices(usual)}")
    if best[0].may_be_input:
        best += [each for each in usual[len(best) :] if each.field.predicted and each.rank <= Rank.CLASS]
    if len(best) > 1 and sum(each.field.count for each in best) > len(documents):  # some message holds two
        raise BadUsage(f"more than one field could be the model's output. {_choices(best)}")
    return max(best, key=lambda each: each.field.count)


def _standing(candidate: Candidate) -> tuple[Rank, bool]:
    """Within a rank, what is called a prediction beats what is not."""
    return candidate.rank, candidate.rank != Rank.UNLIKELY and not candidate.field.predicted


def _choices(found: list[Candidate]) -> str:
    found = sorted(found, key=lambda each: (not each.field.is_numeric, each.could_be[0] != "probabilities"))
    first = found[0]
    text = ",".join(path) if isinstance(path := written(first.field.path), tuple) else path
    values = f" --values {first.could_be[0]}" * (len(first.could_be) > 1)
    return (
        f"It could be {_listing([_name(each.field) for each in found], 'or')}. Say where it is with --field, "
        f"and what it means with --values, as in --field {_quoted(text)}{values}"
    )


def _values(chosen: Candidate, hints: Hints, name: str) -> Values:
    if chosen.one_each is None and hints.values not in ("value", "class", "alignment", "independent"):
        size = chosen.field.numbers.arrays[0].size
        raise BadUsage(
            f"the {size} numbers of {name} could be one row of classes (--no-binary), events of a binary "
            "classifier (--binary), or any other numbers (--values value); give the option that fits"
        )
    if not hints.values and len(chosen.could_be) > 1:
        meanings = [f"{_MEANS[values]} (--values {values})" for values in chosen.could_be]
        raise BadUsage(f"{name} could hold {_listing(meanings, 'or')}; give the option that fits")
    return hints.values or chosen.could_be[0]


def _name(field: FoundField) -> str:
    if isinstance(path := written(field.path), tuple):
        return f"the group {brief(path)}"
    return repr(path[:200]) if field.path else "the whole message"


def _quoted(argument: str) -> str:
    return shlex.quote(argument[:200]) if argument.isprintable() else brief(argument)


def _listing(items: Sequence[str], word: str) -> str:
    shown = [*items[:_LISTED], *[f"{len(items) - _LISTED:,} more"] * (len(items) > _LISTED)]
    return f"{', '.join(shown[:-1])} {word} {shown[-1]}" if shown[1:] else shown[0]

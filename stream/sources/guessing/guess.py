"""A monitor's reading settings, worked out from a sample. Where the sample leaves a choice open, it asks."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ValidationError

from stream.basics.errors import BadUsage, Failure
from stream.basics.faults import Unreadable, brief
from stream.basics.paths import HEADER, Path, is_plural, parse_path, spell
from stream.basics.texts import text_of
from stream.basics.times import DayOrMonthFirst, parse_time
from stream.config.mistakes import explain
from stream.config.monitor import Format, ValueKind
from stream.decoding.following import follow
from stream.decoding.shapes import Tensor, tensor_of, unpack
from stream.sources.guessing.candidates import Candidate, candidates, candidates_in_object, plain_name
from stream.sources.guessing.sample import Sample

Model = TypeVar("Model", bound=BaseModel)
_FIELD_NAMES = {
    "time": "event_time timestamp timestamp_ms ts ts_ms time time_ms datetime created_at created date",
    "id": "id request_id event_id prediction_id uuid",
    "version": "model_version",
    "model": "model model_name",
}


@dataclass(frozen=True)
class Hints:
    """What the user has settled."""

    format: Format | None = None
    field: str | None = None
    binary: bool | None = None
    ignored: str | None = None  # a field that is no output, such as a label


NO_HINTS = Hints()


def guess(sample: Sample, hints: Hints) -> dict[str, Any]:
    """The settings of a monitor, but for its name and topic."""
    where, documents = _responses(sample)
    documents = [_without(document, hints.ignored) for document in documents]
    # A row of a table, or one with a label beside its classes, is never read whole.
    look = candidates_in_object if sample.tabular or hints.ignored else candidates
    chosen = (
        [_named(documents, hints.field)]
        if hints.field
        else _choose(documents[:: len(documents) // 50 + 1], look)
    )
    if any(isinstance(step, tuple) for step in chosen[0].path):
        _refuse_strays(documents, chosen[0].path)
    settings: dict[str, Any] = {"format": sample.format, "where": where}
    texts = [path[0] if path and isinstance(path[0], tuple) else spell(path) for _, _, path in chosen]
    if chosen[0].role == "logits":
        tensors = _tensors(documents, chosen[0].path)
        settings |= {"fields": {"logits": texts[0]}, "values": _value_kind(tensors, chosen[0].path)}
        settings["binary"] = _binary(tensors, hints)
    else:
        fields = {"embeddings": texts} if len(texts) == 2 else {"alignment": texts[0]}
        settings |= {"score": {"kind": "alignment_likelihood"}, "fields": fields}
    found = _plain_fields(documents, chosen[0].path)
    if model := found.pop("model", None):
        models = {text_of(follow(document, parse_path(model))) for document in documents} - {""}
        settings["segment_by"] = [model] if len(models) > 1 else []
    settings["fields"] |= found
    return settings


def valid(model: type[Model], settings: dict[str, Any]) -> Model:
    """Settings that came from samples or options, checked as those of a config are."""
    try:
        return model.model_validate(settings)
    except ValidationError as error:
        raise BadUsage("; ".join(explain(error, settings, model))) from None


def _responses(sample: Sample) -> tuple[dict[str, str], list[Any]]:
    """The `where` that leaves out the requests among CloudEvents, and the documents that pass it."""
    types = []
    for document, headers in zip(sample.documents, sample.headers, strict=True):
        named = [
            (f"{HEADER}.{name}", text_of(value)) for name, value in headers if plain_name(name) == "ce_type"
        ]
        if isinstance(document, dict) and "specversion" in document:
            named.append(("type", text_of(document.get("type"))))
        types.append(named[0] if named else ("", ""))
    if responses := [kind for kind in types if kind[1].endswith(".response")]:
        usual = Counter(responses).most_common()[0][0]
        return dict([usual]), [d for d, kind in zip(sample.documents, types, strict=True) if kind == usual]
    if types and all(kind.endswith(".request") for _, kind in types):
        raise Failure("every message is a request; have the server log its responses too")
    return {}, sample.documents


def _without(document: Any, field: str | None) -> Any:
    if field is None or not isinstance(document, dict):
        return document
    return {key: value for key, value in document.items() if str(key).casefold() != field.casefold()}


def _named(documents: list[Any], field: str) -> Candidate:
    try:
        path = parse_path(field)
    except ValueError as error:
        raise BadUsage(f"{field!r}: {error}") from None
    values = [value for document in documents if (value := follow(document, path)) is not None]
    if not values:
        raise BadUsage(f"no message has {field!r}")
    found = [candidate for candidate in candidates(values[0], path) if candidate.path == path]
    return Candidate(0, "alignment" if found and found[0].role == "alignment" else "logits", path)


def _choose(documents: list[Any], look: Callable[[Any], Iterator[Candidate]]) -> list[Candidate]:
    """One place, or those of two embeddings."""
    looks = (look(document) if isinstance(document, dict) else candidates(document) for document in documents)
    seen = Counter(candidate for found in looks for candidate in set(found))
    most = max(seen.values(), default=0)
    usual = sorted(
        (candidate for candidate in seen if 3 * seen[candidate] >= most), key=lambda c: (c.rank, str(c))
    )
    if sum(candidate.role == "embedding" for candidate in usual) != 2:
        usual = [candidate for candidate in usual if candidate.role != "embedding"]
    if not usual:
        raise Failure(
            f"found no logits, probabilities or alignment scores in {brief(next(iter(documents), ''))}; "
            "name their field in a config, or with `driftwire init --field`"
        )
    best = [candidate for candidate in usual if candidate.rank == usual[0].rank]
    if len(best) > 1 and [candidate.role for candidate in best] != ["embedding"] * 2:
        if sum(seen[candidate] for candidate in best) <= len(documents):  # no message holds two
            return [max(best, key=seen.__getitem__)]
        names = " or ".join(brief(spell(candidate.path)) for candidate in best[:6])
        raise BadUsage(
            f"the outputs could be {names}; name one in a config, or with `driftwire init --field`"
        )
    return best


def _refuse_strays(documents: list[Any], path: Path) -> None:
    """A column of whole numbers among columns of fractions is more likely a label or an id than a class."""
    rows = [row for document in documents if isinstance(row := follow(document, path), dict)]
    whole = [name for name in path[-1] if all(isinstance(row[name], int) for row in rows)]
    if len(path) > 1 or (len(rows) > 3 and 0 < len(whole) < len(path[-1])):
        raise BadUsage(
            f"cannot tell whether column {brief(next(iter(whole), path[-1][0]))} is a class; "
            "list the classes' columns under fields.logits in a config"
        )


def _tensors(documents: list[Any], path: Path) -> list[Tensor]:
    tensors = []
    for document in documents:
        with suppress(Unreadable, ValueError):
            tensors.append(tensor_of(follow(document, path)))
    return [tensor for tensor in tensors if len(tensor.data)]


def _value_kind(tensors: list[Tensor], path: Path) -> ValueKind:
    name = plain_name(path[-1]) if path and not isinstance(path[-1], tuple) else ""
    if re.search("log_?prob|log_?softmax", name) or any(tensor.tokens for tensor in tensors):
        return "logprobs"
    if "logit" in name or not tensors:
        return "logits"
    top_few = any(tensor.labels for tensor in tensors) and not (path and is_plural(path[-1]))
    arrays = [unpack(t.data, t.dtype).reshape(-1, t.shape[-1] if t.shape else 1) for t in tensors]
    return "probabilities" if look_like_probabilities(arrays, named=top_few or "prob" in name) else "logits"


def look_like_probabilities(arrays: list[NDArray[np.floating]], *, named: bool = False) -> bool:
    """Whether nearly all the matrices lie from 0 to 1, and rows sum to 1 or something else speaks for it."""
    inside = [rows for rows in arrays if ((rows >= 0) & (rows <= 1.001)).all()]
    if not inside or len(inside) < 0.9 * len(arrays):
        return False
    errors = [min(np.abs(rows.sum(axis=1) - 1).max(), abs(rows.sum() - 1)) for rows in inside]
    single = len(inside) >= 20 and all(rows.shape[1] == 1 for rows in inside)
    return named or single or bool(np.median(errors) < 0.003)


def _binary(tensors: list[Tensor], hints: Hints) -> bool | None:
    columns = [
        t.shape for t in tensors if len(t.shape) == 2 and t.shape[0] > 1 == t.shape[1] and not t.labels
    ]
    if columns and hints.binary is None:
        raise BadUsage(
            f"the shape {list(columns[0])} could be one row, or events of a binary classifier; "
            "say which with `binary` in a config, or `driftwire init --binary` or `--no-binary`"
        )
    return hints.binary


def _plain_fields(documents: list[Any], outputs: Path) -> dict[str, str]:
    """By role, a field with one of its usual names: beside the outputs, or else further out."""
    found: dict[str, str] = {}
    parents = [
        outputs[:depth] for depth in reversed(range(len(outputs))) if not any(map(is_plural, outputs[:depth]))
    ]
    for parent in parents:
        objects = [
            fields for document in documents[:20] if isinstance(fields := follow(document, parent), dict)
        ]
        values = {key: value for fields in objects[::-1] for key, value in fields.items() if _is_plain(value)}
        keys = {plain_name(key): key for key in values if isinstance(key, str)}
        for role, names in _FIELD_NAMES.items():
            for key in (keys[name] for name in names.split() if name in keys):
                if role != "time" or _is_time(values[key]):
                    found.setdefault(role, spell((*parent, key)))
    return found


def _is_plain(value: Any) -> bool:
    return not isinstance(value, dict | list | np.ndarray | None) and value != ""


def _is_time(value: Any) -> bool:
    try:
        return parse_time(value) > 10**11  # a small number is more likely a duration or a step
    except ValueError as error:  # still meant as one, so let reading it say what is wrong
        return isinstance(error, DayOrMonthFirst) or bool(re.search(r"\b20\d\d\b", text_of(value)))

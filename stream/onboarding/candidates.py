"""The places in a message that could hold a model's outputs, and how strongly their names say so."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np

from stream.decoding.paths import Path, embedded_json, follow
from stream.decoding.shapes import entry_keys

Role = Literal["logits", "alignment", "embedding"]
_MAX_DEPTH = 8
_ARRAY_NAMES = ("logit", "prob|softmax|confidence", "score|predict|output|result|ndarray|tensor|similarit")
_ALIGNMENT = re.compile(r"align|similarit|cosine|clip_?score|^sim$|^s$")
_NO_OUTPUT = re.compile(
    r"(^|_)(inputs?|instances|features?|ids?|shape|bytes|tokens?|box(es)?|bbox|labels?|schema|usage|parameters"
    r"|index|idx|ts|time|timestamp|date|created|version|latency|duration|ms|target|offset|partition|row|count)($|_)"
    r"|^(y|y_true|y_pred|pred|predicted|prediction|class|is_.*|unnamed.*|_.*)$"
)


class Candidate(NamedTuple):
    rank: int  # the lower, the likelier
    role: Role
    path: Path


def plain_name(step: object) -> str:
    """
    >>> plain_name("modelVersion"), plain_name("Model Version")
    ('model_version', 'model_version')
    """
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[-. ]+", "_", str(step).strip()).lower()


def candidates(value: Any, path: Path = ()) -> Iterator[Candidate]:
    name = next((plain_name(step) for step in reversed(path) if step not in ("*", "0")), "")
    named = next((rank for rank, words in enumerate(_ARRAY_NAMES) if re.search(words, name)), None)
    if len(path) > _MAX_DEPTH or (named is None and _NO_OUTPUT.search(name)):
        return
    if isinstance(value, str) and value[:1] in ("[", "{"):
        value = (
            embedded_json(value)
            if embedded_json(value) is not None
            else value[1:-1].replace(",", " ").split()
        )
    if isinstance(value, np.ndarray):
        value = value.ravel()[:2].tolist()
    if _is_number(value):
        yield from _scalar(name, path)
    elif _holds_scores(value):
        whole = isinstance(value, dict) and "INT" in str(value.get("datatype"))
        role: Role = "embedding" if re.search("emb|vector", name) else "logits"
        role = (
            "alignment" if _ALIGNMENT.search(name) and isinstance(value, list) and len(value) == 1 else role
        )
        yield Candidate(
            9 if whole else 4 if role == "embedding" else 6 if named is None else 2 * named, role, path
        )
    elif isinstance(value, dict):
        yield from _in_object(value, path)
    elif isinstance(value, list) and value and isinstance(value[0], dict):
        if all(isinstance(item, dict) and "shape" in item and "name" in item for item in value):
            for item in value:
                yield from candidates(item, (*path, str(item["name"])))
        else:
            yield from candidates(value[0], (*path, "0" if name == "choices" else "*"))


def _scalar(name: str, path: Path) -> Iterator[Candidate]:
    if _ALIGNMENT.search(name):
        yield Candidate(3, "alignment", path)
    elif re.fullmatch(r"logits?|prob(a|s|ability|abilities)?", name):
        yield Candidate(5, "logits", path)
    elif re.search(r"(^|_)scores?$", name):
        yield Candidate(7, "alignment", path)


def _in_object(fields: dict[Any, Any], path: Path) -> Iterator[Candidate]:
    keys = [key for key in fields if isinstance(key, str) and key]
    numbers = [key for key in keys if _is_number(fields[key])]
    families = defaultdict(list)
    for key in numbers:
        if match := re.fullmatch(r"((?:logit|prob|score)[a-z]*[_ .-]|p_)(?=.).*|(.*?)\d+\]?", key, re.I):
            families[match[1] or match[2]].append(key)
    for stem, members in families.items():
        if len(members) > 1 and not _NO_OUTPUT.search(plain_name(stem)):
            exact = stem and sum(key.lower().startswith(stem.lower()) for key in keys) == len(members)
            rank = next(
                (2 * rank for rank, words in enumerate(_ARRAY_NAMES) if re.search(words, stem.lower())), 5
            )
            yield Candidate(rank, "logits", (*path, f"{stem}*" if exact else tuple(members)))
    classes = [key for key in numbers if not _NO_OUTPUT.search(plain_name(key))]
    if len(classes) > 1 and not path:
        yield Candidate(8, "logits", (tuple(classes),))
    for key in [*keys, *(["data"] if "data_base64" in fields else [])]:
        yield from candidates(follow(fields, (key,)), (*path, key))


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _holds_scores(value: Any) -> bool:
    """Whether the shape step is meant for this value."""
    while isinstance(value, list) and value and isinstance(value[0], list | np.ndarray):
        value = list(value[0][:2])
    first = value[0] if isinstance(value, list) and value else value
    if isinstance(first, dict):
        if "shape" in first:
            return first is value or "name" not in first
        return (
            "top_logprobs" in first
            or (first is not value and bool(entry_keys(first)))
            or _is_label_map(first)
        )
    return first is not value and (
        _is_number(first) or bool(re.fullmatch(r"[-+]?(\.?\d.*|inf.*)", str(first), re.I))
    )


def _is_label_map(fields: dict[Any, Any]) -> bool:
    if len(fields) < 2 or not all(map(_is_number, fields.values())):
        return False
    if all(0 <= value <= 1 for value in fields.values()) and len(fields) > 20:
        return True  # among so many labels, one may well be "box" or "row"
    return not any(_NO_OUTPUT.search(name) or _ALIGNMENT.search(name) for name in map(plain_name, fields))

"""The places in a message that could hold a model's outputs, and how strongly their names say so."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np

from stream.basics.paths import Path
from stream.decoding.following import follow
from stream.decoding.shapes import entry_keys, is_shaped, spelled_out

Role = Literal["logits", "alignment", "embedding"]
_MAX_DEPTH = 8
_MANY_CLASSES = 20  # among more, one may well be named "box" or "time"
_RANKS = {"logit": 0, "prob|softmax|confidence": 2, "score|predict|output|result|ndarray|tensor|similarit": 4}
_UNNAMED = 6
_MEMBER = re.compile(r"((?:logit|prob|score)[a-z]*[_ .-]|p_).+|(.*?)\d+\]?", re.IGNORECASE)
_NUMBER_TEXT = re.compile(r"[-+]?(\d*\.?\d+(e[-+]?\d+)?\.?|inf|infinity)", re.IGNORECASE)
_ALIGNMENT = re.compile(r"align|similarit|cosine|clip_?score|^sim$|^s$")
_NO_OUTPUT = re.compile(
    r"(^|_)(inputs?|instances|features?|ids?|shape|bytes|tokens?|box(es)?|bbox|schema|usage|parameters"
    r"|index|idx|ts|time|timestamp|date|created|version|latency|duration|ms|target|offset|partition|row|count)($|_)"
    r"|labels?$|^(y|y_true|y_pred|pred|predicted|prediction|class|is_.*|unnamed.*|_.*)$"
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
    rank = _rank(name, otherwise=_UNNAMED)
    if len(path) > _MAX_DEPTH or (rank == _UNNAMED and _NO_OUTPUT.search(name)):
        return
    if isinstance(value, str) and value[:1] in ("[", "{"):
        value = spelled_out(value)
    if isinstance(value, np.ndarray):
        value = value.ravel()[:2].tolist()
    if _is_number(value):
        yield from _scalar(name, path)
    elif _holds_scores(value):
        yield _array(value, name, rank, path)
    elif isinstance(value, dict):
        yield from candidates_in_object(value, path)
    elif isinstance(value, list) and value and isinstance(value[0], dict):
        if all(isinstance(item, dict) and is_shaped(item) and "name" in item for item in value):
            for index, item in enumerate(value):
                yield from candidates(item, (*path, str(item["name"] or index)))
        else:
            yield from candidates(value[0], (*path, "0" if name == "choices" else "*"))


def _array(value: Any, name: str, rank: int, path: Path) -> Candidate:
    if re.search("emb|vector", name):
        return Candidate(4, "embedding", path)
    if _ALIGNMENT.search(name) and not name.endswith("ies"):  # similarities are to the classes' prompts
        return Candidate(3, "alignment", path)
    is_class_number = isinstance(value, dict) and "INT" in str(value.get("datatype"))
    return Candidate(9 if is_class_number else rank, "logits", path)


def _scalar(name: str, path: Path) -> Iterator[Candidate]:
    if _ALIGNMENT.search(name):
        yield Candidate(3, "alignment", path)
    elif re.fullmatch(r"logits?|prob(a|s|ability|abilities)?", name):
        yield Candidate(5, "logits", path)
    elif re.search(r"(^|_)scores?$", name):
        yield Candidate(7, "alignment", path)


def candidates_in_object(fields: dict[Any, Any], path: Path = ()) -> Iterator[Candidate]:
    """Those in its fields, and groups of its fields that could be one for each class."""
    keys = [key for key in fields if isinstance(key, str) and key]
    numbers = [key for key in keys if _is_number(fields[key])]
    families = _families(keys, set(numbers))
    for stem, members in families.items():
        exact = stem and sum(key.lower().startswith(stem.lower()) for key in keys) == len(members)
        step = f"{stem}*" if exact else tuple(members)
        yield Candidate(_rank(stem.lower(), otherwise=5), "logits", (*path, step))
    many = len(numbers) > _MANY_CLASSES
    if not path and not families:
        classes = [
            key for key in numbers if not _NO_OUTPUT.search(plain_name(key)) or (many and fields[key] % 1)
        ]
        if len(classes) > 1:
            yield Candidate(8, "logits", (tuple(classes),))
    for key in {*keys, *(["data"] if "data_base64" in fields else [])}.difference(*families.values()):
        yield from candidates(follow(fields, (key,)), (*path, key))


def _families(keys: list[str], numbers: set[str]) -> dict[str, list[str]]:
    """Keys by their shared start, such as logit_0 and logit_1, or p_cat and p_dog."""
    families = defaultdict(list)
    for key in keys:
        # A numbered column is a class even where its cell is bad.
        if (match := _MEMBER.fullmatch(key)) and (key in numbers or re.search(r"\D\d+$", key)):
            families[match[1] or match[2]].append(key)
    several = {
        stem: members for stem, members in families.items() if members[1:] and numbers.intersection(members)
    }
    return {stem: members for stem, members in several.items() if not _NO_OUTPUT.search(plain_name(stem))}


def _rank(name: str, *, otherwise: int) -> int:
    return next((rank for words, rank in _RANKS.items() if re.search(words, name)), otherwise)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _holds_scores(value: Any) -> bool:
    """Whether the shape step is meant for this value."""
    while isinstance(value, list) and value and isinstance(value[0], list | np.ndarray):
        value = list(value[0][:2])
    first = value[0] if isinstance(value, list) and value else value
    listed = first is not value
    if not isinstance(first, dict):
        return listed and (_is_number(first) or bool(_NUMBER_TEXT.fullmatch(str(first))))
    if is_shaped(first):
        return not listed or "name" not in first
    return "top_logprobs" in first or (listed and bool(entry_keys(first))) or _is_label_map(first)


def _is_label_map(fields: dict[Any, Any]) -> bool:
    if len(fields) < 2 or not all(map(_is_number, fields.values())):
        return False
    if len(fields) > _MANY_CLASSES and all(0 <= value <= 1 for value in fields.values()):
        return True
    return not any(_NO_OUTPUT.search(name) or _ALIGNMENT.search(name) for name in map(plain_name, fields))

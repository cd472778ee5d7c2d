"""Following a field path through a decoded message."""

import base64
import csv
import json
import re
from operator import itemgetter
from typing import Any

import numpy as np

from stream.basics.faults import Unreadable, each
from stream.basics.paths import Path, Step
from stream.decoding.json_text import read_json

_TYPED = re.compile(
    r"\b(?:array|tensor)\((\[[^()]*\])[^()\[\]]*+\)|\b(?:np\.\w+|tensor)\(([^(),]*+)[^()]*+\)"
)
_QUOTED = re.compile(r"'([^'\\]*+)'" + r'|"[^"]*+"')


def follow(value: Any, path: Path) -> Any:
    """What lies at the end of a path; None if nothing does.

    >>> follow({"outputs": [{"name": "a", "data": 1}, {"name": "b", "data": 2}]}, ("outputs", "b", "data"))
    2
    >>> follow({"rows": [{"p_a": 1, "p_b": 2, "id": 7}]}, ("rows", "*", "p_*"))
    [{'a': 1, 'b': 2}]
    """
    for depth, step in enumerate(path):
        if type(value) is not dict:
            value = embedded(value) if isinstance(value, str) else value
            value = value.tolist() if isinstance(value, np.ndarray) else value
        if isinstance(value, dict):
            is_plain = step in value and not is_captured(value, step)
            value = value[step] if is_plain else _derived(value, step)
        elif not isinstance(value, list) or isinstance(step, tuple):
            return None
        elif step == "*":
            items = [follow(item, path[depth + 1 :]) for item in value]
            return items if any(item is not None for item in items) else None
        else:
            value = _item(value, step)
    return value


def follow_each(values: list[Any], path: Path) -> list[Any]:
    """`follow` for each. All take together the steps that the first one shows to be keys or items.

    >>> follow_each([{"a": [1]}, {"a": "[2]"}, None], ("a", "0"))
    [1, 2, None]
    """
    found, others = values, set[int]()
    for depth, step in enumerate(path):
        first = next((value for value in found if value is not None), None)
        if type(first) is dict and step in first and step != "data":  # which may be encoded
            found, failed = each(itemgetter(step), found, (LookupError, TypeError, ValueError), None)
        elif type(first) is list and isinstance(step, str) and step != "*":
            found = [_item(items, step) if type(items) is list else follow(items, (step,)) for items in found]
            continue
        else:
            found = [follow(value, path[depth:]) for value in found]
            break
        others.update(failed)
    for at in others:
        found[at] = follow(values[at], path)
    return found


def embedded_json(text: str | bytes) -> Any:
    """The value that a string spells in JSON, or None."""
    try:
        return read_json(text.encode(errors="replace") if isinstance(text, str) else text)
    except Unreadable:
        return None


def embedded(text: str) -> Any:
    """The value that a string spells in JSON, or as Python prints lists and dicts; or None.

    >>> embedded("[{'label': 'cat', 'score': np.float32(0.9)}]")
    [{'label': 'cat', 'score': 0.9}]
    """
    if (value := embedded_json(text)) is not None or not ("'" in text or "(" in text):
        return value
    return embedded_json(
        _QUOTED.sub(lambda m: m[0] if m[1] is None else json.dumps(m[1]), without_types(text))
    )


def without_types(text: str) -> str:
    """
    >>> without_types("tensor([0.5, 1.5], device='cuda:0')"), without_types("np.float64(0.5)")
    ('[0.5, 1.5]', '0.5')
    """
    return _TYPED.sub(lambda match: match[1] or match[2] or "", text).strip() if "(" in text else text.strip()


def is_captured(fields: dict[Any, Any], step: Step) -> bool:
    """Whether the step leads to a body that SageMaker's data capture has written as text."""
    return (
        step == "data"
        and isinstance(fields.get("data"), str)
        and str(fields.get("encoding")) in ("CSV", "BASE64")
    )


def _captured(fields: dict[Any, Any]) -> Any:
    try:
        body = base64.b64decode(fields["data"]) if fields["encoding"] == "BASE64" else fields["data"].encode()
        if fields["encoding"] == "CSV" or "csv" in str(fields.get("observedContentType")):
            return [list(map(_typed, row)) for row in csv.reader(body.decode().splitlines()) if row]
    except (ValueError, csv.Error):
        return fields["data"]
    return fields["data"] if (value := embedded_json(body)) is None else value


def _typed(cell: str) -> Any:
    return cell.strip() if (value := embedded(cell)) is None else value


def _item(items: list[Any], step: str) -> Any:
    if step.isdecimal():
        return items[int(step)] if int(step) < len(items) else None
    for item in items:
        if isinstance(item, dict) and isinstance(name := item.get("name"), str) and name == step:
            return item
    return None


def _derived(fields: dict[Any, Any], step: Step) -> Any:
    """The value of a step that is no key of the object, or whose value is encoded."""
    if is_captured(fields, step):
        return _captured(fields)
    if isinstance(step, tuple):
        return {name: fields.get(name) for name in step} if any(name in fields for name in step) else None
    if step.endswith("*"):
        stem = step[:-1]
        return {str(k)[len(stem) :]: v for k, v in fields.items() if str(k).startswith(stem)} or None
    if step == "data" and "data_base64" in fields:  # the other spelling of a CloudEvent's body
        try:
            return embedded_json(base64.b64decode(fields["data_base64"]))
        except (TypeError, ValueError):
            return None
    return None

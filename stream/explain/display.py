"""An explanation at a terminal, and as JSON."""

from typing import Any

import msgspec
import numpy as np
from rich.console import Console
from rich.text import Text

from stream.basics.texts import text_of
from stream.explain.explanation import Explanation, SampledEvent
from stream.explain.wording import basis, sentences
from stream.views.text import printable
from stream.views.words import number, place

MAX_SHOWN = 2000  # characters of a message


def as_json(explanation: Explanation) -> bytes:
    examples = [msgspec.structs.replace(each, message=_plain(each.message)) for each in explanation.examples]
    return msgspec.json.encode(msgspec.structs.replace(explanation, examples=examples), enc_hook=str)


def show(explanation: Explanation, unit: str | None) -> None:
    """`unit` is what the offsets of a file count."""
    lines = [(explanation.summary, "bold"), (basis(explanation), "dim")][: 1 + bool(explanation.troubled)]
    lines += [("", ""), *((sentence, "") for sentence in sentences(explanation))]
    if explanation.examples:
        lines += [("", ""), ("Examples:", "dim")]
    for example in explanation.examples:
        lines.append((f"  {_located(example, unit)}", ""))
        if example.message is not msgspec.UNSET:
            text = text_of(_plain(example.message))
            lines.append((f"    {text[:MAX_SHOWN]}{'...' * (len(text) > MAX_SHOWN)}", "dim"))
    Console(soft_wrap=True).print(*(Text(printable(text), style) for text, style in lines), sep="\n")


def _located(example: SampledEvent, unit: str | None) -> str:
    parts = [
        place(unit, example.partition, example.offset),
        None if example.row is None else f"row {example.row} of its batch",
        example.id and f"id {example.id}",
        None if example.score is None else f"score {number(example.score)}",
        example.fault,
    ]
    return ", ".join(filter(None, parts))


def _plain(value: Any) -> Any:
    """What JSON can hold."""
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist())
    if isinstance(value, dict):
        return {text_of(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return text_of(value) if isinstance(value, bytes | str) else value

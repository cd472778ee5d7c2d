"""A field of the sampled messages, with what it holds."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from stream.basics.faults import Unreadable
from stream.basics.paths import Path, is_plural
from stream.basics.texts import text_of
from stream.decoding.following import follow
from stream.decoding.shapes import (
    Tensor,
    is_shaped,
    spelled_out,
    tensor_of,
    unpack,
)
from stream.sources.guessing.names import Meaning, meaning_of, says_predicted
from stream.sources.guessing.numbers import MANY, Matrix, Numbers

_WRAPPERS = ("*", "data", "value", "values", "array", "payload", "body")  # they mean what their parent does


@dataclass(frozen=True)
class FoundField:
    documents: list[Any]
    path: Path = ()
    name: str = ""  # the nearest step of the path that says something
    meaning: Meaning = ""
    predicted: bool = False  # whether a step of the path calls it the model's

    def child(self, step: str, *, inherits: bool = True) -> "FoundField":
        meaning, path = meaning_of(step), (*self.path, step)
        if not meaning and (inherits or step.lower() in _WRAPPERS):
            return replace(self, path=path)
        return FoundField(self.documents, path, step, meaning, self.predicted or says_predicted(step))

    @cached_property
    def values(self) -> list[Any]:
        """Each message's; None where it has none."""
        return [follow(document, self.path) for document in self.documents]

    @cached_property
    def tensors(self) -> dict[int, Tensor]:
        """By the message's position, for those that hold numbers here."""
        tensors = {}
        for at, value in enumerate(self.values):
            with suppress(Unreadable, ValueError):
                if value is not None and len((tensor := tensor_of(value)).data):
                    tensors[at] = tensor
        return tensors

    @cached_property
    def arrays(self) -> dict[int, Matrix]:
        """The same, as rows."""
        return {
            at: unpack(tensor.data, tensor.dtype).reshape(-1, (1, *tensor.shape)[-1]).astype(np.float64)
            for at, tensor in self.tensors.items()
        }

    @cached_property
    def numbers(self) -> Numbers:
        return Numbers(list(self.arrays.values()))

    @cached_property
    def texts(self) -> dict[int, list[str]]:
        """By the message's position, its values as classes would be named."""
        listed = ((at, list(map(text_of, _flat(value)))) for at, value in enumerate(self.values))
        return {at: texts for at, texts in listed if any(texts)}

    @cached_property
    def names(self) -> Counter[str]:
        return Counter(text for texts in self.texts.values() for text in texts)

    @property
    def repeats(self) -> bool:
        """As classes do, and ids and estimates do not."""
        return len(self.names) <= max(MANY, self.names.total() / 2)

    @property
    def is_group(self) -> bool:
        """Of several keys or columns."""
        return bool(self.path) and self.path[-1] != "*" and is_plural(self.path[-1])

    @property
    def is_column(self) -> bool:
        return all(rows.shape[1] == 1 for rows in self.arrays.values())

    @cached_property
    def count(self) -> int:
        """Of the messages that have it."""
        return sum(value is not None and not (isinstance(value, str) and not value) for value in self.values)

    @property
    def is_numeric(self) -> bool:
        return bool(len(self.numbers.flat)) and 2 * len(self.tensors) >= self.count

    @property
    def has_tokens(self) -> bool:
        return any(tensor.tokens for tensor in self.tensors.values())

    @property
    def fault(self) -> str:
        """Why its first value gives no numbers, if it gives none."""
        try:
            tensor_of(next(value for value in self.values if value is not None))
        except Unreadable as error:
            return error.fault.detail
        return ""


def field_at(documents: list[Any], path: Path) -> FoundField:
    """One that the user has named. Its name still says what it holds, but no longer rules it out."""
    field = FoundField(documents)
    for step in path:
        field = field.child(step.rstrip("*") or "*") if isinstance(step, str) else field
    meaning = "" if field.meaning in ("input", "truth", "other") else field.meaning
    return replace(field, path=path, meaning=meaning, predicted=True)


def _flat(value: Any) -> list[Any]:
    """The plain values in it."""
    if isinstance(value, str) and value[:1] in ("[", "{"):
        value = spelled_out(value)
    if isinstance(value, dict) and is_shaped(value):
        with suppress(Unreadable):
            tensor = tensor_of(value)
            return _flat(unpack(tensor.data, tensor.dtype))
        value = value.get("data")
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, list):
        return [item for part in value for item in _flat(part)]
    return [] if isinstance(value, dict) else [value]

"""What is wanted of a JSON message, as a type for msgspec. It is modelled on one message, the sample.

The type accepts a message only if `follow` would take the same way through it as through the sample.
"""

import secrets
from collections.abc import Callable
from contextlib import suppress
from itertools import takewhile
from operator import attrgetter
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream.basics.faults import MAX_NESTING, each
from stream.basics.paths import Path, is_plural
from stream.basics.spans import Spans
from stream.decoding.decoded import Wanted
from stream.decoding.following import follow
from stream.decoding.json_entries import Entries, entries_like
from stream.decoding.json_text import SHALLOW_BYTES, STRICT_REFUSALS, too_deep
from stream.decoding.shapes import MAX_AXES, is_shaped

PLACEHOLDER = secrets.token_urlsafe(
    9
)  # stands for an array that was cut out; random, so that no message holds it
MAX_ITEMS = 64  # of a list, up to a wanted one
Field = tuple[Any, Any]  # a type, and its value where the message has none
_REQUIRED = msgspec.NODEFAULT
_SHAPE = Annotated[
    tuple[Annotated[int, msgspec.Meta(gt=0)], ...], msgspec.Meta(min_length=1, max_length=MAX_AXES)
]
NULL = msgspec.Raw(b"null")


class NoFastPath(Exception):
    """Messages like the sample are for the reference decoder."""


class JsonLayout:
    def __init__(self, wanted: Wanted, sample: Any, *, cut: Path | None = None) -> None:
        """Arrays come as text, but at the path `cut` it demands the placeholder."""
        self._wanted, self._sample, self.cut = wanted, sample, cut
        self.getters: dict[Path, Callable[[Any], Any]] = {}
        self.shapes: dict[Path, Callable[[Any], tuple[int, ...]]] = {}  # of the arrays that state theirs
        self.entries: dict[Path, Entries] = {}
        self._decoder = msgspec.json.Decoder(self._field((), ())[0])

    def structs(self, lines: Spans) -> tuple[list[Any], NDArray[np.bool_]]:
        """One for each line of a buffer that holds nothing else, and which of them are valid.

        Inside a JSON value no newline can stand between `}` and `{`, so no two objects can pass for one.
        If one call then gives as many values as there are lines, no line holds two.
        """
        valid, deep = np.ones(len(lines), np.bool_), _too_deep(lines)
        if not deep and lines.between(lines.starts, lines.ends - 1).enclosed_by(b"{", b"}"):
            with suppress(*STRICT_REFUSALS):
                if len(structs := self._decoder.decode_lines(lines.data)) == len(lines):
                    return structs, valid
        lines.sizes[deep] = 0
        structs, failed = each(self._decoder.decode, lines.views(), STRICT_REFUSALS, None)
        valid[failed] = False
        return structs, valid

    def _field(self, path: Path, way: tuple[str, ...], name: str | None = None) -> Field:
        """All that is wanted at and below a path. `way` leads there by attributes; an item has a `name`."""
        paths, value = [*self._wanted.arrays, *self._wanted.fields], follow(self._sample, path)
        named = {"name": (_exactly(name), _REQUIRED)} if name is not None else {}
        steps = list(
            dict.fromkeys(other[len(path)] for other in paths if other[: len(path)] == path != other)
        )
        if paths.count(path) + bool(steps) > 1 or any(map(is_plural, steps)):
            raise NoFastPath
        if path in self._wanted.arrays and type(value) is dict:
            return _struct(named | self._shaped(path, way, value))
        if steps and type(value) is not list:
            fields = {str(key): self._field((*path, key), (*way, _attribute(key))) for key in steps}
            if isinstance(value, str | np.ndarray) or fields.keys() & named.keys():
                raise NoFastPath
            return _struct(named | fields)
        if named:
            raise NoFastPath
        return self._items(path, way, value, steps) if steps else self._leaf(path, way, value)

    def _shaped(self, path: Path, way: tuple[str, ...], value: dict[str, Any]) -> dict[str, Field]:
        if not is_shaped(value):
            raise NoFastPath
        self.shapes[path] = attrgetter(".".join((*way, _attribute("shape"))))
        return {
            "shape": (_SHAPE, _REQUIRED),
            "data": self._leaf(path, (*way, _attribute("data")), value["data"]),
        }

    def _items(self, path: Path, way: tuple[str, ...], items: list[Any], steps: list[Any]) -> Field:
        """A list, as far as its one wanted item. If that is found by name, those before keep theirs."""
        step = steps[0]
        if step.isdecimal():
            before = [(msgspec.Raw, _REQUIRED)] * min(int(step), MAX_ITEMS)
        else:
            names = (follow(item, ("name",)) for item in items[:MAX_ITEMS])
            before = list(map(_named, takewhile(lambda name: type(name) is not str or name != step, names)))
        if len(steps) > 1 or len(before) >= min(len(items), MAX_ITEMS):
            raise NoFastPath
        kind, _ = self._field(
            (*path, step), (*way, _attribute(len(before))), None if step.isdecimal() else step
        )
        return _struct(dict(enumerate([*before, (kind, _REQUIRED)])), array_like=True)

    def _leaf(self, path: Path, way: tuple[str, ...], value: Any) -> Field:
        if path == self.cut:
            return _exactly(PLACEHOLDER) | tuple.__class_getitem__(
                _exactly(PLACEHOLDER)
            ), _REQUIRED  # for [K], and [1, K]
        self.getters[path] = attrgetter(".".join(way)) if way else lambda whole: whole
        if path in self._wanted.fields:
            return Any, None
        if path not in self.shapes and (entries := entries_like(value)):
            self.entries[path] = entries
            return entries.kind, _REQUIRED
        while type(value) is list and value:
            value = value[0]
        if not isinstance(value, int | float | np.ndarray):
            raise NoFastPath
        return msgspec.Raw, NULL


def _exactly(value: object) -> Any:
    if type(value) is not str:
        raise NoFastPath
    return Literal[value]


def _named(name: object) -> Field:
    return _struct({"name": (_exactly(name), _REQUIRED)})


def _attribute(key: object) -> str:
    return f"at_{str(key).encode(errors='replace').hex()}"


def _struct(fields: dict[Any, Field], *, array_like: bool = False) -> Field:
    if any(not str(key).isprintable() or {'"', "\\"} & set(str(key)) for key in fields):
        raise NoFastPath  # msgspec takes no such key
    # Without `data` this may be a CloudEvent in base64, which the reference decoder opens.
    listed = [
        (_attribute(key), kind, _REQUIRED if key == "data" else blank)
        for key, (kind, blank) in fields.items()
    ]
    keys = {_attribute(key): str(key) for key in fields}
    struct = msgspec.defstruct(
        "Message", listed, rename=keys, array_like=array_like, kw_only=True, frozen=True, gc=False
    )
    return struct, _REQUIRED if any(blank is _REQUIRED for *_, blank in listed) else struct()


def _too_deep(lines: Spans) -> list[int]:
    """Those that pass the limit of nesting, or would with an array in place of the placeholder."""
    if lines.sizes.max() <= SHALLOW_BYTES:
        return []
    openers = np.flatnonzero(lines.octets | 32 == ord("{")).searchsorted(lines.ends)  # and [
    suspects = np.flatnonzero(np.diff(openers, prepend=0) >= MAX_NESTING).tolist()
    return [at for at in suspects if too_deep(lines[at], margin=1)]

"""What is wanted of a JSON message, as a type for msgspec. It is modelled on one message, the sample.

The type accepts a message only if `follow` would take the same way through it as through the sample.
"""

import secrets
from collections.abc import Callable
from contextlib import suppress
from operator import attrgetter
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream.basics.faults import MAX_NESTING, each
from stream.basics.paths import Path, Step, is_plural
from stream.basics.spans import Spans
from stream.decoding.completions import answers_path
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
Way = tuple[str, ...]  # attributes, and * for every item of a list
Getter = Callable[[Any], Any]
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
        self.getters: dict[Path, Getter] = {}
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

    def _field(self, path: Path, way: Way, name: str | None = None) -> Field:
        """All that is wanted at and below a path. `way` leads there by attributes; an item has a `name`."""
        paths = [*self._wanted.arrays, *self._wanted.fields]
        value = follow(self._sample, tuple("0" if step == "*" else step for step in path))
        named = {"name": (_exactly(name), _REQUIRED)} if name is not None else {}
        steps = list(
            dict.fromkeys(other[len(path)] for other in paths if other[: len(path)] == path != other)
        )
        if paths.count(path) + bool(steps) > 1:
            raise NoFastPath
        if steps == ["*"] and type(value) is list and "*" not in way and not named:
            return list[self._field((*path, "*"), (*way, "*"))[0]], _REQUIRED  # type: ignore[misc]
        if any(map(is_plural, steps)):
            raise NoFastPath
        if type(value) is dict and (path in self._wanted.arrays or (named and path in self._wanted.cells)):
            return _struct(named | self._shaped(path, way, value))
        if steps and type(value) is not list:
            fields = {str(key): self._field((*path, key), (*way, _attribute(key))) for key in steps}
            absent = _changing_keys(path, steps)
            if isinstance(value, str | np.ndarray) or fields.keys() & {*named, *absent}:
                raise NoFastPath
            return _struct(named | fields | dict.fromkeys(absent, (None, None)))
        if named:
            raise NoFastPath
        return self._items(path, way, value, steps) if steps else self._leaf(path, way, value)

    def _shaped(self, path: Path, way: Way, value: dict[str, Any]) -> dict[str, Field]:
        if not is_shaped(value) or "*" in way or isinstance(value["data"], bytes):
            raise NoFastPath
        data = (*way, _attribute("data"))
        if path in self._wanted.cells:
            self.getters[path] = _getter(data)
            return {"shape": (_SHAPE, _REQUIRED), "data": (list, _REQUIRED)}
        self.shapes[path] = _getter((*way, _attribute("shape")))
        return {"shape": (_SHAPE, _REQUIRED), "data": self._leaf(path, data, value["data"])}

    def _items(self, path: Path, way: Way, items: list[Any], steps: list[Any]) -> Field:
        """A list, as far as its last wanted item. If any is found by name, those before keep theirs."""
        by_name = {not step.isdecimal() for step in steps}
        names = [item.get("name") if type(item) is dict else None for item in items[:MAX_ITEMS]]
        names = [name if type(name) is str else None for name in names]
        places = {names.index(step) if True in by_name else int(step): step for step in steps}
        if len(by_name) > 1 or len(places) < len(steps) or max(places) >= len(names):
            raise NoFastPath
        fields = {}
        for at, name in enumerate(names[: max(places) + 1]):
            if at in places:
                below = (*path, places[at]), (*way, _attribute(at))
                fields[at] = self._field(*below, name if True in by_name else None)[0], _REQUIRED
            else:
                fields[at] = _named(name) if True in by_name else (msgspec.Raw, _REQUIRED)
        return _struct(fields, array_like=True)

    def _leaf(self, path: Path, way: Way, value: Any) -> Field:
        if path == self.cut:
            return _exactly(PLACEHOLDER) | tuple.__class_getitem__(_exactly(PLACEHOLDER)), _REQUIRED  # [1, K]
        is_field = path in self._wanted.fields
        self.getters[path] = _each_getter(way, _values if is_field else _text) if "*" in way else _getter(way)
        if is_field:
            return Any, None
        if path not in self.shapes and "*" not in way and (entries := entries_like(value)):
            self.entries[path] = entries
            return entries.kind, _REQUIRED
        while type(value) is list and value:
            value = value[0]
        if not isinstance(value, int | float | np.ndarray) or answers_path(path):
            raise NoFastPath
        return msgspec.Raw, NULL


def _changing_keys(path: Path, steps: list[Step]) -> list[str]:
    """Keys that change what a wanted one beside them means. A message that has one is not taken."""
    of_a_chunk = ["delta", "text"] if path and answers_path((*path, "logprobs")) else []
    return [*of_a_chunk, "encoding"] if "data" in steps else of_a_chunk


def _getter(way: Way) -> Getter:
    return attrgetter(".".join(way)) if way else lambda whole: whole


def _each_getter(way: Way, combine: Callable[[list[Any]], Any]) -> Getter:
    """For a way through every item of a list."""
    items, inner = _getter(way[: way.index("*")]), _getter(way[way.index("*") + 1 :])
    return lambda whole: combine(list(map(inner, items(whole))))


def _values(values: list[Any]) -> list[Any] | None:
    return None if values.count(None) == len(values) else values


def _text(texts: list[msgspec.Raw]) -> bytes:
    return b"[%b]" % b",".join(texts)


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
    octets = lines.octets
    openers = np.flatnonzero(octets | 32 == ord("{"))  # and [
    # One that follows `},` or `],`, perhaps and a space, goes no deeper than its sibling went.
    commas = openers - 1 - (octets.take(openers - 1, mode="clip") == ord(" "))
    follows = (octets.take(commas, mode="clip") == ord(",")) & (
        octets.take(commas - 1, mode="clip") | 32 == ord("}")
    )
    counts = np.diff(openers[~follows].searchsorted(lines.ends), prepend=0)
    suspects = np.flatnonzero(counts >= MAX_NESTING).tolist()
    return [at for at in suspects if too_deep(lines[at], margin=1)]

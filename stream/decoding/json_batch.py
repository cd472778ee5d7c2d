"""A batch of JSON messages, fast.

msgspec checks each message and picks out the wanted fields, leaving arrays as text. simdjson
then parses all of those at once. Since every text is valid JSON by itself, none can reach into its
neighbour. A message that this path cannot take goes, alone, to the careful one.

msgspec takes as long to pass over an array as simdjson takes to read it, so a long one is cut out first.
"""

import secrets
from collections.abc import Callable, Iterable
from contextlib import suppress
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from stream.decoding.decoded import Decoded, FastPath, Stack, Wanted, in_stacks
from stream.decoding.faults import each
from stream.decoding.json_arrays import Positions, flat_rows, flattened, middle_arrays, parse_arrays
from stream.decoding.json_text import SHALLOW_BYTES, STRICT_REFUSALS, may_nest_deeply
from stream.decoding.paths import Path, embedded_json, is_plural
from stream.decoding.shapes import squeezed
from stream.spans import Spans

TOGETHER = 4096  # messages, whose objects then stay in the CPU's cache
_NULL = msgspec.Raw(b"null")
_MARK = b'["%b"]' % secrets.token_urlsafe(12).encode()  # random, so that no message holds it
_MARKED = (msgspec.Raw(_MARK), msgspec.Raw(b"[%b]" % _MARK))  # in place of [K], and of [1, K]


def fast_path(wanted: Wanted) -> FastPath | None:
    """There is one if the paths pass only through keys of objects and none goes on where another ends."""
    paths = [*wanted.arrays, *wanted.fields]
    plain = all(_is_plain_key(step) for path in paths for step in path)
    apart = all(sum(other[: len(path)] == path for other in paths) == 1 for path in paths)
    return _Reader(wanted).read if plain and apart else None


class _Reader:
    def __init__(self, wanted: Wanted) -> None:
        self._wanted = wanted
        self._getters: dict[Path, Callable[[Any], Any]] = {}
        kind, self._blank = self._layout((), [])
        self._decoder = msgspec.json.Decoder(kind)

    def read(self, values: Spans, decoded: Decoded) -> list[int]:
        starts = range(0, len(values), TOGETHER)
        return [
            at for start in starts for at in self._read_some(values[start : start + TOGETHER], start, decoded)
        ]

    def _read_some(self, values: Spans, start: int, decoded: Decoded) -> list[int]:
        placed: dict[Path, list[int]] = {path: [] for path in self._wanted.arrays}
        if values.sizes.max() > SHALLOW_BYTES:
            structs, failed, placed = self._read_long(values, start, decoded)
        else:
            structs, failed = self._together(values) or self._structs(values)
        for path in self._wanted.fields:
            decoded.fields[path][start : start + len(structs)] = map(self._getters[path], structs)
        for path in self._wanted.arrays:
            if len(failed) + len(placed[path]) < len(structs):
                texts = list(map(self._getters[path], structs))
                _add_texts(decoded, path, texts, start, without=failed + placed[path])
        return [start + at for at in failed]

    def _together(self, values: Spans) -> tuple[list[Any], list[int]] | None:
        """One call for many objects, unless any is at fault.

        Inside a JSON value no newline can stand between `}` and `{`, so no two messages can pass for one.
        If there are then as many values as messages, no message holds two.
        """
        with suppress(*STRICT_REFUSALS):
            if values.enclosed_by(b"{", b"}"):
                structs = self._decoder.decode_lines(values.lines())
                return (structs, []) if len(structs) == len(values) else None
        return None

    def _structs(self, texts: Iterable[Any]) -> tuple[list[Any], list[int]]:
        return each(self._decoder.decode, texts, (*STRICT_REFUSALS, TypeError), self._blank)

    def _read_long(
        self, values: Spans, start: int, decoded: Decoded
    ) -> tuple[list[Any], list[int], dict[Path, list[int]]]:
        """The structs, the positions that have none, and those whose array has been added already."""
        arrays = middle_arrays(values)
        texts, cut = values.with_gaps(arrays, _MARK), np.flatnonzero(arrays.sizes > 0).tolist()
        for at in np.flatnonzero(values.sizes - arrays.sizes + len(_MARK) > SHALLOW_BYTES).tolist():
            if may_nest_deeply(texts[at]):
                texts[at] = None
        structs, failed = self._structs(texts)
        placed = {}
        for path in self._wanted.arrays:
            get = self._getters[path]
            marked = np.array([at for at in cut if get(structs[at]) in _MARKED], np.intp)
            placed[path] = _add_cut_arrays(decoded, path, arrays, marked, start)
        if miscut := sorted(set(cut).difference(failed, *placed.values())):
            uncut = [None if may_nest_deeply(values[at]) else values[at] for at in miscut]
            again, refused = self._structs(uncut)
            for at, struct in zip(miscut, again, strict=True):
                structs[at] = struct
            failed = sorted([*failed, *(miscut[at] for at in refused)])
        return structs, failed, placed

    def _layout(self, path: Path, attributes: list[str]) -> tuple[Any, Any]:
        """The type that holds what is wanted at and below a path, and its value where nothing is there."""
        paths = [*self._wanted.arrays, *self._wanted.fields]
        if path in paths:
            self._getters[path] = attrgetter(".".join(attributes)) if path else lambda whole: whole
            return (msgspec.Raw, _NULL) if path in self._wanted.arrays else (Any, None)
        keys = dict.fromkeys(str(other[len(path)]) for other in paths if other[: len(path)] == path)
        names = {f"field{number}": key for number, key in enumerate(keys)}
        fields, blanks = [], {}
        for name, key in names.items():
            kind, blanks[name] = self._layout((*path, key), [*attributes, name])
            # Without `data` this may be a CloudEvent in base64, which the careful path opens.
            fields.append((name, kind, msgspec.NODEFAULT if key == "data" else blanks[name]))
        struct = msgspec.defstruct("Message", fields, rename=names, kw_only=True, frozen=True, gc=False)
        return struct, struct(**blanks)


def _is_plain_key(step: Any) -> bool:
    return not is_plural(step) and not step.isdecimal() and step.isprintable() and not {'"', "\\"} & set(step)


def _add_cut_arrays(
    decoded: Decoded, path: Path, arrays: Spans, positions: Positions, start: int
) -> list[int]:
    """Add those that hold only numbers, and return their positions."""
    added = []
    for some in in_stacks(positions, 2 * int(arrays.sizes.max(initial=0))):
        if (rows := flat_rows(arrays[some].views())) is not None:
            decoded.stacks[path].append(Stack(some + start, rows))
            added += some.tolist()
        else:
            packed = {at: numbers for at in some.tolist() if (numbers := flattened(arrays[at]))}
            decoded.add_packed(path, [start + at for at in packed], list(packed.values()), "<f8")
            added += packed
    return added


def _add_texts(decoded: Decoded, path: Path, texts: list[Any], start: int, *, without: list[int]) -> None:
    positions = np.delete(np.arange(len(texts)), without) if without else np.arange(len(texts))
    if len(without) > 256:
        texts = [texts[at] for at in positions.tolist()]
    else:  # quicker for a few
        for at in sorted(without, reverse=True):
            del texts[at]
    positions += start
    stacks, others = parse_arrays(texts)
    for alike, numbers in stacks:
        shape = squeezed(numbers.shape[1:])
        decoded.stacks[path].append(Stack(positions[alike], numbers.reshape(len(alike), *shape)))
    decoded.add_values(path, ((int(positions[at]), embedded_json(bytes(texts[at]))) for at in sorted(others)))

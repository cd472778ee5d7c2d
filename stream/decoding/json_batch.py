"""A batch of JSON messages, fast.

msgspec checks each message on its own and picks out the wanted fields, leaving arrays as text. simdjson
then parses all of those at once. Since every text is valid JSON by itself, none can reach into its
neighbour. A message that this path cannot take goes, alone, to the careful one.
"""

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream.decoding.decoded import Decoded, Stack, Values, Wanted
from stream.decoding.faults import each
from stream.decoding.json_arrays import LONG_BYTES, long_array_span, parse_array, parse_arrays
from stream.decoding.json_text import STRICT_REFUSALS, may_nest_deeply, read_json
from stream.decoding.paths import Path, embedded_json, is_plural
from stream.decoding.shapes import Tensor

_NULL = msgspec.Raw(b"null")
_MARK = b'["lifted"]'
_RAW_MARK = msgspec.Raw(_MARK)


class JsonReader:
    def __init__(self, wanted: Wanted) -> None:
        self._wanted = wanted
        self._getters: dict[Path, Callable[[Any], Any]] = {}
        self._decode: Callable[[Any], Any] | None = None
        paths = [*wanted.arrays, *wanted.fields]
        if paths == [()]:
            self._getters[()], self._decode, self._blank = (
                memoryview,
                msgspec.json.Decoder(msgspec.Raw).decode,
                _NULL,
            )
        elif _fit_a_struct(paths):
            struct, self._blank = self._struct((), "")
            self._decode = msgspec.json.Decoder(struct).decode

    def __call__(self, values: Values, sizes: NDArray[np.int64]) -> Decoded:
        decoded = Decoded(len(values), self._wanted)
        left = self._read_fast(values, sizes, decoded) if self._decode else range(len(values))
        decoded.read([at for at in left if values[at] is not None], lambda at: read_json(values[at] or b""))
        return decoded

    def _read_fast(self, values: Values, sizes: NDArray[np.int64], decoded: Decoded) -> list[int]:
        """Returns the positions that are left for the careful path."""
        assert self._decode
        texts, lifted = self._without_long_arrays(
            values, np.flatnonzero(sizes > 2 * LONG_BYTES - 8).tolist(), decoded
        )
        structs, failed = each(self._decode, texts, (*STRICT_REFUSALS, TypeError), self._blank)
        for path in self._wanted.fields:
            decoded.fields[path] = list(map(self._getters[path], structs))
        for path in self._wanted.arrays:
            raws = list(map(self._getters[path], structs))
            _add_texts(decoded, path, raws, without=[*failed, *lifted[path]])
        return failed

    def _without_long_arrays(
        self, values: Values, long: list[int], decoded: Decoded
    ) -> tuple[Values, dict[Path, list[int]]]:
        """Parse long arrays where they lie, since msgspec takes as long to pass one as simdjson to read it."""
        lifted: dict[Path, list[tuple[int, Tensor]]] = {path: [] for path in self._wanted.arrays}
        texts = list(values) if long else values
        for at in long:
            assert isinstance(texts, list)
            if (message := values[at]) is None:
                continue
            if found := self._lift(message):
                texts[at], path, array = found
                lifted[path].append((at, Tensor(array.data.cast("B"), "<f8", array.shape)))
            elif may_nest_deeply(message):
                texts[at] = None
        for path, tensors in lifted.items():
            decoded.add_tensors(path, tensors)
        return texts, {path: [at for at, _ in tensors] for path, tensors in lifted.items()}

    def _lift(self, message: bytes) -> tuple[bytes, Path, NDArray[np.float64]] | None:
        assert self._decode
        if (span := long_array_span(message)) is None:
            return None
        start, end = span
        rest = message[:start] + _MARK + message[end:]
        if rest.count(_MARK) > 1 or may_nest_deeply(rest):
            return None
        try:
            struct = self._decode(rest)
        except STRICT_REFUSALS:
            return None
        for path in self._wanted.arrays:
            if memoryview(self._getters[path](struct)) == _MARK:
                array = parse_array(message[start:end])
                return (rest, path, array) if array is not None and array.size else None
        return None

    def _struct(self, parent: Path, prefix: str) -> tuple[type, Any]:
        """The type that holds what is wanted of the object at `parent`, and one that holds nothing."""
        paths = [*self._wanted.arrays, *self._wanted.fields]
        keys = dict.fromkeys(str(path[len(parent)]) for path in paths if path[: len(parent)] == parent)
        names = {f"field{number}": key for number, key in enumerate(keys)}
        fields, blanks = [], {}
        for name, key in names.items():
            path = (*parent, key)
            kind: Any
            if path in paths:
                self._getters[path] = attrgetter(prefix + name)
                kind, blanks[name] = (msgspec.Raw, _NULL) if path in self._wanted.arrays else (Any, None)
            else:
                kind, blanks[name] = self._struct(path, f"{prefix}{name}.")
            # Without `data` this may be a CloudEvent in base64, which the careful path opens.
            fields.append((name, kind, msgspec.NODEFAULT if key == "data" else blanks[name]))
        struct = msgspec.defstruct("Message", fields, rename=names, kw_only=True, frozen=True, gc=False)
        return struct, struct(**blanks)


def _fit_a_struct(paths: list[Path]) -> bool:
    """Whether the paths pass only through keys of objects, and none goes on where another ends."""
    steps = [step for path in paths for step in path]
    if any(is_plural(step) or str(step).isdecimal() or not _is_plain_key(str(step)) for step in steps):
        return False
    return all(sum(other[: len(path)] == path for other in paths) == 1 for path in paths)


def _is_plain_key(key: str) -> bool:
    return key.isprintable() and not {'"', "\\"}.intersection(key)


def _add_texts(decoded: Decoded, path: Path, texts: Sequence[Any], *, without: list[int]) -> None:
    positions = np.arange(len(texts))
    if without:
        positions = np.delete(positions, without)
        texts = list(map(texts.__getitem__, positions.tolist()))
    if texts:
        stacks, others = parse_arrays(texts)
        decoded.stacks[path] += (Stack(positions[at], numbers) for at, numbers in stacks)
        decoded.add_values(
            path, ((int(positions[at]), embedded_json(bytes(texts[at]))) for at in sorted(others))
        )

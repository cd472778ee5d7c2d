"""A batch of JSON messages, fast.

msgspec checks each message and picks out the wanted fields; simdjson parses the arrays of many at once.
msgspec takes as long to pass over an array as simdjson takes to read it, so an array that is most of its
message is first replaced by a placeholder. The cut was right if both the array and the rest then parse.
Other arrays come from msgspec, as text or structs. What neither way takes goes to the reference decoder.
"""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import compress, repeat
from operator import is_
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream.basics.faults import LARGE_BYTES, Unreadable
from stream.basics.paths import Path
from stream.basics.spans import Positions, Spans, by_key, joined
from stream.decoding.decoded import Decoded, Stack, Wanted
from stream.decoding.json_arrays import middle_arrays, parse_arrays, parse_rows
from stream.decoding.json_layout import NULL, PLACEHOLDER, JsonLayout, NoFastPath
from stream.decoding.json_text import read_json
from stream.decoding.shapes import squeezed

TOGETHER = 8192  # messages, whose objects then stay in the CPU's cache
SAMPLES = 8  # of a batch at most, to find a layout in


class JsonReader:
    """Its layouts decide only how fast a message is read. They are kept for as long as they serve."""

    def __init__(self, wanted: Wanted) -> None:
        self._wanted, self._layouts = wanted, list[JsonLayout]()

    def __call__(self, values: Spans, positions: Positions, decoded: Decoded) -> Positions:
        is_large = values.sizes[positions] > LARGE_BYTES  # the reference decoder bounds the memory for those
        large, positions = positions[is_large], positions[~is_large]
        self._layouts = self._layouts or self._sampled(values[positions[::17][:SAMPLES]])
        parts = np.array_split(positions, len(positions) // TOGETHER + 1)
        for layout in self._layouts:
            parts = [
                some[~_read(layout, values[some], some, decoded)] if len(some) else some for some in parts
            ]
        if 4 * len(left := np.concatenate(parts)) > 3 * len(positions):
            self._layouts = []
        return np.union1d(left, large) if len(large) else left

    def _sampled(self, samples: Spans) -> list[JsonLayout]:
        for at, value in enumerate(samples):
            with suppress(Unreadable, NoFastPath, KeyError, ValueError, RecursionError):
                sample, alone = read_json(value or b""), samples[at : at + 1]
                whole = JsonLayout(self._wanted, sample)
                if (arrays := middle_arrays(alone)).sizes[0] < 0:
                    return [whole]
                plain = [
                    path for path in self._wanted.arrays if path not in whole.entries and "*" not in path
                ]
                cuts = (JsonLayout(self._wanted, sample, cut=path) for path in plain)
                return [*(cut for cut in cuts if cut.structs(_with_placeholder(alone, arrays))[1][0]), whole]
        return []


def _with_placeholder(values: Spans, arrays: Spans) -> Spans:
    heads, tails = values.between(values.starts, arrays.starts), values.between(arrays.ends, values.ends)
    return joined(heads, f'"{PLACEHOLDER}"'.encode(), tails, b"\n")


def _read(layout: JsonLayout, values: Spans, positions: Positions, decoded: Decoded) -> NDArray[np.bool_]:
    """Add the messages that fit a layout and have valid numbers at every array path, and say which."""
    taken = np.zeros(len(values), np.bool_)
    arrays = values if layout.cut is None else middle_arrays(values)
    if not len(rows := np.flatnonzero(arrays.sizes > 0)):
        return taken
    lines = (
        joined(values[rows], b"\n") if layout.cut is None else _with_placeholder(values[rows], arrays[rows])
    )
    structs, valid = layout.structs(lines)
    structs, rows = _only(structs, valid), rows[valid]
    cut = arrays[rows]
    stacks = {path: list(_stacks(layout, path, structs, cut)) for path in decoded.stacks}
    found = np.concatenate([rows[:0], *(stack.messages for each in stacks.values() for stack in each)])
    valid, places = np.bincount(found, minlength=len(rows)) == len(stacks), positions[rows]
    if layout.cut is None and not valid.all():
        valid[blank := _without_arrays(layout, decoded.stacks, structs, np.flatnonzero(~valid))] = True
        for path in stacks:
            decoded.add_missing(path, places[blank])
    for path, each in stacks.items():
        kept = each if valid.all() else [stack.only(valid[stack.messages]) for stack in each]
        decoded.stacks[path] += [replace(s, messages=places[s.messages]) for s in kept if len(s.messages)]
    structs = _only(structs, valid)
    for path in decoded.fields:
        decoded.add_field(path, places[valid], map(layout.getters[path], structs))
    taken[rows[valid]] = True
    return taken


def _stacks(layout: JsonLayout, path: Path, structs: list[Any], cut: Spans) -> Iterator[Stack]:
    """By position among the structs."""
    values = [] if path == layout.cut else list(map(layout.getters[path], structs))
    if path in layout.entries:
        yield from layout.entries[path].stacks(values)
        return
    for at, numbers in parse_rows(cut) if path == layout.cut else parse_arrays(values):
        if path not in layout.shapes:
            yield Stack(at, numbers.reshape(len(at), *squeezed(numbers.shape[1:])))
        elif numbers.ndim > 1:
            stated = list(map(layout.shapes[path], map(structs.__getitem__, at.tolist())))
            for shape, alike in by_key(stated).items():
                if math.prod(shape) == numbers[0].size:
                    rows = numbers if len(alike) == len(at) else numbers[alike]
                    yield Stack(at[alike], rows.reshape(len(alike), *squeezed(shape)))


def _without_arrays(
    layout: JsonLayout, paths: Iterable[Path], structs: list[Any], among: Positions
) -> Positions:
    """Those that have nothing at any array path, as other messages on a shared topic do."""
    for path in paths:
        values = map(layout.getters[path], map(structs.__getitem__, among.tolist()))
        among = among[np.fromiter(map(is_, values, repeat(NULL)), np.bool_, len(among))]
    return among


def _only(structs: list[Any], kept: NDArray[np.bool_]) -> list[Any]:
    return structs if kept.all() else list(compress(structs, kept.tolist()))

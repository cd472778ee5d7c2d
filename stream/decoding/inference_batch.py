"""A batch of inference responses in protobuf, fast.

A response ends with its outputs, and those of one model differ only in their tensors' numbers. One response,
read carefully, gives a mould: those last bytes, with a hole for each tensor. Where another ends as the mould
does, its numbers are taken straight from the hole, and only what stands before the outputs is parsed.
"""

from contextlib import suppress
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from stream.basics.faults import Unreadable, each
from stream.basics.paths import Path, follow
from stream.basics.spans import Positions, Spans, joined
from stream.decoding.decoded import Decoded, FastPath, Wanted
from stream.decoding.inference import NAMES, Response, Responses, read_response
from stream.decoding.shapes import Tensor, tensor_of

WORTHWHILE = 8  # messages; reading fewer one by one is quicker than making a mould
MISSES = 3  # moulds that took fewer, after which a batch is left to the careful path
KEPT = 16  # moulds, for the next batch


class ResponseTemplate(NamedTuple):
    size: int
    fixed: list[tuple[int, bytes]]  # what lies between the holes, and where
    tensors: dict[Path, tuple[slice, Tensor]]  # the hole that each wanted path leads to


def fast_path(wanted: Wanted) -> FastPath | None:
    """There is one if the only fields beside the tensors are the response's own names."""
    fits = all(len(path) == 1 and path[0] in NAMES for path in wanted.fields)
    return _Reader(wanted) if fits else None


class _Reader:
    """Its moulds decide only how fast a message is read. They are kept for as long as they serve."""

    def __init__(self, wanted: Wanted) -> None:
        self._paths, self._moulds = wanted.arrays, list[ResponseTemplate]()

    def __call__(self, values: Spans, positions: Positions, decoded: Decoded) -> Positions:
        kept, self._moulds, left, misses = self._moulds, [], [], 0
        while len(positions) and misses < MISSES:
            mould = kept.pop(0) if (old := bool(kept)) else _mould(values[int(positions[0])], self._paths)
            taken = _add(mould, values, positions, decoded) if mould else np.zeros(len(positions), np.bool_)
            if mould and taken.any():
                self._moulds.append(mould)
            misses += not old and taken.sum() < WORTHWHILE
            if not (old or taken[0]):
                left.append(positions[:1])
                taken[0] = True
            positions = positions[~taken]
        del self._moulds[KEPT:]
        return np.concatenate([*left, positions])


def _mould(value: bytes, paths: tuple[Path, ...]) -> ResponseTemplate | None:
    """None unless every path leads to an output in which the careful path finds nothing wrong."""
    with suppress(Unreadable, DecodeError, KeyError, ValueError):
        whole = Response.FromString(value)
        tail = Response(
            outputs=whole.outputs, raw_output_contents=whole.raw_output_contents
        ).SerializeToString()
        outputs = (document := read_response(tail))["outputs"]
        holes = {id(output): hole for at, output in enumerate(outputs) if (hole := _hole(tail, outputs, at))}
        edges = [0, *sorted(edge for hole in holes.values() for edge in (hole.start, hole.stop)), len(tail)]
        fixed = [(a, tail[a:z]) for a, z in zip(edges[::2], edges[1::2], strict=True) if a < z]
        found = {path: follow(document, path) for path in paths}
        tensors = {path: (holes[id(output)], tensor_of(output)) for path, output in found.items()}
        return ResponseTemplate(len(tail), fixed, tensors)
    return None


def _hole(tail: bytes, outputs: list[dict[str, bytes]], at: int) -> slice | None:
    """Where an output's numbers lie. Turning all those bytes into others proves that they are its own."""
    data = bytes(outputs[at]["data"] if outputs[at]["data"] is not None else b"")
    if data and (start := tail.rfind(data)) >= 0:
        other, hole = (~np.frombuffer(data, np.uint8)).tobytes(), slice(start, start + len(data))
        with suppress(Unreadable, LookupError, TypeError):
            if bytes(read_response(tail[:start] + other + tail[hole.stop :])["outputs"][at]["data"]) == other:
                return hole
    return None


def _add(mould: ResponseTemplate, values: Spans, positions: Positions, decoded: Decoded) -> NDArray[np.bool_]:
    """Add those that fit the mould, and say which."""
    tails = values.ends[positions] - mould.size
    fit: NDArray[np.bool_] = tails >= values.starts[positions]
    for start, text in mould.fixed if fit.any() else ():
        fit &= values.between(tails + start, tails + start + len(text)).open_with(text)
    if not fit.any():
        return fit
    heads = values.between(values.starts[positions[fit]], tails[fit])
    responses, failed = _parsed(heads)
    if failed:
        fit[np.flatnonzero(fit)[failed]] = False
        fit[fit] = _add(mould, values, positions[fit], decoded)
        return fit
    merged = Response.FromString(bytes(joined(heads).data))
    if merged.outputs or merged.raw_output_contents:
        return np.zeros_like(fit)
    positions, tails = positions[fit], tails[fit]
    for path in decoded.fields:
        decoded.add_field(path, positions, map(attrgetter(str(path[0])), responses))
    for path, (hole, tensor) in mould.tensors.items():
        packed = values.between(tails + hole.start, tails + hole.stop)
        decoded.add_packed(path, positions, packed, tensor.dtype, tensor.shape)
    return fit


def _parsed(heads: Spans) -> tuple[Any, list[int]]:
    """In one call, unless any is at fault; and the positions of those that are."""
    varints = heads.sizes[:, None] >> np.arange(0, 28, 7) & 127 | [128, 128, 128, 0]
    lengths = Spans(varints.astype(np.uint8).ravel().data, 4 * np.arange(len(heads)), np.full(len(heads), 4))
    try:
        return Responses.FromString(bytes(joined(b"\x0a", lengths, heads).data)).items, []
    except DecodeError:
        return each(Response.FromString, heads, (DecodeError,), None)

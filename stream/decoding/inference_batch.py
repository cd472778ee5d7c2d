"""A batch of inference responses in protobuf, fast.

A response ends with its outputs, and those of one model differ only in their tensors' numbers. The reference
decoder reads one response, which gives a template: those last bytes, with a gap for each tensor. When another
response matches the template, its numbers are read from the gaps, and only the fields before them are parsed.
"""

from contextlib import suppress
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from stream.basics.faults import Unreadable, each
from stream.basics.paths import Path
from stream.basics.spans import Positions, Spans, joined
from stream.decoding.decoded import Decoded, FastPath, Wanted
from stream.decoding.following import follow
from stream.decoding.inference import NAMES, Response, Responses, read_response
from stream.decoding.shapes import Tensor, tensor_of

WORTHWHILE = 8  # messages; reading fewer one by one is quicker than making a template
MISSES = 3  # templates that took fewer, after which a batch is left to the reference decoder
KEPT = 16  # templates, for the next batch


class ResponseTemplate(NamedTuple):
    size: int
    fixed: list[tuple[int, bytes]]  # what lies between the gaps, and where
    tensors: dict[Path, tuple[slice, Tensor]]  # the gap that each wanted path leads to


def fast_path(wanted: Wanted) -> FastPath | None:
    """There is one if the only fields beside the tensors are the response's own names."""
    fits = all(len(path) == 1 and path[0] in NAMES for path in wanted.fields)
    return ResponseReader(wanted) if fits else None


class ResponseReader:
    """Its templates decide only how fast a message is read. They are kept for as long as they serve."""

    def __init__(self, wanted: Wanted) -> None:
        self._paths, self._templates = wanted.arrays, list[ResponseTemplate]()

    def __call__(self, values: Spans, positions: Positions, decoded: Decoded) -> Positions:
        kept, self._templates, left, misses = self._templates, [], [], 0
        while len(positions) and misses < MISSES:
            template = (
                kept.pop(0) if (old := bool(kept)) else _template(values[int(positions[0])], self._paths)
            )
            taken = (
                _add(template, values, positions, decoded) if template else np.zeros(len(positions), np.bool_)
            )
            if template and taken.any():
                self._templates.append(template)
            misses += not old and taken.sum() < WORTHWHILE
            if not (old or taken[0]):
                left.append(positions[:1])
                taken[0] = True
            positions = positions[~taken]
        del self._templates[KEPT:]
        return np.concatenate([*left, positions])


def _template(value: bytes, paths: tuple[Path, ...]) -> ResponseTemplate | None:
    """None unless every path leads to an output in which the reference decoder finds nothing wrong."""
    with suppress(Unreadable, DecodeError, KeyError, ValueError):
        whole = Response.FromString(value)
        tail = Response(
            outputs=whole.outputs, raw_output_contents=whole.raw_output_contents
        ).SerializeToString()
        outputs = (document := read_response(tail))["outputs"]
        gaps = {id(output): gap for at, output in enumerate(outputs) if (gap := _gap(tail, outputs, at))}
        edges = [0, *sorted(edge for gap in gaps.values() for edge in (gap.start, gap.stop)), len(tail)]
        fixed = [(a, tail[a:z]) for a, z in zip(edges[::2], edges[1::2], strict=True) if a < z]
        found = {path: follow(document, path) for path in paths}
        tensors = {path: (gaps[id(output)], tensor_of(output)) for path, output in found.items()}
        return ResponseTemplate(len(tail), fixed, tensors)
    return None


def _gap(tail: bytes, outputs: list[dict[str, Any]], at: int) -> slice | None:
    """Where an output's numbers lie. Turning all those bytes into others proves that they are its own."""
    data = bytes(numbers if isinstance(numbers := outputs[at]["data"], bytes | np.ndarray) else b"")
    if data and (start := tail.rfind(data)) >= 0:
        other, gap = (~np.frombuffer(data, np.uint8)).tobytes(), slice(start, start + len(data))
        with suppress(Unreadable, LookupError, TypeError):
            if bytes(read_response(tail[:start] + other + tail[gap.stop :])["outputs"][at]["data"]) == other:
                return gap
    return None


def _add(
    template: ResponseTemplate, values: Spans, positions: Positions, decoded: Decoded
) -> NDArray[np.bool_]:
    """Add those that fit the template, and say which."""
    tails = values.ends[positions] - template.size
    fit: NDArray[np.bool_] = tails >= values.starts[positions]
    for start, text in template.fixed if fit.any() else ():
        fit &= values.between(tails + start, tails + start + len(text)).open_with(text)
    if not fit.any():
        return fit
    heads = values.between(values.starts[positions[fit]], tails[fit])
    responses, failed = _parsed(heads)
    if failed:
        fit[np.flatnonzero(fit)[failed]] = False
        fit[fit] = _add(template, values, positions[fit], decoded)
        return fit
    merged = Response.FromString(bytes(joined(heads).data))
    if merged.outputs or merged.raw_output_contents:
        return np.zeros_like(fit)
    positions, tails = positions[fit], tails[fit]
    for path in decoded.fields:
        decoded.add_field(path, positions, map(attrgetter(str(path[0])), responses))
    for path, (gap, tensor) in template.tensors.items():
        packed = values.between(tails + gap.start, tails + gap.stop)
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

"""Stacked tensors as what a score takes: rows of logits, or alignment scores.

One bad row makes its whole message invalid, and no other. Each function records those in `faults`.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from monitors.scoring.alignment import cosine
from monitors.scoring.logits import LARGEST
from stream.basics.faults import MAX_CLASSES, Fault, Faults, Unreadable
from stream.config.monitor import Reading
from stream.decoding.decoded import Decoded, Stack
from stream.decoding.shapes import NO_ALTERNATIVES

MASKED_AT = -9999
SMALLEST_PROBABILITY = 1e-12
_HIGHEST_PROBABILITY = 1 + 2**-10  # allows for rounding; exact in every float type

_NOT_FINITE = Fault("not_finite", "a NaN or an infinity stands among the numbers")
_TOP_ONLY = (
    "only the winning label is given, and a score needs two: have the model return all scores "
    "(top_k=None in a Hugging Face pipeline), or set binary: true if it has two classes"
)


def logit_rows(decoded: Decoded, reading: Reading, faults: Faults) -> Iterator[Stack]:
    """Stacks of shape (messages, rows, K). A row has two finite logits or more; masked classes are -inf."""
    for stack in decoded.stacks[reading.arrays[0]]:
        try:
            stack = replace(stack, numbers=_as_rows(stack, reading))
        except Unreadable as error:
            faults.update(dict.fromkeys(stack.messages.tolist(), error.fault))
            continue
        if stack.numbers.shape[2] == 1:
            stack = replace(stack, labels=None)
        if reading.values == "probabilities":
            stack = _logged(stack, faults)
        elif stack.numbers.shape[2] == 1:
            stack = _with_other_class(stack, reading, faults)
        if len((stack := _masked(stack, faults)).messages):
            yield stack


def alignments(decoded: Decoded, reading: Reading, faults: Faults) -> Iterator[Stack]:
    """Stacks of shape (messages, events)."""
    sides = [decoded.stacks[path] for path in reading.arrays]
    for stack in sides[0] if len(sides) == 1 else _cosines(*sides, faults=faults):
        shape = stack.numbers.shape[1:]
        if stack.labels or stack.tokens or max(shape, default=1) != stack.numbers[0].size or 0 in shape:
            fault = Fault("bad_shape", f"expected an alignment score or a list of them, not {list(shape)}")
            faults.update(dict.fromkeys(stack.messages.tolist(), fault))
            continue
        stack = Stack(stack.messages, stack.numbers.reshape(len(stack.messages), -1))
        yield _without(stack, ~(np.abs(stack.numbers) <= LARGEST), _NOT_FINITE, faults)


def _as_rows(stack: Stack, reading: Reading) -> NDArray[np.floating]:
    messages, *shape = stack.numbers.shape
    size, width = stack.numbers[0].size, shape[-1] if shape else 1
    if size == 0:
        raise Unreadable("bad_shape", "the array is empty")
    if len(shape) > 2:
        raise Unreadable("bad_shape", "expected [K] or [B, K], and the array has more axes")
    if stack.tokens:
        return stack.numbers.reshape(messages, -1, width)
    if reading.binary:
        if width > 1 and (stack.labels or len(shape) == 2):
            raise Unreadable("bad_shape", f"binary is set, and a row has {width} numbers")
        width = 1
    elif stack.labels and width == 1:
        raise Unreadable("too_few_classes", _TOP_ONLY)
    elif reading.classes:
        flat = not stack.labels and (len(shape) < 2 or width == 1)
        if size % reading.classes if flat else width != reading.classes:
            raise Unreadable("bad_shape", f"classes is {reading.classes}, and the shape is {shape}")
        width = reading.classes
    elif width == 1 and size > 1:
        if reading.binary is None:
            ways = f"one row of {size} classes (set binary: false) or {size} binary events (binary: true)"
            raise Unreadable("bad_shape", f"the shape [{size}, 1] could be {ways}")
        width = size
    if width > MAX_CLASSES:
        raise Unreadable("too_large", f"{width:,} classes, and the limit is {MAX_CLASSES:,}")
    return stack.numbers.reshape(messages, -1, width)


def _logged(stack: Stack, faults: Faults) -> Stack:
    p = stack.numbers
    outside = ((p < 0) & (p > MASKED_AT)) | (p > _HIGHEST_PROBABILITY)
    fault = Fault("out_of_range", "values is probabilities, and a number lies outside 0 to 1")
    stack = _without(stack, outside, fault, faults)
    p = stack.numbers.astype(np.float64, order="C")
    if p.shape[2] == 1:
        p = np.concatenate([1 - p, p], axis=2)
    return replace(
        stack, numbers=np.where(p <= MASKED_AT, -np.inf, np.log(np.maximum(p, SMALLEST_PROBABILITY)))
    )


def _with_other_class(stack: Stack, reading: Reading, faults: Faults) -> Stack:
    z = stack.numbers
    if reading.values == "logits":
        return replace(stack, numbers=np.concatenate([np.zeros_like(z), z], axis=2))
    return _logged(replace(stack, numbers=np.exp(np.minimum(z, 1), dtype=np.float64)), faults)


def _masked(stack: Stack, faults: Faults) -> Stack:
    logits = stack.numbers
    if logits.size == 0 or (logits.min() > MASKED_AT and logits.max() < np.inf):
        return stack
    stack = _without(stack, ~(logits < np.inf), _NOT_FINITE, faults)
    present = stack.numbers > MASKED_AT
    stack = replace(stack, numbers=np.where(present, stack.numbers, -np.inf))
    scant = present.sum(axis=2) < 2
    if stack.tokens:  # a token with no alternative is left out when it is scored
        return _without(stack, scant.all(axis=1), Fault("too_few_classes", NO_ALTERNATIVES), faults)
    return _without(stack, scant, Fault("too_few_classes", "fewer than two classes are unmasked"), faults)


def _without(stack: Stack, bad: NDArray[np.bool_], fault: Fault, faults: Faults) -> Stack:
    """The stack without the messages that have anything bad."""
    if not bad.any():
        return stack
    kept = np.bincount(np.flatnonzero(bad) // bad[0].size, minlength=len(bad)) == 0
    faults.update(dict.fromkeys(stack.messages[~kept].tolist(), fault))
    return stack.only(kept)


def _cosines(left: list[Stack], right: list[Stack], *, faults: Faults) -> Iterator[Stack]:
    for x in left:
        for y in right:
            if x.messages[-1] < y.messages[0] or y.messages[-1] < x.messages[0]:
                continue
            both, in_x, in_y = np.intersect1d(x.messages, y.messages, assume_unique=True, return_indices=True)
            shapes = [[size for size in side.numbers.shape[1:] if size != 1] for side in (x, y)]
            if shapes[0] != shapes[1] or len(shapes[0]) not in (1, 2) or 0 in shapes[0]:
                fault = Fault("bad_shape", f"the embeddings have shapes {shapes[0]} and {shapes[1]}")
                faults.update(dict.fromkeys(both.tolist(), fault))
            elif len(both):
                rows = (-1, shapes[0][-1])
                values = cosine(x.numbers[in_x].reshape(rows), y.numbers[in_y].reshape(rows))
                stack = Stack(both, values.reshape(len(both), -1))
                fault = Fault("not_finite", "an embedding is all zeros, or holds a NaN or an infinity")
                if len((stack := _without(stack, np.isnan(stack.numbers), fault, faults)).messages):
                    yield stack

"""Stacked tensors as what a score takes: rows of logits, or numbers that are scores already.

One bad row makes its whole message invalid, and no other. Each function records those in `faults`.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitors.scoring.alignment import cosine
from monitors.scoring.logits import LARGEST
from stream.basics.faults import MAX_CLASSES, MAX_EVENTS, Fault, Faults, Unreadable
from stream.basics.texts import texts_of
from stream.config.monitor import Reading
from stream.decoding.binary import UNORDERED, positive_columns, with_opposite_labels
from stream.decoding.decoded import Decoded, Stack
from stream.decoding.shapes import NO_ALTERNATIVES

MASKED_AT = -9999
_SCALES = {"probabilities": 1, "percent": 100}
SMALLEST_PROBABILITY = 1e-12
_HIGHEST_PROBABILITY = 1 + 2**-10  # allows for rounding; exact in every float type
_HIGHEST_SUM = 1.105  # of a row's probabilities, which may each have been rounded up

TOO_MANY = Fault("too_large", f"the message holds more than {MAX_EVENTS:,} events")
_NOT_FINITE = Fault("not_finite", "a NaN or an infinity stands among the numbers")
_TOP_ONLY = (
    "only the winning label is given, and a score needs two: have the model return all scores "
    "(top_k=None in a Hugging Face pipeline), or watch the label and its confidence as fields.predicted "
    "and fields.value"
)
_INDEPENDENT = Fault(
    "out_of_range",
    "a row's probabilities sum to more than 1; if they are a multi-label model's, name the class to watch "
    "under only_class, and if each is one event's, set binary: true",
)


def logit_rows(decoded: Decoded, reading: Reading, faults: Faults) -> Iterator[Stack]:
    """Stacks of shape (messages, rows, K). A row has two finite logits or more; masked classes are -inf."""
    for stack in decoded.stacks[reading.arrays[0]]:
        try:
            stack = replace(stack, numbers=_as_rows(stack, reading))
        except Unreadable as error:
            faults.update(dict.fromkeys(stack.messages.tolist(), error.fault))
            continue
        if reading.only_class is not None:
            stack = _only_class(stack, reading, faults)
        if stack.numbers.shape[2] == 1:
            stack = _with_other_class(with_opposite_labels(stack, reading.class_names), reading, faults)
        elif reading.values in _SCALES:
            stack = _logged(stack, reading, faults)
        if reading.decision_threshold and len(stack.messages):
            stack = _decidable(stack, reading, faults)
        if len((stack := _masked(stack, reading.masked_at or MASKED_AT, faults)).messages):
            yield stack


def plain_numbers(decoded: Decoded, reading: Reading, faults: Faults) -> Iterator[Stack]:
    """Alignments or other values, as stacks of shape (messages, events)."""
    sides = [decoded.stacks[path] for path in reading.arrays]
    for stack in sides[0] if len(sides) == 1 else _cosines(*sides, faults=faults):
        shape = stack.numbers.shape[1:]
        if stack.labels or stack.tokens or max(shape, default=1) != stack.numbers[0].size or 0 in shape:
            found = "labels with scores" if stack.labels else f"the shape {list(shape)}"
            fault = Fault("bad_shape", f"expected a number or a list of numbers, and found {found}")
            faults.update(dict.fromkeys(stack.messages.tolist(), fault))
            continue
        stack = Stack(stack.messages, stack.numbers.reshape(len(stack.messages), -1))
        yield without(stack, ~(np.abs(stack.numbers) <= LARGEST), _NOT_FINITE, faults)


def _as_rows(stack: Stack, reading: Reading) -> NDArray[np.floating]:
    messages, *shape = stack.numbers.shape
    size, width = stack.numbers[0].size, shape[-1] if shape else 1
    if size == 0:
        raise Unreadable("bad_shape", "the array is empty")
    if len(shape) > 3:
        raise Unreadable("bad_shape", "expected [K], [B, K] or [B, T, K], and the array has more axes")
    if stack.tokens:
        return stack.numbers.reshape(messages, -1, width)
    may_be_binary = width == 1 and reading.binary is None and len(reading.names or ()) == 2
    if reading.binary:
        if width > 1 and (stack.labels or len(shape) > 1):
            raise Unreadable("bad_shape", f"binary is set, and a row has {width} numbers")
        width = 1
    elif stack.labels and width == 1 and reading.only_class is None:
        raise Unreadable("too_few_classes", _TOP_ONLY)
    elif stack.labels and (reading.names or reading.only_class):
        pass  # a server may list only the likeliest classes
    elif reading.classes and not may_be_binary:
        flat = not stack.labels and (len(shape) < 2 or width == 1)
        if size % reading.classes if flat else width != reading.classes:
            raise Unreadable("bad_shape", f"classes is {reading.classes}, and the shape is {shape}")
        width = reading.classes
    elif width == 1 and size > 1:
        if reading.binary is None:
            ways = f"one row of {size} classes (set binary: false) or {size} binary events (binary: true)"
            raise Unreadable("bad_shape", f"the shape [{size}, 1] could be {ways}")
        width = size
    if size // width > MAX_EVENTS:
        raise Unreadable(*TOO_MANY)
    if width > MAX_CLASSES:
        raise Unreadable("too_large", f"{width:,} classes, and the limit is {MAX_CLASSES:,}")
    return stack.numbers.reshape(messages, -1, width)


def _only_class(stack: Stack, reading: Reading, faults: Faults) -> Stack:
    """Each row cut down to one class's entry."""
    names, text, (_, rows, width) = reading.row_names, reading.only_class or "", stack.numbers.shape
    found: Any
    if stack.labels:
        labels = names.named(texts_of([label for row in stack.labels for label in row]))
        found = np.array([name == names.name(text) for name in labels.names])[labels.codes].reshape(-1, width)
    else:
        index = names.index(text) if names.names or not text.isdecimal() else int(text)
        found = np.arange(width) == (-1 if index is None else index)
    found = np.broadcast_to(found, (len(stack.messages) * rows, width)).reshape(stack.numbers.shape)
    entries = np.take_along_axis(stack.numbers, found.argmax(axis=2, keepdims=True), axis=2)
    advice = "" if stack.labels or text.isdecimal() else "; give its index, or the names under classes"
    fault = Fault("missing_field", f"a row has no entry for only_class {text!r}{advice}")
    return without(Stack(stack.messages, entries), ~found.any(axis=2), fault, faults)


def _decidable(stack: Stack, reading: Reading, faults: Faults) -> Stack:
    """A decision threshold needs two classes, of which one is known to be the positive."""
    if stack.tokens or stack.numbers.shape[2] != 2:
        fault = Fault(
            "bad_shape", f"decision_threshold is set, and a row has {stack.numbers.shape[2]} classes"
        )
        return without(stack, np.ones(len(stack.messages), np.bool_), fault, faults)
    _, known = positive_columns(stack, reading.class_names)
    return without(stack, ~known.reshape(len(stack.messages), -1), UNORDERED, faults)


def _logged(stack: Stack, reading: Reading, faults: Faults) -> Stack:
    scale, floor = _SCALES.get(reading.values, 1), reading.masked_at or MASKED_AT
    outside = ((stack.numbers < 0) & (stack.numbers > floor)) | (stack.numbers > scale * _HIGHEST_PROBABILITY)
    fault = Fault("out_of_range", f"values is {reading.values}, and a probability lies outside 0 to {scale}")
    stack = without(stack, outside, fault, faults)
    p, masked = np.divide(stack.numbers, scale, dtype=np.float64, order="C"), stack.numbers <= floor
    if p.shape[2] == 1:
        p = np.concatenate([1 - p, p], axis=2)
    np.maximum(p, SMALLEST_PROBABILITY, out=p)
    independent = (np.einsum("mrk->mr", p) > _HIGHEST_SUM) & (masked.shape == p.shape)
    np.log(p, out=p)
    np.copyto(p, -np.inf, where=masked)
    return without(replace(stack, numbers=p), independent, _INDEPENDENT, faults)


def _with_other_class(stack: Stack, reading: Reading, faults: Faults) -> Stack:
    z = stack.numbers
    if reading.values == "logits":
        return replace(stack, numbers=np.concatenate([np.zeros_like(z), z], axis=2))
    if reading.values == "logprobs":
        stack = replace(stack, numbers=np.exp(np.minimum(z, 1), dtype=np.float64))
    return _logged(stack, reading, faults)


def _masked(stack: Stack, floor: float, faults: Faults) -> Stack:
    logits = stack.numbers
    if logits.size == 0 or (logits.min() > floor and logits.max() < np.inf):
        return stack
    stack = without(stack, ~(logits < np.inf), _NOT_FINITE, faults)
    present = stack.numbers > floor
    stack = replace(stack, numbers=np.where(present, stack.numbers, -np.inf))
    scant = present.sum(axis=-1) < 2
    if stack.tokens:  # a token with no alternative is left out when it is scored
        empty = scant.reshape(len(scant), stack.tokens, scant.shape[1] // stack.tokens).all(axis=2)
        return without(stack, empty, Fault("too_few_classes", NO_ALTERNATIVES), faults)
    return without(stack, scant, Fault("too_few_classes", "fewer than two classes are unmasked"), faults)


def without(stack: Stack, bad: NDArray[np.bool_], fault: Fault, faults: Faults) -> Stack:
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
                if len((stack := without(stack, np.isnan(stack.numbers), fault, faults)).messages):
                    yield stack

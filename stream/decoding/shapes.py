"""The shape step: whatever a server wrote at a path, as a tensor of numbers."""

import contextlib
import math
import re
import struct
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream.basics.faults import Unreadable, brief
from stream.decoding.completions import Tokens, completions_in
from stream.decoding.following import embedded, without_types

# The Open Inference Protocol's datatypes. NumPy has no bfloat16, so it travels as two plain bytes.
DTYPES = {"FP16": "<f2", "BF16": "V2", "FP32": "<f4", "FP64": "<f8"} | {
    f"{name}{8 * size}": f"<{code}{size}"
    for name, code in (("INT", "i"), ("UINT", "u"))
    for size in (1, 2, 4, 8)
}
_LABEL_KEYS = ("label", "class_name", "class", "name", "token")
_SCORE_KEYS = ("score", "probability", "prob", "confidence", "logit", "logprob")
NO_ALTERNATIVES = "no token has two alternatives: request logprobs with top_logprobs of 2 or more"
_SEQUENCES = (list, np.ndarray)
PLAIN_NUMBERS = frozenset({float, int})
_ROWS = re.compile(r"\[(\[[^\[\]]*\][,\s]*)++\]")
MAX_AXES = 8
_MAX_PADDED = 2**22


class Tensor(msgspec.Struct, gc=False):
    data: Any  # packed numbers
    dtype: str
    shape: tuple[int, ...]
    labels: Sequence[Sequence[Any]] | None = None  # each row's classes, where position is not class
    tokens: int = 0  # the rows are the tokens of so many completions


def unpack(data: Any, dtype: str) -> NDArray[np.floating]:
    """Packed numbers as float32 or float64, exactly."""
    if dtype == "V2":
        return (np.frombuffer(data, "<u2").astype(np.uint32) << 16).view(np.float32)
    return as_floats(np.frombuffer(data, dtype))


def as_floats(numbers: NDArray[Any]) -> NDArray[np.floating]:
    return numbers.astype(np.float32 if numbers.dtype in (np.float16, np.float32) else np.float64, copy=False)


def squeezed(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Without leading axes of one, which carry nothing, and with no more axes than it takes to refuse it.

    >>> squeezed((1, 1, 5)), squeezed((3, 1)), squeezed((2, 3, 4, 5, 6)), squeezed((7, 0))
    ((5,), (3, 1), (2, 3, 4, 30), (0,))
    """
    kept = (*(size for size in shape[:-1] if size != 1), *shape[-1:]) if all(shape) else (0,)
    return kept if len(kept) < 5 else (*kept[:3], math.prod(kept[3:]))


def tensor_of(value: Any) -> Tensor:
    """
    >>> tensor_of({"shape": [2, 3], "data": [1, 2, 3, 4, 5, 6]}).shape
    (2, 3)
    >>> tensor_of([{"label": "cat", "score": 0.9}, {"label": "dog", "score": 0.1}]).labels
    [['cat', 'dog']]
    """
    if isinstance(value, str):
        value = spelled_out(value)
    if type(value) is list and value and isinstance(value[0], float):
        return Tensor(_packed(value), "<f8", (len(value),))
    if (completions := completions_in(value)) is not None:
        return token_tensor(completions, _packed)
    if isinstance(value, list):
        return _from_list(value)
    if isinstance(value, dict):
        return _from_shaped(value) if is_shaped(value) else _from_labelled([value])
    if isinstance(value, np.ndarray) and value.dtype.kind in "fiu":
        return Tensor(
            np.ascontiguousarray(value).reshape(-1).view(np.uint8).data, value.dtype.str, value.shape
        )
    return Tensor(_packed([value]), "<f8", ())


def spelled_out(text: str) -> Any:
    """The array or object that a string holds, or else the string."""
    if (text := without_types(text))[:1] not in ("[", "{"):
        return text
    if (value := embedded(text)) is not None:
        return value
    if not text.endswith("]"):
        return text
    # As NumPy prints one: [ 1.  -inf], or such rows in brackets.
    rows = re.findall(r"\[([^\[\]]*)\]", text) if _ROWS.fullmatch(text) else [text[1:-1]]
    cells = [row.split("," if "," in row else None) for row in rows]
    return cells[0] if len(cells) == 1 else cells


def _from_list(items: list[Any]) -> Tensor:
    first = items[0] if items else None
    if isinstance(first, dict):
        if is_shaped(first):
            if len(items) > 1:
                raise Unreadable("bad_shape", "several tensors: end the path with the name of one")
            return _from_shaped(first)
        return _from_labelled([items] if entry_keys(first) else items)
    if isinstance(first, list) and first and isinstance(first[0], dict):
        return _from_labelled(items)
    return _from_nested(items)


def _from_nested(items: Any) -> Tensor:
    if isinstance(items, np.ndarray) or (len(items) == 1 and isinstance(items[0], np.ndarray)):
        return tensor_of(items if isinstance(items, np.ndarray) else items[0][None])
    if _are_uneven_sentences(items):
        items = list(chain.from_iterable(items))
    shape = [len(items)]
    while items and isinstance(items[0], _SEQUENCES):
        shape.append(len(items[0]))
        if not all(isinstance(row, _SEQUENCES) and len(row) == shape[-1] for row in items):
            raise Unreadable("bad_shape", "the rows differ in length")
        items = list(chain.from_iterable(items))
    return Tensor(_packed(items), "<f8", tuple(shape))


def _are_uneven_sentences(items: list[Any]) -> bool:
    """A tagger's [B, T, K] with no padding, so that T differs."""
    if not items or type(items[0]) is not list or not items[0] or not isinstance(items[0][0], _SEQUENCES):
        return False
    return all(type(item) is list for item in items) and len(set(map(len, items))) > 1


def is_shaped(fields: dict[Any, Any]) -> bool:
    return isinstance(fields.get("shape"), list)


def shaped_data(fields: dict[Any, Any]) -> Any:
    data = fields.get("data", fields.get("values"))
    if data is None and isinstance(contents := fields.get("contents"), dict):
        return next((part for part in contents.values() if isinstance(part, _SEQUENCES) and len(part)), None)
    return data


def _from_shaped(fields: dict[Any, Any]) -> Tensor:
    """Flat data with a shape, as the Open Inference Protocol has it in JSON and in protobuf."""
    data, datatype = shaped_data(fields), fields.get("datatype")
    if isinstance(data, _SEQUENCES):
        tensor = _from_nested(data)
    elif isinstance(data, bytes) and str(datatype) in DTYPES:
        tensor = Tensor(data, DTYPES[str(datatype)], ())
    else:
        raise Unreadable("not_numeric", f"the tensor of datatype {brief(datatype)} holds no numbers")
    count, shape = len(tensor.data) / np.dtype(tensor.dtype).itemsize, _sizes(fields["shape"])
    if shape is None or math.prod(shape) != count:
        stated = brief(fields["shape"])
        raise Unreadable("bad_shape", f"the shape is {stated}, and there are {count:g} numbers")
    return Tensor(tensor.data, tensor.dtype, shape)


def _sizes(sizes: Any) -> tuple[int, ...] | None:
    """Protobuf's JSON mapping writes them as strings."""
    try:
        shape = tuple(map(int, sizes))
    except (TypeError, ValueError, OverflowError):
        return None
    return shape if len(shape) <= MAX_AXES and (not shape or min(shape) >= 0) else None


def entry_keys(entry: dict[Any, Any]) -> tuple[str, str] | None:
    """The keys of an entry such as {"label": "cat", "score": 0.9}."""
    label = next((key for key in _LABEL_KEYS if key in entry), None)
    score = next((key for key in _SCORE_KEYS if key in entry), None)
    return (label, score) if label and score else None


def _from_labelled(rows: list[Any]) -> Tensor:
    labels, scores = zip(*map(_labelled_row, rows), strict=True)
    if len(set(map(len, scores))) > 1:
        raise Unreadable("bad_shape", "the rows differ in length")
    return Tensor(_packed(list(chain(*scores))), "<f8", (len(rows), len(scores[0])), list(labels))


def _labelled_row(row: Any) -> tuple[list[Any], list[Any]]:
    if isinstance(row, dict) and not entry_keys(row):
        return list(row), list(row.values())
    entries = [row] if isinstance(row, dict) else row
    with contextlib.suppress(TypeError, LookupError):
        if keys := entry_keys(entries[0]):
            return [entry[keys[0]] for entry in entries], [entry[keys[1]] for entry in entries]
    raise Unreadable("not_numeric", f"expected labels with scores, and found {brief(row)}")


def token_tensor(completions: list[Tokens], pack: Callable[[list[Any]], bytes]) -> Tensor:
    """Masked alternatives fill the rows, and masked rows a power of two, so that many messages stack."""
    if (width := max(map(len, chain.from_iterable(completions)), default=0)) < 2:
        raise Unreadable("too_few_classes", NO_ALTERNATIVES)
    if width * (longest := max(map(len, completions))) * len(completions) > _MAX_PADDED:
        raise Unreadable("too_large", f"{longest:,} tokens with up to {width:,} alternatives each")
    height, parts = 1 << (longest - 1).bit_length(), []
    for rows in completions:
        if min(map(len, rows)) < width:
            rows = [row + [-math.inf] * (width - len(row)) for row in rows]
        parts += [
            pack(list(chain.from_iterable(rows))),
            doubles([-math.inf]) * (width * (height - len(rows))),
        ]
    return Tensor(b"".join(parts), "<f8", (len(completions) * height, width), tokens=len(completions))


def _packed(numbers: Sequence[Any]) -> bytes:
    return doubles(numbers if PLAIN_NUMBERS.issuperset(map(type, numbers)) else list(map(_number, numbers)))


def doubles(numbers: Sequence[float]) -> bytes:
    try:
        return struct.Struct(f"{len(numbers)}d").pack(*numbers)
    except struct.error:
        raise Unreadable("not_finite", "an integer is too large for a float") from None


def _number(value: Any) -> float:
    if value is None:
        raise Unreadable("not_finite", "a null stands among the numbers; it could be NaN or masked")
    if not isinstance(value, bool | bytes | np.ndarray):
        with contextlib.suppress(TypeError, ValueError, OverflowError):
            return float(value)
    raise Unreadable("not_numeric", f"expected a number, and found {brief(value)}")

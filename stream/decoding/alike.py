"""The shape step for many values at once. It knows the usual layouts, and leaves others to `tensor_of`."""

from collections.abc import Iterable
from itertools import chain
from operator import itemgetter
from typing import Any

from stream.basics.faults import Unreadable
from stream.decoding.shapes import PLAIN_NUMBERS, Tensor, doubles, entry_keys, is_shaped, tensor_of


def size_of(value: Any) -> int:
    """Equal for values that may be alike."""
    if type(value) is dict and type(data := value.get("data")) is list:
        return len(data)
    return len(value) if isinstance(value, list | dict) else -1


def joint_tensor(values: list[Any]) -> Tensor | None:
    """The first value's tensor with the numbers and labels of all; None unless they have one layout.

    >>> joint_tensor([{"cat": 1, "dog": 2}, {"dog": 3, "cat": 4}]).labels, joint_tensor([[1, 2], [1, "2"]])
    ([('cat', 'dog'), ('dog', 'cat')], None)
    """
    try:
        items, kinds, depth = _innermost(values)
        labels = None
        if kinds == {dict}:
            items, labels = _opened(items, depth)
        elif not kinds <= PLAIN_NUMBERS:
            return None
        first, data = tensor_of(values[0]), doubles(items)
    except (Unreadable, LookupError, TypeError, ValueError, RecursionError):
        return None
    return Tensor(data, "<f8", first.shape, labels and in_rows(labels, first.shape[-1])) if items else None


def in_rows(labels: list[Any], width: int) -> list[Any]:
    return list(zip(*[iter(labels)] * width, strict=True))


def _innermost(items: list[Any]) -> tuple[list[Any], set[type], int]:
    """What lies inside equally long lists, its types, and how deep."""
    depth = 0
    while (kinds := set(map(type, items))) == {list}:
        items, depth = _chained(items, items), depth + 1
    return items, kinds, depth


def _opened(objects: list[dict[Any, Any]], depth: int) -> tuple[list[Any], list[Any] | None]:
    """The numbers and labels in shaped tensors, in entries, or in objects with a score under each label."""
    if is_shaped(objects[0]):
        shapes = list(map(itemgetter("shape"), objects))
        numbers, kinds, inner = _innermost(list(map(itemgetter("data"), objects)))
        _demand(not depth and inner and kinds <= PLAIN_NUMBERS and shapes.count(shapes[0]) == len(shapes))
        return numbers, None
    if keys := entry_keys(objects[0]):
        _demand(set(map(len, objects)) == {2})
        labels, numbers = (list(map(itemgetter(key), objects)) for key in keys)
    else:
        labels, numbers = _chained(objects, objects), _chained(objects, map(dict.values, objects))
        names = dict.fromkeys(labels)
        _demand(depth < 2 and not entry_keys(names) and "top_logprobs" not in names)
    _demand(set(map(type, numbers)) <= PLAIN_NUMBERS)
    return numbers, labels


def _chained(holders: list[Any], parts: Iterable[Iterable[Any]]) -> list[Any]:
    _demand(len(set(map(len, holders))) == 1)
    return list(chain.from_iterable(parts))


def _demand(condition: object) -> None:
    if not condition:
        raise ValueError("the values are not alike")

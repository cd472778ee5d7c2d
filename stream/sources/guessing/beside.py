"""What a field of classes says about the numbers beside it."""

from collections import defaultdict
from itertools import pairwise

import numpy as np

from stream.sources.guessing.found import FoundField
from stream.sources.guessing.numbers import MANY


def numbers_by_class(field: FoundField, classes: FoundField) -> dict[str, list[float]]:
    """Empty unless the two fields have one value for each event."""
    groups: dict[str, list[float]] = defaultdict(list)
    for at, rows in field.arrays.items():
        if len(texts := classes.texts.get(at, [])) == rows.size:
            for text, number in zip(texts, rows.ravel().tolist(), strict=True):
                groups[text.lower()] += [number] if np.isfinite(number) else []
    return {text: numbers for text, numbers in groups.items() if numbers}


def decides(field: FoundField, classes: FoundField, *, are_named: bool) -> bool:
    """Whether the classes are ranges of the number, as a binary model's are of its probability.

    Fields that are not named as a number and its class need more events to show it.
    """
    groups = numbers_by_class(field, classes)
    count, is_binary = sum(map(len, groups.values())), groups.keys() <= {"0", "1", "false", "true"}
    if not groups or not (are_named or (count >= MANY and len(groups) == 2)):
        return False
    if len(groups) == 1:
        [(name, numbers)] = groups.items()
        return is_binary and (name in ("1", "true")) == bool(np.median(numbers) >= 0.5)
    if not are_named and min(map(len, groups.values())) < 5:
        return False
    ranges = sorted(
        np.quantile(numbers, [0.05, 0.95], method="inverted_cdf").tolist() for numbers in groups.values()
    )
    are_apart = all(lower[1] <= higher[0] for lower, higher in pairwise(ranges))
    return are_apart and ranges[0][0] < 0.5 and (is_binary or count >= 4 * len(groups))


def is_confidence_of(field: FoundField, classes: FoundField) -> bool:
    """Whether it can be the winning class's probability, which of two classes is never under a half."""
    count = len(numbers_by_class(field, classes))
    return count > 2 or (count > 0 and bool(field.numbers.flat.min() >= 0.5))


def is_winner_of(field: FoundField, classes: FoundField) -> bool:
    """Whether the class is that of each row's largest number."""
    agreed = []
    for at, rows in field.arrays.items():
        if len(texts := classes.texts.get(at, [])) == len(rows) == 1:
            index, labels = int(rows.argmax()), field.tensors[at].labels
            agreed.append(texts[0] in (str(index), str(labels[0][index]) if labels else ""))
    return len(agreed) >= 3 and sum(agreed) >= 0.9 * len(agreed) and len(classes.names) > 1


def names_each_number(field: FoundField, classes: FoundField) -> bool:
    """Whether it lists as many classes as the rows have numbers, and no class twice in one row."""
    width = field.numbers.rows.shape[1]
    listed = [(classes.texts.get(at, []), rows.size) for at, rows in field.arrays.items()]
    fits = all(len(texts) == size and len(set(texts[:width])) == width for texts, size in listed)
    return fits and classes.path[:-1] == field.path[:-1]


def lists_all_classes(field: FoundField, classes: FoundField) -> bool:
    """Whether every message names the same classes, each once: then its numbers are one row, and no batch."""
    same = all(sorted(texts) == sorted(classes.names) for texts in classes.texts.values())
    return len(classes.texts) > 2 and len(classes.names) > 1 and same and names_each_number(field, classes)

"""The one rule for guessing: a field's name and its values are weighed together.

1. The name sets the rank. What is called an output beats what is not, and numbers beat a class alone.
2. The values say what the numbers are, whatever the name. Whole numbers are classes; 0 to 1, probabilities.
3. The predicted class beside a number says what the number means, and vouches for rows whose winner it is.
4. Where more than one meaning is left, the candidate lists them all, and the user is asked.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import pairwise
from typing import Literal

import numpy as np

from stream.sources.guessing.found import FoundField
from stream.sources.guessing.names import is_general, plain_name
from stream.sources.guessing.numbers import Numbers

Values = Literal[
    "logits", "logprobs", "probabilities", "percent", "independent", "alignment", "value", "class"
]  # fmt: skip
MANY = 20  # rows, from which a pattern is no accident


class Rank(IntEnum):
    LOGITS = 0
    PROBABILITIES = 1  # that sum to 1
    NAMED = 2  # any other probability, an alignment, one logit
    OUTPUT = 3  # `prediction`, `outputs`
    SCORE = 4
    CLASS = 5
    UNNAMED_PROBABILITIES = 6
    OTHER_SCORE = 7  # `credit_score` may as well be an input
    UNNAMED_LOGITS = 8
    UNLIKELY = 9  # never taken without asking


@dataclass(frozen=True)
class Candidate:
    field: FoundField
    rank: Rank
    could_be: tuple[Values, ...]
    one_each: bool | None = False  # whether each number is an event; None if that is open
    winner: FoundField | None = None  # the predicted class beside a number


def candidates(fields: Sequence[FoundField], *, binary: bool | None = None) -> Iterator[Candidate]:
    classes = sorted(filter(_may_be_predicted_class, fields), key=lambda field: not field.predicted)
    for field in fields:
        if candidate := weigh(field, [other for other in classes if other.path != field.path], binary):
            yield candidate


def weigh(field: FoundField, classes: list[FoundField], binary: bool | None) -> Candidate | None:
    if field.has_tokens:
        return Candidate(field, Rank.LOGITS, ("logprobs",))
    if field.meaning == "embedding":
        return None
    if _holds_classes(field):
        return _as_class(field)
    if not field.is_numeric:
        return None
    one_each = _one_each(field) if binary is None else binary or _one_each(field, asked=True)
    found = _as_rows(field, classes) if one_each is False else _as_one_number(field, classes)
    return replace(found, rank=Rank.UNLIKELY if field.meaning == "truth" else found.rank, one_each=one_each)


def with_no_name(candidate: Candidate) -> Candidate:
    """A file of bare numbers holds alignment scores, unless they fill 0 to 1 as no cosines do."""
    numbers = candidate.field.numbers
    if candidate.could_be == ("alignment",) and numbers.lie_within(0, 1) and np.ptp(numbers.flat) > 0.8:
        return replace(candidate, could_be=("probabilities", "value", "alignment"))
    return candidate


def _holds_classes(field: FoundField) -> bool:
    if not field.is_numeric:
        return bool(field.texts)
    numbers, shapes = field.numbers, [tensor.shape for tensor in field.tensors.values()]
    if field.meaning in ("logits", "logprobs", "probability", "confidence", "score") or not numbers.are_whole:
        return False
    is_list = all(sum(size > 1 for size in shape) < 2 for shape in shapes)
    is_row = any(tensor.labels for tensor in field.tensors.values()) or numbers.sum_to(100)
    is_few_alignments = field.meaning == "alignment" and len(numbers.flat) < MANY
    return (
        is_list and not is_row and not is_few_alignments and numbers.flat.min() >= -1
    )  # -1: an outlier's class


def _may_be_predicted_class(field: FoundField) -> bool:
    return field.meaning in ("class", "output") and _holds_classes(field) and _as_class(field) is not None


def _as_class(field: FoundField) -> Candidate | None:
    texts = [text for texts in field.texts.values() for text in texts]
    if np.median(list(map(len, texts))) > 50 or any(text[:1] == "{" for text in texts):
        return None
    named = field.meaning in ("class", "output", "alignment") and (
        field.predicted or field.meaning != "class"
    )
    rank = Rank.CLASS if named else Rank.UNLIKELY
    if field.meaning != "class" and len(set(texts)) > max(MANY, len(texts) / 2):
        return Candidate(field, rank, ("value", "class")) if field.is_numeric else None
    return Candidate(field, rank, ("class",)) if field.meaning != "truth" else None


def _one_each(field: FoundField, *, asked: bool = False) -> bool | None:
    """Whether each number is an event, or a row of them is."""
    tensors, numbers = field.tensors.values(), field.numbers
    sizes = {rows.size for rows in numbers.arrays}
    if sizes == {1} and not any(tensor.labels for tensor in tensors):
        return True
    if asked or any(tensor.labels or sum(size > 1 for size in tensor.shape) > 1 for tensor in tensors):
        return False
    if field.meaning == "alignment":
        return not plain_name(field.name).endswith("ies")  # similarities are to the classes' prompts
    is_column = all(rows.shape[1] == 1 for rows in numbers.arrays)
    if "*" in field.path:
        return True
    if all(abs(rows.sum() - 1) < 0.005 and rows.min() >= 0 for rows in numbers.arrays[:MANY]):
        return False
    if is_column:
        return len(sizes) > 1 or None
    if any(len(tensor.shape) > 1 for tensor in tensors) or field.meaning not in ("output", "probability"):
        return False
    if len(sizes) > 2 and not numbers.are_sorted and not numbers.sum_to(1):
        return True  # K does not vary; the size of a batch does
    is_batch_by_protocol = field.path[-1:] == ("predictions",)
    return None if is_batch_by_protocol and not numbers.sum_to(1) and not numbers.sum_to(100) else False


def _as_rows(field: FoundField, classes: list[FoundField]) -> Candidate:
    numbers, meaning = field.numbers, field.meaning
    specific = meaning in ("logits", "logprobs", "probability", "confidence", "alignment")
    named = specific or field.predicted or any(_is_winner_of(other, field) for other in classes)
    named |= meaning == "score" and is_general(field.name)

    def found(rank: Rank, *could_be: Values, unnamed: Rank = Rank.UNLIKELY) -> Candidate:
        unnamed = min(unnamed, Rank.OTHER_SCORE) if meaning == "score" else unnamed
        return Candidate(field, rank if named else unnamed, could_be)

    if meaning == "alignment":
        return found(Rank.OUTPUT, "logits")
    if meaning == "logprobs" or (meaning != "logits" and numbers.are_logprobs):
        return found(Rank.LOGITS, "logprobs", unnamed=Rank.UNNAMED_PROBABILITIES)
    if meaning == "logits" and (len(numbers.sums) < MANY or not numbers.lie_within(0, 1)):
        is_softmax = len(numbers.flat) > 2 and numbers.sum_to(1) and not numbers.are_whole
        return found(Rank.LOGITS, "probabilities" if is_softmax else "logits")
    for total, values in (1, "probabilities"), (100, "percent"):
        if _sums_to(field, total) and (specific or total == 100 or not numbers.are_whole):
            return found(Rank.PROBABILITIES, values, unnamed=Rank.UNNAMED_PROBABILITIES)  # type: ignore[arg-type]
    rank = Rank.NAMED if specific else Rank.OUTPUT
    if numbers.are_whole and numbers.flat.min() >= -1:
        return found(Rank.OTHER_SCORE, "logits", "value", "class")
    if numbers.lie_within(0, 1):
        if _are_the_top_few(field, classes):
            return found(rank, "probabilities")
        if meaning == "probability" and not numbers.sum_to_at_most(1):
            return found(rank, "independent")
        return found(rank, "independent", "probabilities", "logits")
    if specific or (numbers.lie_within(0, 100) and numbers.sum_to_at_most(100) and field.path):
        return found(rank, "percent", "logits")
    if numbers.resemble_logits or not field.path:
        strays = isinstance(field.path[-1], tuple) if field.path else False
        strays = strays and len(numbers.rows) > 3 and (numbers.rows % 1 == 0).all(axis=0).any()
        return found(rank, "logits", unnamed=Rank.UNLIKELY if strays else Rank.UNNAMED_LOGITS)
    return found(rank, "logits", "value")


def _sums_to(field: FoundField, total: float) -> bool:
    """A flat row may have been given the shape [K, 1]."""
    numbers = field.numbers
    is_column = all(rows.shape[1] == 1 for rows in numbers.arrays)
    return (Numbers([rows.T for rows in numbers.arrays]) if is_column else numbers).sum_to(total)


def _are_the_top_few(field: FoundField, classes: list[FoundField]) -> bool:
    """Independent probabilities also sum to under 1 while labels are rare, but then to far less."""
    numbers = field.numbers
    if not numbers.sum_to_at_most(1):
        return False
    labels = {frozenset(map(str, row)) for tensor in field.tensors.values() for row in tensor.labels or ()}
    is_listed = any(lists_the_classes(other, field) for other in classes)
    is_seen = len(numbers.sums) >= MANY or numbers.are_sorted or is_listed
    return len(labels) > 1 or (is_seen and bool(np.median(numbers.sums) > 0.25))


def _as_one_number(field: FoundField, classes: list[FoundField]) -> Candidate:
    numbers, meaning, general = field.numbers, field.meaning, is_general(field.name)
    winner, groups = next(
        ((other, groups) for other in classes if (groups := _by_class(field, other))), (None, {})
    )

    def found(rank: Rank, *could_be: Values) -> Candidate:
        return Candidate(field, rank, could_be, winner=winner if winner and winner.predicted else None)

    if meaning == "alignment":
        return found(Rank.NAMED, "alignment")
    if meaning == "logprobs":
        return found(Rank.SCORE, "value")
    is_share = numbers.lie_within(0, 1) and (meaning == "probability" or not numbers.are_whole)
    if meaning == "logits":
        return found(Rank.NAMED, "probabilities" if is_share and len(numbers.flat) >= MANY else "logits")
    if is_share and meaning != "truth" and _decides(groups, surely=not meaning):
        rank = Rank.NAMED if meaning else Rank.SCORE
        return Candidate(field, rank, ("probabilities",), winner=winner)
    if meaning == "confidence" or (
        is_share and general and meaning != "output" and _is_the_winners(field, groups)
    ):
        return Candidate(field, Rank.SCORE, ("value",), winner=winner)
    if meaning == "probability":
        if is_share or numbers.lie_within(0, 100):
            return found(Rank.NAMED, "probabilities" if is_share else "percent")
        return found(Rank.NAMED, "logits", "value")
    if meaning == "output":
        return found(Rank.OUTPUT, "probabilities" if is_share else "value")
    could_be: tuple[Values, ...] = (
        ("probabilities", "value", "alignment") if is_share else ("value", "logits")
    )
    if meaning != "score":
        return found(Rank.UNLIKELY, *could_be)
    if general and numbers.lie_within(-1, 1) and _compares_a_pair(field):
        return found(Rank.SCORE, "alignment")
    if general and not is_share and winner and winner.predicted:
        return found(Rank.SCORE, "value")
    return found(Rank.SCORE if general or field.predicted else Rank.OTHER_SCORE, *could_be)


def _by_class(field: FoundField, winner: FoundField) -> dict[str, list[float]]:
    """The numbers of each class's events; nothing unless the two fields have one value for each event."""
    groups: dict[str, list[float]] = defaultdict(list)
    for at, rows in zip(field.tensors, field.numbers.arrays, strict=True):
        if len(texts := winner.texts.get(at, [])) == rows.size:
            for text, number in zip(texts, rows.ravel().tolist(), strict=True):
                groups[text.lower()] += [number] * (number == number)
    return {text: numbers for text, numbers in groups.items() if numbers}


def _decides(groups: dict[str, list[float]], *, surely: bool) -> bool:
    """Whether the classes are ranges of the number, as a binary model's are of its probability."""
    count, is_binary = sum(map(len, groups.values())), groups.keys() <= {"0", "1", "false", "true"}
    if not groups or (surely and (count < MANY or len(groups) < 2)):
        return False
    if len(groups) == 1:
        [(name, numbers)] = groups.items()
        return (name in ("1", "true")) == bool(np.median(numbers) >= 0.5) and (is_binary or count >= MANY)
    ranges = sorted((min(numbers), max(numbers)) for numbers in groups.values())
    apart = all(lower[1] <= higher[0] for lower, higher in pairwise(ranges))
    return apart and ranges[0][0] < 0.5 and (is_binary or count >= 4 * len(groups))


def _is_the_winners(field: FoundField, groups: dict[str, list[float]]) -> bool:
    """Whether it can be the winning class's probability, which of two classes is never under a half."""
    return len(groups) > 2 or (bool(groups) and bool(field.numbers.flat.min() >= 0.5))


def _compares_a_pair(field: FoundField) -> bool:
    words = {word for key in field.documents[0] for word in plain_name(key).split("_")}
    return bool(words & {"image", "img"} and words & {"caption", "text", "prompt"})


def _is_winner_of(winner: FoundField, field: FoundField) -> bool:
    agreed = []
    for (at, tensor), rows in zip(field.tensors.items(), field.numbers.arrays, strict=True):
        if len(texts := winner.texts.get(at, [])) == len(rows) == 1:
            index = int(rows.argmax())
            agreed.append(texts[0] in (str(index), str(tensor.labels[0][index]) if tensor.labels else ""))
    return (
        len(agreed) >= 3
        and sum(agreed) >= 0.9 * len(agreed)
        and len(set(map(tuple, winner.texts.values()))) > 1
    )


def lists_the_classes(other: FoundField, field: FoundField) -> bool:
    """Whether it stands beside the rows, and has a name for each of their numbers."""
    sizes = {at: rows.size for at, rows in zip(field.tensors, field.numbers.arrays, strict=True)}
    beside = other.path[:-1] == field.path[:-1] and other.path != field.path
    return beside and all(len(other.texts.get(at, ())) == size for at, size in sizes.items())

"""The one rule for guessing: a field's name and its values are weighed together.

1. The name sets the rank. What is called an output beats what is not, and numbers beat a class alone.
2. The values say what the numbers are, whatever the name. Whole numbers are classes; 0 to 1, probabilities.
3. The predicted class beside a number says what the number means, and vouches for rows whose winner it is.
4. Where more than one meaning is left, the candidate lists them all, and the user is asked.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Literal

import numpy as np

from stream.sources.guessing import beside
from stream.sources.guessing.forms import holds_classes, one_number_each
from stream.sources.guessing.found import FoundField
from stream.sources.guessing.names import is_general, plain_name
from stream.sources.guessing.numbers import MANY

Values = Literal[
    "logits", "logprobs", "probabilities", "percent", "independent", "alignment", "value", "class"
]  # fmt: skip


_VALUE: tuple[Values, ...] = ("value",)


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
    may_be_input: bool = False  # as `rain_probability` may: it yields to what is called the prediction


def candidates(fields: Sequence[FoundField], *, binary: bool | None = None) -> Iterator[Candidate]:
    classes = sorted(filter(holds_classes, fields), key=lambda field: not field.predicted)
    for field in fields:
        if candidate := _weigh(field, [other for other in classes if other.path != field.path], binary):
            yield replace(candidate, rank=Rank.UNLIKELY) if field.meaning == "truth" else candidate


def with_no_name(candidate: Candidate) -> Candidate:
    """A bare array holds logits or alignment scores, unless they are whole or fill 0 to 1, unlike cosines."""
    numbers, could_be = candidate.field.numbers, candidate.could_be
    if could_be == ("alignment",) and numbers.lie_within(0, 1) and np.ptp(numbers.flat) > 0.8:
        could_be = ("probabilities", "value", "alignment")
    if could_be == ("logits",) and len(numbers.flat) > MANY and numbers.are_whole and numbers.flat.min() >= 0:
        could_be = ("class", "logits")
    return replace(candidate, could_be=could_be)


def _weigh(field: FoundField, classes: list[FoundField], binary: bool | None) -> Candidate | None:
    if field.has_tokens:
        return Candidate(field, Rank.LOGITS, ("logprobs",))
    if field.meaning == "embedding" or not field.count:
        return None
    if not field.is_numeric and field.meaning in ("logits", "probability"):
        # Reading it will say what is wrong. A lesser field must not be watched in its place.
        return Candidate(field, Rank.NAMED, ("logits" if field.meaning == "logits" else "probabilities",))
    if holds_classes(field):
        return _as_class(field)
    if not field.is_numeric:
        return None
    one_each = one_number_each(field, binary)
    if one_each is False or (not binary and any(beside.lists_all_classes(field, other) for other in classes)):
        return _as_rows(field, classes)
    return replace(_as_one_number(field, classes), one_each=one_each)


def _as_class(field: FoundField) -> Candidate | None:
    if field.meaning == "truth" or np.median(list(map(len, field.names))) > 50:
        return None
    is_named = (field.predicted or field.meaning == "alignment") and plain_name(field.name) != "response"
    rank = Rank.CLASS if is_named else Rank.UNLIKELY  # in statistics, the response is the truth
    if field.meaning == "class" or field.repeats:
        return Candidate(field, rank if field.meaning else Rank.UNLIKELY, ("class",))
    return Candidate(field, rank, ("value", "class")) if field.is_numeric else None


def _as_rows(field: FoundField, classes: list[FoundField]) -> Candidate:
    could_be, rank = _rows_could_be(field, classes)
    named = field.meaning not in ("", "class", "score", "truth") or field.predicted
    named |= field.meaning == "score" and is_general(field.name)
    if named or any(beside.is_winner_of(field, other) for other in classes if other.meaning):
        return Candidate(field, rank, could_be)
    is_soft_label = field.meaning == "class" and not field.is_group
    if rank <= Rank.PROBABILITIES and not is_soft_label:
        return Candidate(field, Rank.UNNAMED_PROBABILITIES, could_be)
    if field.meaning == "score":
        return Candidate(field, Rank.OTHER_SCORE, could_be)
    is_likely = could_be == ("logits",) and not is_soft_label and _could_all_be_classes(field)
    return Candidate(field, Rank.UNNAMED_LOGITS if is_likely else Rank.UNLIKELY, could_be)


def _rows_could_be(field: FoundField, classes: list[FoundField]) -> tuple[tuple[Values, ...], Rank]:
    """With the rank that they have if they are named as an output."""
    numbers, meaning = field.numbers.as_single_rows if field.is_column else field.numbers, field.meaning
    as_probabilities = meaning in ("probability", "confidence")
    rank = Rank.NAMED if as_probabilities or meaning == "logits" else Rank.OUTPUT
    if meaning == "alignment":
        return ("logits",), rank
    if meaning == "logits" and (len(numbers.sums) < MANY or not numbers.lie_within(0, 1)):
        is_softmax = len(numbers.flat) > 2 and numbers.sum_to(1) and not numbers.are_whole
        return ("probabilities" if is_softmax else "logits",), Rank.LOGITS
    if meaning == "logprobs" or numbers.are_logprobs:
        return ("logprobs",), Rank.LOGITS
    if numbers.sum_to(1) and (as_probabilities or not numbers.are_whole):
        return ("probabilities",), Rank.PROBABILITIES
    if numbers.sum_to(100):
        return ("percent",), Rank.PROBABILITIES
    if numbers.are_whole and numbers.flat.min() >= -1:
        return ("logits", "independent", "class"), Rank.CLASS
    if numbers.lie_within(0, 1):
        if _are_the_top_few(field, classes):
            return ("probabilities",), rank
        if as_probabilities and not numbers.sum_to_at_most(1):
            return ("independent",), rank
        return ("independent", "probabilities", "logits"), rank
    if as_probabilities or (field.path and numbers.lie_within(0, 100) and numbers.sum_to_at_most(100)):
        return ("percent", "logits"), rank
    return ("logits",) if numbers.resemble_logits or not field.path else ("logits", "value"), rank


def _could_all_be_classes(field: FoundField) -> bool:
    """Not if one is of whole numbers or of shares, if all are scaled as inputs are, or in a nested object."""
    rows = field.numbers.rows
    if not field.is_group:
        return not field.path or not any(tensor.labels for tensor in field.tensors.values())
    if len(rows) > 3 and (rows % 1 == 0).all(axis=0).any():
        return False
    if len(rows) < MANY:
        return True
    are_standardised = np.abs(rows.mean(axis=0)).max() < 0.4 and np.abs(rows.std(axis=0) - 1).max() < 0.3
    return not (are_standardised or ((rows >= 0) & (rows <= 1)).all(axis=0).any())


def _are_the_top_few(field: FoundField, classes: list[FoundField]) -> bool:
    """Independent probabilities also sum to under 1 while labels are rare, but then to far less."""
    numbers = field.numbers
    if not numbers.sum_to_at_most(1):
        return False
    labels = {frozenset(map(str, row)) for tensor in field.tensors.values() for row in tensor.labels or ()}
    is_listed = any(beside.names_each_number(field, other) for other in classes)
    is_seen = len(numbers.sums) >= MANY or numbers.are_sorted or is_listed
    return len(labels) > 1 or (is_seen and bool(np.median(numbers.sums) > 0.25))


def _as_one_number(field: FoundField, classes: list[FoundField]) -> Candidate:
    numbers, meaning, general = field.numbers, field.meaning, is_general(field.name)
    is_share = numbers.lie_within(0, 1) and (meaning == "probability" or not numbers.are_whole)
    named = [other for other in classes if other.meaning in ("class", "output") and other.repeats]
    winner = next((other for other in named if beside.numbers_by_class(field, other)), None)
    if is_share and meaning not in ("alignment", "logits", "truth"):
        for other in classes if meaning else named:
            if beside.decides(field, other, are_named=bool(meaning) and other is winner):
                rank, winner = Rank.NAMED if meaning else Rank.SCORE, other if other.predicted else None
                return Candidate(field, rank, ("probabilities",), winner=winner)
    is_top = is_share and general and meaning in ("probability", "score")
    if meaning == "confidence" or (is_top and winner and beside.is_confidence_of(field, winner)):
        could_be, rank = _VALUE, Rank.SCORE
    else:
        winner = winner if winner and winner.predicted else None
        could_be, rank = _number_could_be(field, classes, is_share=is_share, has_winner=bool(winner))
    return Candidate(field, rank, could_be, winner=winner, may_be_input=not general and not field.predicted)


def _number_could_be(
    field: FoundField, classes: list[FoundField], *, is_share: bool, has_winner: bool
) -> tuple[tuple[Values, ...], Rank]:
    """Where the class beside it, if any, has not settled it."""
    numbers, general = field.numbers, is_general(field.name)
    anything: tuple[Values, ...] = (
        ("probabilities", "value", "alignment") if is_share else ("value", "logits")
    )
    match field.meaning:
        case "alignment":
            return ("alignment",), Rank.NAMED
        case "logits":
            return ("probabilities" if is_share and len(numbers.flat) >= MANY else "logits",), Rank.NAMED
        case "logprobs":
            return _VALUE, Rank.SCORE
        case "probability" if is_share:
            is_open = general and "proba" not in plain_name(field.name).split("_")  # scikit-learn's word
            is_open = is_open and _may_be_a_confidence(field, classes)
            return ("value", "probabilities") if is_open else ("probabilities",), Rank.NAMED
        case "probability":
            return ("percent",) if numbers.lie_within(0, 100) else anything, Rank.NAMED
        case "output":
            rank = Rank.OUTPUT if field.predicted else Rank.OTHER_SCORE
            return ("probabilities",) if is_share else _VALUE, rank
        case "score" if general and numbers.lie_within(-1, 1) and _compares_a_pair(field):
            return ("alignment",), Rank.SCORE
        case "score" if general and has_winner and not is_share:
            return _VALUE, Rank.SCORE
        case "score":
            return anything, Rank.SCORE if general or field.predicted else Rank.OTHER_SCORE
    return anything, Rank.UNLIKELY


def _may_be_a_confidence(field: FoundField, classes: list[FoundField]) -> bool:
    """Unlike a binary model's probability, that of the winner among K classes is never under 1 / K."""
    most = max([2, *(len(other.names) for other in classes if other.repeats)])
    return len(field.numbers.flat) >= MANY and bool(
        np.quantile(field.numbers.flat, 0.05) >= max(1 / most, 0.2)
    )


def _compares_a_pair(field: FoundField) -> bool:
    keys = field.documents[0] if isinstance(field.documents[0], dict) else ()
    words = {word for key in keys for word in plain_name(key).split("_")}
    return bool(words & {"image", "img"} and words & {"caption", "text", "prompt"})

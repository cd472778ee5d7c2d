"""Which of a binary model's two classes is the positive one. With labels, position does not say."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from stream.basics.classes import ClassNames
from stream.basics.faults import Fault
from stream.basics.texts import texts_of
from stream.decoding.decoded import Stack

UNORDERED = Fault(
    "bad_shape", "decision_threshold is set, so list the two labels under classes, the positive one last"
)


def positive_columns(stack: Stack, names: ClassNames) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """For each row of two, the column of class 1, and whether that is known.

    If it is not, the label that sorts last is taken, as scikit-learn does.
    """
    rows = stack.numbers.size // 2
    if not stack.labels:
        return np.broadcast_to(np.intp(1), rows), np.broadcast_to(True, rows)
    labels = texts_of([label for row in stack.labels for label in row])
    negative = np.array(list(map(names.is_negative, labels.names)))
    ranks = np.lexsort((np.array(labels.names, object).argsort().argsort(), ~negative)).argsort()
    pairs = labels.codes.reshape(-1, 2)
    known = negative[pairs[:, 0]] != negative[pairs[:, 1]]
    return np.broadcast_to(ranks[pairs].argmax(axis=1), rows), np.broadcast_to(known, rows)


def with_opposite_labels(stack: Stack, names: ClassNames) -> Stack:
    """For rows of one number, the labels that they have once the other class stands before it."""
    if not stack.labels:
        return stack
    labels = texts_of([row[0] for row in stack.labels])
    pairs = [(names.opposite(label), label) for label in labels.names]
    return replace(stack, labels=list(map(pairs.__getitem__, labels.codes.tolist())))

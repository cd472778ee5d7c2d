"""Scores of rows of logits.

Every score is worked out row by row in float64, so a row's bits do not depend on the rows around it.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from monitors.scoring.settings import LogitScore

Matrix = NDArray[np.floating]
LARGEST = float(np.finfo(np.float32).max)
_PIECE = 2**17  # logits that are worked on at once, so that they stay in the CPU's cache


def logit_gap(logits: ArrayLike, *, top_n: int | None = None) -> NDArray[np.float32]:
    """The largest logit minus the mean of the others, or of those ranked 2 to `top_n`.

    Higher means more in-distribution (Liang et al., NeurIPS 2025, arXiv 2510.20134).

    >>> logit_gap([[5, 1, 0.5], [2, 2.1, 1.9]])
    array([4.25, 0.15], dtype=float32)
    >>> logit_gap([[5, 1, 0.5]], top_n=2)
    array([4.], dtype=float32)
    """
    rows = _checked(logits)
    if top_n is not None and not 2 <= top_n <= rows.shape[1]:
        raise ValueError(f"top_n must be from 2 to K = {rows.shape[1]}, and is {top_n}")
    return _in_pieces(rows, LogitScore(top_n=top_n))


def max_logit(logits: ArrayLike) -> NDArray[np.float32]:
    """The largest logit.

    >>> max_logit([[5, 1, 0.5], [2, 2.1, 1.9]])
    array([5. , 2.1], dtype=float32)
    """
    return _in_pieces(_checked(logits), LogitScore(kind="max_logit"))


def energy(logits: ArrayLike) -> NDArray[np.float32]:
    """The log of the sum of exponentials: the negative free energy, so that higher is more normal.

    >>> energy([[0, 0]])
    array([0.6931472], dtype=float32)
    """
    return _in_pieces(_checked(logits), LogitScore(kind="energy"))


def max_softmax(logits: ArrayLike) -> NDArray[np.float32]:
    """The probability of the predicted class.

    >>> max_softmax([[0, 0, 0, 0]])
    array([0.25], dtype=float32)
    """
    return _in_pieces(_checked(logits), LogitScore(kind="max_softmax"))


def score_rows(
    rows: Matrix, score: LogitScore, winners: NDArray[np.intp] | None = None
) -> NDArray[np.float32]:
    """Score rows of at least two finite logits each. -inf marks a masked class, which is left out.

    `winners` is `rows.argmax(axis=1)`, for a caller that has it already.
    """
    winners = rows.argmax(axis=1) if winners is None else winners
    values, step = rows[np.arange(len(rows)), winners].astype(np.float64), _PIECE // rows.shape[1] + 1
    with np.errstate(over="ignore", invalid="ignore"):
        for at in range(0, len(rows), step) if score.kind != "max_logit" else ():
            values[at : at + step] = _from_top(rows[at : at + step], values[at : at + step], score)
    return np.asarray(values.clip(-LARGEST, LARGEST), np.float32)


def _from_top(rows: Matrix, top: NDArray[np.float64], score: LogitScore) -> NDArray[np.float64]:
    if score.kind == "logit_gap":
        return _gap(rows, top, score.top_n)
    total: NDArray[np.float64] = np.exp(_below(rows, top)).sum(axis=1)
    return top + np.log(total) if score.kind == "energy" else 1 / total


def _below(rows: Matrix, top: NDArray[np.float64]) -> NDArray[np.float64]:
    # Subtracting before summing keeps small gaps between huge logits. C order fixes the order of the sum.
    below: NDArray[np.float64] = np.subtract(rows, top[:, None], dtype=np.float64, order="C")
    return below


def _gap(rows: Matrix, top: NDArray[np.float64], top_n: int | None) -> NDArray[np.float64]:
    if top_n is not None and top_n < rows.shape[1]:
        rows = np.sort(np.partition(rows, -top_n, axis=1)[:, -top_n:], axis=1)
    others = np.ascontiguousarray(rows, np.float64).sum(axis=1) - top
    gaps: NDArray[np.float64] = top - others / (rows.shape[1] - 1)
    if (odd := np.flatnonzero(~((gaps > 1e-6 * np.abs(top)) & (gaps < np.inf)))).size:  # masked, or too close
        present, below = np.isfinite(rows[odd]), _below(rows[odd], top[odd])
        gaps[odd] = 0.0 - np.where(present, below, 0).sum(axis=1) / (present.sum(axis=1) - 1)
    return gaps


def _checked(logits: ArrayLike) -> Matrix:
    rows = np.asarray(logits)
    if rows.dtype.kind not in "fiu":
        raise ValueError(f"logits must be real numbers, and have type {rows.dtype}")
    if rows.ndim != 2 or rows.shape[1] < 2:
        raise ValueError(f"logits must have shape (n, K) with K >= 2, and have shape {rows.shape}")
    return rows


def _in_pieces(rows: Matrix, score: LogitScore) -> NDArray[np.float32]:
    """Each piece is fetched from memory once, to be checked and scored."""
    scores, step = np.empty(len(rows), np.float32), _PIECE // rows.shape[1] + 1
    for at in range(0, len(rows), step):
        if not (finite := np.isfinite(piece := rows[at : at + step])).all():
            raise ValueError(f"logits must be finite, and row {at + finite.all(axis=1).argmin()} is not")
        scores[at : at + step] = score_rows(piece, score)
    return scores

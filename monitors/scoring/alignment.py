"""Scores of pairs, such as an image and its caption."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray


def alignment_likelihood(s: ArrayLike, *, tau: float, k: float) -> NDArray[np.float64]:
    """How likely a pair with alignment `s` is an outlier: 1 - 1/(1 + exp(-k(s - tau))).

    >>> alignment_likelihood([-1e308, 0.05, 1e308], tau=0.05, k=100).tolist()
    [1.0, 0.5, 0.0]
    """
    if not (math.isfinite(tau) and 0 < k < math.inf):
        raise ValueError(f"tau must be finite and k positive, and they are {tau} and {k}")
    scores = np.asarray(s, dtype=np.float64)
    if not np.isfinite(scores).all():
        raise ValueError("alignment scores must be finite")
    with np.errstate(over="ignore", under="ignore"):  # an infinite exponent still gives exactly 0 or 1
        odds = np.subtract(scores, tau, out=np.empty_like(scores))  # the one array that is made
        odds *= k
        np.exp(odds, out=odds)
        odds += 1
        return np.reciprocal(odds, out=odds)[()]


def cosine(x: NDArray[np.floating], y: NDArray[np.floating]) -> NDArray[np.float32]:
    """The alignment of row i of `x` with row i of `y`; NaN where either is zero or not finite.

    >>> cosine(np.array([[3.0, 4.0]]), np.array([[0.0, 2.0]]))
    array([0.8], dtype=float32)
    """
    x, y = (np.ascontiguousarray(rows, dtype=np.float64) for rows in (x, y))
    with np.errstate(all="ignore"):
        lengths = np.sqrt((x * x).sum(axis=1)) * np.sqrt((y * y).sum(axis=1))
        cosines = (x * y).sum(axis=1) / lengths
    return np.where(np.isfinite(lengths) & (lengths > 0), cosines, np.nan).astype(np.float32)

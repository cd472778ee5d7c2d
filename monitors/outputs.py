"""Arrays of model outputs, as a Python program holds them, turned into events."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from monitors.events import NO_TIME, Categorical
from monitors.scoring.logits import score_rows
from monitors.scoring.settings import LogitScore, Score

SECONDS_BELOW = 1e11  # as milliseconds this is in 1973, and as seconds in the year 5138
Columns = dict[str, Any]  # of `Events`


def columns(outputs: ArrayLike, score: Score, decision_threshold: float) -> Columns:
    """Rows of logits are scored, and single numbers are scores already. One that is not finite is invalid."""
    values = np.asarray(outputs)
    if values.dtype.kind not in "fiu" or not (values.ndim == 1 or (values.ndim == 2 and values.shape[1] > 1)):
        raise ValueError(
            "outputs must be numbers, with shape (n, K) for logits or (n,) for scores, and have type "
            f"{values.dtype} and shape {values.shape}"
        )
    with np.errstate(over="ignore"):
        if values.ndim == 1:
            found: Columns = {"score": values.astype(np.float32)}
        elif isinstance(score, LogitScore):
            found = _of_logits(values, score, decision_threshold)
        else:
            raise ValueError(
                f"score kind {score.kind} takes one number an event, and got shape {values.shape}"
            )
    if (invalid := ~np.isfinite(found["score"])).any():
        found["score"][invalid], found["reason"] = (
            np.nan,
            Categorical(invalid.astype(np.int32), ["", "not_finite"]),
        )
    return found


def classes(values: ArrayLike, count: int) -> Categorical:
    """Names or indices, one for each event."""
    names, codes = np.unique(np.asarray(values), return_inverse=True)
    if codes.shape != (count,):
        raise ValueError(
            f"predicted must hold one class for each of {count} events, and has shape {codes.shape}"
        )
    return Categorical(
        codes.astype(np.int32), [str(int(n) if isinstance(n, bool) else n) for n in names.tolist()]
    )


def watermarks(times: ArrayLike | None, count: int, last: int) -> NDArray[np.int64]:
    """Each event's time in UTC milliseconds, or the latest before it if that is later.

    >>> watermarks([1767225600.5, 1767225600.0], 2, NO_TIME).tolist()
    [1767225600500, 1767225600500]
    """
    if times is None:
        return np.full(count, last)
    given = np.asarray(times)
    if given.shape not in ((), (count,)):
        raise ValueError(
            f"times must be one time, or one for each of {count} events, and have shape {given.shape}"
        )
    if given.dtype.kind == "O":
        given = np.array([time.timestamp() for time in given.flat]).reshape(given.shape)
    if given.dtype.kind == "M":
        ms = np.maximum(given.astype("datetime64[ms]").astype(np.int64), NO_TIME)  # NaT is the least integer
    elif given.dtype.kind in "fiu" and not (np.abs(given) > 1000 * SECONDS_BELOW).any():
        ms = np.nan_to_num(
            np.rint(np.where(given < SECONDS_BELOW, 1000.0 * given, given)), nan=NO_TIME
        ).astype(np.int64)
    else:
        raise ValueError("times must be datetimes, or seconds or milliseconds since 1970")
    return np.maximum.accumulate(np.maximum(np.broadcast_to(ms, count), last))


def _of_logits(values: NDArray[Any], score: LogitScore, decision_threshold: float) -> Columns:
    """Minus infinity marks a masked class."""
    count, width = values.shape
    valid = (values < np.inf).all(axis=1) & (np.isfinite(values).sum(axis=1) > 1)
    rows = values if valid.all() else np.where(valid[:, None], values, 0)
    winners = rows.argmax(axis=1)
    found: Columns = {"score": np.where(valid, score_rows(rows, score, winners), np.float32(np.nan))}
    if width == 2:
        found["probability"] = np.float32(
            1 / (1 + np.exp(np.subtract(rows[:, 0], rows[:, 1], dtype=np.float64)))
        )
        winners = found["probability"] > np.float32(decision_threshold)
    return found | {"predicted": classes(winners, count), "width": np.full(count, width, np.int32)}

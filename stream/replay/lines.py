"""What `score` prints: one JSON line an event."""

from collections.abc import Iterable
from itertools import repeat
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from monitors.monitor import Verdict
from monitors.scoring.alignment import alignment_likelihood
from monitors.scoring.settings import AlignmentScore
from monitors.settings import Rules

POWERS = np.array([float(10**power) for power in range(23)])  # those that a float64 holds exactly


class Line(msgspec.Struct, omit_defaults=True, gc=False):
    index: int
    score: float
    likelihood: float | None = None
    flagged: bool | None = None
    id: str | None = None
    monitor: str | None = None
    partition: int | None = None
    offset: int | None = None


def lines(verdict: Verdict, rules: Rules, *, first_index: int, located: bool) -> bytes:
    """A row that could not be scored has no line but keeps its index, so that the others match the input."""
    rows = np.flatnonzero(np.isfinite(verdict.events.score))
    events, score = verdict.events[rows], rules.score
    likelihoods: Iterable[float | None] = repeat(None)
    if isinstance(score, AlignmentScore) and score.tau is not None:
        likelihoods = short(alignment_likelihood(events.score, tau=score.tau, k=score.k).astype(np.float32))
    columns: list[Iterable[Any]] = [
        (first_index + rows).tolist(),
        short(events.score),
        likelihoods,
        np.array([None, False, True])[verdict.judged[rows] * (1 + verdict.flagged[rows])].tolist(),
        repeat(None) if events.id is None else [each.decode() or None for each in events.id.tolist()],
    ]
    if located:
        columns += [repeat(rules.name), events.partition.tolist(), events.offset.tolist()]
    return msgspec.json.Encoder().encode_lines(map(Line, *columns))


def short(values: NDArray[np.float32]) -> list[float]:
    """Each value with the fewest digits that give the same float32, as `str` does one at a time.

    >>> short(np.float32([0.1, 4.25, 1 / 3, 0, 3e38]))
    [0.1, 4.25, 0.33333334, 0.0, 3e+38]
    """
    result = values.astype(np.float64)
    ordinary = (np.abs(result) >= 1e-13) & (np.abs(result) < 1e6)
    result[~ordinary] = values[~ordinary].astype(str).astype(np.float64)
    rows = np.flatnonzero(ordinary)
    magnitude = np.floor(np.log10(np.abs(result[rows]))).astype(int)
    for digits in range(6, 10):
        scale = POWERS[digits - 1 - magnitude]
        rounded = np.rint(result[rows] * scale) / scale
        same = rounded.astype(np.float32) == values[rows]
        result[rows[same]] = rounded[same]
        rows, magnitude = rows[~same], magnitude[~same]
    floats: list[float] = result.tolist()
    return floats

"""Charts for a share whose harmless level differs from event to event, as that of a class does.

An event's symbol says whether it is a *hit*, how common hits may harmlessly be, and their dispersion.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from monitors.statistics.charts import StepTable, scaled_steps, timely, whole_steps
from monitors.statistics.rows import Floats

LEVELS = 256  # of the harmless share, evenly spaced as angles
STEP = np.pi / 2 / LEVELS
DISPERSIONS = np.sqrt(2) ** np.arange(14)
CHANGES = np.array([0.07, 0.3])  # the rise that each chart looks for, as an angle
PATIENCES = np.array([1, 20])  # times the monitor's. The tolerance keeps the first chart well within its own
LARGE = 0.25  # a rise that is critical
MARGIN = 0.01  # by which the share must be under its harmless level for an incident to end
ANGLES = np.tile(np.arange(LEVELS) * STEP, len(DISPERSIONS))  # for each pair of symbols
NO_SHARE = 2 * len(ANGLES)  # the symbol that is no evidence
LARGE_SHARES = np.sin((ANGLES + LARGE).clip(max=np.pi / 2)) ** 2


def miss_symbols(angles: Floats, dispersions: Floats) -> NDArray[np.uint16]:
    """The symbols of events that are no hit, where `angles` are harmless. A hit's is one more."""
    levels = np.rint(angles / STEP).clip(1, LEVELS - 1)
    kinds = np.rint(2 * np.log2(dispersions)).clip(0, len(DISPERSIONS) - 1)
    symbols: NDArray[np.uint16] = (2 * (kinds * LEVELS + levels)).astype(np.uint16)
    return symbols


@lru_cache(maxsize=16)
def share_table(patience: float) -> StepTable:
    dispersions = DISPERSIONS.repeat(LEVELS)[:, None]

    def steps(angles: Floats, change: float, patience: float, *, back: bool) -> Floats:
        return scaled_steps(_masses(angles), _masses(angles + change), patience, dispersions, back=back)

    forward = np.array(
        [
            steps(ANGLES, *chart, back=False).reshape(-1)
            for chart in zip(CHANGES, patience * PATIENCES, strict=True)
        ]
    )
    back = timely(steps(ANGLES - MARGIN, CHANGES[0], patience, back=True), _masses(ANGLES - 2 * MARGIN))
    return StepTable(whole_steps(forward), whole_steps(back.reshape(1, -1)))


def _masses(angles: Floats) -> Floats:
    hits = np.sin(angles.clip(STEP / 2, np.pi / 2 - STEP / 2)) ** 2
    return np.stack((1 - hits, hits), axis=1)

"""What each kind of event adds to each CUSUM chart.

A step is a log-likelihood ratio, as a whole number of FULL-ths of the chart's limit. Whole numbers add up
to the same sum however a stream is cut, and one limit serves all charts and all segments. Each table has a
row for each chart and a column for each symbol; the last symbol is for events that are no evidence.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from monitors.statistics.cusum import FULL, aging
from monitors.statistics.rows import Floats, Ints, Symbols

RECOVERY_PATIENCE = 1e6
LONGEST_RECOVERY = 1500  # normal events
# The most that any dependence but that of sessions may slow the chart for a gross change. Some traffic swings
# more, and pays with a few more warnings; without a bound it could hide a fault of any size.
MOST_DISCOUNT = 12
YES, BLANK = range(1, 2), np.uint8(2)  # symbols of a rate's charts


@dataclass(frozen=True, eq=False)
class StepTable:
    forward: Ints  # toward an incident
    back: Ints  # toward its end, which comes once all of these charts are at their limits
    home: Ints | None = None  # the same without the allowance of a daily cycle, where there is one


@dataclass(frozen=True)
class Charts:
    """A table for each slot. The tables lie side by side, and slots that are alike share one."""

    forward: Ints
    aging: Ints  # the same, as a scan takes them
    back: Ints
    home: Ints
    first_column: Ints  # by slot
    blank: int  # the symbol that is no evidence

    @classmethod
    def of(cls, kinds: NDArray[Any], table: Callable[[int], StepTable]) -> Self:
        """`table(slot)` is the table of every slot of the same kind."""
        _, examples, places = np.unique(kinds, return_index=True, return_inverse=True)
        tables = [table(slot) for slot in examples.tolist()]
        forward, back = np.hstack([t.forward for t in tables]), np.hstack([t.back for t in tables])
        home = np.hstack([t.back if t.home is None else t.home for t in tables])
        symbols = tables[0].forward.shape[1]
        return cls(forward, aging(forward), back, home, places * symbols, symbols - 1)

    @staticmethod
    @lru_cache(maxsize=256)
    def shared(table: StepTable) -> "Charts":
        """One table for all slots, and for all monitors that have it."""
        return Charts.of(np.zeros(1), lambda _: table)

    def columns(self, slot: Ints, symbols: Symbols) -> Ints | Symbols:
        return symbols if self.forward.shape[1] == self.blank + 1 else self.first_column.take(slot) + symbols


def rate_charts(
    limit: float | None, odds: tuple[float, ...], patience: float, dispersion: float
) -> Charts | None:
    if limit is None:
        return None
    return Charts.shared(rate_table(limit, odds=odds, patience=patience, dispersion=dispersion))


def large_rate(limit: float | None, least: float) -> float:
    """A rate is large at twice its limit, or halfway from there to all events if that is less."""
    return max(least, min(2 * (limit or 0), (1 + (limit or 0)) / 2))


def coarse(factor: float) -> float:
    """Rounded up in steps of a fifth, so that tables are shared."""
    return 2 ** (math.ceil(4 * math.log2(factor)) / 4)


@lru_cache(maxsize=256)
def rate_table(limit: float, *, odds: tuple[float, ...], patience: float, dispersion: float) -> StepTable:
    """Charts for odds these many times those of `limit`, the faintest first. Symbols are no and yes."""
    raised = np.array(odds) * limit / (np.array(odds) * limit + 1 - limit)
    harmless, changed = np.array([[1 - limit, limit]]), np.stack((1 - raised, raised), axis=1)
    forward = scaled_steps(harmless, changed, patience, dispersion, back=False)
    back = scaled_steps(harmless, changed[:1], patience, dispersion, back=True)
    return StepTable(whole_steps(forward), whole_steps(back))


@lru_cache(maxsize=256)
def stuck_table(tie_share: float, *, patience: float, burst: float) -> StepTable:
    """One chart that counts exact repeats on end. Its symbols are those of `Repeat`."""
    copied = 1 - 2 / (burst**1.3 + 1)  # the longest sessions are far longer than geometric runs would be
    chance = copied + (1 - copied) * max(tie_share, 0.5)
    step = int(FULL * -np.log(chance) / np.log(100 * patience))
    return StepTable(np.array([[-FULL, step, -FULL, 0]]), np.array([[max(step, FULL // 200), -step, 0, 0]]))


def bounded(dispersion: float, sessions: float) -> float:
    return min(dispersion, max(MOST_DISCOUNT, sessions))


def scaled_steps(
    harmless: Floats,
    changed: Floats,
    patience: float,
    dispersion: Floats | float,
    *,
    back: bool,
    runs: bool = True,
) -> Floats:
    """Steps as shares of the limit, from the chance of each symbol. A row is one chart.

    With `runs`, dependence is priced as its worst kind: runs of one symbol.
    """
    patience = min(patience, RECOVERY_PATIENCE) if back else patience
    ratios = np.log(changed / harmless)
    weight = _weight_of_runs(harmless, ratios, dispersion) if runs else 1 / dispersion
    # A chart that moves slowly tries less often to reach its limit, so it can have a lower one.
    pace = np.clip(-(harmless * ratios).sum(axis=1, keepdims=True), 1e-4, 0.3)
    steps: Floats = (-ratios if back else ratios) * weight / np.log(np.e + patience * pace * weight)
    return steps


def timely(back: Floats, normal: Floats) -> Floats:
    """Steps toward recovery, made large enough for `normal` traffic to end an incident in good time."""
    pace = (back * normal).sum(axis=1, keepdims=True)
    steps: Floats = back * np.clip(1 / LONGEST_RECOVERY / pace.clip(1e-9), 1, 100)
    return steps


def whole_steps(steps: Floats) -> Ints:
    """With a last column for the blank."""
    return np.pad(np.floor(steps.clip(-1, 1) * FULL), ((0, 0), (0, 1))).astype(np.int64)


def _weight_of_runs(harmless: Floats, ratios: Floats, dispersion: Floats | float) -> Floats:
    """The discount that keeps false alarms as rare as if events did not come in geometric runs."""
    high = np.ones((len(ratios), 1))
    if np.all(dispersion <= 1):
        return high
    stays = np.maximum((dispersion - 1) / (dispersion + 1), 1e-9)
    low, high = 0 * high, np.minimum(high, -np.log(stays) / ratios.max(axis=1, keepdims=True).clip(1e-9))
    for _ in range(16):
        middle = (low + high) / 2
        growth = np.exp(middle * ratios)
        safe = (harmless * (1 - stays) * growth / (1 - stays * growth)).sum(axis=1, keepdims=True) < 1
        low, high = np.where(safe, middle, low), np.where(safe, high, middle)
    return low.clip(1e-6)

"""The page that `calibrate --report` writes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from monitors.scoring.settings import AlignmentScore


@dataclass(frozen=True, kw_only=True)
class Curve:
    """Precision against recall at every cut, in any order, and the chosen point."""

    recall: NDArray[Any]
    precision: NDArray[Any]
    chosen_recall: float
    chosen_precision: float


@dataclass(frozen=True, kw_only=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    chosen: int | None = None  # the row to mark


@dataclass(frozen=True, kw_only=True)
class CalibrationReport:
    source: str  # where the data came from
    score: str  # the chosen score's name
    threshold: float  # lower scores are flagged
    normal: NDArray[Any]  # the scores of the normal events
    outliers: NDArray[Any] | None = None
    curve: Curve | None = None
    likelihood: AlignmentScore | None = None
    figures: Mapping[str, str] = field(default_factory=dict)  # the headline figures, by label
    tables: Sequence[Table] = ()
    notes: Sequence[str] = ()  # how the threshold was chosen and measured
    warnings: Sequence[str] = ()
    config: str = ""  # the lines to paste

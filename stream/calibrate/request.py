"""What the user asks of a calibration."""

from dataclasses import dataclass
from typing import get_args

from monitors.calibration.boundary import Goal
from monitors.calibration.candidates import GAP, candidates
from monitors.scoring.settings import LogitScore
from stream.basics.errors import BadUsage
from stream.config.monitor import MonitorConfig

KINDS = get_args(LogitScore.model_fields["kind"].annotation)


@dataclass(frozen=True)
class Request:
    score: LogitScore | None  # None takes the recommended one
    goal: Goal | None
    outlier_share: float | None
    outliers: str | None  # a file of them
    label: str | None  # or the field that marks them
    outlier_labels: tuple[str, ...]

    def scores(self, classes: int) -> list[LogitScore]:
        """Those to take of each row."""
        scores = candidates(classes) if self.outliers or self.label else [GAP]
        return list(dict.fromkeys([*scores, *filter(None, [self.score])]))


def chosen_score(kind: str | None, top_n: int | None, monitor: MonitorConfig | None) -> LogitScore | None:
    if top_n and kind not in (None, "logit_gap"):
        raise BadUsage(f"--top-n is for logit_gap, and --score is {kind}")
    if top_n or kind in KINDS:
        return LogitScore.model_validate({"kind": kind or "logit_gap", "top_n": top_n})
    return monitor.score if not kind and monitor and isinstance(monitor.score, LogitScore) else None

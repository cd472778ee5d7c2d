"""The scores of logits that are worth comparing, and which of them to use."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from monitors.calibration.curve import Curve, Scores, Separation
from monitors.scoring.logits import LARGEST, Matrix, score_rows
from monitors.scoring.settings import LogitScore

GAP = LogitScore()
BASELINES = [LogitScore(kind="max_logit"), LogitScore(kind="energy"), LogitScore(kind="max_softmax")]
SEARCHED = 24  # values of N


@dataclass(frozen=True)
class ComparedScore:
    score: LogitScore
    separation: Separation


def candidates(classes: int) -> list[LogitScore]:
    """The gap, the baselines, and top-N gaps: every N for few classes, evenly spaced ratios for many."""
    grid = np.arange(2, classes) if classes <= SEARCHED else np.geomspace(2, classes, SEARCHED)[:-1].round()
    searched = [LogitScore(top_n=int(n)) for n in grid]
    return list(dict.fromkeys([GAP, *searched, *BASELINES]))


def score_all(rows: Matrix, scores: list[LogitScore]) -> dict[LogitScore, Scores]:
    """`score_rows` for each score, with one sort for all the top-N gaps."""
    result = {score: score_rows(rows, score) for score in scores if not score.top_n}
    if tops := [score for score in scores if score.top_n]:
        ranked = np.sort(rows, axis=1)[:, ::-1]
        present = np.isfinite(ranked).sum(axis=1)  # masked classes rank last
        with np.errstate(over="ignore"):
            sums = np.subtract(ranked[:, :1], ranked, dtype=np.float64).cumsum(axis=1)
        for score in tops:
            others = np.minimum(present, score.top_n or 0) - 1
            result[score] = (sums[np.arange(len(rows)), others] / others).clip(max=LARGEST).astype(np.float32)
    return result


def compare(
    normal: Mapping[LogitScore, Scores],
    outliers: Mapping[LogitScore, Scores],
    *,
    keep: list[LogitScore],
    outlier_share: float | None = None,
) -> list[ComparedScore]:
    """The gap, the top-N gaps to `keep`, the one with the best AUROC, and the baselines."""

    def curve(score: LogitScore) -> Curve:
        return Curve.of(normal[score], outliers[score], outlier_share)

    searched = sorted((score for score in normal if score.top_n), key=lambda score: -curve(score).auroc)
    shown = dict.fromkeys([GAP, *(score for score in keep if score.top_n), *searched[:1], *BASELINES])
    return [ComparedScore(score, curve(score).separation()) for score in shown]


def recommend(table: list[ComparedScore]) -> LogitScore:
    """The score with the best AUROC if its whole interval beats the logit gap, else the logit gap."""
    gap, best = table[0], max(table, key=lambda candidate: candidate.separation.auroc.value)
    return best.score if best.separation.auroc.low > max(gap.separation.auroc.value, 0.5) else GAP

"""From a development set to a score, a threshold and references."""

import json
from dataclasses import dataclass

from monitors.calibration.boundary import ROUNDING, Boundary, Goal
from monitors.calibration.candidates import GAP, ComparedScore, compare, recommend
from monitors.calibration.curve import Estimate
from monitors.calibration.likelihood import fit_likelihood
from monitors.reference import FEWEST_EVENTS, Reference
from monitors.scoring.settings import AlignmentScore, LogitScore, NoScore, Score
from monitors.settings import FixedThreshold, QuantileThreshold, Threshold
from stream.basics.errors import BadUsage, Failure
from stream.calibrate.dataset import Dataset
from stream.calibrate.request import Request
from stream.pipeline.references import reference_of, references_of
from stream.views.words import percent


@dataclass(frozen=True)
class Calibration:
    data: Dataset
    table: list[ComparedScore]  # empty without logits or outliers
    recommended: LogitScore | None  # None without logits
    score: Score
    rule: Threshold | None  # for the config; None for classes alone
    threshold: float | None
    boundary: Boundary | None  # None without outliers

    @property
    def flipped(self) -> bool:
        return self.boundary is not None and self.boundary.separation.auroc.value <= 0.5

    def references(self) -> dict[str, Reference]:
        """None for a segment whose fields are all blank, which is what a file without them gives."""
        references = references_of(self.data.normal.scored_by(self.score), self.data.monitor)
        return {text: each for text, each in references.items() if not text or any(json.loads(text).values())}


def calibrate(data: Dataset, request: Request) -> Calibration:
    table, recommended = _compared(data, request)
    score = (request.score or recommended) if recommended else data.monitor.score
    assert score
    if request.score and not recommended and request.score != score:
        raise BadUsage(f"--score needs rows of logits, and {data.source} has none")
    if isinstance(score, NoScore):
        if data.outliers or request.goal or request.outlier_share:
            raise BadUsage(f"{data.source} holds classes alone, so there is no threshold to choose")
        return Calibration(data, table, recommended, score, None, None, None)
    if data.outliers is None:
        return Calibration(data, table, recommended, score, *_from_normal(data, score, request), None)
    normal, outliers = (part.scored_by(score).score for part in (data.normal, data.outliers))
    boundary = Boundary.choose(normal, outliers, request.goal or Goal(), request.outlier_share)
    _check_goal(boundary)
    cut = boundary.gap.shortened(boundary.gap.middle)
    rule = FixedThreshold(kind="fixed", value=cut)
    if isinstance(score, AlignmentScore):
        score = fit_likelihood(boundary.curve, boundary.gap) or AlignmentScore(kind=score.kind)
        if score.cut is not None:
            cut, rule = score.cut, FixedThreshold(kind="fixed")
    return Calibration(data, table, recommended, score, rule, cut, boundary)


def _compared(data: Dataset, request: Request) -> tuple[list[ComparedScore], LogitScore | None]:
    if not data.normal.scores:
        return [], None
    classes = data.normal.classes
    if request.score and (request.score.top_n or 0) > classes:
        raise BadUsage(f"top N is {request.score.top_n}, and {data.source} has only K = {classes}")
    if data.outliers is None:
        return [], GAP
    keep = [request.score] if request.score else []
    table = compare(data.normal.scores, data.outliers.scores, keep=keep, outlier_share=request.outlier_share)
    return table, recommend(table)


def _from_normal(data: Dataset, score: Score, request: Request) -> tuple[Threshold, float]:
    """The monitor's own rule stands, unless it is a value of another score."""
    if request.goal or request.outlier_share:
        raise BadUsage("precision, recall and accuracy need outliers; give some with --outliers or --label")
    if len(data.normal) < FEWEST_EVENTS:
        raise Failure(
            f"{data.source} has {len(data.normal)} events; a threshold needs {FEWEST_EVENTS} or more"
        )
    rule = data.monitor.flagging
    if isinstance(rule, float):
        if score == data.monitor.score:
            return data.monitor.threshold or FixedThreshold(kind="fixed"), rule
        rule = QuantileThreshold()
    return rule, reference_of(data.normal.scored_by(score)).quantile(rule.rate)


def _check_goal(boundary: Boundary) -> None:
    goal, figure, point = boundary.goal, boundary.required, boundary.in_sample
    if figure is None or boundary.meets_goal or boundary.separation.auroc.value <= 0.5:
        return
    if (reached := getattr(point, goal.kind)) < goal.value - ROUNDING:
        raise Failure(f"no threshold reaches {goal}; the most that any gives is {reached:.3f}")
    outliers = int(boundary.curve.outliers.sum())
    raise Failure(
        f"no threshold can be trusted to reach {goal}. The best one catches "
        f"{round(point.recall * outliers):,} of {outliers:,} outliers, and on other events "
        f"its {goal.kind} is {with_interval(figure)}. Require less, or give more events"
    )


def with_interval(figure: Estimate) -> str:
    return f"{percent(figure.value)} ({percent(figure.low)} to {percent(figure.high)})"

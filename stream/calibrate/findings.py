"""A calibration in words and figures, the same at a terminal, on a page and as JSON."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import yaml

from monitors.calibration.boundary import Boundary
from monitors.calibration.curve import Estimate
from monitors.scoring.settings import AlignmentScore
from monitors.words import counted
from stream.calibrate.choices import Calibration, with_interval
from stream.pipeline.references import enough_events, score_name
from stream.views.words import percent

HEADER = ["score", "AUROC", "FPR at 95% TPR", "average precision"]
MANY_FLAGS = 0.1  # of normal events
FEW_CAUGHT = 0.1  # of outliers
FLIPPED = (
    "outliers score no lower than normal events, so the labels look flipped or unrelated to the score. "
    "Swap --normal and --outliers, or set --outlier-label. If the labels are right, no threshold can flag "
    "these outliers, though rising scores still raise a drift alert: calibrate on normal data alone"
)


@dataclass(frozen=True)
class Findings:
    result: Calibration
    file: str | None  # the reference file, as a config names it

    def events(self) -> str:
        data = self.result.data
        outliers = counted(len(data.outliers), "outlier") if data.outliers else "no outliers"
        classes = f", K = {data.normal.classes:,}" if data.normal.classes else ""
        return f"{counted(len(data.normal), 'normal event')} and {outliers}{classes}"

    def table(self) -> list[tuple[str, list[Estimate]]]:
        rows = [(score_name(candidate.score), candidate.separation) for candidate in self.result.table]
        if not rows and self.result.boundary:
            rows = [(score_name(self.result.score), self.result.boundary.separation)]
        return [(name, [each.auroc, each.fpr95, each.average_precision]) for name, each in rows]

    def figures(self) -> dict[str, str]:
        if self.result.threshold is None:
            predicted = self.result.data.normal.events.predicted
            return {"classes": f"{len(np.unique(predicted.codes if predicted else [])):,}"}
        figures = {"threshold": f"{self.result.threshold:.7g}"}
        figures |= {name: f"{value:.7g}" for name, value in self._likelihood().items() if value is not None}
        if boundary := self.result.boundary:
            told = {name: with_interval(figure) for name, figure in boundary.estimates.items()}
            return figures | {
                "precision": told["precision"],
                "recall": told["recall"],
                "F1": f"{boundary.held_out.f1:.3f}",
                "normal flagged": told["normal_flag_rate"],
            }
        return figures | {"normal flagged": percent(self._normal_flag_rate())}

    def notes(self) -> list[str]:
        return [*self._why_this_score(), *self._why_this_threshold()]

    def warnings(self) -> list[str]:
        result, warnings = self.result, list(self.result.data.warnings)
        if result.flipped:
            return warnings
        if result.boundary and result.boundary.separation.auroc.low <= 0.5:
            warnings.append("This score may do no better than chance on these outliers.")
        if result.boundary and (rate := self._normal_flag_rate()) > MANY_FLAGS:
            warnings.append(
                f"This threshold flags {percent(rate)} of normal events. For fewer, state how rare outliers "
                "are in production with --outlier-share, or require a --precision."
            )
        if result.boundary:
            warnings += _doubts(result.boundary)
        if not self.file:
            fields = ", ".join(result.data.monitor.segment_by)
            each = f" with one value of {fields}" if fields else ""
            enough = enough_events(result.data.monitor)
            warnings.append(f"No reference file was written: it takes {enough} normal events{each}.")
        return warnings

    def config(self) -> str:
        """Keys of one monitor, indented as they stand under `monitors`."""
        result = self.result
        if result.flipped:
            return ""
        unfitted = isinstance(result.score, AlignmentScore) and result.score.tau is None
        keys = {
            "score": {"kind": result.score.kind} if unfitted else result.score.model_dump(exclude_none=True),
        }
        if result.rule:
            keys["threshold"] = result.rule.model_dump(exclude_none=True)
        if self.file:
            own = result.data.monitor.reference.model_dump(exclude_unset=True)
            own |= {"matures_for": f"{own['matures_for']}ms"} if "matures_for" in own else {}
            keys["reference"] = own | {"file": self.file}
        text = yaml.safe_dump(
            keys, default_flow_style=None, sort_keys=False, width=math.inf, allow_unicode=True
        )
        return "\n".join(f"    {line}" for line in text.splitlines())

    def document(self) -> dict[str, Any]:
        result, boundary = self.result, self.result.boundary
        point = asdict(boundary.held_out) if boundary else dict.fromkeys(["precision", "recall", "f1"])
        overall = (
            {name: each["value"] for name, each in asdict(boundary.separation).items()} if boundary else {}
        )
        return {
            "score": result.score.kind,
            "top_n": getattr(result.score, "top_n", None),
            "threshold": result.threshold,
            **self._likelihood(),
            **point,
            "normal_flag_rate": self._normal_flag_rate(),
            **(overall or dict.fromkeys(["auroc", "fpr95", "average_precision"])),
            "intervals": boundary
            and {name: [each.low, each.high] for name, each in boundary.estimates.items()},
            "in_sample": boundary and asdict(boundary.in_sample),
            "outlier_share": boundary and boundary.curve.outlier_share,
            "normal": len(result.data.normal),
            "outliers": len(result.data.outliers or ()),
            "scores": [
                candidate.score.model_dump() | asdict(candidate.separation) for candidate in result.table
            ],
            "recommended": result.recommended and result.recommended.model_dump(),
            "reference_file": self.file,
            "config": self.config(),
            "warnings": self.warnings(),
        }

    def _likelihood(self) -> dict[str, float | None]:
        score = self.result.score
        if not isinstance(score, AlignmentScore):
            return {}
        settings = score.model_dump(include={"tau", "k", "epsilon"})
        return dict.fromkeys(settings) if score.tau is None else settings

    def _normal_flag_rate(self) -> float:
        result = self.result
        if result.threshold is None:
            return 0
        if result.boundary:
            return result.boundary.held_out.normal_flag_rate
        return float((result.data.normal.scored_by(result.score).score < result.threshold).mean())

    def _why_this_score(self) -> list[str]:
        result, best = self.result, self.result.recommended
        if best is None or result.flipped:
            return []
        if not result.table:
            why = "Only outliers could show that another score is better"
        elif best == result.table[0].score:
            why = "No other score is clearly better"
        else:
            why = "Its AUROC is the best, and clearly above the plain gap's"
        other = "" if best == result.score else " Add --score best to calibrate it instead."
        return [f"Recommended: {score_name(best)}. {why}.{other}"]

    def _why_this_threshold(self) -> list[str]:
        if boundary := self.result.boundary:
            return [
                f"Scores below the threshold are flagged. It was chosen for {boundary.goal} where "
                f"{percent(boundary.curve.outlier_share)} of events are outliers. Its figures are "
                "cross-validated, with 95% intervals: each event met a threshold chosen without it."
            ]
        if self.result.rule is None:
            return ["The model gives no score, so there is no threshold. The reference holds its class mix."]
        rate = getattr(self.result.rule, "rate", None)
        what = f"flags the lowest {rate * 100:g}% of normal scores" if rate else "is the config's own"
        return [f"The threshold {what}. Give --outliers to learn what it catches."]


def _doubts(boundary: Boundary) -> Iterator[str]:
    goal, figure = boundary.goal, boundary.required
    if figure and figure.low < 0.9 * goal.value:
        yield f"On new events the {goal.kind} may be as low as {percent(figure.low)}. More events would tell."
    if boundary.held_out.recall < FEW_CAUGHT:
        yield f"This threshold catches only {percent(boundary.held_out.recall)} of the outliers."

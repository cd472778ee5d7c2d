"""A development set, read once and kept as scores."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from monitors.calibration.candidates import score_all
from monitors.calibration.curve import Scores
from monitors.events import Categorical, Events, Rows
from monitors.scoring.settings import LogitScore, Score
from stream.basics.errors import BadUsage
from stream.basics.faults import brief
from stream.config.monitor import MonitorConfig
from stream.pipeline.references import classes_of
from stream.sources.source import EventSource, Portion
from stream.views.console import ProgressBar

ScoresFor = Callable[[int], list[LogitScore]]  # the scores to take of logits with a given K
OUTLIER_LABELS = {"1", "true", "yes", "ood", "out", "outlier", "outliers", "anomaly"}
NORMAL_LABELS = {"0", "false", "no", "id", "in", "inlier", "normal"}


@dataclass(frozen=True)
class ScoredSet:
    events: Events  # valid, and of one K
    scores: dict[LogitScore, Scores]  # those that were asked for; none where there are no logits
    label: Categorical | None

    def __len__(self) -> int:
        return len(self.events)

    def __getitem__(self, rows: Rows) -> "ScoredSet":
        scores = {score: values[rows] for score, values in self.scores.items()}
        return ScoredSet(self.events[rows], scores, self.label and self.label[rows])

    @property
    def classes(self) -> int:
        return classes_of(self.events)

    def scored_by(self, score: Score) -> Events:
        taken = self.scores.get(score) if isinstance(score, LogitScore) else None
        return self.events if taken is None else replace(self.events, score=taken)

    @staticmethod
    def join(parts: list["ScoredSet"]) -> "ScoredSet":
        scores = {score: np.concatenate([part.scores[score] for part in parts]) for score in parts[0].scores}
        labels = [part.label for part in parts if part.label]
        return ScoredSet(
            Events.join([part.events for part in parts]), scores, Categorical.join(labels) if labels else None
        )


def read_set(source: EventSource, wanted: ScoresFor, label: str | None = None) -> ScoredSet:
    """Rows of a rarer K count as bad."""
    by_classes: dict[int, list[ScoredSet]] = {}
    with ProgressBar(source).following(source.read()) as portions:
        for portion in portions:
            for part in _parts(portion, source.monitors[0], wanted, label):
                by_classes.setdefault(part.classes, []).append(part)
        if not by_classes:
            raise source.nothing_scored()
        commonest, *others = sorted(map(ScoredSet.join, by_classes.values()), key=len, reverse=True)
        for other in others:
            source.count_other_widths(source.monitors[0].name, other.events)
    return commonest


def _parts(
    portion: Portion, monitor: MonitorConfig, wanted: ScoresFor, label: str | None
) -> Iterator[ScoredSet]:
    """Its valid events, apart for each K."""
    batch, inside = portion.batches[monitor.format], portion.rows[monitor.name]
    events, selection = (
        replace(portion.block.events[monitor.name], id=None),
        batch.select(monitor),
    )
    valid = np.isfinite(events.score)
    widths = np.zeros(len(events), np.int32) if events.width is None else events.width
    for width in np.unique(widths[valid]).tolist():
        rows = np.flatnonzero(valid & (widths == width))
        scores = (
            score_all(selection.outputs.logits(selection.rows[inside][rows]), wanted(width)) if width else {}
        )
        yield ScoredSet(
            events[rows], scores, batch.texts(label)[selection.message[inside][rows]] if label else None
        )


def split(part: ScoredSet, field: str, outlier_labels: tuple[str, ...]) -> tuple[ScoredSet, ScoredSet]:
    """The normal rows and the outliers. A row with no label is in neither."""
    assert part.label
    names = [name.strip().casefold().removesuffix(".0") for name in part.label.names]
    found = {names[code] for code in np.unique(part.label.codes).tolist()} - {""}
    odd = {name.strip().casefold().removesuffix(".0") for name in outlier_labels} or OUTLIER_LABELS
    if not found:
        raise BadUsage(f"no row has a label in {field!r}; check the name given to --label")
    if (odd - found) if outlier_labels else (found - odd - NORMAL_LABELS):
        raise BadUsage(
            f"{field} holds {brief(sorted(found))}; say which mean an outlier with --outlier-label"
        )
    outliers = np.array([name in odd for name in names])[part.label.codes]
    labelled = np.array([bool(name) for name in names])[part.label.codes]
    return part[labelled & ~outliers], part[outliers]

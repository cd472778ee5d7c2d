"""A development set, read once and kept as scores."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from monitors.calibration.candidates import score_all
from monitors.calibration.curve import Scores
from monitors.events import Categorical, Events, Rows
from monitors.scoring.settings import LogitScore, Score
from stream.basics.errors import BadUsage
from stream.basics.faults import brief
from stream.pipeline.references import classes_of
from stream.replay.terminal import Bar
from stream.sources.feed import Feed

OUTLIER_LABELS = {"1", "true", "yes", "ood", "out", "outlier", "outliers", "anomaly"}
NORMAL_LABELS = {"0", "false", "no", "id", "in", "inlier", "normal"}


@dataclass(frozen=True)
class Sample:
    events: Events  # valid, and of one K
    scores: dict[LogitScore, Scores]  # those that were asked for; none where there are no logits
    label: Categorical | None

    def __len__(self) -> int:
        return len(self.events)

    def __getitem__(self, rows: Rows) -> "Sample":
        scores = {score: values[rows] for score, values in self.scores.items()}
        return Sample(self.events[rows], scores, self.label and self.label[rows])

    @property
    def classes(self) -> int:
        return classes_of(self.events)

    def scored_by(self, score: Score) -> Events:
        taken = self.scores.get(score) if isinstance(score, LogitScore) else None
        return self.events if taken is None else replace(self.events, score=taken)

    @staticmethod
    def join(parts: list["Sample"]) -> "Sample":
        scores = {score: np.concatenate([part.scores[score] for part in parts]) for score in parts[0].scores}
        labels = [part.label for part in parts if part.label]
        return Sample(
            Events.join([part.events for part in parts]), scores, Categorical.join(labels) if labels else None
        )


def read_sample(feed: Feed, wanted: Callable[[int], list[LogitScore]]) -> Sample:
    """`wanted` gives the scores to take of logits with a given K. Rows of a rarer K count as bad."""
    by_classes: dict[int, list[Sample]] = {}
    with Bar(feed).following(feed.raw_rows()) as batches:
        for raw in batches:
            if len(raw.events):
                scores = {} if raw.logits is None else score_all(raw.logits, wanted(raw.logits.shape[1]))
                part = Sample(replace(raw.events, id=None, predicted=None), scores, raw.label)
                by_classes.setdefault(part.classes, []).append(part)
        if not by_classes:
            raise feed.nothing_scored()
        commonest, *others = sorted(map(Sample.join, by_classes.values()), key=len, reverse=True)
        for other in others:
            feed.count_other_widths(feed.monitors[0].name, other.events)
    return commonest


def split(sample: Sample, field: str, outlier_labels: tuple[str, ...]) -> tuple[Sample, Sample]:
    """The normal rows and the outliers. A row with no label is in neither."""
    assert sample.label
    names = [name.strip().casefold().removesuffix(".0") for name in sample.label.names]
    found = {names[code] for code in np.unique(sample.label.codes).tolist()} - {""}
    odd = {name.strip().casefold().removesuffix(".0") for name in outlier_labels} or OUTLIER_LABELS
    if not found:
        raise BadUsage(f"no row has a label in {field!r}; check the name given to --label")
    if (odd - found) if outlier_labels else (found - odd - NORMAL_LABELS):
        raise BadUsage(
            f"{field} holds {brief(sorted(found))}; say which mean an outlier with --outlier-label"
        )
    outliers = np.array([name in odd for name in names])[sample.label.codes]
    labelled = np.array([bool(name) for name in names])[sample.label.codes]
    return sample[labelled & ~outliers], sample[outliers]

"""Between counts and the accuracy of a reference file."""

from collections.abc import Iterable, Mapping

import numpy as np

from monitors.actuals.reference import BANDS, AccuracyReference, ClassCounts
from monitors.events import Events
from monitors.reference import Reference, shortest
from monitors.signals.accuracy.bands import Bands
from monitors.signals.accuracy.classes import UNKNOWN, KnownClasses
from monitors.signals.accuracy.measures import (
    ACCURACY,
    RIGHT,
    TRIALS,
    WATCHED_CLASSES,
    Counts,
    precision_of,
    recall_of,
)
from monitors.signals.accuracy.predictions import codes_of
from monitors.statistics.rows import Scores

FEWEST_ACTUALS = 20


def reference_of_events(events: Events, class_names: Iterable[str]) -> AccuracyReference | None:
    """The accuracy of normal events, if enough of them have actuals that name a known class."""
    events = events[np.isfinite(events.score)]
    if events.actual is None or events.predicted is None or len(events) < FEWEST_ACTUALS:
        return None
    classes, bands, end = KnownClasses(), Bands(), np.array(len(events))
    classes.admit(class_names, 0)
    classes.learn(events, np.arange(len(events)), 0)
    bands.fit(events.score)
    predicted, actual = (classes.numbers(codes_of(texts), end) for texts in (events.predicted, events.actual))
    known, band = (predicted != UNKNOWN) & (actual != UNKNOWN), bands.of(events.score)
    traffic = np.bincount(band, minlength=BANDS) * known.mean()
    counts = Counts.of(predicted[known], actual[known], band[known], traffic)
    return reference_of(counts, bands.edges, classes.names)


def reference_of(counts: Counts, edges: Scores, names: list[str]) -> AccuracyReference | None:
    if counts.trials[ACCURACY] < FEWEST_ACTUALS:
        return None
    table = counts.table.tolist()
    classes = {
        name: ClassCounts(
            predicted=table[precision_of(number)][TRIALS],
            actual=table[recall_of(number)][TRIALS],
            right=table[recall_of(number)][RIGHT],
        )
        for number, name in enumerate(names[: counts.measures // 2])
    }
    return AccuracyReference(
        edges=shortest(edges),
        shares=(counts.traffic / counts.traffic.sum()).round(6).tolist(),
        actuals=table[ACCURACY][TRIALS],
        right=table[ACCURACY][RIGHT],
        classes=classes,
    )


def with_accuracy(
    references: dict[str, Reference], accuracy: AccuracyReference | None
) -> dict[str, Reference]:
    """It is the whole monitor's, so one segment's reference carries it: not one with blank values."""
    carrier = max(references, key=len, default=None)
    return {
        segment: reference.model_copy(update={"accuracy": accuracy if segment == carrier else None})
        for segment, reference in references.items()
    }


def accuracy_in(references: Mapping[str, Reference]) -> AccuracyReference | None:
    return next((reference.accuracy for reference in references.values() if reference.accuracy), None)


def counts_of(reference: AccuracyReference, names: list[str]) -> Counts:
    """`names` are those of the known classes, in their order."""
    rows = [[reference.actuals, reference.right]]
    none = ClassCounts(predicted=[0] * BANDS, actual=[0] * BANDS, right=[0] * BANDS)
    for name in names[:WATCHED_CLASSES]:
        counts = reference.classes.get(name, none)
        rows += [[counts.predicted, counts.right], [counts.actual, counts.right]]
    return Counts(np.array(rows), np.array(reference.shares) * sum(reference.actuals))

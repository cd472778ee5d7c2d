"""All that is counted of the predictions that have been judged, and the figures that it gives."""

from itertools import pairwise

import numpy as np

from monitors.actuals.figures import Band, ClassFigures, IncidentCost, Measured, Period, Share
from monitors.events import NO_TIME
from monitors.ledger import Moment
from monitors.reference import shortest
from monitors.saved import Saved, Tree, keys
from monitors.signals.accuracy.bands import Bands
from monitors.signals.accuracy.measures import (
    ACCURACY,
    WATCHED_CLASSES,
    Counts,
    plain_share,
    precision_of,
    recall_of,
    share_of,
)
from monitors.signals.accuracy.periods import ACTUALS, EVENTS, RIGHT, Periods
from monitors.signals.accuracy.predictions import PREDICTION, Table, table_from_tree, table_to_tree
from monitors.statistics.rows import Ints

RECENT = 1000
MOST_INCIDENTS, MOST_CLASSES = 50, 10  # in the figures
BEFORE_EVENTS = 5000  # with which an incident is compared
PERIOD_ACTUALS = 200  # that a published period should have
OPEN = -1


class History(Saved):
    """Here a prediction's `predicted` and `actual` are the numbers of known classes."""

    saved = keys("periods", "confusion", "flags", "incidents")

    def __init__(self, bands: Bands) -> None:
        self._bands = bands
        self.periods, self.total = Periods(), Counts.none()
        self.confusion = np.zeros((0, 0), np.int64)
        self.flags = np.zeros((3, 2), np.int64)  # by flag, the wrong and the right
        self.recent = np.zeros(0, PREDICTION)
        self.incidents: dict[str, list[int]] = {}  # by id, the positions of its onset and of its end

    def state(self) -> Tree:
        return super().state() | {"total": self.total.state(), "recent": table_to_tree(self.recent)}

    def restore(self, tree: Tree) -> None:
        super().restore(tree)
        self.total, self.recent = Counts.restored(tree["total"]), table_from_tree(tree["recent"])

    def record(self, rows: Table, seen: int, *, each_for: int) -> Counts:
        """`each_for` is how many events one that was sampled stands for."""
        right, counts = rows["predicted"] == rows["actual"], self._counts(rows, seen)
        self.periods.add_actuals(rows["position"], self._bands.of(rows["score"]), right, each_for=each_for)
        self.total += counts
        self.confusion = _confusion(rows, self.confusion)
        self.flags += np.bincount(2 * rows["flag"] + right, minlength=6).reshape(3, 2)
        self.recent = np.concatenate((self.recent, rows))[-RECENT:]
        return counts

    def note(self, incident: str, onset: int, end: int) -> None:
        self.incidents.setdefault(incident, [onset, OPEN])[1] = end
        if len(self.incidents) > MOST_INCIDENTS:
            del self.incidents[next(iter(self.incidents))]

    def thin(self, seen: int) -> None:
        edges = [(onset - BEFORE_EVENTS, onset, end) for onset, end in self.incidents.values()]
        self.periods.thin(seen, (position for positions in edges for position in positions))

    def measured_in_total(self, names: list[str]) -> Measured:
        return _measured(self.total, self.confusion, names)

    def measured_lately(self, names: list[str], seen: int) -> Measured:
        return _measured(
            self._counts(self.recent, seen), _confusion(self.recent, np.zeros((0, 0), int)), names
        )

    def of_flag(self, flag: int) -> Share | None:
        wrong, right = self.flags[flag].tolist()
        return plain_share(right, wrong + right)

    def by_band(self) -> list[Band]:
        if not len(self._bands.edges):
            return []
        counts = self.periods.counts.sum(axis=0)
        shares = (counts[EVENTS] / max(counts[EVENTS].sum(), 1)).round(4).tolist()
        columns = (
            [*shortest(self._bands.edges), None],
            shares,
            counts[RIGHT].tolist(),
            counts[ACTUALS].tolist(),
        )
        return [
            Band(below=edge, share=share, accuracy=plain_share(right, actuals))
            for edge, share, right, actuals in zip(*columns, strict=True)
        ]

    def by_period(self, now: Moment) -> list[Period]:
        periods = self.periods
        starts, times = [*periods.starts.tolist(), now.seen], [*periods.times.tolist(), now.time]
        return [
            Period(
                start_ms=None if times[first] == NO_TIME else times[first],
                end_ms=None if times[stop] == NO_TIME else times[stop],
                start=starts[first],
                end=starts[stop],
                accuracy=self._accuracy(first, stop),
                completeness=periods.completeness(first, stop),
            )
            for first, stop in pairwise(self._published_edges(now.seen))
        ]

    def by_incident(self, seen: int) -> list[IncidentCost]:
        costs = []
        for incident, (onset, end) in self.incidents.items():
            before, first = self.periods.of(np.array([onset - BEFORE_EVENTS, onset])).clip(0)
            during = self.accuracy_between(onset, seen if end == OPEN else end)
            costs.append(IncidentCost(incident=incident, before=self._accuracy(before, first), during=during))
        return costs

    def accuracy_between(self, start: int, end: int) -> Share | None:
        """Of the periods that hold the positions from `start` up to `end`."""
        first, last = self.periods.of(np.array([start, max(start, end - 1)])).clip(0)
        return self._accuracy(first, last + 1)

    def end_of_fall(self, onset: int, latest: list[int], expected: float) -> list[int]:
        """The position and time, up to `latest`, from which accuracy was nearer to the expected one."""
        during = self.accuracy_between(onset, latest[0])
        if not during or during.high >= expected:  # only one class fell
            return latest
        first, last = self.periods.of(np.array([onset, latest[0]])).clip(0)
        counts = self.periods.counts[first : last + 1].sum(axis=2)
        shortfall = (during.value + expected) / 2 * counts[:, ACTUALS] - counts[:, RIGHT]
        after = first + int(shortfall.cumsum().argmax()) + 1
        return latest if after > last else [int(self.periods.starts[after]), int(self.periods.times[after])]

    def _counts(self, rows: Table, seen: int) -> Counts:
        predicted, actual = rows["predicted"].astype(np.int64), rows["actual"].astype(np.int64)
        traffic = self.periods.traffic(rows["position"], seen)
        return Counts.of(predicted, actual, self._bands.of(rows["score"]), traffic)

    def _accuracy(self, first: int, stop: int) -> Share | None:
        return share_of(self.periods.between(first, stop), ACCURACY)

    def _published_edges(self, seen: int) -> list[int]:
        """Periods are joined until they have enough actuals, and the old ones until they are long enough."""
        starts = self.periods.starts
        actuals = np.append(0, self.periods.counts[:, ACTUALS].sum(axis=1).cumsum())
        edges, whole = [0], seen - int(starts[0]) if len(starts) else 0
        while (first := edges[-1]) < len(starts):
            start = int(starts[first])
            long_enough = starts.searchsorted(start + min((seen - start) // 10, whole // 60))
            full = actuals.searchsorted(actuals[first] + PERIOD_ACTUALS)
            edges.append(
                int(max(first + 1, long_enough, min(full, starts.searchsorted(start + whole // 20))))
            )
        return edges


def _confusion(rows: Table, earlier: Ints) -> Ints:
    """[actual, predicted]. The classes past those that are watched share the last row and column."""
    actual, predicted = (np.minimum(rows[name], WATCHED_CLASSES) for name in ("actual", "predicted"))
    size = max(len(earlier), int(np.maximum(actual, predicted).max()) + 1 if len(rows) else 0)
    table = np.bincount(actual * size + predicted, minlength=size * size).reshape(size, size)
    table[: len(earlier), : len(earlier)] += earlier
    return table


def _measured(counts: Counts, confusion: Ints, names: list[str]) -> Measured:
    volume = (confusion.sum(axis=0) + confusion.sum(axis=1))[:WATCHED_CLASSES]
    shown = np.sort(np.argsort(-volume, kind="stable")[:MOST_CLASSES])
    place = np.full(len(confusion), len(shown))
    place[shown] = np.arange(len(shown))
    table = np.zeros((place.max(initial=-1) + 1,) * 2, np.int64)
    np.add.at(table, (place[:, None], place), confusion)
    classes = [
        ClassFigures(
            name=names[number],
            precision=share_of(counts, precision_of(number)),
            recall=share_of(counts, recall_of(number)),
        )
        for number in shown.tolist()
    ]
    accuracy, corrected = share_of(counts, ACCURACY), bool(counts.uneven())
    return Measured(accuracy=accuracy, corrected=corrected, classes=classes, confusion=table.tolist())

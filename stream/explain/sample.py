"""Messages from before an incident and from during it, scored as its monitor scores them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from monitors.alert import Alert
from monitors.events import Events
from monitors.statistics.rows import Bools, Ints
from stream.basics.clock import now_ms
from stream.basics.faults import MAX_MESSAGE_BYTES, Unreadable, each
from stream.basics.messages import Messages
from stream.basics.paths import HEADER, KEY, Path
from stream.config.monitor import MonitorConfig
from stream.config.registry import RegistryConfig
from stream.decoding.encodings import SCHEMA_HEADER, document_reader
from stream.explain.comparison import STRETCHES
from stream.explain.fields import PARTITION, Field, Flattener
from stream.explain.ignoring import read_by
from stream.pipeline.scoring.batch import Batch
from stream.pipeline.scoring.scorer import Scorer
from stream.sources.files.chunks import Chunk
from stream.sources.files.table import Table

EVENTS = 10_000  # compared, of each period
BYTES = 16 * 2**20  # of messages, read of each period
LEAST_BEFORE = 20_000  # events; the earlier period is this long, or as long as the incident
RUNS = STRETCHES // 2
MAX_VALUES = 6_000_000  # of all fields together


def messages_to_read(alert: Alert, events: int, bytes_each: float) -> int:
    """Of each period. More are read where only some of them will count."""
    some_count = alert.segment or alert.version or alert.kind == "accuracy"
    return int(min(events * (10 if some_count else 1), BYTES / max(bytes_each, 1)))


def runs(span: range, share: float) -> list[range]:
    """Evenly spaced runs that make up this share of a span. Few long ones are quicker to read than many.

    >>> runs(range(2400), 0.1)[:2]
    [range(0, 10), range(100, 110)]
    """
    starts = [span.start + math.ceil(index * len(span) / RUNS) for index in range(RUNS + 1)]
    length = math.ceil(share * len(span) / RUNS)
    return [range(start, min(start + length, stop)) for start, stop in pairwise(starts)]


def stretch_of(places: Ints, span: range, share: float) -> Ints:
    """For places in those runs, each of which makes two stretches."""
    run, within = np.divmod((places - span.start) * RUNS, len(span))
    stretch: Ints = 2 * run + (2 * within >= share * len(span))
    return stretch


class Piece(NamedTuple):
    chunk: Chunk
    during: bool
    stretch: Ints  # of each message


class Place(NamedTuple):
    chunk: Chunk
    position: int
    fault: str  # why the message could not be scored


@dataclass(frozen=True)
class EventSample:
    monitor: MonitorConfig
    registry: RegistryConfig | None
    events: Events
    during: Bools
    stretch: Ints
    message: Ints  # each event's index in `places`
    places: Sequence[Place]

    @classmethod
    def of(
        cls, pieces: Sequence[Piece], monitor: MonitorConfig, registry: RegistryConfig | None
    ) -> Self | None:
        if not pieces:
            return None
        scorer, parts, places = Scorer([monitor], registry), [], list[Place]()
        for chunk, during, stretch in pieces:
            found = decoded(chunk, scorer, monitor).select(monitor)
            at = found.message
            parts.append((found.events, np.full(len(at), during), stretch[at], len(places) + at))
            faults = {reject.row: reject.detail for reject in found.rejects}
            places += (Place(chunk, index, faults.get(index, "")) for index in range(len(chunk.offsets)))
        events, *columns = zip(*parts, strict=True)
        periods, stretches, messages = map(np.concatenate, columns)
        return cls(monitor, registry, Events.join(events), periods, stretches, messages, places)

    def only(self, rows: Bools | Ints) -> Self:
        columns = {name: getattr(self, name)[rows] for name in ("events", "during", "stretch", "message")}
        return replace(self, **columns)

    def thinned(self, most: int) -> Self:
        """To so many events of each period, the same ones each time, in the order of time."""
        order = np.random.default_rng(0).permutation(len(self.events))
        periods = [order[self.during[order] == during][:most] for during in (False, True)]
        rows = np.sort(np.concatenate(periods))
        return self.only(rows[np.lexsort((self.events.time[rows], self.stretch[rows], self.during[rows]))])

    @property
    def rows(self) -> Ints:
        """Each event's place in its message."""
        return (
            np.zeros(len(self.events), np.int64) if self.events.row is None else self.events.row.astype(int)
        )

    @property
    def most_fields(self) -> int:
        return min(MAX_VALUES // len(self.events), 1000)

    def fields(self) -> list[Field]:
        """All but those that the monitor reads as its outputs, time, id and actual."""
        sizes = np.isfinite(self.events.score) * (
            1 if self.events.batch_size is None else self.events.batch_size.clip(1)
        )
        flattener = Flattener(self.rows, sizes, read_by(self.monitor))
        found = (
            Field.of(path, leaves, known)
            for root, values, known in self._roots()
            for path, leaves in flattener.leaves(values, root)
        )
        return list(islice(found, self.most_fields))

    def contents(self, rows: Ints) -> list[Any]:
        """The messages of some events, decoded; or as they are, where they cannot be."""
        places = [self.places[index] for index in self.message[rows]]
        documents, failed = self._documents(places)
        for at in failed:
            chunk, position, _ = places[at]
            documents[at] = chunk.values[position] if isinstance(chunk, Messages) else None
        return documents

    def _roots(self) -> Iterator[tuple[Path, list[Any], Bools]]:
        used, inverse = np.unique(self.message, return_inverse=True)
        places, everywhere = [self.places[index] for index in used.tolist()], np.ones(len(inverse), bool)

        def spread(values: list[Any]) -> list[Any]:
            return list(map(values.__getitem__, inverse.tolist()))

        if records := [(chunk, at) for chunk, at, _ in places if isinstance(chunk, Messages)]:
            if len(np.unique(self.events.partition)) > 1:
                yield (PARTITION,), self.events.partition.tolist(), everywhere
            yield (KEY,), spread([chunk.keys[at] for chunk, at in records]), everywhere
            yield (HEADER,), spread([dict(chunk.headers[at]) for chunk, at in records]), everywhere
        documents, failed = self._documents(places)
        known = ~np.isin(inverse, failed)
        if records:
            yield (), spread(documents), known
        for name in () if records or not documents else documents[0]:  # a config spells the column a.b so
            yield tuple(name.split(".")), spread([row.get(name) for row in documents]), known

    def _documents(self, places: list[Place]) -> tuple[list[Any], list[int]]:
        """With None for those that cannot be decoded, and where those are."""
        read = document_reader(self.monitor.format, self.registry)

        def document(place: Place) -> Any:
            chunk, at, _ = place
            if isinstance(chunk, Table):
                return {name: column[at] for name, column in chunk.columns.items()}
            if len(value := chunk.values[at] or b"") > MAX_MESSAGE_BYTES:
                raise Unreadable("too_large", "")
            return read(value, dict(chunk.headers[at]).get(SCHEMA_HEADER))

        return each(document, places, (Unreadable,), None)


def decoded(chunk: Chunk, scorer: Scorer, monitor: MonitorConfig) -> Batch:
    if isinstance(chunk, Table):
        return Batch(chunk.offsets, chunk.decode(scorer.wanted["json"]), now_ms())
    return scorer.decode(chunk, now_ms=now_ms())[monitor.format]

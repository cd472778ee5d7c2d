"""One decoded batch, from which each monitor takes its events. What monitors share is worked out once."""

from collections.abc import Callable, Container, Hashable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from monitors.events import NO_TIME, Categorical, Events
from monitors.scoring.settings import LogitScore
from stream.basics.classes import ClassNames
from stream.basics.dates import DateOrder
from stream.basics.faults import MAX_EVENTS, MAX_TEXT_CHARS, Fault, Faults
from stream.basics.headers import HeaderTable
from stream.basics.messages import Messages
from stream.basics.paths import HEADER, PREDICTED, Path, in_payload, parse_path, spell
from stream.basics.texts import plain, texts_of
from stream.basics.times import parse_times
from stream.config.monitor import MonitorConfig, Reading
from stream.decoding.cells import Cells, cells_of
from stream.decoding.decoded import Decoded, Stack
from stream.decoding.following import follow
from stream.decoding.rows import TOO_MANY, logit_rows, plain_numbers
from stream.pipeline.scoring.outputs import Outputs, events_each, spread
from stream.pipeline.scoring.row_fields import GivenClasses, event_ids, oversized_ids
from stream.pipeline.scoring.segments import segments_of

MAX_SKEW_MS = 5 * 60_000
REAL_TIMES_FROM_MS = 10**11  # 1973: an earlier record timestamp is a placeholder, or is in seconds
Shared = TypeVar("Shared")


class Reject(NamedTuple):
    monitor: str
    row: int  # in the batch
    offset: int
    reason: str
    detail: str


class Selection(NamedTuple):
    """What one monitor takes from a batch."""

    events: Events
    rejects: list[Reject]  # in the order of the messages
    message: NDArray[np.intp]  # each event's position in the batch
    outputs: Outputs
    rows: NDArray[np.intp]  # each event's row of the outputs
    skipped: list[int]  # the positions of tool calls and refusals, which give no event


class Batch:
    def __init__(
        self,
        offsets: NDArray[np.int64],
        decoded: Decoded,
        now_ms: int,
        messages: Messages | None = None,
        *,
        date_order: DateOrder | None = None,
    ) -> None:
        """The rows of a table have no `messages`, and so no keys, headers or record timestamps."""
        self.offsets, self.decoded, self.messages, self._now_ms = offsets, decoded, messages, now_ms
        self._date_order = date_order
        self._shared: dict[Hashable, Any] = {}

    def values(self, path: Path) -> list[Any]:
        """Each message's value at a path."""
        if in_payload(path):
            return self.decoded.fields[path]
        return _record_values(self.messages, path) if self.messages else [None] * len(self.offsets)

    def is_decoded(self, position: int) -> bool:
        return not self.decoded.absent[position] and position not in self.decoded.faults

    def texts(self, field: str) -> Categorical:
        return self._once(("texts", field), lambda: texts_of(self.values(parse_path(field))))

    def times(self, field: str | None) -> NDArray[np.int64]:
        """Each message's event time, or NO_TIME where it has none that can be used."""
        return self._once(("times", field), lambda: self._usable_times(field))

    def needed(self, monitors: Sequence[MonitorConfig]) -> NDArray[np.bool_]:
        """Which messages to decode: not those that every monitor skips by key or header."""
        needed = np.zeros(len(self.offsets), np.bool_)
        for monitor in monitors:
            outer = [field for field in monitor.where if not in_payload(parse_path(field))]
            if not outer or (monitor.fields.time and in_payload(parse_path(monitor.fields.time))):
                return np.ones_like(needed)  # a skipped message's time still moves the watermark
            needed |= np.logical_and.reduce([self._passes(f, monitor.where[f]) for f in outer])
        return needed

    def select(self, monitor: MonitorConfig) -> Selection:
        """Each event has its message's own time."""
        reading, score = monitor.reading, monitor.score if isinstance(monitor.score, LogitScore) else None
        long = self._too_long([*monitor.segment_by, *filter(None, [monitor.fields.version])])
        long |= oversized_ids(self._cells(parse_path(monitor.fields.id))) if monitor.fields.id else {}
        outputs = self._once((reading, not score, *long.items()), lambda: self._outputs(reading, score, long))
        events, message, kept = (
            self._events(monitor, reading, score, outputs),
            outputs.message,
            self._kept(monitor),
        )
        bad = [at for at in sorted(outputs.faults) if kept is None or kept[at]]
        rejects = [Reject(monitor.name, at, self.offsets.item(at), *outputs.faults[at]) for at in bad]
        if kept is None or kept.all():
            every = self._once(len(message), lambda: np.arange(len(message)))
            return Selection(events, rejects, message, outputs, every, outputs.skipped)
        rows, skipped = np.flatnonzero(kept[message]), [at for at in outputs.skipped if kept[at]]
        return Selection(events[rows], rejects, message[rows], outputs, rows, skipped)

    def _events(
        self, monitor: MonitorConfig, reading: Reading, score: LogitScore | None, outputs: Outputs
    ) -> Events:
        fields, message, names = monitor.fields, outputs.message, reading.class_names
        predicted = as_written = None
        if reading.predicted is not None:
            predicted = as_written = self._classes(reading.predicted, names).of(outputs)
        elif score:
            as_written = outputs.predicted
            predicted = names.named(as_written) if any(s.labels for s in outputs.stacks) else as_written
        time, partition, offset = self._once(
            ("places", fields.time, id(outputs)), lambda: self._places(fields.time, message)
        )
        return Events(
            time=time,
            partition=partition,
            offset=offset,
            row=outputs.row,
            batch_size=outputs.batch_size,
            score=self._once((id(outputs), score), lambda: outputs.scores(score)),
            probability=outputs.probability if score else None,
            reason=outputs.reason,
            predicted=predicted,
            actual=self._classes(parse_path(fields.actual), names).of(outputs) if fields.actual else None,
            segment=self._segments(monitor.segment_by, message, as_written) if monitor.segment_by else None,
            version=_short(self.texts(fields.version))[message] if fields.version else None,
            width=outputs.width if score else None,
            id=self._ids(parse_path(fields.id), outputs) if fields.id else None,
        )

    def _places(self, time_field: str | None, message: NDArray[np.intp]) -> list[NDArray[Any]]:
        """Each event's time, partition and offset."""
        partition = np.full(len(self.offsets), self.messages.partition if self.messages else 0, np.int32)
        return [spread(column, message) for column in (self.times(time_field), partition, self.offsets)]

    def _once(self, key: Hashable, work: Callable[[], Shared]) -> Shared:
        if key not in self._shared:
            self._shared[key] = work()
        shared: Shared = self._shared[key]
        return shared

    def _usable_times(self, field: str | None) -> NDArray[np.int64]:
        """An event cannot be from the future, or from long after its own record."""
        recorded = self.messages.times if self.messages else np.full(len(self.offsets), NO_TIME)
        times = parse_times(self.values(parse_path(field)), self._date_order) if field else recorded
        latest = np.where(recorded > REAL_TIMES_FROM_MS, np.minimum(recorded, self._now_ms), self._now_ms)
        return np.where(times <= latest + MAX_SKEW_MS, times, NO_TIME)

    def _cells(self, path: Path) -> Cells:
        return self._once(("cells", path), lambda: cells_of(self.values(path)))

    def _ids(self, path: Path, outputs: Outputs) -> NDArray[np.bytes_]:
        return self._once(("ids", path, id(outputs)), lambda: event_ids(self._cells(path), outputs))

    def _classes(self, path: Path, names: ClassNames) -> GivenClasses:
        return self._once(("classes", path, names), lambda: GivenClasses(self._cells(path), names))

    def _outputs(self, reading: Reading, score: LogitScore | None, refused: Faults) -> Outputs:
        faults = Faults()
        for path in reversed(reading.arrays):
            faults |= self.decoded.path_faults[path]
        faults |= self.decoded.faults
        return Outputs(self._stacks(reading, score, refused, faults), faults, score, reading)

    def _stacks(
        self, reading: Reading, score: LogitScore | None, refused: Faults, faults: Faults
    ) -> Iterator[Stack]:
        """Those of the messages that give events. The others are in `faults` once it has ended."""
        stacks = (logit_rows if score else plain_numbers)(self.decoded, reading, faults)
        if reading.predicted is not None:
            classes, field = self._classes(reading.predicted, reading.class_names), spell(reading.predicted)
            readable = ~self.decoded.absent
            readable[list(faults)] = False
            refused = classes.faults(field, readable) | refused
            stacks = stacks if reading.arrays else classes.stacks(readable)
            stacks = (classes.matching(stack, field, faults) for stack in stacks)
        positions = np.fromiter(refused, np.intp, len(refused))
        for stack in stacks:
            if events_each(stack) > MAX_EVENTS:
                faults |= dict.fromkeys(stack.messages.tolist(), TOO_MANY)
            elif len(
                (stack := stack.only(~np.isin(stack.messages, positions)) if refused else stack).messages
            ):
                yield stack
        faults |= refused

    def _too_long(self, fields: list[str]) -> Faults:
        faults: Faults = {}
        for field in (field for field in fields if field != PREDICTED):
            texts = self.texts(field)
            if long := [name for name in texts.names if len(name) > MAX_TEXT_CHARS]:
                fault = Fault("too_large", f"{field} is longer than {MAX_TEXT_CHARS} characters")
                positions = np.flatnonzero(_among(texts, set(long))).tolist()
                faults |= dict.fromkeys(filter(self.is_decoded, positions), fault)
        return faults

    def _kept(self, monitor: MonitorConfig) -> NDArray[np.bool_] | None:
        """Which messages pass `where`. One that cannot be decoded passes all that asks about its fields."""
        kept = None
        for field, allowed in monitor.where.items():
            passes = self._passes(field, allowed)
            if in_payload(parse_path(field)):
                passes[list(self.decoded.faults)] = True
            kept = passes if kept is None else kept & passes
        return kept

    def _passes(self, field: str, allowed: list[str]) -> NDArray[np.bool_]:
        texts, wanted = self.texts(field), set(map(plain, allowed))
        return _among(texts, {name for name in texts.names if plain(name) in wanted})

    def _segments(
        self, fields: list[str], message: NDArray[np.intp], predicted: Categorical | None
    ) -> Categorical:
        values = {field: self.texts(field)[message] for field in fields if field != PREDICTED}
        unknown = None
        if PREDICTED in fields and predicted:
            values[PREDICTED], unknown = predicted, _among(predicted, [""])
        elif self.decoded.faults and any(in_payload(parse_path(field)) for field in fields):
            unknown = np.isin(message, list(self.decoded.faults), kind="table")
        return segments_of(values, unknown=unknown)


def _record_values(messages: Messages, path: Path) -> list[Any]:
    """Each message's key or header, or a field of the JSON that it holds."""
    if path[0] == HEADER:
        return list(HeaderTable.of(messages.headers).last(".".join(map(str, path[1:]))))
    if len(path) == 1:
        return list(messages.keys)
    return [key and follow(key.decode(errors="replace"), path[1:]) for key in messages.keys]


def _among(texts: Categorical, allowed: Container[str]) -> NDArray[np.bool_]:
    passes: NDArray[np.bool_] = np.array([name in allowed for name in texts.names], np.bool_)[texts.codes]
    return passes


def _short(texts: Categorical) -> Categorical:
    return Categorical.of([name if len(name) <= MAX_TEXT_CHARS else "" for name in texts.names])[texts.codes]

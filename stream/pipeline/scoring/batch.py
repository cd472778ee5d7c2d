"""One decoded batch, from which each monitor takes its events. What monitors share is worked out once."""

from collections.abc import Callable, Container, Hashable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from monitors.events import NO_TIME, Categorical, Events
from monitors.scoring.settings import LogitScore
from stream.basics.faults import MAX_TEXT_CHARS, Fault, Faults
from stream.basics.headers import HeaderTable
from stream.basics.messages import Messages
from stream.basics.paths import HEADER, PREDICTED, Path, in_payload, parse_path
from stream.basics.texts import ids_of, texts_of
from stream.basics.times import parse_times
from stream.config.monitor import MonitorConfig, Reading
from stream.decoding.decoded import Decoded
from stream.decoding.following import follow
from stream.decoding.rows import alignments, logit_rows
from stream.pipeline.scoring.outputs import Outputs
from stream.pipeline.scoring.segments import segments_of

MAX_SKEW_MS = 5 * 60_000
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


class Batch:
    def __init__(
        self, offsets: NDArray[np.int64], decoded: Decoded, now_ms: int, messages: Messages | None = None
    ) -> None:
        """The rows of a table have no `messages`, and so no keys, headers or record timestamps."""
        self.offsets, self.decoded, self.messages, self._now_ms = offsets, decoded, messages, now_ms
        self._shared: dict[Hashable, Any] = {}

    def values(self, path: Path) -> list[Any]:
        """Each message's value at a path."""
        if in_payload(path):
            return self.decoded.fields[path]
        return _record_values(self.messages, path) if self.messages else [None] * len(self.offsets)

    def is_decoded(self, position: int) -> bool:
        is_tombstone = self.messages and self.messages.values[position] is None
        return not is_tombstone and position not in self.decoded.faults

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
            needed |= np.logical_and.reduce([_among(self.texts(f), monitor.where[f]) for f in outer])
        return needed

    def select(self, monitor: MonitorConfig) -> Selection:
        """Each event has its message's own time."""
        reading, times = monitor.reading, self.times(monitor.fields.time)
        fields, score = monitor.fields, monitor.score if isinstance(monitor.score, LogitScore) else None
        long = self._too_long([*monitor.segment_by, *filter(None, [fields.version])])
        outputs = self._once((reading, not score, *long.items()), lambda: self._outputs(reading, score, long))
        kept = self._kept(monitor)
        rows = slice(None) if kept is None else np.flatnonzero(kept[outputs.message])
        message = outputs.message[rows]
        predicted = outputs.predicted[rows] if score else None
        events = Events(
            time=times[message],
            partition=np.full(len(message), self.messages.partition if self.messages else 0, np.int32),
            offset=self.offsets[message],
            score=self._once((id(outputs), score), lambda: outputs.scores(score))[rows],
            reason=outputs.reason and outputs.reason[rows],
            predicted=predicted,
            segment=self._segments(monitor.segment_by, message, predicted) if monitor.segment_by else None,
            version=_short(self.texts(fields.version))[message] if fields.version else None,
            width=outputs.width[rows] if score else None,
            id=self._ids(fields.id)[message] if fields.id else None,
        )
        bad = [at for at in sorted(outputs.faults) if kept is None or kept[at]]
        rejects = [Reject(monitor.name, at, self.offsets.item(at), *outputs.faults[at]) for at in bad]
        return Selection(events, rejects, message, outputs, np.arange(len(outputs.message))[rows])

    def _once(self, key: Hashable, work: Callable[[], Shared]) -> Shared:
        if key not in self._shared:
            self._shared[key] = work()
        shared: Shared = self._shared[key]
        return shared

    def _usable_times(self, field: str | None) -> NDArray[np.int64]:
        if field:
            times = parse_times(self.values(parse_path(field)))
        else:
            times = self.messages.times if self.messages else np.full(len(self.offsets), NO_TIME)
        return np.where(times <= self._now_ms + MAX_SKEW_MS, times, NO_TIME)

    def _ids(self, field: str) -> NDArray[np.bytes_]:
        return self._once(("ids", field), lambda: ids_of(self.values(parse_path(field))))

    def _outputs(self, reading: Reading, score: LogitScore | None, refused: Faults) -> Outputs:
        decoded, faults = self.decoded, Faults()
        for path in reversed(reading.arrays):
            faults |= decoded.path_faults[path]
        faults |= decoded.faults
        stacks = (logit_rows if score else alignments)(decoded, reading, faults)
        if refused:
            stacks = (stack.only(~np.isin(stack.messages, list(refused))) for stack in stacks)
        return Outputs((stack for stack in stacks if len(stack.messages)), faults, score, refused)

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
            passes = _among(self.texts(field), allowed)
            if in_payload(parse_path(field)):
                passes[list(self.decoded.faults)] = True
            kept = passes if kept is None else kept & passes
        return kept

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

"""One decoded batch, from which each monitor takes its events. What monitors share is worked out once."""

from collections.abc import Callable, Container, Hashable, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from monitors.events import NO_TIME, Categorical, Events
from monitors.scoring.settings import LogitScore
from stream.basics.faults import MAX_TEXT_CHARS, Fault, Faults
from stream.basics.headers import HeaderTable
from stream.basics.messages import Messages
from stream.basics.paths import HEADER, PREDICTED, Path, follow, in_payload, parse_path
from stream.basics.spans import Spans
from stream.basics.texts import ids_of, labels_of
from stream.basics.times import parse_times
from stream.config.monitor import MonitorConfig, Reading
from stream.decoding.decoded import Decoded
from stream.decoding.rows import alignments, logit_rows
from stream.pipeline.scoring.outputs import Outputs
from stream.pipeline.scoring.segments import segments_of

MAX_SKEW_MS = 5 * 60_000
Shared = TypeVar("Shared")


class Selection(NamedTuple):
    """What one monitor takes from a batch."""

    events: Events
    faults: Faults  # in the order of the messages
    message: NDArray[np.intp]  # each event's position in the batch
    outputs: Outputs
    rows: NDArray[np.intp]  # each event's row of the outputs


class Batch:
    def __init__(
        self, messages: Messages, decoded: Decoded, now_ms: int, partitions: Sequence[Messages] = ()
    ) -> None:
        """`partitions` are the parts of the messages, if they are a group's."""
        self.messages, self._decoded, self._now_ms = messages, decoded, now_ms
        self.partitions = partitions or [messages]
        self.cuts = [0, *accumulate(len(lane.offsets) for lane in self.partitions)]
        self._shared: dict[Hashable, Any] = {}

    def values(self, path: Path) -> list[Any]:
        """Each message's value at a path."""
        if in_payload(path):
            return self._decoded.fields[path]
        return self._once(path, lambda: _record_values(self.messages, path))

    def is_decoded(self, position: int) -> bool:
        return self.messages.values[position] is not None and position not in self._decoded.faults

    def texts(self, field: str) -> Categorical:
        return self._once(("texts", field), lambda: labels_of(self.values(parse_path(field))))

    def times(self, field: str | None) -> NDArray[np.int64]:
        """Each message's event time, or NO_TIME where it has none that can be used."""
        return self._once(("times", field), lambda: self._usable_times(field))

    def select(self, monitor: MonitorConfig, reading: Reading) -> Selection:
        fields, score = monitor.fields, monitor.score if isinstance(monitor.score, LogitScore) else None
        long = self._too_long([*monitor.segment_by, *filter(None, [fields.version])])
        outputs = self._once((reading, not score, *long.items()), lambda: self._outputs(reading, score, long))
        kept = self._kept(monitor)
        rows = slice(None) if kept is None else np.flatnonzero(kept[outputs.message])
        message = outputs.message[rows]
        stamps = self._once(("stamps", fields.time), lambda: self._stamps(fields.time))
        predicted = outputs.predicted[rows] if score else None
        events = Events(
            time=stamps[message],
            partition=self._once("partitions", self._partitions)[message],
            offset=self.messages.offsets[message],
            score=self._once((id(outputs), score), lambda: outputs.scores(score))[rows],
            reason=outputs.reason and outputs.reason[rows],
            predicted=predicted,
            segment=self._segments(monitor.segment_by, message, predicted) if monitor.segment_by else None,
            version=_short(self.texts(fields.version))[message] if fields.version else None,
            width=outputs.width[rows] if score else None,
            id=self._ids(fields.id)[message] if fields.id else None,
        )
        faults = {at: outputs.faults[at] for at in sorted(outputs.faults) if kept is None or kept[at]}
        return Selection(events, faults, message, outputs, np.arange(len(outputs.message))[rows])

    def _once(self, key: Hashable, work: Callable[[], Shared]) -> Shared:
        if key not in self._shared:
            self._shared[key] = work()
        shared: Shared = self._shared[key]
        return shared

    def _usable_times(self, field: str | None) -> NDArray[np.int64]:
        times = parse_times(self.values(parse_path(field))) if field else self.messages.times
        return np.where(times <= self._now_ms + MAX_SKEW_MS, times, NO_TIME)

    def _stamps(self, field: str | None) -> NDArray[np.int64]:
        times = self.times(field)
        return np.concatenate([np.maximum.accumulate(times[a:z]) for a, z in pairwise(self.cuts)])

    def _partitions(self) -> NDArray[np.int32]:
        return np.array([lane.partition for lane in self.partitions], np.int32).repeat(np.diff(self.cuts))

    def _ids(self, field: str) -> NDArray[np.bytes_]:
        return self._once(("ids", field), lambda: ids_of(self.values(parse_path(field))))

    def _outputs(self, reading: Reading, score: LogitScore | None, refused: Faults) -> Outputs:
        decoded, faults = self._decoded, Faults()
        for path in reversed(reading.arrays):
            faults |= decoded.misfits[path]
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
                passes[list(self._decoded.faults)] = True
            kept = passes if kept is None else kept & passes
        return kept

    def _segments(
        self, fields: list[str], message: NDArray[np.intp], predicted: Categorical | None
    ) -> Categorical:
        values = {field: self.texts(field)[message] for field in fields if field != PREDICTED}
        unknown = None
        if PREDICTED in fields and predicted:
            values[PREDICTED], unknown = predicted, _among(predicted, [""])
        elif self._decoded.faults and any(in_payload(parse_path(field)) for field in fields):
            unknown = np.isin(message, list(self._decoded.faults), kind="table")
        return segments_of(values, unknown=unknown)


def worth_decoding(messages: Messages, monitors: Sequence[MonitorConfig]) -> Sequence[bytes | None]:
    """The values, less those that every monitor skips by key or header, unless their time lies in them."""
    kept, time = np.zeros(len(messages.offsets), np.bool_), monitors[0].fields.time
    for monitor in monitors:
        paths = {parse_path(field): allowed for field, allowed in monitor.where.items()}
        outer = [(path, allowed) for path, allowed in paths.items() if not in_payload(path)]
        if not outer or (time and in_payload(parse_path(time))):
            return messages.values
        passes = [_among(labels_of(_record_values(messages, path)), allowed) for path, allowed in outer]
        kept |= np.logical_and.reduce(passes)
    values = Spans.of(messages.values)
    return Spans(values.data, values.starts, np.where(kept, values.sizes, -1))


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

"""Messages in, a block out, for all the monitors of one topic.

The rules it keeps:
1. A message gives the same events, bit for bit, whatever batch it arrives in and whichever path reads it.
2. One that cannot be scored gives one event with a NaN score and a reason, and a reject. It costs no other.
3. A tombstone, or a message that fails a monitor's `where`, gives that monitor nothing.
4. A message is decoded once for each format, however many monitors read it.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitors.events import NO_TIME
from monitors.scoring.settings import LogitScore
from stream.basics.messages import PIECE_BYTES, MessageGroup, Messages
from stream.basics.paths import in_payload, parse_path
from stream.basics.spans import Spans
from stream.config.monitor import Format, MonitorConfig
from stream.config.registry import RegistryConfig
from stream.decoding.decoded import Decoded, Wanted
from stream.decoding.encodings import Decoder
from stream.pipeline.block import Block, MessageTimes
from stream.pipeline.scoring.batch import Batch, Reject, Selection
from stream.pipeline.scoring.outputs import spread


@dataclass(frozen=True, slots=True)
class Scored:
    block: Block
    rejects: list[Reject]
    skipped: Counter[str] = field(default_factory=Counter)  # tool calls and refusals, by monitor


class Scorer:
    def __init__(
        self,
        monitors: Sequence[MonitorConfig],
        registry: RegistryConfig | None = None,
        *,
        also: Iterable[str] = (),
    ) -> None:
        """`also` names further fields to decode, such as a label."""
        self._monitors = monitors
        self._by_format = {
            m.format: [other for other in monitors if other.format == m.format] for m in monitors
        }
        self.wanted = {format: _wanted(alike, also) for format, alike in self._by_format.items()}
        self._decoders = {
            format: Decoder(format, wanted, registry, monitors[0].topic)
            for format, wanted in self.wanted.items()
        }

    @property
    def piece_bytes(self) -> int:
        """How much to score at once. Each piece has a fixed cost, and its events must fit in memory.

        An event may take 2 bytes of a message and 200 once scored; a row of logits with no id, 4 and 100.
        """
        is_lean = all(
            isinstance(m.score, LogitScore) and not (m.binary or m.fields.id) for m in self._monitors
        )
        return 3 * PIECE_BYTES if is_lean else PIECE_BYTES

    def score(self, messages: Messages, *, now_ms: int) -> Scored:
        """Raises RegistryUnavailable while a schema cannot be fetched."""
        return self.score_group(MessageGroup([messages], messages), now_ms=now_ms)[0]

    def score_group(self, group: MessageGroup, *, now_ms: int) -> list[Scored]:
        """As `score` of each partition."""
        return self.scored(self.decode(group.whole, now_ms=now_ms), group.partitions)

    def decode(self, messages: Messages, *, now_ms: int) -> dict[Format, Batch]:
        batches, values = {}, Spans.of(messages.values)
        for format, decode in self._decoders.items():
            decoded = Decoded(len(values), self.wanted[format])
            order = self._monitors[0].date_order  # the monitors of a topic share it
            batches[format] = batch = Batch(messages.offsets, decoded, now_ms, messages, date_order=order)
            sizes = np.where(batch.needed(self._by_format[format]), values.sizes, -1)
            decode(Spans(values.data, values.starts, sizes), messages.headers, decoded)
        return batches

    def scored(self, batches: Mapping[Format, Batch], partitions: Sequence[Messages]) -> list[Scored]:
        """One for each of the partitions whose messages, end to end, were decoded."""
        cuts = [0, *accumulate(len(part.offsets) for part in partitions)]
        time_field = self._monitors[0].fields.time  # the monitors of a topic share it
        times = np.maximum.reduce([batch.times(time_field) for batch in batches.values()])
        own_times = [times[a:z] for a, z in pairwise(cuts)]
        watermarks = np.concatenate(list(map(np.fmax.accumulate, own_times)))
        numbers = np.array([part.partition for part in partitions], np.int32).repeat(np.diff(cuts))
        selections = [batches[monitor.format].select(monitor) for monitor in self._monitors]
        fallbacks = np.split(
            _fallback_times(times, batches[self._monitors[0].format], selections), cuts[1:-1]
        )
        results = [Scored(block, []) for block in map(_empty_block, partitions, own_times, fallbacks)]
        placed: dict[int, dict[str, Any]] = {}  # monitors that take the same events share these columns
        for monitor, (events, rejects, message, *_, skipped) in zip(self._monitors, selections, strict=True):
            if id(message) not in placed:
                placed[id(message)] = {
                    "time": spread(watermarks, message),
                    "partition": spread(numbers, message),
                }
            events = replace(events, **placed[id(message)])
            for result, (a, z) in zip(results, pairwise(message.searchsorted(cuts).tolist()), strict=True):
                result.block.events[monitor.name] = events[a:z]
            for reject in rejects:
                owner = bisect_right(cuts, reject.row) - 1
                results[owner].rejects.append(reject._replace(row=reject.row - cuts[owner]))
            for row in skipped:
                results[bisect_right(cuts, row) - 1].skipped[monitor.name] += 1
        return results


def _fallback_times(times: NDArray[np.int64], batch: Batch, selections: list[Selection]) -> NDArray[np.int64]:
    """The record's timestamp of each message that was scored and has no usable time; else NO_TIME."""
    fallback, untimed = np.full(len(times), NO_TIME), times == NO_TIME
    if untimed.any():
        recorded = batch.times(None)
        for events, _, message, *_ in selections:
            scored = message[np.isfinite(events.score) & untimed[message]]
            fallback[scored] = recorded[scored]
    return fallback


def _empty_block(messages: Messages, times: NDArray[np.int64], fallback: NDArray[np.int64]) -> Block:
    untimed = (times == NO_TIME).nonzero()[0]
    return Block(
        messages.partition,
        messages.first,
        messages.next,
        watermark=int(times.max(initial=NO_TIME)),
        untimed=len(untimed) and int((Spans.of(messages.values).sizes[untimed] >= 0).sum()),
        times=MessageTimes(messages.offsets, times, fallback if (fallback != NO_TIME).any() else None),
    )


def _wanted(monitors: Sequence[MonitorConfig], also: Iterable[str]) -> Wanted:
    arrays = [path for monitor in monitors for path in monitor.reading.arrays]
    whole = [*(path for monitor in monitors for path in monitor.paths), *map(parse_path, also)]
    cells = [path for monitor in monitors for path in monitor.row_paths if path not in whole]
    parts = arrays, filter(in_payload, whole + cells), filter(in_payload, cells)
    return Wanted(*(tuple(dict.fromkeys(paths)) for paths in parts))

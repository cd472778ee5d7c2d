"""Messages in, a block out, for all the monitors of one topic.

The rules it keeps:
1. A message gives the same events, bit for bit, whatever batch it arrives in and whichever path reads it.
2. One that cannot be scored gives one event with a NaN score and a reason, and a reject. It costs no other.
3. A tombstone, or a message that fails a monitor's `where`, gives that monitor nothing.
4. A message is decoded once for each format, however many monitors read it.
"""

from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitors.events import NO_TIME, Events
from stream.basics.messages import MessageGroup, Messages
from stream.basics.paths import in_payload, parse_path
from stream.basics.spans import Spans
from stream.config.monitor import Format, MonitorConfig
from stream.config.registry import RegistryConfig
from stream.decoding.decoded import Wanted
from stream.decoding.encodings import Decoder
from stream.pipeline.block import Block
from stream.pipeline.scoring.batch import Batch, Selection, worth_decoding


class Reject(NamedTuple):
    monitor: str
    row: int  # in the batch
    offset: int
    reason: str
    detail: str


@dataclass(frozen=True, slots=True)
class Scored:
    block: Block
    rejects: list[Reject]


class Scorer:
    def __init__(
        self,
        monitors: Sequence[MonitorConfig],
        registry: RegistryConfig | None = None,
        *,
        also: Iterable[str] = (),
    ) -> None:
        """`also` names further fields to decode, such as a label."""
        self._monitors = [(monitor, monitor.reading) for monitor in monitors]
        formats = dict.fromkeys(monitor.format for monitor in monitors)
        self.wanted = {
            format: _wanted([m for m in monitors if m.format == format], also) for format in formats
        }
        self._decoders = {format: Decoder(format, wanted, registry) for format, wanted in self.wanted.items()}

    def score(self, messages: Messages, *, now_ms: int) -> Scored:
        """Raises RegistryUnavailable while a schema cannot be fetched."""
        return self.scored(self.decode(messages, now_ms=now_ms))[0]

    def score_lanes(self, group: MessageGroup, *, now_ms: int) -> list[Scored]:
        """As `score` of each lane."""
        return self.scored(self.decode(group.whole, now_ms=now_ms, partitions=group.partitions))

    def decode(
        self, messages: Messages, *, now_ms: int, partitions: Sequence[Messages] = ()
    ) -> dict[Format, Batch]:
        batches = {}
        for format, decode in self._decoders.items():
            values = worth_decoding(messages, [m for m, _ in self._monitors if m.format == format])
            batches[format] = Batch(messages, decode(values, messages.headers), now_ms, partitions)
        return batches

    def scored(self, batches: Mapping[Format, Batch]) -> list[Scored]:
        """One for each lane of the batch."""
        first = self._monitors[0][0]  # the monitors of a topic share its time field
        times = np.maximum.reduce([batch.times(first.fields.time) for batch in batches.values()])
        partitions, cuts = batches[first.format].partitions, batches[first.format].cuts
        results = [
            Scored(_timed(lane, times[a:z]), [])
            for lane, (a, z) in zip(partitions, pairwise(cuts), strict=True)
        ]
        for monitor, reading in self._monitors:
            batch = batches[monitor.format]
            selection = batch.select(monitor, reading)
            for result, events in zip(results, _by_lane(selection, cuts), strict=True):
                result.block.events[monitor.name] = events
            for reject in rejects_of(selection, monitor, batch.messages):
                lane = bisect_right(cuts, reject.row) - 1
                results[lane].rejects.append(reject._replace(row=reject.row - cuts[lane]))
        return results


def rejects_of(selection: Selection, monitor: MonitorConfig, messages: Messages) -> list[Reject]:
    offsets = messages.offsets[list(selection.faults)].tolist()
    faults = zip(selection.faults.items(), offsets, strict=True)
    return [Reject(monitor.name, row, offset, *fault) for (row, fault), offset in faults]


def _timed(messages: Messages, times: NDArray[np.int64]) -> Block:
    """Their block, with no events yet."""
    untimed = (times == NO_TIME).nonzero()[0]
    return Block(
        messages.partition,
        messages.first,
        messages.next,
        watermark=int(times.max(initial=NO_TIME)),
        untimed=len(untimed) and int((Spans.of(messages.values).sizes[untimed] >= 0).sum()),
    )


def _by_lane(selection: Selection, cuts: list[int]) -> list[Events]:
    if len(cuts) == 2:
        return [selection.events]
    return [selection.events[a:z] for a, z in pairwise(selection.message.searchsorted(cuts).tolist())]


def _wanted(monitors: Sequence[MonitorConfig], also: Iterable[str]) -> Wanted:
    arrays = [path for monitor in monitors for path in monitor.reading.arrays]
    fields = [*(path for monitor in monitors for path in monitor.paths), *map(parse_path, also)]
    return Wanted(tuple(dict.fromkeys(arrays)), tuple(dict.fromkeys(filter(in_payload, fields))))

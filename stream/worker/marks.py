"""When a scorer may say that a lane is idle. It alone can tell quiet from behind.

Note the time, fetch the high watermarks, and once all below a lane's is written, that time is its mark.
One whose event time moves needs none. Marks go out when the judge will want one, and else as a heartbeat.
Between heartbeats, which each lane gets in its own partition, one record carries the marks of many.
"""

from dataclasses import dataclass

from monitors.events import NO_TIME
from stream.pipeline.merge import GRACE_MS

HEARTBEAT_MS = 5000
# A live topic's records gather for a beat, which writing and probing keep too. Each beat has a cost for every
# lane. But an alert is due within 2 s, and behind a quiet lane it takes two beats and the grace.
QUICK_BEAT_MS, SLOW_BEAT_MS, QUIET_PROBE_MS = 350, 700, 1000
BRISK = 4  # records a beat in every lane, from which none is waited for and the beat is slow
BLIND_MS = 4000  # probes this far apart mean that the broker, or this worker, was away
OPEN_TRANSACTION_MS = 60_000


@dataclass
class _Lane:
    watermark: int = NO_TIME
    moved: bool = False  # since the last probe
    probe: tuple[int, int] | None = None  # a time and the high watermark then, until the lane reaches it
    marked_ms: int = 0
    written_ms: int = 0  # of the last record in its own partition


class Marks:
    def __init__(self) -> None:
        self.resumed = True  # the next envelope follows a time in which the source could not be seen
        self.beat_ms = QUICK_BEAT_MS
        self._lanes: dict[int, _Lane] = {}
        self._ends: dict[int, int] = {}
        self._probed_ms = 0
        self._changes: list[int] = []  # when blocks were lately written, here or by another scorer

    def assign(self, partitions: set[int]) -> None:
        self._lanes = {lane: self._lanes.get(lane) or _Lane() for lane in partitions}

    def wrote(self, lane: int, *, watermark: int, now_ms: int) -> None:
        state = self._lanes[lane]
        state.written_ms = now_ms
        if watermark > state.watermark:
            state.watermark, state.moved = watermark, True
        self._note_change(now_ms)

    def wait_ms(self, now_ms: int, *, holding: bool = False) -> int:
        """How long the next probe can wait, and with it any blocks that the scorer is holding."""
        every_ms = self.beat_ms + 50 if self._changes or holding else QUIET_PROBE_MS
        return max(0, self._probed_ms + every_ms - now_ms)

    def due_after_fetch(self, now_ms: int, *, behind: bool) -> bool:
        """A probe comes a little early, to follow a fetch. In a backlog, no event is worth hurrying for."""
        return now_ms - self._probed_ms >= (QUIET_PROBE_MS if behind else self.beat_ms - 100)

    def probe(self, time_ms: int, ends: dict[int, int], positions: dict[int, int]) -> dict[int, int]:
        """The marks to send, by lane. `ends` are all partitions' high watermarks, fetched after `time_ms`.

        `positions` are the offsets up to which this scorer's partitions are written and acknowledged.
        They lack any lane that the group has just taken away.
        """
        self.resumed |= time_ms - self._probed_ms > BLIND_MS
        if ends != self._ends:
            self._note_change(time_ms)
        brisk = all(end - self._ends.get(lane, end) >= BRISK for lane, end in ends.items())
        self.beat_ms = (
            SLOW_BEAT_MS if brisk and all(lane.moved for lane in self._lanes.values()) else QUICK_BEAT_MS
        )
        self._probed_ms, self._ends = time_ms, ends
        marks = {}
        for number in self._lanes.keys() & positions:
            lane = self._lanes[number]
            if positions[number] >= ends[number] or not lane.probe:
                lane.probe = time_ms, ends[number]
            if positions[number] >= lane.probe[1]:
                if not lane.moved and self._wanted(lane.marked_ms, lane.probe[0]):
                    marks[number] = lane.marked_ms = lane.probe[0]
                lane.probe = None
            lane.moved = False
        self._changes = [change for change in self._changes if change > time_ms - 3 * GRACE_MS]
        return marks

    def carriers(self, marks: dict[int, int]) -> dict[int, list[int]]:
        """The partitions whose marks are to be written, each with those whose marks ride on it.

        The carrier has the earliest watermark: if the judge has paused it, it is not waiting for a rider.
        """
        fresh = [
            number
            for number, mark_ms in marks.items()
            if mark_ms == self._probed_ms < self._lanes[number].written_ms + HEARTBEAT_MS
        ]
        fresh.sort(key=lambda number: self._lanes[number].watermark)
        carriers = {number: list[int]() for number in marks.keys() - fresh}
        if fresh:
            carriers[fresh[0]] = fresh[1:]
        for number in carriers:
            self._lanes[number].written_ms = self._probed_ms
        return carriers

    def stalled(self, now_ms: int) -> list[int]:
        """Lanes that have been short of a high watermark for so long that a transaction may be open there."""
        return [
            n
            for n, lane in self._lanes.items()
            if lane.probe and now_ms - lane.probe[0] > OPEN_TRANSACTION_MS
        ]

    def _note_change(self, time_ms: int) -> None:
        if not self._changes or time_ms > self._changes[-1] + 50:
            self._changes.append(time_ms)

    def _wanted(self, last_ms: int, mark_ms: int) -> bool:
        # The second moment is for a block that another scorer wrote a little after the change was seen.
        moments = (change + wait for change in self._changes for wait in (GRACE_MS + 50, 2 * GRACE_MS))
        return mark_ms - last_ms >= HEARTBEAT_MS or any(last_ms < moment <= mark_ms for moment in moments)

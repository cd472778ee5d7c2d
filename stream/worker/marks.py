"""When a scorer may say that a partition is idle. It alone can tell quiet from behind.

Note the time, fetch the high watermarks, and once all below a partition's is written, that time is its mark.
Marks go out when the judge will want one, and else as a heartbeat. A partition whose event time moves needs
none, unless it lags: so its blocks carry an older mark, with which it holds the others for a few seconds.
One record carries the marks of many partitions. Now and then each gets its own, in case that one is paused.
"""

from dataclasses import dataclass

from monitors.events import NO_TIME
from stream.pipeline.merge import GRACE_MS

HEARTBEAT_MS, OWN_MARK_MS = 5000, 20_000
# A live topic's records gather for a batch interval, and are then written and probed. Each interval costs
# CPU. But an alert is due within 2 s, and behind a quiet partition it takes two intervals and the grace.
SHORT_INTERVAL_MS, LONG_INTERVAL_MS, QUIET_PROBE_MS = 350, 700, 1000
BUSY_RECORDS = 4  # with so many an interval in every partition, none is waited for and the interval is long
BLIND_MS = 4000  # probes this far apart mean that the broker, or this worker, was away
LAGGING_MS = 5000  # for which a partition that is caught up, but has earlier event times, holds the others
OPEN_TRANSACTION_MS = 45_000  # short of the minute after which the judge reports that it cannot see


@dataclass
class _PartitionActivity:
    watermark: int = NO_TIME
    moved: bool = False  # since the last probe
    probe: tuple[int, int] | None = None  # a time and the high watermark then, until the partition reaches it
    caught_up_ms: int | None = None  # the time of the last probe that it reached
    marked_ms: int = 0
    written_ms: int = 0  # of the last record in its own partition


class IdleMarks:
    def __init__(self, *, always: bool = False) -> None:
        """A topic of actuals is `always` marked, since it cannot tell when its judge wants a mark."""
        self._always = always
        self.resumed = True  # the next envelope follows a time in which the source could not be seen
        self.interval_ms = SHORT_INTERVAL_MS
        self._partitions: dict[int, _PartitionActivity] = {}
        self._ends: dict[int, int] = {}
        self._probed_ms = 0
        self._changes: list[int] = []  # when blocks were lately written, here or by another scorer

    def assign(self, partitions: set[int]) -> None:
        self._partitions = {
            number: self._partitions.get(number) or _PartitionActivity() for number in partitions
        }

    def wrote(self, number: int, *, watermark: int, now_ms: int) -> None:
        state = self._partitions[number]
        state.written_ms = now_ms
        if watermark > state.watermark:
            state.watermark, state.moved = watermark, True
        self._note_change(now_ms)

    def for_block(self, number: int) -> int | None:
        """The mark that goes with a partition's next block."""
        caught_up_ms = self._partitions[number].caught_up_ms
        return caught_up_ms and caught_up_ms - (LAGGING_MS - GRACE_MS)

    def wait_ms(self, now_ms: int, *, holding: bool = False) -> int:
        """How long the next probe can wait, and with it any blocks that the scorer is holding."""
        every_ms = self.interval_ms + 50 if self._changes or holding else QUIET_PROBE_MS
        return max(0, self._probed_ms + every_ms - now_ms)

    def due_after_fetch(self, now_ms: int, *, behind: bool) -> bool:
        """A probe comes a little early, to follow a fetch. In a backlog, no event is worth hurrying for."""
        return now_ms - self._probed_ms >= (QUIET_PROBE_MS if behind else self.interval_ms - 100)

    def probe(self, time_ms: int, ends: dict[int, int], positions: dict[int, int]) -> dict[int, int]:
        """The marks to send, by partition. `ends` are all the high watermarks, fetched after `time_ms`.

        `positions` are the offsets up to which this scorer's partitions have been sent.
        They lack any partition that the group has just taken away.
        """
        self.resumed |= time_ms - self._probed_ms > BLIND_MS
        if ends != self._ends:
            self._note_change(time_ms)
        busy = all(end - self._ends.get(number, end) >= BUSY_RECORDS for number, end in ends.items())
        busy = busy and all(state.moved for state in self._partitions.values())
        self.interval_ms = LONG_INTERVAL_MS if busy else SHORT_INTERVAL_MS
        self._probed_ms, self._ends = time_ms, ends
        marks = {}
        for number in self._partitions.keys() & positions:
            state = self._partitions[number]
            if positions[number] >= ends[number] or not state.probe:
                state.probe = time_ms, ends[number]
            if positions[number] >= state.probe[1]:
                if not state.moved and (self._always or self._wanted(state.marked_ms, state.probe[0])):
                    marks[number] = state.marked_ms = state.probe[0]
                state.caught_up_ms, state.probe = state.probe[0], None
            state.moved = False
        self._changes = [change for change in self._changes if change > time_ms - 3 * GRACE_MS]
        return marks

    def grouped(self, marks: dict[int, int]) -> dict[int, list[int]]:
        """The partitions to write a mark to, each with the others whose marks go in the same record.

        That one has the earliest watermark: if the judge has paused it, it is not waiting for the others.
        """
        fresh = [
            number
            for number, mark_ms in marks.items()
            if mark_ms == self._probed_ms < self._partitions[number].written_ms + OWN_MARK_MS
        ]
        fresh.sort(key=lambda number: self._partitions[number].watermark)
        grouped = {number: list[int]() for number in marks.keys() - fresh}
        if fresh:
            grouped[fresh[0]] = fresh[1:]
        for number in grouped:
            self._partitions[number].written_ms = self._probed_ms
        return grouped

    def stalled(self, now_ms: int) -> list[int]:
        """Partitions that have been short of a high watermark so long that a transaction may be open."""
        since_ms = now_ms - OPEN_TRANSACTION_MS
        return [n for n, state in self._partitions.items() if state.probe and state.probe[0] < since_ms]

    def _note_change(self, time_ms: int) -> None:
        if not self._changes or time_ms > self._changes[-1] + 50:
            self._changes.append(time_ms)

    def _wanted(self, last_ms: int, mark_ms: int) -> bool:
        # The second moment is for a block that another scorer wrote a little after the change was seen.
        moments = (change + wait for change in self._changes for wait in (GRACE_MS + 50, 2 * GRACE_MS))
        return mark_ms - last_ms >= HEARTBEAT_MS or any(last_ms < moment <= mark_ms for moment in moments)

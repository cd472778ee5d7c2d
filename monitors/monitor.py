"""One monitor: events in; flags, alerts and windows out.

The results do not depend on how events are cut into batches, because of one rule: whatever is learned
(references, thresholds, limits) changes only between *runs* of events, and runs end at events that the
stream alone picks out:

- at the end of an *epoch*, which is a fixed count of events;
- where a segment's first reference is complete;
- on the hour, while daily cycles matter.

Within a run every event is judged against the same tables, in whole numbers, and so in any pieces.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from monitors.alert import Alert
from monitors.alerting.notices import Notices
from monitors.alerting.writer import Moment, Raised, Writer
from monitors.columns import WHOLE, Bools, Ints
from monitors.detecting.cusum import LONGEST_SCAN
from monitors.detecting.watches import Watches
from monitors.events import NO_TIME, Events, segment_values
from monitors.learning.normal import Normal, Ranked
from monitors.reference import Reference
from monitors.saved import Saved, Tree
from monitors.settings import Rules
from monitors.window import Window
from monitors.windowing.windows import Windows

SHORTEST_EPOCH, LONGEST_EPOCH = 125, 131_072  # between these, an epoch is a quarter of all events so far


@dataclass(frozen=True)
class Verdict:
    events: Events  # as given, except that one whose K has changed is now invalid
    flagged: Bools
    judged: Bools  # it met a threshold
    alerts: list[Alert]
    windows: list[Window]  # those that closed
    positions: list[tuple[int, int]] = field(default_factory=list)  # of each alert's event, and of its onset


@dataclass(frozen=True)
class Progress:
    seen: int  # events, invalid ones included
    in_references: int  # those that references were learned from, or are being
    judged: int  # those that the detector compared with a reference
    reference_start_ms: int | None  # the span of the events in references; None without times
    reference_end_ms: int | None
    segments: int  # each model version counts apart


class Monitor(Saved):
    saved = ("seen", "time", "epoch", "normal", "watches", "notices", "windows")

    def __init__(
        self,
        rules: Rules,
        *,
        deployment: str,
        references: Mapping[str, Reference] | None = None,
        windows: bool = True,
    ) -> None:
        """`references` are by segment text, and are for the first model version that is seen.

        A caller that reads no windows saves their cost with `windows=False`; the alerts are the same.
        """
        self.rules = rules
        self.seen, self.time = 0, NO_TIME
        # Until there is a reference there is little to learn, so without one the first epochs are longer.
        self._shortest_epoch = max(SHORTEST_EPOCH, 0 if references else rules.reference.events // 4)
        self.epoch = self._next_epoch()  # its first position, and that of the one after
        self.normal = Normal(rules, dict(references or {}))
        writer = Writer(rules, deployment, self.normal)
        self.watches, self.notices = Watches(writer), Notices(writer)
        self.windows = Windows(rules, self.normal)
        self._windowed, self._restored = windows, False
        self._refresh()

    def judge(self, events: Events) -> Verdict:
        if not len(events):
            return Verdict(events, np.zeros(0, bool), np.zeros(0, bool), [], [])
        raised, windows, runs, thresholds = self._follow_edits(), [], [], []
        for run, slot in self._runs(events):
            ranked = self.normal.rank(run, slot, self.seen)
            raised += self._watch(ranked)
            if self._windowed:
                windows += self.windows.add(ranked.rows, run.late)
            runs.append(run)
            thresholds.append(ranked.rows.threshold)
            self.seen, self.time = self.seen + len(run), int(run.time[-1])
            raised += self._learn()
        if not all(np.may_share_memory(run.score, events.score) for run in runs):  # some were made invalid
            events = Events.join(runs)
        threshold = np.concatenate(thresholds)
        alerts, positions = [each.alert for each in raised], [(r.position, r.onset_position) for r in raised]
        return Verdict(events, events.score < threshold, ~np.isnan(threshold), alerts, windows, positions)

    def open_window(self) -> Window | None:
        """The window in progress. Changes nothing."""
        return self.windows.open_window()

    def finish(self) -> list[Window]:
        """Close the window in progress, at the end of a replay."""
        return self.windows.finish()

    def quiet_for(self, ms: int) -> list[Alert]:
        """Every lane has been quiet for this long since the last event."""
        return [each.alert for each in self.notices.quiet_for(ms, self.seen)]

    def rebaseline(self, segment: Mapping[str, str] | None = None) -> list[Alert]:
        """Learn new references from the next events, for all segments or those with these values."""
        roster, why = self.normal.roster, "rebaselined"
        slots = [
            s
            for s in roster.in_use()
            if (segment or {}).items() <= segment_values(roster.segments[s]).items()
        ]
        if segment and not slots:
            return []
        raised = [r for w in self.watches.all for r in w.close(slots if segment else None, self._now, why)]
        if not segment:
            raised += self.notices.rebaseline(self._now(WHOLE))
            self.watches.river.reset()
            slots.append(WHOLE)
        self.normal.unlearn(slots)
        self.watches.forget(np.array(slots))
        self._refresh()
        self.windows.follow_references()
        return [each.alert for each in raised]

    def references(self) -> dict[str, Reference]:
        """By segment text, as the constructor takes them. With versions, each segment's newest."""
        return self.normal.export()

    def progress(self) -> Progress:
        start, end = self.normal.warm_up.span or (None, None)
        return Progress(
            self.seen, self.normal.warm_up.total, self.normal.ranked, start, end, len(self.normal.roster) - 1
        )

    def restore(self, tree: Tree) -> None:
        """Go on from a state, which may have been saved under other rules. Call it on a new monitor."""
        edited = tree["normal"]["given_digest"] != self.normal.given_digest
        super().restore(tree)
        self._restored = True
        self._refresh()
        if edited:
            self.windows.follow_references()

    def parts(self) -> list[Saved]:
        return [self.normal, self.watches]

    def _runs(self, events: Events) -> Iterator[tuple[Events, Ints]]:
        """Runs, with their slots. Where each ends depends on those before it having been judged."""
        while True:
            size = self._until_epoch_or_hour(events.time)
            part, slot, new = self.normal.place(events if size == len(events) else events[:size])
            if new:
                self._refresh()
            while (count := self.normal.warm_up.until_reference(slot)) < len(slot):
                yield part[:count], slot[:count]
                part, slot = part[count:], slot[count:]
            yield part, slot
            if size == len(events):
                return
            events = events[size:]

    def _until_epoch_or_hour(self, times: Ints) -> int:
        if self.normal.cycles.tick(int(times[0])):
            self.watches.tune()
        return self.normal.cycles.until_tick(times[: min(self.epoch[1] - self.seen, LONGEST_SCAN)])

    def _watch(self, ranked: Ranked) -> list[Raised]:
        noticed = self.notices.follow(ranked.rows.time, self.seen)
        found, troubled = self.watches.judge(ranked)
        self.normal.observe(ranked, troubled=troubled)
        return sorted(noticed + found, key=lambda each: each.position)

    def _learn(self) -> list[Raised]:
        ended = self.seen == self.epoch[1]
        if ended:
            self._end_epoch()
        learned = self.normal.learn(self.seen, provisional=ended)
        if not (ended or learned):
            return []
        self._refresh()
        if learned:
            self.windows.follow_references()
        return self.notices.check_references(self._now(WHOLE))

    def _end_epoch(self) -> None:
        normal, watches = self.normal, self.watches
        normal.end_epoch(self.epoch[0], self.seen, self.time, troubled=watches.troubled)
        self.epoch = self._next_epoch()
        watches.troubled = False
        watches.segmented |= len(normal.roster) > 2
        if normal.roster.crowded:
            self._expire()

    def _expire(self) -> None:
        """Free idle slots, but none that an open incident or window still names."""
        roster, window = self.normal.roster, self.rules.window
        slots = np.setdiff1d(roster.in_use(), self.watches.busy_slots()).astype(np.int64)
        if self.time == NO_TIME:
            slots = slots[self.seen - roster.last_position[slots] > window.events]
        else:
            slots = slots[self.time - roster.last_time[slots] >= window.size]
        self.forget(roster.expire(self.seen, self.time, slots, learned=self.normal.references.count))

    def _next_epoch(self) -> list[int]:
        return [self.seen, self.seen + min(max(self.seen // 4, self._shortest_epoch), LONGEST_EPOCH)]

    def _refresh(self) -> None:
        self.grow(len(self.normal.roster))
        self.normal.thresholds.refresh()
        self.watches.tune()

    def _follow_edits(self) -> list[Raised]:
        """Resolve what the rules no longer watch for, and fit references that they have made shorter."""
        restored, self._restored = self._restored, False
        if not restored:
            return []
        off = [watch for watch in self.watches.all if not watch.whole]
        raised = [r for watch in off for r in watch.close(None, self._now, "the rule has been removed")]
        return raised + self.notices.check_rules(self._now(WHOLE)) + self._learn()

    def _now(self, slot: int) -> Moment:
        seen = self.seen if slot == WHOLE else int(self.normal.roster.seen[slot])
        return Moment(self.seen - 1, self.time, seen)

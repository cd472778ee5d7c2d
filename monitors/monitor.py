"""One monitor: events in; flags, alerts and windows out.

The results do not depend on how events are cut into batches, because of one rule: whatever is learned
(references, thresholds, limits) changes only between *runs* of events, and runs end at events that the
stream alone picks out:

- at the end of an *epoch*, which is a fixed count of events;
- where a segment's first reference is complete, it is compared with the others, or its K changes;
- where a signal asks for it, as on the hour while daily cycles matter.

Within a run every event is judged against the same tables, in whole numbers, and so in any pieces.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any, TypeVar

import numpy as np
from msgspec import structs

from monitors.alert import Alert
from monitors.baseline.baseline import Baseline
from monitors.events import NO_TIME, Events, segment_values
from monitors.incidents.linking import Links
from monitors.ledger import Finding, Ledger
from monitors.reference import Reference
from monitors.saved import Saved, Tree, keys
from monitors.settings import Rules
from monitors.signal import Signal
from monitors.signals import SIGNALS
from monitors.statistics.cusum import LONGEST_SCAN
from monitors.statistics.rows import WHOLE, Bools, Ints
from monitors.window import Sensitivity, Window
from monitors.windowing.windows import Windows

SHORTEST_EPOCH, LONGEST_EPOCH = 125, 131_072  # between these, an epoch is a quarter of all events so far

MOST_INCIDENTS = 20  # in a window
SomeSignal = TypeVar("SomeSignal", bound=Signal)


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
    warm_up_events: int  # that the first reference still needs
    warm_up_ms: int | None
    sensitivity: Sensitivity | None


class Monitor(Saved):
    saved = keys("epoch", "baseline", "ledger", "links", "windows")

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
        self.baseline = Baseline(rules, dict(references or {}))
        self.ledger = Ledger(deployment, rules.name, rules.labels)
        self.links = Links()
        self.signals = [signal(rules, self.baseline, self.ledger) for signal in SIGNALS]
        self.windows = Windows(rules, self.baseline)
        # Until there is a reference there is little to learn, so without one the first epochs are longer.
        self._shortest_epoch = max(SHORTEST_EPOCH, 0 if references else rules.reference.events // 4)
        self.epoch = self._next_epoch()  # its first position, and that of the one after
        self._windowed, self._restored = windows, False
        self._refresh()

    @property
    def seen(self) -> int:
        return self.baseline.seen

    @property
    def time(self) -> int:
        """Of the last event."""
        return self.baseline.time

    def signal(self, kind: type[SomeSignal]) -> SomeSignal:
        return next(signal for signal in self.signals if isinstance(signal, kind))

    def offer(self, actuals: Events) -> None:
        """Actuals for the next `judge` to join, each with its `time`, its `id`, and its class as `predicted`.

        They and its events, of which there may be none, are one stream in the order of their times.
        """
        for signal in self.signals:
            signal.offer(actuals)

    def judge(self, events: Events) -> Verdict:
        raised, windows, parts, thresholds = self._resume(), [], [], [events.score[:0]]
        for part, slot in self._runs(events) if len(events) else ():
            run = self.baseline.rank(part, slot)
            found = [finding for signal in self.signals for finding in signal.update(run)]
            found = [self._with_comments(finding) for finding in found]
            raised += self._record(sorted(found, key=lambda finding: finding.at.position))
            self.baseline.observe(run)
            if self._windowed:
                closed = self.windows.add(run.rows, part.late, run.estimate)
                windows += self._with_figures(closed, latest=False)
            parts.append(run.events)
            thresholds.append(run.rows.threshold)
            raised += self._learn()
        raised += self._record(finding for signal in self.signals for finding in signal.settle())
        if not all(np.may_share_memory(part.score, events.score) for part in parts):  # some were made invalid
            events = Events.join(parts)
        threshold, alerts = np.concatenate(thresholds), [alert for _, alert in raised]
        positions = [(finding.at.position, (finding.onset or finding.at)[0]) for finding, _ in raised]
        return Verdict(events, events.score < threshold, ~np.isnan(threshold), alerts, windows, positions)

    def open_window(self) -> Window | None:
        """The window in progress. Changes nothing."""
        window = self.windows.open_window()
        return window and self._with_figures([window], latest=True)[0]

    def finish(self) -> list[Window]:
        """Close the window in progress, at the end of a replay."""
        return self._with_figures(self.windows.finish(), latest=True)

    def report(self, findings: Iterable[Finding]) -> list[Alert]:
        """The alerts for findings that were made between batches, here or by the caller."""
        return [alert for _, alert in self._record(findings)]

    def quiet_for(self, ms: int, *, now_ms: int = 0, unmatched: int = 0) -> list[Alert]:
        """No event has come for this long, by the wall time `now_ms`; `unmatched` messages failed `where`."""
        return self.report(f for signal in self.signals for f in signal.quiet_for(ms, now_ms, unmatched))

    def hold_warm_up(self) -> None:
        """Learn nothing from the next events until a rebaseline, since they may be part of an incident."""
        self.baseline.warm_up.held = not self.baseline.given

    def rebaseline(
        self, segment: Mapping[str, str] | None = None, references: Mapping[str, Reference] = {}
    ) -> list[Alert]:
        """For all segments or those with these values, take these references, or else learn new ones."""
        table, wanted = self.baseline.table, (segment or {}).items()
        slots = [slot for slot in table.in_use() if wanted <= segment_values(table.segments[slot]).items()]
        references = {
            name: each for name, each in references.items() if wanted <= segment_values(name).items()
        }
        if segment and not (slots or references):
            return []
        alerts = self.report(
            f for signal in self.signals for f in signal.rebaseline(slots if segment else None)
        )
        if not segment:
            alerts += self.report(self.ledger.closing(self.baseline.now(), "rebaselined", "rebaselined"))
            slots.append(WHOLE)
            for signal in self.signals:
                signal.begin(references)
        self.baseline.rebaseline(slots, references)
        self.grow(len(table))
        self._start_again(slots)
        return alerts

    def references(self) -> dict[str, Reference]:
        """By segment text, as the constructor takes them. With versions, each segment's newest."""
        references = self.baseline.export()
        for signal in self.signals:
            references = signal.added_to(references)
        return references

    def progress(self) -> Progress:
        baseline, (start, end) = self.baseline, self.baseline.warm_up.span or (None, None)
        return Progress(
            baseline.seen,
            baseline.warm_up.total,
            baseline.ranked,
            start,
            end,
            len(baseline.table) - 1,
            *baseline.warm_up_left(),
            self._figures(latest=False).get("sensitivity"),
        )

    def state(self) -> Tree:
        return super().state() | {"signals": {signal.name: signal.state() for signal in self.signals}}

    def restore(self, tree: Tree) -> None:
        """Go on from a state, which may have been saved under other rules. Call it on a new monitor."""
        super().restore(tree)
        for signal in self.signals:
            if signal.name in tree["signals"]:
                signal.restore(tree["signals"][signal.name])
        self._restored = True
        self._refresh()
        if (replaced := self.baseline.follow_file()) is not None:
            self._start_again(replaced)

    def parts(self) -> list[Saved]:
        return [self.baseline, *self.signals]

    def _figures(self, *, latest: bool) -> dict[str, Any]:
        figures = {
            name: value for s in self.signals for name, value in s.window_figures(latest=latest).items()
        }
        return figures | {"incidents": self._incidents()} if latest else figures

    def _incidents(self) -> list[dict[str, Any]]:
        """The alerts that open incidents would send now, with the state and severity that they have."""
        alerts = [
            self.ledger.alert(
                replace(found, state=last.state, fields={**found.fields, "severity": last.severity})
            )
            for signal in self.signals
            for found in signal.current()
            if (last := self.ledger.open.get(found.key))
        ]
        alerts.sort(key=lambda alert: alert.severity != "critical")
        return [alert.model_dump(mode="json") for alert in alerts[:MOST_INCIDENTS]]

    def _with_comments(self, finding: Finding) -> Finding:
        comments = {name: value for signal in self.signals for name, value in signal.comment(finding).items()}
        return replace(finding, fields={**finding.fields, **comments})

    def _with_figures(self, windows: list[Window], *, latest: bool) -> list[Window]:
        figures = self._figures(latest=latest) if windows else {}
        return [structs.replace(window, **figures) for window in windows]

    def _record(self, findings: Iterable[Finding]) -> list[tuple[Finding, Alert]]:
        written = self.ledger.record(self.links.sift(findings))
        for (finding, alert), signal in product(written, self.signals):
            signal.note(finding, alert)
        return written

    def _runs(self, events: Events) -> Iterator[tuple[Events, Ints]]:
        """Runs, with their slots. Where each ends depends on those before it having been judged."""
        while True:
            part = _first(events, min(self.epoch[1] - self.baseline.seen, LONGEST_SCAN))
            size = min(signal.until_boundary(part) for signal in self.signals)
            slot, new = self.baseline.place(part := _first(part, size))
            if new:
                self._refresh()
            while (count := self.baseline.until_boundary(part, slot)) < len(slot):
                yield part[:count], slot[:count]
                part, slot = part[count:], slot[count:]
            yield part, slot
            if size == len(events):
                return
            events = events[size:]

    def _learn(self) -> list[tuple[Finding, Alert]]:
        if ended := self.baseline.seen == self.epoch[1]:
            self._end_epoch()
        learned = self.baseline.learn(provisional=ended)
        if not (ended or learned):
            return []
        self._refresh()
        if learned:
            self.windows.follow_references()
        return self._record(finding for signal in self.signals for finding in signal.review())

    def _end_epoch(self) -> None:
        for signal in self.signals:
            signal.end_epoch()
        self.baseline.end_epoch(self.epoch[0])
        self.epoch = self._next_epoch()
        if self.baseline.table.crowded:
            self._expire()

    def _expire(self) -> None:
        """Free idle slots, but none that an open incident or window still names."""
        table, window, now = self.baseline.table, self.rules.window, self.baseline.now()
        busy = [slot for signal in self.signals for slot in signal.busy_slots()]
        slots = np.setdiff1d(table.in_use(), busy).astype(np.int64)
        if now.time == NO_TIME:
            slots = slots[now.seen - table.last_position[slots] > window.events]
        else:
            slots = slots[now.time - table.last_time[slots] >= window.size]
        self.forget(table.expire(now.seen, now.time, slots, learned=self.baseline.references.count))

    def _next_epoch(self) -> list[int]:
        seen = self.baseline.seen
        return [seen, seen + min(max(seen // 4, self._shortest_epoch), LONGEST_EPOCH)]

    def _refresh(self) -> None:
        self.grow(len(self.baseline.table))
        self.baseline.thresholds.refresh()
        for signal in self.signals:
            signal.tune()

    def _start_again(self, slots: list[int]) -> None:
        """These slots have lost or changed their references."""
        for signal in self.signals:
            signal.forget(np.array(slots, np.int64))
        self._refresh()
        self.windows.follow_references()

    def _resume(self) -> list[tuple[Finding, Alert]]:
        """Resolve what the rules no longer watch for, and fit references that they have made shorter."""
        restored, self._restored = self._restored, False
        if not restored:
            return []
        return self._record(f for signal in self.signals for f in signal.resume()) + self._learn()


def _first(events: Events, count: int) -> Events:
    return events if count >= len(events) else events[:count]

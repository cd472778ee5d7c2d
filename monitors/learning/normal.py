"""All that a monitor has learned, and the first half of judging: from events to ranks and flags."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from monitors.alert import digest
from monitors.columns import WHOLE, Bins, Bools, Floats, Groups, Ints, Rows
from monitors.events import NO_TIME, OTHER_WIDTH, Categorical, Events
from monitors.learning.copies import Copies
from monitors.learning.cycles import Cycles
from monitors.learning.names import Classes, Names
from monitors.learning.ranks import NO_BIN, noise, rank
from monitors.learning.references import References
from monitors.learning.roster import Roster
from monitors.learning.thresholds import thresholds_for
from monitors.learning.traffic import Traffic
from monitors.learning.warmup import SHORTEST, WarmUp
from monitors.reference import Reference
from monitors.saved import Saved, Tree
from monitors.settings import Rules


@dataclass(frozen=True)
class Ranked:
    rows: Rows
    groups: Groups
    repeat: Bins
    streaks: Ints
    count: int  # of rows that had a reference


class Normal(Saved):
    saved = (
        *("roster", "classes", "reasons", "references", "warm_up", "thresholds", "copies", "traffic"),
        *("cycles", "given_for", "given_digest", "certainty", "ranked"),
    )

    def __init__(self, rules: Rules, given: Mapping[str, Reference]) -> None:
        self.roster, self.classes, self.reasons = Roster(rules.max_segments), Classes(), Names()
        self.references = References()
        self.warm_up = WarmUp(rules.reference.events, self.roster, self.references)
        self.thresholds = thresholds_for(rules, self.references)
        self.copies, self.traffic, self.cycles = Copies(), Traffic(), Cycles(rules.reference.matures_for)
        self.given = given
        self.given_for: list[str] | None = (
            None  # a version, or none after a rebaseline; None until one is seen
        )
        self.given_digest = digest("".join(name + given[name].model_dump_json() for name in sorted(given)))
        self.certainty = 1.0  # how many independent events the references are worth to the whole monitor
        self.ranked = 0  # events that had a reference
        self.grow(1)
        self._weigh()

    def restore(self, tree: Tree) -> None:
        given_digest = self.given_digest
        super().restore(tree)
        self.grow(len(self.roster))
        if self.given_digest != given_digest:  # an edited file replaces what the newest version had
            self.given_digest, self.given_for = given_digest, self.roster.releases[-1:] or None
            self._adopt(self.roster.in_use())
            self._weigh()

    def place(self, events: Events) -> tuple[Events, Ints, bool]:
        """The events, with any of another K made invalid; their slots; and whether any slot is new."""
        slot, new = self.roster.slots(events)
        if new:
            self.grow(len(self.roster))
            if self.given_for is None:
                self.given_for = self.roster.releases[:1]
            self._adopt(new)
        if events.width is not None and (other := self.references.other_width(slot, events.width)).any():
            slot[other], events = WHOLE, _invalid(events, other)
        return events, slot, bool(new)

    def rank(self, events: Events, slot: Ints, start: int) -> Ranked:
        references, groups, size = self.references, Groups.of(slot), len(events)
        novelty = self.copies.sift(events, groups, references, self.traffic)
        bins = rank(events.score, noise(start, size), slot, references.cuts, references.distinct)
        rows = Rows(
            position=np.arange(start, start + size),
            time=events.time,
            partition=events.partition,
            offset=events.offset,
            id=np.zeros(size, "S1") if events.id is None else events.id,
            label=self._labels(events, slot == WHOLE),
            slot=slot,
            score=events.score,
            threshold=self.thresholds.apply(events.score, slot, groups),
            bin=np.maximum(bins, (~novelty.evidence).view(np.uint8) * NO_BIN),
        )
        self.roster.count(groups, start, events.time)
        count = int(groups.sizes[references.count[groups.slots] > 0].sum())
        return Ranked(rows, groups, novelty.repeat, novelty.streaks, count)

    def observe(self, ranked: Ranked, *, troubled: Bools) -> None:
        """Take note of judged rows, of which the `troubled` ones were part of an incident."""
        self.ranked += ranked.count
        if not self.cycles.in_spell:
            self.traffic.add(ranked.rows.bin, troubled, ranked.streaks, ranked.count)
        self.cycles.watch(ranked.rows)
        self.warm_up.gather(ranked.rows, troubled)

    def learn(self, position: int, *, provisional: bool) -> bool:
        """Fit the references that are due, and say whether there were any."""
        if largest := self.warm_up.learn(position, provisional=provisional):
            first, last = self.warm_up.span or (0, 0)
            self.traffic.begin_with(*largest, span_ms=last - first)
            self._weigh()
        return largest is not None

    def end_epoch(self, start: int, end: int, time: int, *, troubled: bool) -> None:
        self.traffic.end_epoch(end - start, time, troubled=troubled)
        self.thresholds.end_epoch(troubled=troubled)
        self.classes.end_epoch(troubled=troubled)
        self.warm_up.end_epoch(start)
        if self.references.count.any():
            self.cycles.begin(time)
        self._weigh()
        self.roster.end_epoch()

    def unlearn(self, slots: list[int]) -> None:
        """Make these slots gather new references. With WHOLE among them, the given ones no longer apply."""
        for part in self.warm_up, self.references, self.thresholds, self.copies, self.cycles:
            part.forget(np.array(slots))
        if WHOLE in slots:
            self.cycles.since, self.given_for, self.warm_up.span = NO_TIME, [], []
            self.traffic = Traffic()

    def export(self) -> dict[str, Reference]:
        """By segment, the newest version's reference, if it is complete or nearly as good."""
        references, roster = self.references, self.roster
        slots = sorted(roster.in_use(), key=lambda slot: roster.releases.index(roster.versions[slot]))
        good = references.complete | (references.count >= SHORTEST)
        unused = self.given if self.given_for != [] else {}
        return {**unused, **{roster.segments[slot]: references.export(slot) for slot in slots if good[slot]}}

    def independent_events(self) -> Floats:
        """By slot, how many independent events its reference is worth."""
        # A shuffled file hides the bursts that it was made of, so it is taken to be as bursty as the traffic.
        worth = np.where(self.references.given, self.traffic.inflation, self.traffic.dispersion)
        return np.maximum(self.references.distinct / worth, 1)

    def _weigh(self) -> None:
        """The errors of many segments' references average out, as far as the traffic is spread over them."""
        volume = self.roster.volume * (self.references.count > 0)
        if volume.any():
            variances = (volume / volume.sum()) ** 2 / self.independent_events()
            self.certainty = float(1 / variances[volume > 0].sum())
        elif self.given:
            counts = [reference.count for reference in self.given.values()]
            self.certainty = max(float(np.median(counts)) / self.traffic.inflation, 1)

    def _adopt(self, slots: list[int]) -> None:
        for slot in slots:
            reference = self.given.get(self.roster.segments[slot])
            if reference and [self.roster.versions[slot]] == self.given_for:
                self.unlearn([slot])
                self.references.adopt(slot, reference)

    def _labels(self, events: Events, invalid: Bools) -> NDArray[np.int16]:
        """Each event's class or, if it is invalid, its reason."""
        codes = np.zeros(len(events), np.int16)
        valid = ~invalid if (some_invalid := invalid.any()) else slice(None)
        if events.predicted is not None:
            codes[valid] = self.classes.count(events.predicted[valid])
        if events.reason is not None and some_invalid:
            codes[invalid] = self.reasons.codes(events.reason[invalid])
        return codes


def _invalid(events: Events, rows: Bools) -> Events:
    reason = events.reason or Categorical(np.zeros(len(events), np.int32), [""])
    names = list(dict.fromkeys([*reason.names, OTHER_WIDTH]))
    reason = Categorical(np.where(rows, np.int32(names.index(OTHER_WIDTH)), reason.codes), names)
    return replace(events, score=np.where(rows, np.float32(np.nan), events.score), reason=reason)

"""All that a monitor has learned, and the first half of judging: from events to ranks and flags."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from monitors.alert import digest
from monitors.baseline.copies import Copies
from monitors.baseline.mix import Mix
from monitors.baseline.names import Names
from monitors.baseline.newcomers import Newcomers
from monitors.baseline.recent import RecentRows
from monitors.baseline.references import References
from monitors.baseline.segments import SegmentTable
from monitors.baseline.thresholds import thresholds_for
from monitors.baseline.traffic import Traffic
from monitors.baseline.warmup import SHORTEST, WarmUp
from monitors.baseline.widths import Votes
from monitors.events import NO_TIME, OTHER_WIDTH, Categorical, Events
from monitors.ledger import Moment
from monitors.reference import Reference
from monitors.saved import Saved, Tree, keys
from monitors.settings import Rules
from monitors.statistics.class_columns import symbols_of
from monitors.statistics.ranks import CUTS, NO_BIN, noise, rank
from monitors.statistics.rows import WHOLE, Bins, Bools, Floats, Groups, Ints, Rows
from monitors.statistics.swing import DAY_LONG_MS


@dataclass
class Run:
    """Events that are all judged alike, with what the baseline makes of them."""

    events: Events
    rows: Rows
    groups: Groups
    repeat: Bins
    streaks: Ints
    count: int  # of rows that had a reference
    troubled: Bools  # signals mark the rows of an incident, so that nothing is learned from them...
    cyclic: bool = False  # ...and say when it is the hour of a learned cycle
    estimate: Floats | None = None  # by row, the chance that it is right; NaN where unknown


class Baseline(Saved):
    saved = keys(
        *("seen", "time", "classes", "reasons", "references", "warm_up", "thresholds", "copies", "traffic"),
        *("recent", "given_for", "given_digest", "certainty", "ranked", "segmented", "troubled", "mix"),
        *("newcomers", "votes"),
        roster="table",
    )
    by_slot = keys("volumes")

    def __init__(self, rules: Rules, given: Mapping[str, Reference]) -> None:
        self.table, self.classes, self.reasons = SegmentTable(rules.max_segments), Names(), Names()
        self.references = References()
        self.warm_up = WarmUp(rules.reference.events, self.table, self.references)
        self.newcomers, self.votes = (
            Newcomers(self.warm_up, (rules.critical_share, 0.5)),
            Votes(self.references),
        )
        self.thresholds = thresholds_for(rules, self.references)
        self.copies, self.traffic, self.recent = Copies(), Traffic(), RecentRows()
        self.mix = Mix(rules.reference.events, self.classes, self.table)
        self.scored = rules.score.kind != "none"  # otherwise the mix is all that is learned
        self.volumes = np.zeros(0, np.int64)  # by slot, its recent events when the baseline last learned
        self.seen, self.time = 0, NO_TIME  # the number of events judged, and the time of the last
        self.segmented = len(given) > 1
        self.troubled = False  # an incident has touched this epoch
        self.given = given
        # The version that `given` is for, or none after a rebaseline; None until one is seen.
        self.given_for: list[str] | None = None
        self.given_digest = _digest(given)
        self.certainty = 1.0  # how many independent events the references are worth to the whole monitor
        self.ranked = 0  # events that had a reference
        self.grow(1)
        self._expect(self.given)
        self._weigh()

    def restore(self, tree: Tree) -> None:
        super().restore(tree)
        self.grow(len(self.table))
        if "mix" not in tree:  # format 1 has none, so it is learned from the traffic that follows
            self.mix.started, self.volumes = self.references.count > 0, self.table.volume.copy()

    def follow_file(self) -> list[int] | None:
        """After a restore, an edited file replaces what the newest version had. If so, gives the slots."""
        if self.given_digest == (edited := _digest(self.given)):
            return None
        self.given_digest, self.given_for = edited, self.table.releases[-1:] or None
        self._expect(self.given)
        slots = self._adopt(self.table.in_use())
        self._weigh()
        return slots

    def now(self, slot: int = WHOLE) -> Moment:
        """Just after the last event that has been judged."""
        return Moment(self.seen - 1, self.time, self.seen if slot == WHOLE else int(self.table.seen[slot]))

    def place(self, events: Events) -> tuple[Ints, bool]:
        """The events' slots, and whether any is new."""
        slot, new = self.table.slots(events)
        self._admit(new)
        return slot, bool(new)

    def until_boundary(self, events: Events, slot: Ints) -> int:
        """How many of these placed events it can take before it must learn; at least one."""
        count = len(slot)
        if events.width is not None and not (count := self.votes.until_change(slot, events.width)):
            self.unlearn([int(slot[0])])  # what it gathered had the wrong K
            count = self.votes.until_change(slot, events.width)
        return self.warm_up.until_gathered(slot[:count], self.newcomers.next_look()) if self.scored else count

    def rank(self, events: Events, slot: Ints) -> Run:
        """This decides validity: from here on, an event is invalid if and only if its slot is WHOLE."""
        if events.width is not None and (other := self.votes.differing(slot, events.width)).any():
            slot, events = np.where(other, WHOLE, slot), _invalid(events, other)
        references, groups, start, size = self.references, Groups.of(slot), self.seen, len(events)
        novelty = self.copies.sift(events, groups, references, self.traffic)
        bins = rank(events.score, noise(start, size), slot, references.cuts, references.distinct)
        probability = events.probability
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
            probability=np.zeros(size, "f4") if probability is None else np.fmax(probability, 0),
            row=np.zeros(size, np.int32) if events.row is None else events.row,
            decision=np.zeros(size, np.uint8),
        )
        self.table.count(groups, start, events.time)
        count = int(groups.sizes[references.count[groups.slots] > 0].sum())
        if events.predicted is not None:
            rows.decision = symbols_of(rows, novelty.counted & ~rows.invalid)
        troubled = np.zeros(size, bool)
        return Run(events, rows, groups, novelty.repeat, novelty.streaks, count, troubled)

    def observe(self, run: Run) -> None:
        """Take note of a run that the signals have judged."""
        self.seen, self.time = self.seen + len(run.rows), int(run.rows.time[-1])
        self.ranked += (
            run.count if self.scored else int(run.groups.sizes[self.mix.started[run.groups.slots]].sum())
        )
        self.troubled |= bool(run.troubled.any())
        if self.scored and not run.cyclic:
            self.traffic.add(run.rows.bin, run.troubled, run.streaks, run.count)
        if self.scored:
            self.warm_up.gather(run.rows, run.troubled)
        self.mix.observe(run.rows, run.troubled | self.warm_up.held, cyclic=run.cyclic)
        self.recent.add(run.rows)

    def learn(self, *, provisional: bool) -> bool:
        """Fit the references that are due, and say whether there were any."""
        lent = self.newcomers.look(self.seen, self.traffic, at_all=provisional)
        self.segmented |= lent
        largest = self.warm_up.learn(self.seen, provisional=provisional)
        first, last = self.warm_up.span or (0, 0)
        if largest:
            self.traffic.begin_with(*largest, span_ms=last - first)
        if largest or lent:
            self._weigh()
        if largest or provisional:
            warmed = self.references.count > 0
            if not self.scored:
                warmed[1:] = self.mix.gathered >= self.warm_up.events
            self.mix.learn(self.references, warmed, day_long=last - first >= DAY_LONG_MS)
        return largest is not None or lent

    def end_epoch(self, start: int) -> None:
        self.traffic.end_epoch(self.seen - start, self.time, troubled=self.troubled)
        self.thresholds.end_epoch(troubled=self.troubled)
        self.warm_up.end_epoch(start)
        self._weigh()
        self.table.end_epoch()
        self.troubled = False
        self.segmented |= len(self.table) > 2

    def unlearn(self, slots: list[int]) -> None:
        """Make these slots gather new references. With WHOLE among them, the given ones no longer apply."""
        for part in (
            self.warm_up,
            self.references,
            self.thresholds,
            self.copies,
            self.mix,
            self.newcomers,
            self.votes,
        ):
            part.forget(np.array(slots))
        if WHOLE in slots:
            self.given_for, self.warm_up.span, self.traffic = [], [], Traffic()
            self.mix.start_again()

    def rebaseline(self, slots: list[int], references: Mapping[str, Reference]) -> None:
        """Take these references, by segment, for the newest version. The other slots gather new ones."""
        self.unlearn(slots)
        self.newcomers.accepted[slots], self.warm_up.held = True, False
        self._expect(references)
        version, new = (self.table.releases or [""])[-1], list[int]()
        places = {self.table.admit(version, segment, new): segment for segment in sorted(references)}
        self._admit(new)
        for slot, segment in places.items():
            if self.table.segments[slot] == segment:  # and not `other`
                self._take(slot, references[segment])
        self._weigh()

    def warm_up_left(self) -> tuple[int, int | None]:
        """How many more events the first reference needs, and about how many milliseconds they will take."""
        warm_up, scored = self.warm_up, self.scored
        if (self.references.count if scored else self.mix.started).any() or (
            self.given and self.given_for is None
        ):
            return 0, 0
        gathered = warm_up.waiting if scored else self.mix.gathered
        events = max(warm_up.events - int(np.max(gathered)), 1)
        if (pace := warm_up.pace()) is None and not scored and self.traffic.rate:
            pace = 1 / self.traffic.rate
        return events, None if pace is None or warm_up.held else round(events * pace)

    def export(self) -> dict[str, Reference]:
        """By segment, the newest version's reference, if it is complete or nearly as good."""
        references, table = self.references, self.table
        slots = sorted(table.in_use(), key=lambda slot: table.releases.index(table.versions[slot]))
        good = (
            references.complete
            | (references.count >= SHORTEST) & ~references.borrowed
            | (self.mix.complete & (not self.scored))
        )
        unused = self.given if self.given_for != [] else {}
        return {**unused, **{table.segments[slot]: self._exported(slot) for slot in slots if good[slot]}}

    def _exported(self, slot: int) -> Reference:
        swing = self.traffic.swing.tolist() if (self.traffic.swing > CUTS).any() else None
        scores = (
            self.references.export(slot)
            if self.scored
            else Reference.of(np.zeros(int(self.mix.events[slot])))
        )
        return scores.model_copy(update={"classes": self.mix.export(slot), "swing": swing})

    def _expect(self, references: Mapping[str, Reference]) -> None:
        """Take what all slots share from references that were made elsewhere."""
        given = [references[name] for name in sorted(references)]
        self.mix.expect(reference.classes for reference in given if reference.classes)
        for swing in filter(None, (reference.swing for reference in given)):
            self.traffic.allow(np.array(swing))

    def independent_events(self) -> Floats:
        """By slot, how many independent events its reference is worth."""
        # A shuffled file hides the bursts that it was made of, so it is taken to be as bursty as the traffic.
        worth = np.where(self.references.given, self.traffic.inflation, self.traffic.dispersion)
        return np.maximum(self.references.distinct / worth, 1)

    def _weigh(self) -> None:
        """The errors of many segments' references average out, as far as the traffic is spread over them."""
        self.volumes = self.table.volume.copy()
        volume = self.table.volume * (self.references.count > 0)
        if volume.any():
            variances = (volume / volume.sum()) ** 2 / self.independent_events()
            self.certainty = float(1 / variances[volume > 0].sum())
        elif self.given:
            counts = [reference.count for reference in self.given.values()]
            self.certainty = max(float(np.median(counts)) / self.traffic.inflation, 1)

    def _admit(self, new: list[int]) -> None:
        if new:
            self.grow(len(self.table))
            if self.given_for is None:
                self.given_for = self.table.releases[:1]
            self._adopt(new)
            self.mix.inherit(new)

    def _adopt(self, slots: list[int]) -> list[int]:
        """Give those of the slots that the file is for their references, and return them."""
        table = self.table
        slots = [
            s for s in slots if table.segments[s] in self.given and [table.versions[s]] == self.given_for
        ]
        for slot in slots:
            self._take(slot, self.given[table.segments[slot]])
        return slots

    def _take(self, slot: int, reference: Reference) -> None:
        self.unlearn([slot])
        self.mix.adopt(slot, reference.classes)
        if self.scored:
            self.references.adopt(slot, reference)

    def _labels(self, events: Events, invalid: Bools) -> NDArray[np.int16]:
        """Each event's class or, if it is invalid, its reason."""
        codes = np.zeros(len(events), np.int16)
        valid = ~invalid if (some_invalid := invalid.any()) else slice(None)
        if events.predicted is not None:
            codes[valid] = self.classes.codes(events.predicted[valid])
        if events.reason is not None and some_invalid:
            codes[invalid] = self.reasons.codes(events.reason[invalid])
        return codes


def _digest(given: Mapping[str, Reference]) -> str:
    return digest("".join(name + given[name].model_dump_json(exclude_none=True) for name in sorted(given)))


def _invalid(events: Events, rows: Bools) -> Events:
    reason = events.reason or Categorical(np.zeros(len(events), np.int32), [""])
    names = list(dict.fromkeys([*reason.names, OTHER_WIDTH]))
    reason = Categorical(np.where(rows, np.int32(names.index(OTHER_WIDTH)), reason.codes), names)
    return replace(events, score=np.where(rows, np.float32(np.nan), events.score), reason=reason)

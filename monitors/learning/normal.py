"""All that a monitor has learned, and the first half of judging: from events to ranks and flags."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from monitors.alert import digest
from monitors.columns import WHOLE, Bins, Bools, Floats, Groups, Ints, Rows
from monitors.events import NO_TIME, Events, Labels
from monitors.learning.copies import Copies
from monitors.learning.cycles import Cycles
from monitors.learning.fit import MEDIAN, spread
from monitors.learning.ranks import NO_BIN, noise, rank
from monitors.learning.references import SHORTEST, References
from monitors.learning.roster import Roster, Vocabulary
from monitors.learning.thresholds import thresholds_for
from monitors.learning.traffic import Traffic
from monitors.reference import Reference
from monitors.saved import Saved, Tree, padded
from monitors.settings import Rules

OTHER_WIDTH = "width_changed"  # the reason given for an event whose K is not its segment's
MOST_VERSIONS = 64


@dataclass(frozen=True)
class Ranked:
    rows: Rows
    groups: Groups
    repeat: Bins
    streaks: Ints
    count: int  # of rows that had a reference


class Normal(Saved):
    saved = (
        *("roster", "vocabulary", "references", "thresholds", "copies", "traffic", "cycles"),
        *(
            "versions",
            "given_version",
            "given_digest",
            "certainty",
            "learned",
            "span",
            "serving",
            "paused",
            "compared",
            "classes",
            "new_classes",
        ),
    )

    def __init__(self, rules: Rules, given: Mapping[str, Reference]) -> None:
        self.given = given
        self.roster, self.vocabulary = Roster(rules.max_segments), Vocabulary()
        self.references = References(rules.reference.events)
        self.thresholds = thresholds_for(rules, self.references)
        self.copies, self.traffic = Copies(), Traffic()
        self.cycles = Cycles(rules.reference.matures_for)
        self.versions: list[str] = []  # oldest first
        self.given_version: list[str] | None = None  # the given references are for this version, or for none
        self.given_digest = digest("".join(name + given[name].model_dump_json() for name in sorted(given)))
        self.certainty = 1.0  # how many independent events the references are worth to the whole monitor
        self.learned = 0  # events that have gone into references
        self.span: list[int] = []  # the first and last time of those
        self.serving: list[str] = []  # versions that had events ranked, in the last epoch
        self.paused = False  # their segments with no reference gather no more scores in this epoch
        self.compared = 0  # events that had a reference to be ranked in
        self.classes = np.zeros(1, np.int64)  # by code, in epochs with no incident
        self.new_classes = np.zeros(1, np.int64)  # in this epoch
        self.grow(1)
        self._weigh()

    def restore(self, tree: Tree) -> None:
        given_digest = self.given_digest
        super().restore(tree)
        self.grow(len(self.roster))
        if self.given_digest != given_digest:  # an edited file replaces what the newest version had
            self.given_digest, self.given_version = given_digest, self.versions[-1:] or None
            self._adopt(self.roster.in_use())
            self._weigh()

    def place(self, events: Events) -> tuple[Events, Ints, bool]:
        """The events, with any of another K made invalid; their slots; and whether any slot is new."""
        slot, new = self.roster.slots(events)
        if new:
            self.grow(len(self.roster))
            self._meet(new)
        if events.width is not None and (other := self.references.other_width(slot, events.width)).any():
            slot[other], events = WHOLE, _invalid(events, other)
        return events, slot, bool(new)

    def rank(self, events: Events, slot: Ints, start: int) -> Ranked:
        references, groups, size = self.references, Groups.of(slot), len(events)
        novelty = self.copies.sift(
            events.score, events.time, groups, references, self.traffic.stride, self.traffic.reach
        )
        bins = rank(events.score, noise(start, size), slot, references.cuts, references.distinct)
        bins = np.maximum(bins, (~novelty.evidence).view(np.uint8) * NO_BIN)
        count = int(groups.sizes[references.count[groups.slots] > 0].sum())
        self.compared += count
        self.roster.count(groups, start, events.time)
        rows = Rows(
            position=np.arange(start, start + size),
            time=events.time,
            partition=events.partition,
            offset=events.offset,
            id=np.zeros(size, "S1") if events.id is None else events.id,
            label=self._labels(events, slot, groups),
            slot=slot,
            score=events.score,
            threshold=self.thresholds.apply(events.score, slot, groups),
            bin=bins,
        )
        return Ranked(rows, groups, novelty.repeat, novelty.streaks, count)

    def observe(self, ranked: Ranked, *, troubled: Bools) -> None:
        """Take note of judged rows, of which the `troubled` ones were part of an incident."""
        if not self.cycles.in_spell:
            self.traffic.add(ranked.rows.bin, troubled, ranked.streaks, ranked.count)
        self.cycles.watch(ranked.rows)
        self._gather(ranked.rows, troubled)

    def _gather(self, rows: Rows, troubled: Bools) -> None:
        if self.references.complete[1:].all():
            return
        unranked = self.references.count.take(rows.slot) == 0
        passed_over = troubled & ~unranked
        if self.paused or (troubled & unranked).any():
            # An incident of the whole monitor is likely to be in these too. A new version is another matter.
            pausable = self._pausable().take(rows.slot)
            paused = np.logical_or.accumulate(troubled & pausable) | self.paused
            passed_over, self.paused = passed_over | (paused & pausable), bool(paused[-1])
        wanted = np.flatnonzero(
            ~(passed_over | self.references.complete.take(rows.slot)) & (rows.slot != WHOLE)
        )
        times = rows.time[wanted]
        self.references.gather(rows.slot[wanted], rows.score[wanted], times, rows.position[wanted])
        self.learned += len(wanted)
        if len(times := times[times != NO_TIME]):
            self.span = [self.span[0] if self.span else int(times[0]), int(times[-1])]

    def _pausable(self) -> Bools:
        pausable: Bools = np.isin(self.roster.versions, self.serving) & (self.references.count == 0)
        pausable[WHOLE] = False
        return pausable

    def until_reference(self, slot: Ints) -> int:
        """How many of these rows it takes to give a slot with no reference a whole one; all, if none do."""
        gathering = self.references.count == 0
        return self.references.until_complete(
            slot, gathering & ~self._pausable() if self.paused else gathering
        )

    def learn(self, position: int, *, provisional: bool) -> bool:
        """Fit the references that are due, and say whether there were any."""
        sizes = self.references.sizes_due(position, provisional=provisional)
        if due := bool(sizes.any()):
            self.traffic.begin_with(*self.references.learn(sizes, self.roster.last_time))
            self._weigh()
            self.serving = sorted({*self.serving, *(self.roster.versions[s] for s in np.flatnonzero(sizes))})
        return due

    def end_epoch(self, position: int, time: int, *, troubled: bool) -> None:
        start = self.traffic.mark[0]
        self.traffic.end_epoch(position, time, troubled=troubled)
        self.thresholds.end_epoch(troubled=troubled)
        if not troubled:
            self.classes = padded(self.classes, len(self.new_classes))
            self.classes[: len(self.new_classes)] += self.new_classes
        self.new_classes[:] = 0
        active = (self.references.count > 0) & (self.roster.last_position >= start)
        self.serving, self.paused = (
            sorted({self.roster.versions[slot] for slot in np.flatnonzero(active)}),
            False,
        )
        if self.references.count.any():
            self.cycles.begin(time)
        self._weigh()
        self.roster.volume -= self.roster.volume // 2

    def unlearn(self, slots: Ints) -> None:
        for part in self.references, self.thresholds, self.copies, self.cycles:
            part.forget(slots)

    def export(self) -> dict[str, Reference]:
        """By segment, the newest version's reference, if it is complete or nearly as good."""
        references, roster = self.references, self.roster
        age = {version: place for place, version in enumerate(self.versions)}
        slots = sorted(roster.in_use(), key=lambda slot: age.get(roster.versions[slot], -1))
        good = references.complete | (references.count >= SHORTEST)
        unused = self.given if self.given_version != [] else {}
        return {**unused, **{roster.segments[slot]: references.export(slot) for slot in slots if good[slot]}}

    def independent_events(self) -> Floats:
        """By slot, how many independent events its reference is worth."""
        return self._independent(self.references.distinct, self.references.given)

    def standardised(self, rows: Rows) -> Floats:
        """Scores in standard deviations of their reference, were it normal, from its median."""
        median, spreads = (
            self.references.quantiles[:, MEDIAN].astype(np.float64),
            spread(self.references.quantiles),
        )
        values: Floats = (rows.score - median.take(rows.slot)) / np.where(spreads > 0, spreads, 1).take(
            rows.slot
        )
        return values

    def _independent(self, distinct: Ints, given: Bools) -> Floats:
        # A shuffled file hides the bursts that it was made of, so it is taken to be as bursty as the traffic.
        return np.maximum(distinct / np.where(given, self.traffic.inflation, self.traffic.dispersion), 1)

    def _weigh(self) -> None:
        """The errors of many segments' references average out, as far as the traffic is spread over them."""
        volume = self.roster.volume * (self.references.count > 0)
        if volume.any():
            self.certainty = float(
                1 / ((volume / volume.sum()) ** 2 / self.independent_events())[volume > 0].sum()
            )
        elif self.given:
            counts = np.array([reference.count for reference in self.given.values()])
            self.certainty = float(np.median(self._independent(counts, np.array(True))))

    def _meet(self, slots: list[int]) -> None:
        versions = dict.fromkeys([*self.versions, *(self.roster.versions[slot] for slot in slots)])
        self.versions = list(versions)[-MOST_VERSIONS:]
        if self.given_version is None:
            self.given_version = [self.roster.versions[slots[0]]]
        self._adopt(slots)

    def _adopt(self, slots: list[int]) -> None:
        for slot in slots:
            reference = self.given.get(self.roster.segments[slot])
            if reference and [self.roster.versions[slot]] == self.given_version:
                self.unlearn(np.array([slot]))
                self.references.adopt(slot, reference)

    def _labels(self, events: Events, slot: Ints, groups: Groups) -> NDArray[np.int16]:
        """Each event's class or, if it is invalid, its reason."""
        codes, invalid = np.zeros(len(events), np.int16), slot == WHOLE if groups.slots[0] == WHOLE else None
        if events.predicted is not None:
            codes[:] = classes = self.vocabulary.codes(events.predicted)
            counts = np.bincount(classes if invalid is None else classes[~invalid])
            self.new_classes = padded(self.new_classes, len(counts))
            self.new_classes[1 : len(counts)] += counts[1:]
        if invalid is not None:
            codes[invalid] = 0 if events.reason is None else self.vocabulary.codes(events.reason[invalid])
        return codes


def _invalid(events: Events, rows: Bools) -> Events:
    reason = events.reason or Labels(np.zeros(len(events), np.int32), [""])
    names = list(dict.fromkeys([*reason.names, OTHER_WIDTH]))
    codes = np.where(rows, np.int32(names.index(OTHER_WIDTH)), reason.codes)
    return replace(
        events, score=np.where(rows, np.float32(np.nan), events.score), reason=Labels(codes, names)
    )

"""Which events are copies of the one before, and so no new evidence.

A session sends near-copies, a retry or a health probe exact ones. Counting each as an independent event is
what makes other detectors cry wolf. A run of near-copies counts once, and again every `stride` events, so
that a model whose outputs have collapsed is still caught. Exact repeats count for as long a run as the
reference's ties explain; beyond that they are evidence of a stuck model and of nothing else.
"""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from monitors.baseline.references import References
from monitors.baseline.traffic import LONGEST_STREAK, Traffic
from monitors.events import Events
from monitors.saved import Saved, keys
from monitors.statistics.fit import counts_as_evidence, usual_run
from monitors.statistics.rows import Bins, Bools, Groups, Ints, streaks

IDLE_MS = 1000  # a repeat is idle traffic after this long, and after IDLE_GAPS of the segment's usual gaps
IDLE_GAPS = 3
STRIDES = 8  # a run of near-copies that is longer is no session, and all the rest of it counts
SHORT_RUN = 3  # copies on end that chance explains
COMMON_TIES = 0.1  # with fewer, even a repeat of another segment's score is no chance


class Repeat(IntEnum):
    NO = 0
    YES = 1
    IDLE = 2  # like a health probe on a quiet night
    UNKNOWN = 3  # the segment has no reference yet


@dataclass(frozen=True)
class Novelty:
    evidence: Bools
    counted: Bools  # toward the class mix, which leaves out only the copies past SHORT_RUN
    repeat: Bins
    streaks: Ints  # for an event that is no evidence, the copies just before it


class Copies(Saved):
    saved = keys("latest")
    by_slot = keys("score", "time", "streak")

    def __init__(self) -> None:
        self.latest = np.full(1, np.nan, np.float32)  # the last score of any segment
        self.score = np.zeros(0, np.float32)
        self.time = np.zeros(0, np.int64)
        self.streak = np.zeros(0, np.int64)

    def sift(self, events: Events, groups: Groups, references: References, traffic: Traffic) -> Novelty:
        scores, times, stride = events.score, events.time, traffic.stride
        ranked = references.count > 0
        evidence = np.ones(len(scores), bool)
        repeat = (scores == np.concatenate((self.latest, scores[:-1]))).view(np.uint8)
        if not ranked[groups.slots].all():
            evidence = groups.scatter(groups.each(ranked))
            repeat[~evidence] = Repeat.UNKNOWN.value

        # The copies are few, so the rest works on them alone: `at` in the groups' order, `rows` as they came.
        own = groups.gather(scores)
        with np.errstate(over="ignore"):
            steps = np.abs(own - groups.before(own, self.score))
        at = np.flatnonzero(steps <= groups.each(np.where(ranked, traffic.reach * references.radius, -1)))
        group = groups.lasts.searchsorted(at)
        rows, slot, first = groups.order[at], groups.slots[group], at == groups.starts[group]
        lengths = streaks(at, np.where(first, self.streak[slot], -1))
        exact = steps[at] == 0
        counted = counts_as_evidence(lengths, exact, usual_run(references.tie_share)[slot], stride=stride)
        counted |= ~exact & (lengths > STRIDES * stride * traffic.session_dispersion)
        if exact.any():
            gaps = times[rows] - np.where(first, self.time[slot], times[groups.order[at - 1]])
            usual = np.where(references.given[slot], traffic.gap_ms, references.gap_ms[slot])
            idle = gaps >= np.maximum(IDLE_GAPS * usual, IDLE_MS)
            repeat[rows[exact]] = np.where(idle[exact], Repeat.IDLE.value, Repeat.YES.value)
        evidence[rows] = counted
        if (again := repeat == Repeat.YES.value).any():
            evidence &= ~again | groups.scatter(groups.each(references.tie_share >= COMMON_TIES))

        self.latest, self.time[groups.slots] = scores[-1:].copy(), times[groups.order[groups.lasts]]
        self.streak[groups.slots], last = 0, at == groups.lasts[group]
        self.streak[slot[last]] = lengths[last]
        classed = np.ones(len(scores), bool)
        classed[rows] = counted | (lengths <= SHORT_RUN)
        dropped = np.zeros(len(scores), np.int64)
        dropped[rows] = lengths * (~counted & (lengths < LONGEST_STREAK))
        return Novelty(evidence, classed, repeat, dropped)

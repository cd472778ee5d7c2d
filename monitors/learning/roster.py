"""Which slot each segment has, and which code each class. Both are given out in order of first appearance."""

import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from monitors.columns import WHOLE, Groups, Ints
from monitors.events import NO_TIME, Events, Labels
from monitors.saved import Saved, Tree
from monitors.strict import UNIT_MS

MOST_POOLS = 16  # each version has its own `other`, up to so many
IDLE_MS, IDLE_EVENTS = UNIT_MS["d"], 100_000
MOST_LABELS = 4096
UNKNOWN = -1
K = TypeVar("K")


def translate(
    codes: NDArray[Any],
    span: int,
    keys: Callable[[Iterable[int]], list[K]],
    known: Mapping[K, int],
    admit: Callable[[K], int],
) -> Ints:
    """A batch's codes, all below `span`, as lasting ones. Their `keys` are `known`, or else admitted."""
    used: Iterable[int] = range(span)
    if span > len(codes) + 32:
        present, codes = np.unique(codes, return_inverse=True)
        used = present.tolist()
    names = keys(used)
    table = np.array([known.get(name, UNKNOWN) for name in names])
    if table.min() == UNKNOWN:
        for new in dict.fromkeys(codes[table.take(codes) == UNKNOWN].tolist()):
            table[new] = admit(names[new])
    lasting: Ints = table.take(codes)
    return lasting


class Vocabulary(Saved):
    """The names of predicted classes and of reasons. Code 0 is for a blank, and for all past the limit."""

    saved = ("names",)

    def __init__(self) -> None:
        self.names = [""]
        self._codes = {"": 0}

    def restore(self, tree: Tree) -> None:
        super().restore(tree)
        self._codes = {name: code for code, name in enumerate(self.names)}

    def codes(self, labels: Labels) -> Ints:
        names = labels.names
        return translate(
            labels.codes, len(names), lambda used: [names[i] for i in used], self._codes, self._admit
        )

    def _admit(self, name: str) -> int:
        if len(self.names) < MOST_LABELS:
            self._codes[name] = len(self.names)
            self.names.append(name)
        return self._codes.get(name, 0)


class Roster(Saved):
    saved = ("versions", "segments", "free", "pools", "crowded")
    by_slot = ("seen", "volume", "last_position", "last_time")

    def __init__(self, cap: int) -> None:
        self.cap = cap
        self.versions, self.segments = [""], [""]  # by slot
        self.free: list[int] = []
        self.pools: list[int] = []  # the slots of `other`, which do not count toward the cap
        self.crowded = False  # a segment has been turned away since the last expiry
        self.seen = np.zeros(0, np.int64)
        self.volume = np.zeros(0, np.int64)  # like `seen`, but halved every epoch
        self.last_position = np.zeros(0, np.int64)
        self.last_time = np.zeros(0, np.int64)
        self._pool = ""
        self._slots: dict[tuple[str, str], int] = {}

    def __len__(self) -> int:
        return len(self.segments)

    def restore(self, tree: Tree) -> None:
        super().restore(tree)
        unused = {WHOLE, *self.free}
        keys = enumerate(zip(self.versions, self.segments, strict=True))
        self._slots = {key: slot for slot, key in keys if slot not in unused}

    def in_use(self) -> list[int]:
        return sorted(self._slots.values())

    def find(self, version: str, segment: str) -> int:
        return self._slots.get((version, segment), UNKNOWN)

    def slots(self, events: Events) -> tuple[Ints, list[int]]:
        """Each event's slot, and the slots that are new."""
        versions, segments = (labels.names if labels else [""] for labels in (events.version, events.segment))
        codes = events.segment.codes if events.segment else np.zeros(len(events), np.int64)
        if events.version and len(versions) > 1:
            codes = events.version.codes * np.int64(len(segments)) + codes
        new: list[int] = []

        def keys(used: Iterable[int]) -> list[tuple[str, str]]:
            return [(versions[code // len(segments)], segments[code % len(segments)]) for code in used]

        def slots(codes: NDArray[Any]) -> Ints:
            return translate(
                codes, len(versions) * len(segments), keys, self._slots, lambda key: self._admit(*key, new)
            )

        if not (invalid := np.isnan(events.score)).any():
            return slots(codes), new
        slot = np.full(len(events), WHOLE)
        if not invalid.all():
            slot[~invalid] = slots(codes[~invalid])
        return slot, new

    def count(self, groups: Groups, start: int, times: Ints) -> None:
        lasts = groups.order[groups.lasts]
        self.seen[groups.slots] += groups.sizes
        self.volume[groups.slots] += groups.sizes
        self.last_position[groups.slots], self.last_time[groups.slots] = start + lasts, times[lasts]

    def _admit(self, version: str, segment: str, new: list[int]) -> int:
        if full := len(self._slots) - len(self.pools) >= self.cap:
            self.crowded, segment = True, self._other(segment)
            if (version, segment) not in self._slots and len(self.pools) >= MOST_POOLS:
                version = "other"
        if (version, segment) not in self._slots:
            if not self.free:
                self.free.append(len(self))
                self.versions.append("")
                self.segments.append("")
            new.append(slot := self.free.pop())
            self.pools += [slot] * full
            self._slots[version, segment] = slot
            self.versions[slot], self.segments[slot] = version, segment
        return self._slots[version, segment]

    def _other(self, segment: str) -> str:
        if segment and not self._pool:  # every segment of a monitor has the same fields
            self._pool = json.dumps(dict.fromkeys(fields(segment), "other"), separators=(",", ":"))
        return segment and self._pool

    def expire(self, position: int, time: int, *, learned: Ints, busy: list[int]) -> Ints:
        """At the cap, free the idlest tenth of the slots. One with a reference must be idle for a day."""
        if not self.crowded:
            return np.zeros(0, np.int64)
        self.crowded = False
        slots = np.setdiff1d(self.in_use(), busy).astype(np.int64)
        cheap = (learned[slots] == 0) | (time == NO_TIME)
        idle = cheap & (position - self.last_position[slots] >= IDLE_EVENTS)
        slots = slots[idle | (time - self.last_time[slots] >= IDLE_MS)]
        slots = slots[np.argsort(self.last_position[slots])][: self.cap // 10 + 2]
        for slot in slots.tolist():
            del self._slots[self.versions[slot], self.segments[slot]]
            self.free.append(slot)
        self.pools = [slot for slot in self.pools if slot not in self.free]
        return np.asarray(slots)


def fields(segment: str) -> dict[str, str]:
    """
    >>> fields('{"locale":"de"}'), fields("")
    ({'locale': 'de'}, {})
    """
    values: dict[str, str] = json.loads(segment or "{}")
    return values

"""Which slot each segment has, and which code each class. Both are given out in order of first appearance."""

import json
from collections.abc import Callable

import numpy as np

from monitors.columns import WHOLE, Groups, Ints
from monitors.events import NO_TIME, Events, Labels
from monitors.saved import Saved, Tree
from monitors.strict import UNIT_MS

SPARE_SLOTS = 16  # past the cap, for the `other` segment of each version
IDLE_MS, IDLE_EVENTS = UNIT_MS["d"], 100_000
MOST_LABELS = 4096
UNKNOWN = -1


def translate(codes: Ints, span: int, known: Callable[[int], int], admit: Callable[[int], int]) -> Ints:
    """A batch's codes, all below `span`, as lasting ones. `known` gives UNKNOWN for those to `admit`."""
    if span > 8 * len(codes):
        used, codes = np.unique(codes, return_inverse=True)
        table = np.array([known(code) for code in used.tolist()])
    else:
        used, table = np.arange(span), np.zeros(span, np.int64)
        present = np.flatnonzero(np.bincount(codes))
        table[present] = [known(code) for code in present.tolist()]
    if table.min() == UNKNOWN:
        for new in dict.fromkeys(codes[table[codes] == UNKNOWN].tolist()):
            table[new] = admit(int(used[new]))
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
        def known(code: int) -> int:
            return self._codes.get(labels.names[code], UNKNOWN if len(self.names) < MOST_LABELS else 0)

        return translate(
            labels.codes.astype(np.int64),
            len(labels.names),
            known,
            lambda code: self._admit(labels.names[code]),
        )

    def _admit(self, name: str) -> int:
        if len(self.names) < MOST_LABELS:
            self._codes[name] = len(self.names)
            self.names.append(name)
        return self._codes.get(name, 0)


class Roster(Saved):
    saved = ("versions", "segments", "free", "crowded")
    by_slot = ("seen", "volume", "last_position", "last_time")

    def __init__(self, cap: int) -> None:
        self.cap = cap
        self.versions, self.segments = [""], [""]  # by slot
        self.free: list[int] = []
        self.crowded = False  # a segment has been turned away since the last expiry
        self.seen = np.zeros(0, np.int64)
        self.volume = np.zeros(0, np.int64)  # like `seen`, but halved every epoch
        self.last_position = np.zeros(0, np.int64)
        self.last_time = np.zeros(0, np.int64)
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
        blank = Labels(np.zeros(len(events), np.int32), [""])
        segments, versions = events.segment or blank, events.version or blank
        new: list[int] = []

        def key(code: int) -> tuple[str, str]:
            version, segment = divmod(code - 1, len(segments.names))
            return versions.names[version], segments.names[segment]

        codes = versions.codes * np.int64(len(segments.names)) + segments.codes + 1
        codes[np.isnan(events.score)] = 0
        slots = translate(
            codes,
            len(versions.names) * len(segments.names) + 1,
            lambda code: self._slots.get(key(code), UNKNOWN) if code else WHOLE,
            lambda code: self._admit(*key(code), new),
        )
        return slots, new

    def count(self, groups: Groups, start: int, times: Ints) -> None:
        lasts = groups.order[groups.lasts]
        self.seen[groups.slots] += groups.sizes
        self.volume[groups.slots] += groups.sizes
        self.last_position[groups.slots], self.last_time[groups.slots] = start + lasts, times[lasts]

    def _admit(self, version: str, segment: str, new: list[int]) -> int:
        if len(self._slots) >= self.cap:
            self.crowded = True
            segment = self._other(segment)
            if (version, segment) not in self._slots and len(self._slots) >= self.cap + SPARE_SLOTS:
                version = "other"
        if (version, segment) not in self._slots:
            if not self.free:
                self.free.append(len(self))
                self.versions.append("")
                self.segments.append("")
            new.append(slot := self.free.pop())
            self._slots[version, segment] = slot
            self.versions[slot], self.segments[slot] = version, segment
        return self._slots[version, segment]

    @staticmethod
    def _other(segment: str) -> str:
        return segment and json.dumps(dict.fromkeys(fields(segment), "other"), separators=(",", ":"))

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
        return slots


def fields(segment: str) -> dict[str, str]:
    """
    >>> fields('{"locale":"de"}'), fields("")
    ({'locale': 'de'}, {})
    """
    values: dict[str, str] = json.loads(segment or "{}")
    return values

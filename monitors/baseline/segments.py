"""Which slot each segment of each model version has."""

import json
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitors.baseline.names import UNKNOWN, translate
from monitors.events import NO_TIME, Events, segment_values
from monitors.saved import Saved, Tree, keys
from monitors.statistics.rows import WHOLE, Groups, Ints
from monitors.strict import UNIT_MS

MOST_POOLS = 16  # each version has its own `other`, up to so many
IDLE_MS, IDLE_EVENTS = UNIT_MS["d"], 100_000


class SegmentTable(Saved):
    saved = keys("versions", "segments", "releases", "free", "pools", "crowded")
    by_slot = keys("seen", "volume", "last_position", "last_time")

    def __init__(self, cap: int) -> None:
        self.cap = cap
        self.versions, self.segments = [""], [""]  # by slot
        self.releases: list[str] = []  # the versions that have slots, oldest first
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
        held = enumerate(zip(self.versions, self.segments, strict=True))
        self._slots = {key: slot for slot, key in held if slot not in unused}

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

        def keys_of(used: Iterable[int]) -> list[tuple[str, str]]:
            return [(versions[code // len(segments)], segments[code % len(segments)]) for code in used]

        def slots(codes: NDArray[Any]) -> Ints:
            return translate(
                codes, len(versions) * len(segments), keys_of, self._slots, lambda key: self.admit(*key, new)
            )

        if not (invalid := np.isnan(events.score)).any():
            return slots(codes), new
        slot = np.full(len(events), WHOLE)
        slot[~invalid] = slots(codes[~invalid])
        return slot, new

    def count(self, groups: Groups, start: int, times: Ints) -> None:
        lasts = groups.order[groups.lasts]
        self.seen[groups.slots] += groups.sizes
        self.volume[groups.slots] += groups.sizes
        self.last_position[groups.slots], self.last_time[groups.slots] = start + lasts, times[lasts]

    def end_epoch(self) -> None:
        self.volume -= self.volume // 2

    def admit(self, version: str, segment: str, new: list[int]) -> int:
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
            self.releases += [version] * (version not in self.releases)
            self._slots[version, segment] = slot
            self.versions[slot], self.segments[slot] = version, segment
        return self._slots[version, segment]

    def _other(self, segment: str) -> str:
        if segment and not self._pool:  # every segment of a monitor has the same fields
            self._pool = json.dumps(dict.fromkeys(segment_values(segment), "other"), separators=(",", ":"))
        return segment and self._pool

    def expire(self, position: int, time: int, candidates: Ints, *, learned: Ints) -> Ints:
        """At the cap, free the idlest tenth of the slots. One with a reference must be idle for a day."""
        self.crowded = False
        cheap = (learned[candidates] == 0) | (time == NO_TIME)
        idle = cheap & (position - self.last_position[candidates] >= IDLE_EVENTS)
        slots: Ints = candidates[idle | (time - self.last_time[candidates] >= IDLE_MS)]
        slots = slots[np.argsort(self.last_position[slots])][: self.cap // 10 + 2]
        for slot in slots.tolist():
            del self._slots[self.versions[slot], self.segments[slot]]
            self.free.append(slot)
        left = {version for version, _ in self._slots}
        self.releases = [version for version in self.releases if version in left]
        self.pools = [slot for slot in self.pools if slot not in self.free]
        return slots

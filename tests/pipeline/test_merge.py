"""The merge against a one-shot sort, under every kind of timing."""

import numpy as np
import pytest

from monitors.events import NO_TIME, Events
from stream.basics.packing import pack, unpack
from stream.pipeline import merge as merge_module
from stream.pipeline.block import Block
from stream.pipeline.merge import FOREVER, GRACE_MS, Merge

WEEK = 7 * 86_400_000


def block(lane, times, first=0, stop=None):
    """The block that a scorer makes of offsets [first, stop) of a lane with these event times."""
    stop = len(times) if stop is None else stop
    stamps = np.maximum.accumulate(np.array(times[first:stop], np.int64))
    offsets = np.arange(first, stop)
    events = Events(stamps, np.full(len(offsets), lane, np.int32), offsets, offsets.astype(np.float32))
    return Block(lane, first, stop, int(stamps.max(initial=NO_TIME)), {"m": events})


def keys(released):
    if "m" not in released:
        return []
    events = released["m"]
    return list(zip(events.time.tolist(), events.partition.tolist(), events.offset.tolist(), strict=True))


def one_shot_sort(partitions):
    return sorted(
        (int(watermark), lane, offset)
        for lane, times in enumerate(partitions)
        for offset, watermark in enumerate(np.maximum.accumulate(np.array(times, np.int64)))
    )


def restored(merge):
    again = Merge(())
    again.restore(unpack(pack(merge.state())))
    return again


LANES = {
    "in order": lambda rng, n: np.cumsum(rng.integers(0, 3, n)),
    "out of order": lambda rng, n: np.arange(n) + rng.integers(-20, 20, n),
    "equal": lambda rng, n: np.full(n, 7),
    "empty": lambda rng, n: np.arange(0),
    "no times": lambda rng, n: np.full(n, NO_TIME),
    "some missing": lambda rng, n: np.where(rng.random(n) < 0.3, NO_TIME, np.arange(n)),
    "a week-long gap": lambda rng, n: np.arange(n) + WEEK * (np.arange(n) > n // 2),
    "days behind": lambda rng, n: np.arange(n) - WEEK,
}


@pytest.mark.parametrize("seed", range(200))
def test_any_cut_interleaving_repeat_or_restore_gives_the_sorted_order(seed, monkeypatch):
    monkeypatch.setattr(merge_module, "BUFFERED_EVENTS", 40)
    rng = np.random.default_rng(seed)
    partitions = [
        LANES[kind](rng, rng.integers(1, 60)) for kind in rng.choice(list(LANES), rng.integers(1, 6))
    ]
    merge, sent, order = Merge(range(len(partitions))), dict.fromkeys(range(len(partitions)), 0), []
    while sent:
        lane = int(rng.choice([lane for lane in merge.wanted() if lane in sent]))  # raises on a deadlock
        first = int(rng.integers(sent[lane] + 1)) if rng.random() < 0.3 else sent[lane]
        stop = min(len(partitions[lane]), first + int(rng.integers(1, 12)))
        ended = stop == len(partitions[lane])
        assert merge.add(block(lane, partitions[lane], first, stop), idle_ms=FOREVER if ended else None) == 0
        sent[lane] = max(sent[lane], stop)
        if ended:
            del sent[lane]
        order += keys(merge.release())
        assert all(lane.buffered() < 40 + 12 for lane in merge.partitions.values())
        if rng.random() < 0.2:
            merge = restored(merge)
    assert order == one_shot_sort(partitions)


@pytest.mark.parametrize("seed", range(100))
def test_idle_marks_keep_the_order_when_lanes_sleep_and_wake(seed):
    """Events reach Kafka within the grace, hours behind the wall clock. Scorers and judge stall at random."""
    rng, lag = np.random.default_rng(seed), 5 * 3_600_000
    partitions = [np.sort(rng.integers(0, 30_000, rng.choice([0, 2, 40]))) for _ in range(4)]
    arrivals = [
        np.maximum.accumulate(times + lag + rng.integers(0, GRACE_MS, len(times))) for times in partitions
    ]
    merge, scored, topics, order = Merge(range(4)), [0] * 4, [[] for _ in partitions], []
    for now in range(lag, lag + 40_000, 100):
        calm = now > lag + 33_000
        for lane, times in enumerate(partitions):
            if calm or rng.random() < 0.2:
                end = int(np.searchsorted(arrivals[lane], now, "right"))
                stop = end if calm else min(end, scored[lane] + 3)
                idle_ms = now if stop == end == scored[lane] else None
                topics[lane].append((block(lane, times, scored[lane], stop), now, idle_ms))
                scored[lane] = stop
                if rng.random() < 0.2:  # a zombie sends something old again
                    topics[lane].append(topics[lane][rng.integers(len(topics[lane]))])
            while topics[lane] and (calm or rng.random() < 0.3):
                envelope, written_ms, idle_ms = topics[lane].pop(0)
                merge.add(envelope, written_ms=written_ms, idle_ms=idle_ms)
        order += keys(merge.release())
        if rng.random() < 0.02:
            merge = restored(merge)
    assert order == one_shot_sort(partitions)


def test_a_million_equal_timestamps_leave_by_partition_in_bounded_memory():
    times, merge, sent, released = np.full(250_000, 5), Merge(range(4)), [0] * 4, []
    while partitions := [lane for lane in merge.wanted() if sent[lane] < len(times)]:
        for lane in partitions:
            first, sent[lane] = sent[lane], sent[lane] + 10_000
            merge.add(
                block(lane, times, first, sent[lane]), idle_ms=FOREVER if sent[lane] == len(times) else None
            )
        released += merge.release().values()
        assert sum(lane.buffered() for lane in merge.partitions.values()) <= merge_module.BUFFERED_EVENTS
    events = Events.join(released)
    assert np.array_equal(events.partition * 250_000 + events.offset, np.arange(1_000_000))


def test_a_mark_releases_only_what_was_written_a_grace_before_it():
    merge = Merge(range(2))
    merge.add(block(0, [1, 2], 0, 1), written_ms=100)
    merge.add(block(0, [1, 2], 1, 2), written_ms=200)
    assert (keys(merge.release()), merge.waits_for) == ([], 1)
    merge.add(block(1, []), idle_ms=101 + GRACE_MS)
    assert keys(merge.release()) == [(1, 0, 0)]


def test_a_mark_from_before_the_lane_woke_is_ignored():
    merge = Merge(range(2))
    merge.add(block(1, [1]))
    merge.add(Block(1, 0, 0), idle_ms=10**6)
    merge.add(block(0, [9]))
    assert keys(merge.release()) == [(1, 1, 0)]


def test_a_busy_lane_of_garbage_does_not_hold_back_the_others():
    merge = Merge(range(2))
    merge.add(block(0, [9]), written_ms=0)
    merge.add(block(1, [NO_TIME] * 2, 0, 1), idle_ms=2000)
    merge.add(block(1, [NO_TIME] * 2, 1, 2), written_ms=2001)
    assert keys(merge.release())[-1] == (9, 0, 0)


def test_a_late_event_is_judged_on_arrival_and_marked():
    merge = Merge(range(2))
    merge.add(block(0, [10]))
    merge.add(block(1, []), idle_ms=5000)
    merge.release()
    merge = restored(merge)
    merge.add(block(0, [10, 30], 1))
    merge.add(block(1, [5, 20]))
    released = merge.release()
    assert keys(released) == [(10, 1, 0), (20, 1, 1)]
    assert released["m"].late.tolist() == [True, False]


def test_missing_offsets_are_counted():
    merge = Merge([0])
    assert [merge.add(block(0, range(10), first, first + 2)) for first in (1, 3, 8)] == [0, 0, 3]

"""The merge against a one-shot sort, under every kind of timing."""

import numpy as np
import pytest

from monitors.events import NO_TIME, Events
from monitors.packing import pack, unpack
from stream.pipeline import merge as merge_module
from stream.pipeline.block import Block
from stream.pipeline.merge import FOREVER, GRACE_MS, Merge

WEEK = 7 * 86_400_000


def block(partition, times, first=0, stop=None):
    """The block that a scorer makes of offsets [first, stop) of a partition with these event times."""
    stop = len(times) if stop is None else stop
    watermarks = np.maximum.accumulate(np.array(times[first:stop], np.int64))
    offsets = np.arange(first, stop)
    events = Events(
        watermarks, np.full(len(offsets), partition, np.int32), offsets, offsets.astype(np.float32)
    )
    return Block(partition, first, stop, int(watermarks.max(initial=NO_TIME)), {"m": events})


def keys(released):
    if "m" not in released:
        return []
    events = released["m"]
    return list(zip(events.time.tolist(), events.partition.tolist(), events.offset.tolist(), strict=True))


def one_shot_sort(partitions):
    return sorted(
        (int(watermark), partition, offset)
        for partition, times in enumerate(partitions)
        for offset, watermark in enumerate(np.maximum.accumulate(np.array(times, np.int64)))
    )


def restored(merge):
    again = Merge(())
    again.restore(unpack(pack(merge.state())))
    return again


TIMES = {
    "in order": lambda rng, n: np.cumsum(rng.integers(0, 3, n)),
    "out of order": lambda rng, n: np.arange(n) + rng.integers(-20, 20, n),
    "equal": lambda rng, n: np.full(n, 7),
    "empty": lambda rng, n: np.arange(0),
    "no times": lambda rng, n: np.full(n, NO_TIME),
    "some missing": lambda rng, n: np.where(rng.random(n) < 0.3, NO_TIME, np.arange(n)),
    "a gap of days": lambda rng, n: np.arange(n) + WEEK // 2 * (np.arange(n) > n // 2),
    "days behind": lambda rng, n: np.arange(n) - WEEK,
}


@pytest.mark.parametrize("seed", range(200))
def test_any_cut_interleaving_repeat_or_restore_gives_the_sorted_order(seed, monkeypatch):
    monkeypatch.setattr(merge_module, "BUFFERED_EVENTS", 40)
    rng = np.random.default_rng(seed)
    partitions = [
        TIMES[kind](rng, rng.integers(1, 60)) for kind in rng.choice(list(TIMES), rng.integers(1, 6))
    ]
    merge, sent, order = Merge(range(len(partitions))), dict.fromkeys(range(len(partitions)), 0), []
    while sent:
        partition = int(
            rng.choice([partition for partition in merge.wanted() if partition in sent])
        )  # raises on a deadlock
        first = int(rng.integers(sent[partition] + 1)) if rng.random() < 0.3 else sent[partition]
        stop = min(len(partitions[partition]), first + int(rng.integers(1, 12)))
        ended = stop == len(partitions[partition])
        assert (
            merge.add(
                block(partition, partitions[partition], first, stop), idle_ms=FOREVER if ended else None
            )
            == 0
        )
        sent[partition] = max(sent[partition], stop)
        if ended:
            del sent[partition]
        order += keys(merge.release())
        assert all(partition.buffered() < 40 + 12 for partition in merge.partitions.values())
        if rng.random() < 0.2:
            merge = restored(merge)
    assert order == one_shot_sort(partitions)


@pytest.mark.parametrize("seed", range(100))
def test_idle_marks_keep_the_order_when_partitions_sleep_and_wake(seed):
    """Events reach Kafka within the grace, hours behind the wall clock. Scorers and judge stall at random."""
    rng, lag = np.random.default_rng(seed), 5 * 3_600_000
    partitions = [np.sort(rng.integers(0, 30_000, rng.choice([0, 2, 40]))) for _ in range(4)]
    arrivals = [
        np.maximum.accumulate(times + lag + rng.integers(0, GRACE_MS, len(times))) for times in partitions
    ]
    merge, scored, topics, order = Merge(range(4)), [0] * 4, [[] for _ in partitions], []
    for now in range(lag, lag + 40_000, 100):
        calm = now > lag + 33_000
        for partition, times in enumerate(partitions):
            if calm or rng.random() < 0.2:
                end = int(np.searchsorted(arrivals[partition], now, "right"))
                stop = end if calm else min(end, scored[partition] + 3)
                idle_ms = now if stop == end == scored[partition] else None
                topics[partition].append((block(partition, times, scored[partition], stop), now, idle_ms))
                scored[partition] = stop
                if rng.random() < 0.2:  # a zombie sends something old again
                    topics[partition].append(topics[partition][rng.integers(len(topics[partition]))])
            while topics[partition] and (calm or rng.random() < 0.3):
                envelope, written_ms, idle_ms = topics[partition].pop(0)
                merge.add(envelope, written_ms=written_ms, idle_ms=idle_ms)
        order += keys(merge.release())
        if rng.random() < 0.02:
            merge = restored(merge)
    assert order == one_shot_sort(partitions)


def test_a_million_equal_timestamps_leave_by_partition_in_bounded_memory():
    times, merge, sent, released = np.full(250_000, 5), Merge(range(4)), [0] * 4, []
    while partitions := [partition for partition in merge.wanted() if sent[partition] < len(times)]:
        for partition in partitions:
            first, sent[partition] = sent[partition], sent[partition] + 10_000
            merge.add(
                block(partition, times, first, sent[partition]),
                idle_ms=FOREVER if sent[partition] == len(times) else None,
            )
        released += merge.release().values()
        assert (
            sum(partition.buffered() for partition in merge.partitions.values())
            <= merge_module.BUFFERED_EVENTS
        )
    events = Events.join(released)
    assert np.array_equal(events.partition * 250_000 + events.offset, np.arange(1_000_000))


def test_a_mark_releases_only_what_was_written_a_grace_before_it():
    merge = Merge(range(2))
    merge.add(block(0, [1, 2], 0, 1), written_ms=100)
    merge.add(block(0, [1, 2], 1, 2), written_ms=200)
    assert (keys(merge.release()), merge.waits_for) == ([], 1)
    merge.add(block(1, []), idle_ms=101 + GRACE_MS)
    assert keys(merge.release()) == [(1, 0, 0)]


def test_a_mark_from_before_the_partition_woke_is_ignored():
    merge = Merge(range(2))
    merge.add(block(1, [1]))
    merge.add(Block(1, 0, 0), idle_ms=10**6)
    merge.add(block(0, [9]))
    assert keys(merge.release()) == [(1, 1, 0)]


def test_a_busy_partition_of_garbage_does_not_hold_back_the_others():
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

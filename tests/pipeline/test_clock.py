"""Stray and missing times within one partition."""

from dataclasses import replace

import numpy as np
import pytest

from monitors.events import NO_TIME, Events
from monitors.packing import pack, unpack
from stream.pipeline.block import Block, MessageTimes
from stream.pipeline.clock import JUMP_MS, LOOKAHEAD
from stream.pipeline.merge import FOREVER, Merge

MINUTE, MONTH, NOW = 60_000, 30 * 86_400_000, 10**12


def block(times, first, stop, fallback=None):
    offsets, own = np.arange(first, stop), np.array(times[first:stop], np.int64)
    events = Events(
        np.maximum.accumulate(own), np.zeros(len(own), np.int32), offsets, np.ones(len(own), "f4")
    )
    times = MessageTimes(offsets, own, None if fallback is None else np.array(fallback[first:stop]))
    return Block(0, first, stop, int(own.max()), {"m": events, "odd": events[offsets % 2 == 1]}, times=times)


def watermarks(times, fallback=None, rng=None):
    """With `rng`, cut at random, with repeats and restores."""
    merge, sent, released = Merge([0]), 0, []
    while sent < len(times):
        first = max(0, sent - int(rng.choice([0, 0, 5]))) if rng else 0
        sent = min(len(times), sent + int(rng.choice([1, 7, 50]))) if rng else len(times)
        merge.add(block(times, first, sent, fallback), idle_ms=FOREVER if sent == len(times) else None)
        released.append(merge.release())
        state, merge = unpack(pack(merge.state())), Merge(())
        merge.restore(state)
    every, odd = (
        [t for each in released if name in each for t in each[name].time.tolist()] for name in ("m", "odd")
    )
    assert odd == every[1::2]
    return every


def slow_watermarks(times):
    known, found, watermark, index = [time for time in times if time != NO_TIME], [], NO_TIME, 0
    for time in times:
        index += time != NO_TIME
        later = known[index : index + LOOKAHEAD]
        if time <= watermark + JUMP_MS or 2 * sum(each < time - JUMP_MS for each in later) <= len(later):
            watermark = max(watermark, time)
        found.append(watermark)
    return found


@pytest.mark.parametrize("seed", range(60))
def test_watermarks_are_those_of_the_plain_rule_however_blocks_are_cut(seed):
    rng = np.random.default_rng(seed)
    times = NOW + np.cumsum(rng.exponential(rng.choice([5, 3000, MINUTE]), 200)).astype(int)
    times += rng.integers(rng.choice([1, 30_000]), size=200)
    times += (rng.random(200) < rng.choice([0, 0.02, 0.4])) * rng.choice([-60, 1, 4, 60], 200) * MINUTE
    times[rng.random(200) < rng.choice([0, 0.3])] = NO_TIME
    assert watermarks(times, rng=rng) == watermarks(times) == slow_watermarks(times.tolist())


@pytest.mark.parametrize("ahead", [4 * MINUTE, 10 * MONTH])
@pytest.mark.parametrize("step", [2, 20_000])
@pytest.mark.parametrize("rows", [[0], [50], range(50, 55), range(10, 80, 10)])
def test_stray_times_move_no_other_event(ahead, step, rows):
    times = NOW + step * np.arange(100)
    strayed = times.copy()
    strayed[list(rows)] += ahead + LOOKAHEAD * step
    others = np.delete(np.arange(100), rows)
    assert np.array(watermarks(strayed))[others].tolist() == times[others].tolist()


def test_a_real_gap_is_believed_but_not_months_of_one_before_the_very_last_message():
    for before, after, last in (
        (399, [MINUTE], MINUTE),
        (398, [MONTH] * 4, MONTH),
        (399, [MONTH], 0),
        (1, [MONTH], MONTH),
    ):
        assert watermarks(NOW + np.array([0] * before + after))[-1] == NOW + last


def test_a_rarely_used_partition_keeps_its_last_time():
    merge, busy = Merge(range(2)), block([NOW + MONTH - 1] + [NOW + MONTH + 1] * 199, 0, 200)
    merge.add(block([NOW, NOW + MONTH], 0, 2), idle_ms=FOREVER)
    events = replace(busy.events["m"], partition=np.ones(200, np.int32))
    merge.add(replace(busy, partition=1, events={"m": events}), idle_ms=FOREVER)
    assert (merge.release()["m"].time[:4] - NOW).tolist() == [0, MONTH - 1, MONTH, MONTH + 1]


def test_on_an_idle_partition_the_wall_clock_decides_unless_the_producer_is_always_fast():
    merge, found = Merge([0]), []
    times = NOW + MINUTE * np.array([0, 14, 20, 34, 44, 54])
    for offset in range(len(times)):
        written_ms = NOW + 10 * MINUTE * offset
        merge.add(block(times, offset, offset + 1), written_ms=written_ms)
        assert not merge.release()
        merge.add(Block(0, offset + 1, offset + 1), idle_ms=written_ms + 1001)
        found += merge.release()["m"].time.tolist()
    assert [(time - NOW) // MINUTE for time in found] == [0, 0, 20, 20, 44, 54]


@pytest.mark.parametrize("seed", range(5))
def test_records_timestamps_stand_in_only_for_a_long_run_without_times(seed):
    own, recorded = NOW + np.arange(200), NOW + 1000 + np.arange(200)
    own[:5] = own[50:60] = own[100:] = NO_TIME
    found = watermarks(own, np.where(own == NO_TIME, recorded, NO_TIME), np.random.default_rng(seed))
    assert found[:5] == recorded[:5].tolist()
    assert set(found[5 : 100 + LOOKAHEAD]) == {recorded[4]}
    assert found[100 + LOOKAHEAD :] == recorded[100 + LOOKAHEAD :].tolist()


def test_a_message_of_very_many_events_is_not_held():
    merge, count = Merge([0]), 500_000
    zeros = np.zeros(count, np.int64)
    events = Events(zeros + NOW, zeros.astype(np.int32), zeros, zeros.astype("f4"))
    merge.add(Block(0, 0, 1, NOW, {"m": events}, times=MessageTimes(zeros[:1], zeros[:1] + NOW)))
    assert len(merge.release()["m"]) == count

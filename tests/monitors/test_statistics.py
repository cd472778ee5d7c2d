"""The measurements that the detector rests on, against what is known of the traffic."""

import numpy as np
import pytest

from monitors.statistics.dependence import cell_counts, dispersions, highest_shares, session_dispersion
from monitors.statistics.leaders import Leaders
from monitors.statistics.rows import Groups


def dispersion_of(hits, troubled=None):
    counts = cell_counts(hits.astype(np.uint8), 2)[:, 1:]
    troubled = (
        np.zeros(len(counts), bool) if troubled is None else troubled.reshape(len(counts), -1).any(axis=1)
    )
    return dispersions(counts, troubled, slow=False).item()


def test_independent_events_nearly_always_have_a_dispersion_of_one():
    found = [dispersion_of(np.random.default_rng(seed).random(5000) < 0.05) for seed in range(200)]
    assert found.count(1) >= 198


def test_events_that_each_come_eight_times_have_a_dispersion_near_eight():
    assert dispersion_of((np.random.default_rng(0).random(2000) < 0.3).repeat(8)) == pytest.approx(
        8, rel=0.25
    )


@pytest.mark.parametrize("rate", [0.01, 0.05])
def test_the_events_of_incidents_are_no_dependence(rate):
    fault = np.arange(16_000) % 2000 < 400
    hits = np.random.default_rng(0).random(16_000) < np.where(fault, 0.8, rate)
    assert (
        dispersion_of(hits) > 50,
        dispersion_of(hits, fault),
        dispersion_of(hits & ~fault, fault | True),
    ) == (True, 1, 1)


def test_a_count_that_was_adjusted_to_below_zero_is_a_share_of_none():
    assert highest_shares(np.array([[-9.0], [-2.0]]), np.array([100, 100]), 1).tolist() == [0]


def test_sessions_are_told_from_a_swell():
    rng = np.random.default_rng(0)
    sessions = rng.integers(16, size=800).repeat(20)[
        np.argsort(np.arange(16_000) + rng.uniform(0, 160, 16_000))
    ]
    swell = (8 + 2 * np.sin(np.arange(16_000) / 50) + rng.normal(0, 4, 16_000)).clip(0, 15)
    tight, smooth = (session_dispersion(cell_counts(bins.astype(np.uint8), 16)) for bins in (sessions, swell))
    assert (tight > 15, smooth < 2) == (True, True)


@pytest.mark.parametrize("batch", [3, 50, 1000])
def test_leaders_are_those_of_the_obvious_loop(batch):
    rng, leaders, fast = np.random.default_rng(0), Leaders(8), []
    slots, symbols = rng.choice(3, 1000, p=[0.9, 0.07, 0.03]), rng.integers(4, size=1000).astype(np.uint8)
    leaders.grow(3)
    for start in range(0, 1000, batch):
        groups = Groups.of(slots[start : start + batch])
        led, _ = leaders.follow(
            groups.gather(symbols[start : start + batch]), 4, groups, lambda _, counts: counts
        )
        fast += groups.scatter(led).tolist()
    slow, seen = [], [[], [], []]
    for slot, symbol in zip(slots, symbols, strict=True):
        last_block = seen[slot][: len(seen[slot]) // 8 * 8][-8:]
        slow.append(np.bincount(last_block).argmax() if last_block else 0)
        seen[slot].append(symbol)
    assert fast == slow

"""What every detector and threshold must do, on one stream that has a little of everything."""

from dataclasses import replace
from functools import cache
from itertools import pairwise

import msgspec
import numpy as np
import pytest

from monitors.events import NO_TIME, Categorical, Events
from monitors.reference import Reference
from tests.monitors.traffic import DAY, HOUR, MONDAY, Draw, events, locale, monitor

SEEDS = [0]
COMMON = {"reference": {"events": 1000}, "critical_after": "10s", "window": {"size": "20m", "events": 150}}
CASES = {
    "cusum": {"max_flag_rate": 0.1},
    "adwin": {"detector": {"kind": "adwin"}, "threshold": {"kind": "fixed", "value": 30}, "silence": "10m"},
    "page_hinkley": {"detector": {"kind": "page_hinkley"}, "threshold": {"kind": "rolling", "events": 200}},
    "capped": {"max_segments": 8, "window": {"size": "1h", "step": "20m"}},
    "given": {"references": {locale(name): Reference.of(Draw(name)(2000), width=7) for name in (0, 1)}},
}


@cache
def eventful(seed):
    draw, rng = Draw(seed), np.random.default_rng(seed)
    broken = np.where(rng.random(300) < 0.3, np.nan, draw(300))
    scores = np.concatenate([
        *(draw(4000), draw(2500, "near", 0.3), draw(3500), draw(500, "blur"), draw.sessions(1000, 4)),
        *(draw(2500), np.full(300, 9), draw(500), broken, draw(300, "scale"), draw(9000)),
    ])  # fmt: skip
    size = len(scores)
    segment = np.where(rng.random(size) < 0.85, rng.integers(2, size=size), rng.geometric(0.2, size))
    scores[17_000:18_500][segment[17_000:18_500] == 1] -= 6
    newer = rng.random(size) < (np.arange(size) > 20_000) * 0.7
    gaps = rng.exponential(3000, size).astype(np.int64)
    gaps[[12_000, 19_000, 23_000]] = 9 * HOUR, 2 * DAY, DAY
    return events(
        np.where(newer, 2 * scores, scores),
        time=np.where(np.arange(size) < 400, NO_TIME, MONDAY + gaps.cumsum()),
        segment=segment,
        version=np.where(newer, "v2", ""),
        predicted=np.where(np.isnan(scores), "", rng.integers(7, size=size)),
        reason=np.where(np.isnan(scores), "not_finite", ""),
        width=np.where(rng.random(size) < 0.001, 3, 7).astype(np.int32),
        id=np.where(rng.random(size) < 0.5, np.arange(size).astype("S5"), b""),
        late=rng.random(size) < 0.001,
    )


def new_monitor(case):
    return monitor(**COMMON | CASES[case])


def outcome(case, batches, between=lambda judge: judge):
    judge, verdicts = new_monitor(case), []
    for batch in batches:
        verdicts.append(judge.judge(batch))
        judge = between(judge)
    return {
        "alerts": [alert.model_dump_json() for verdict in verdicts for alert in verdict.alerts],
        "windows": [
            msgspec.json.encode(w) for w in [*(w for v in verdicts for w in v.windows), *judge.finish()]
        ],
        "flagged": np.concatenate([verdict.flagged for verdict in verdicts]).tobytes(),
        "judged": np.concatenate([verdict.judged for verdict in verdicts]).tobytes(),
        "references": judge.references(),
        "progress": judge.progress(),
    }


@cache
def in_one_batch(case, seed):
    return outcome(case, [eventful(seed)])


def pieces(stream, count, rng):
    """Cut at random, with some batches of one event and one of none."""
    cuts = rng.integers(len(stream), size=count)
    cuts = np.sort([0, *cuts, *cuts[: count // 4] + 1, cuts[0], len(stream)])
    return [stream[start:stop] for start, stop in pairwise(cuts)]


def respelled(batch, rng):
    """The same events, with names in another order, and blank columns left out."""
    columns = {}
    for name, column in batch.columns().items():
        if isinstance(column, Categorical):
            order = rng.permutation(len(column.names))
            blank = all(not column.names[code] for code in set(column.codes.tolist()))
            names = [*(column.names[code] for code in order), "unused"]
            columns[name] = (
                None if blank else Categorical(order.argsort().astype(np.int32)[column.codes], names)
            )
        elif name == "late" and not column.any():
            columns[name] = None
    return replace(batch, **columns)


def is_plain(tree):
    if isinstance(tree, dict):
        return all(type(key) is str and is_plain(value) for key, value in tree.items())
    if isinstance(tree, list):
        return all(map(is_plain, tree))
    if isinstance(tree, np.ndarray):
        return tree.dtype.kind in "biuf"
    return tree is None or type(tree) in (str, int, float, bool)


def size(tree):
    if isinstance(tree, dict | list):
        return sum(map(size, tree.values() if isinstance(tree, dict) else tree))
    return tree.nbytes if isinstance(tree, np.ndarray) else len(str(tree))


def test_the_stream_raises_every_kind_of_alert():
    raised = [msgspec.json.decode(alert) for alert in in_one_batch("cusum", 0)["alerts"]]
    kinds = {"drift", "stuck", "flag_rate", "invalid_rate", "silence", "release"}
    assert {alert["kind"] for alert in raised} == kinds
    assert {alert["state"] for alert in raised} == {"firing", "escalated", "resolved"}
    assert any(alert["segment"] for alert in raised)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("case", CASES)
def test_results_ignore_where_batches_are_cut_and_how_their_columns_are_spelled(case, seed):
    rng = np.random.default_rng(seed)
    batches = [respelled(batch, rng) for batch in pieces(eventful(seed), 120, rng)]
    assert outcome(case, batches) == in_one_batch(case, seed)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("case", CASES)
def test_results_ignore_a_restart_at_any_point(case, seed):
    def restarted(judge):
        tree, successor = judge.state(), new_monitor(case)
        assert is_plain(tree)
        successor.restore(tree)
        assert successor.open_window() == judge.open_window()
        return successor

    batches = pieces(eventful(seed), 40, np.random.default_rng(seed + 1))
    assert outcome(case, batches, restarted) == in_one_batch(case, seed)


def test_alerts_are_the_same_without_windows():
    verdict = monitor(windows=False, **COMMON | CASES["capped"]).judge(eventful(0))
    assert [alert.model_dump_json() for alert in verdict.alerts] == in_one_batch("capped", 0)["alerts"]
    assert verdict.windows == []


def test_a_saved_state_does_not_change_as_the_monitor_goes_on():
    judge, stream = new_monitor("cusum"), eventful(0)
    judge.judge(stream[:5000])
    tree, successor = judge.state(), new_monitor("cusum")
    expected = judge.judge(stream[5000:12_000]).alerts
    successor.restore(tree)
    assert successor.judge(stream[5000:12_000]).alerts == expected != []


@pytest.mark.parametrize("case", CASES)
def test_state_is_bounded(case):
    judge, draw, sizes = new_monitor(case), Draw(), []
    stream = events(draw(20_000), draw(130_000, "near"), segment=draw.rng.integers(3, size=150_000))
    for start in range(0, len(stream), 25_000):
        judge.judge(stream[start : start + 25_000])
        sizes.append(size(judge.state()))
    assert max(sizes) < 900_000


def test_a_hundred_thousand_segments_take_bounded_memory():
    judge, draw = monitor(), Draw()
    verdict = judge.judge(events(draw(200_000), segment=np.arange(200_000) // 2))
    assert verdict.alerts == []
    assert size(judge.state()) < 2_000_000
    assert locale("other") in verdict.windows[0].segments.segment


def test_an_empty_batch_changes_nothing():
    judge = monitor()
    verdict = judge.judge(Events(*(np.zeros(0, kind) for kind in ("i8", "i4", "i8", "f4"))))
    assert (verdict.alerts, verdict.windows, judge.open_window(), judge.finish()) == ([], [], None, [])

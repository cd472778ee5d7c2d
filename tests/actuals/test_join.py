"""Actuals that come apart from their predictions."""

from collections import Counter
from dataclasses import replace
from itertools import pairwise

import msgspec
import numpy as np
import pytest

from monitors.packing import pack, unpack
from monitors.signals.accuracy import join, waiting
from monitors.signals.accuracy.signal import Accuracy
from tests.actuals.model import Traffic, actuals, judged, monitor, story, texts
from tests.actuals.test_accuracy import fraud
from tests.monitors.test_properties import is_plain, respelled
from tests.monitors.traffic import DAY, HOUR, MINUTE, MONDAY, SECOND


def slow_join(stream, late, within, default):
    """The rules, one event at a time: the confusion table, and what became of the actuals."""
    items = [
        (t, 0, n, i, c)
        for n, (t, i, c) in enumerate(zip(stream.time, stream.id, stream.predicted.codes, strict=True))
    ]
    items += [
        (t, 1, n, i, c)
        for n, (t, i, c) in enumerate(zip(late.time, late.id, late.predicted.codes, strict=True))
    ]
    rows, latest, early, counts, clock = [], {}, [], Counter(), 0

    def answer(row, actual):
        counts["matched" if row["actual"] is None else "repeated"] += 1
        row["actual"] = actual if row["actual"] is None else row["actual"]

    for time, is_actual, _, id_, class_ in sorted(items):
        while early and early[0][0] + min(join.EARLY_MS, within) < time:
            counts["unmatched"] += bool(early.pop(0))
        if not is_actual:
            rows.append({"time": time, "predicted": class_, "actual": None})
            clock, latest[id_] = time, rows[-1]
            for _, _, actual in [each for each in early if each[1] == id_]:
                answer(rows[-1], actual)
            early = [each for each in early if each[1] != id_]
        elif id_ in latest and latest[id_]["time"] + within >= clock:
            answer(latest[id_], class_)
        else:
            early.append((time, id_, class_))
    table = np.zeros((3, 3), int)
    for row in rows:
        if row["time"] + within < clock if default is not None else row["actual"] is not None:
            table[default if row["actual"] is None else row["actual"], row["predicted"]] += 1
    return table.tolist(), dict(counts)


def in_pieces(judge, stream, late, cuts, between=lambda judge: judge):
    """Cuts are times. Returns the alerts as JSON, and the last monitor."""
    alerts, rng = [], np.random.default_rng(0)
    for start, stop in pairwise([-(2**62), *sorted(cuts), 2**62]):
        part, actual = (each[(start <= each.time) & (each.time < stop)] for each in (stream, late))
        judge.offer(respelled(actual, rng))
        alerts += [alert.model_dump_json() for alert in judge.judge(respelled(part, rng)).alerts]
        judge = between(judge)
    return alerts, judge


def figures_of(judge):
    return judge.signal(Accuracy).figures()


@pytest.mark.parametrize("default", [None, 0])
@pytest.mark.parametrize("seed", range(3))
def test_the_join_is_the_slow_one_with_ids_that_recur_and_actuals_early_late_and_twice(seed, default):
    rng = np.random.default_rng(seed)
    stream = replace(Traffic.drawn(1500, seed=seed).events(), id=rng.integers(900, size=1500).astype("S"))
    times = MONDAY + SECOND * rng.integers(-400, 1900, 1200)
    late = actuals(times, rng.integers(1000, size=1200).astype("S"), texts(rng.integers(3, size=1200)))
    judge = monitor(actuals={"within": "7m", "default": default})
    figures = figures_of(in_pieces(judge, stream, late, rng.choice(times, 15))[1])
    counts = {name: getattr(figures.actuals, name) for name in ("matched", "repeated", "unmatched")}
    assert (figures.total.confusion, counts) == slow_join(stream, late, 7 * MINUTE, default)


class Store:
    """Takes a monitor through its stored form, as a worker's commit and a takeover do."""

    def __init__(self, **settings):
        self.settings, self.pages, self.largest = settings, {}, 0

    def __call__(self, judge):
        while page := judge.signal(Accuracy).join.waiting.take_page():
            assert page[0] not in self.pages
            self.pages[page[0]] = pack(page[1])
        state, restored = judge.state(), monitor(**self.settings)
        assert is_plain(state)
        self.largest = max(
            self.largest, len(state["signals"]["accuracy"]["join"]["waiting"]["unsaved"]["key"])
        )
        restored.restore(unpack(pack(state)))
        kept = restored.signal(Accuracy).join.waiting
        kept.restore_pages(unpack(self.pages[number]) for number, _ in kept.pages)
        return restored


@pytest.fixture
def small(monkeypatch):
    monkeypatch.setattr(waiting, "CAPACITY", 2000)
    monkeypatch.setattr(waiting, "PAGE_ROWS", 200)
    monkeypatch.setattr(join, "MOST_EARLY", 30)


@pytest.mark.parametrize("default", [None, 0])
def test_alerts_and_figures_ignore_cuts_and_restores_while_the_sample_narrows_and_widens(small, default):
    traffic, rng = Traffic.drawn(50_000).spoiled(0.5, slice(16_000, 24_000)), np.random.default_rng(0)
    traffic.score[30_000:33_000] /= 3
    times = MONDAY + np.where(np.arange(50_000) < 25_000, SECOND, 20 * SECOND).cumsum()
    stream = replace(traffic.events(segment=rng.integers(3, size=50_000)), time=times)
    rows = rng.choice(np.flatnonzero((traffic.actual != default) | (default is None)), 60_000)
    ids = np.where(rows // 3000 == 13, b"lost", traffic.ids[rows])
    late = actuals(times[rows] + rng.integers(-2 * MINUTE, HOUR, len(rows)), ids, texts(traffic.actual[rows]))
    settings = {"actuals": {"within": "2h", "default": default}, "reference": {"events": 1000}}
    whole, judge = in_pieces(monitor(**settings), stream, late, [])
    store, cuts = (
        Store(**settings),
        [*rng.choice(times, 25), *times[[999, 1000, 1250]], *rng.choice(late.time, 5)],
    )
    alerts, restored = in_pieces(monitor(**settings), stream, late, cuts, store)
    assert alerts == whole
    assert figures_of(restored) == figures_of(judge)
    assert {"accuracy", "actuals", "drift"} <= {msgspec.json.decode(alert)["kind"] for alert in alerts}
    assert judge.signal(Accuracy).join.waiting.changed_time > times[25_000]
    assert figures_of(judge).actuals.share_kept == 1
    assert store.largest < 200
    assert len(restored.signal(Accuracy).join.waiting.pages) < 10


def test_a_fair_sample_waits_and_its_share_is_reported(small):
    traffic = Traffic.drawn(60_000)
    known = traffic.sample(0.5)
    alerts, figures = judged(monitor(actuals={"within": "7d"}), traffic.events(), traffic.actuals(known, DAY))
    counts = figures.actuals
    assert alerts == []
    assert counts.waiting == pytest.approx(60_000 * counts.share_kept, rel=0.1)
    assert (counts.share_kept, counts.received, counts.unmatched) == (1 / 32, known.sum(), 0)
    assert figures.total.accuracy.low < traffic.right.mean() < figures.total.accuracy.high
    assert np.mean([period.completeness for period in figures.periods]) == pytest.approx(0.5, abs=0.05)


def test_the_hash_of_an_id_never_changes():
    ids = np.array([b"1", b"txn-000000017", b"0f8fad5b-d9cb-469f-a165-70867728950e"])
    assert waiting.keys_of(ids).tolist() == [7072182788822321375, 6431842871752449851, 16613395832022009078]


def test_a_fall_belongs_to_the_time_of_its_predictions():
    traffic = Traffic.drawn(30_000).spoiled(0.4, slice(12_000, 16_000))
    late = traffic.actuals(traffic.sample(0.3), 2 * HOUR)
    late = late[late.time < MONDAY + 30_000 * SECOND]
    (firing, _), figures = judged(monitor(actuals={"within": "1d"}), traffic.events(), late)
    assert firing.onset.timestamp() == pytest.approx(MONDAY / 1000 + 12_000, abs=300)
    assert firing.time.timestamp() == pytest.approx(MONDAY / 1000 + 12_000 + 7200, abs=600)
    low = [period for period in figures.periods if period.accuracy and period.accuracy.value < 0.7]
    assert (low[0].start, low[-1].end) == pytest.approx((12_000, 16_000), abs=600)
    assert {period.completeness for period in figures.periods if period.start > 22_800} == {0}


@pytest.mark.parametrize(("precision", "told"), [(0.75, []), (0.27, ["critical"])])
def test_with_a_default_early_positives_are_no_fall_and_a_real_one_pages(precision, told):
    traffic = fraud(60_000, np.where(np.arange(60_000) < 30_000, 0.75, precision))
    late = traffic.actuals(traffic.actual == 1, np.random.default_rng(0).integers(HOUR, size=60_000))
    alerts, figures = judged(monitor(actuals={"within": "2h", "default": 0}), traffic.events(), late)
    assert [alert.severity for alert in alerts[-1:]] == told
    assert figures.total.accuracy.value == pytest.approx(traffic.right[: 60_000 - 7201].mean(), abs=1e-6)


@pytest.mark.parametrize("default", [None, 0])
def test_a_wrong_id_field_is_an_alert_and_no_figure(default):
    traffic = Traffic.drawn(8000)
    late = traffic.actuals(traffic.sample(0.2), MINUTE)
    judge = monitor(actuals={"within": "1h", "default": default})
    alerts, figures = judged(judge, traffic.events(), replace(late, id=np.char.upper(late.id)))
    assert story(alerts) == ["actuals firing warning"]
    assert "actuals.fields.id" in alerts[0].summary
    assert figures.expected is None
    assert figures.actuals.matched == 0
    assert figures.actuals.unmatched > 1000


def test_actuals_with_no_id_are_an_alert():
    traffic = Traffic.drawn(2000)
    late = replace(traffic.actuals(traffic.sample(0.2), MINUTE), id=None)
    (alert,), figures = judged(monitor(actuals={"within": "1h"}), traffic.events(), late)
    assert "have no id or no class" in alert.summary
    assert figures.actuals.unreadable == len(late)


def test_a_default_that_names_no_class_is_an_alert():
    traffic = fraud(8000, 0.75)
    judge = monitor(actuals={"within": "10m", "default": "legit"})
    (alert,), _ = judged(judge, traffic.events(), traffic.actuals(traffic.actual == 1, MINUTE))
    assert "'legit'" in alert.summary


@pytest.mark.parametrize("delay_ms", [-4 * MINUTE, 10 * MINUTE])
def test_a_topic_that_mostly_holds_other_models_actuals_is_no_trouble(delay_ms):
    traffic = Traffic.drawn(60_000)
    ours = traffic.sample(0.1)
    late = traffic.actuals(slice(None), delay_ms)
    late = replace(late, id=np.where(ours, late.id, np.char.upper(late.id)))
    alerts, figures = judged(monitor(actuals={"within": "1h"}), traffic.events(), late)
    assert alerts == []
    assert figures.actuals.matched == ours.sum()


def test_nightly_uploads_are_no_trouble_until_they_stop():
    traffic = Traffic.drawn(20_000)
    times, known = MONDAY + MINUTE * np.arange(20_000), traffic.sample(0.3) & (np.arange(20_000) < 7200)
    late = actuals((times[known] // DAY + 1) * DAY, traffic.ids[known], texts(traffic.actual[known]))
    (alert,), _ = judged(monitor(actuals={"within": "3d"}), replace(traffic.events(), time=times), late)
    assert "no actual has come" in alert.summary
    assert alert.time.timestamp() * 1000 == pytest.approx(MONDAY + 8 * DAY, abs=4 * HOUR)

import numpy as np
import pytest

from monitors.events import NO_TIME
from monitors.reference import Reference
from monitors.window import QUANTILES
from monitors.windowing.band import expected_band
from tests.monitors.traffic import DAY, MINUTE, MONDAY, SECOND, Draw, events, locale, monitor


def windows(stream, **settings):
    judge = monitor(**settings)
    return [*judge.judge(stream).windows, *judge.finish()]


@pytest.mark.parametrize("step", ["1m", "20s"])
def test_every_window_holds_what_an_obvious_count_gives(step):
    draw, judge = Draw(), monitor(window={"size": "1m", "step": step})
    time = draw.times(MONDAY, MONDAY + 5 * MINUTE, 20)
    scores = np.where(draw.rng.random(len(time)) < 0.005, np.nan, draw(len(time)))
    late, segment = draw.rng.random(len(time)) < 0.01, draw.rng.choice(["de", "en"], len(time), p=[0.3, 0.7])
    verdict = judge.judge(events(scores, time=time, late=late, segment=segment))
    assert len(verdict.windows) == (4 if step == "1m" else 14)
    for window in verdict.windows:
        inside = (window.start_ms <= time) & (time < window.end_ms)
        valid = inside & ~np.isnan(scores)
        counts = window.count, window.judged, window.flags, window.invalid, window.late
        assert counts == tuple(
            (inside & rows).sum() for rows in (valid, verdict.judged, verdict.flagged, ~valid, late)
        )
        assert window.quantiles == pytest.approx(np.quantile(scores[valid], QUANTILES), rel=1e-5)
        if edges := window.histogram_edges:
            assert window.histogram == np.histogram(scores[valid], np.float32([-99, *edges, 99]))[0].tolist()
        german = window.segments.segment.index(locale("de"))
        assert window.segments.count[german] == (valid & (segment == "de")).sum()
        assert window.segments.mean_score[german] == pytest.approx(
            scores[valid & (segment == "de")].mean(), rel=1e-5
        )


def test_a_busy_window_has_near_quantiles_and_the_references_histogram():
    scores = Draw()(300_000)
    (window,) = windows(events(scores, gap_ms=0))
    assert [np.mean(scores < value) for value in window.quantiles] == pytest.approx(QUANTILES, abs=0.015)
    assert np.divide(window.histogram, 300_000) == pytest.approx(window.reference_histogram, abs=0.012)


@pytest.mark.parametrize("bursty", [False, True])
def test_normal_windows_lie_within_their_band(bursty):
    draw = Draw()
    found = windows(events(draw.sessions(200_000) if bursty else draw(200_000), gap_ms=30))[3:]
    assert np.mean([w.expected_band[0] <= w.flag_rate <= w.expected_band[1] for w in found]) >= 0.95
    assert all(w.flag_rate_interval[0] <= w.flag_rate <= w.flag_rate_interval[1] for w in found)


def test_empty_windows_are_skipped_and_one_event_makes_a_window():
    first, garbage, last = windows(events([3, np.nan, 4], time=MONDAY + np.array([0, MINUTE, 7 * DAY])))
    assert (first.count, first.quantiles, first.flag_rate, first.segments) == (1, [3] * 7, None, None)
    assert (garbage.count, garbage.quantiles, garbage.invalid_reasons) == (0, [], {"unknown": 1})
    assert last.start_ms == MONDAY + 7 * DAY


def test_events_with_no_times_are_windowed_by_count():
    found = windows(events(Draw()(300), time=np.repeat([NO_TIME, MONDAY], [250, 50])), window={"events": 100})
    assert [(w.start_ms, w.count) for w in found] == [(None, 100), (None, 100), (None, 50), (MONDAY, 50)]


def test_the_open_window_shows_the_warm_up():
    judge = monitor()
    judge.judge(events(Draw()(1000), gap_ms=SECOND))
    window = judge.open_window()
    assert (window.closed, window.warm_up, window.events_seen, window.threshold) == (False, 0.2, 1000, None)
    assert (window.warm_up_events, window.warm_up_ms) == (4000, pytest.approx(4000 * SECOND, rel=0.01))
    assert judge.progress().reference_end_ms == MONDAY + 999 * SECOND


def test_a_window_counts_its_classes_and_of_many_lists_the_commonest_and_those_that_moved():
    draw, judge = Draw(), monitor(window={"events": 5000})
    usual = draw.rng.geometric(0.02, 20_000)
    later = np.where(np.arange(5000) % 5, draw.rng.geometric(0.02, 5000), 150)
    predicted = np.concatenate([usual, later])
    judge.judge(events(draw(25_000), time=np.full(25_000, NO_TIME), predicted=predicted))
    classes = judge.open_window().classes
    assert (classes.events, len(classes.name)) == (5000, 32)
    assert {"1", "2", "3", "150"} <= set(classes.name)
    assert classes.count == [np.sum(later == int(name)) for name in classes.name]
    assert classes.usual[classes.name.index("1")] == pytest.approx(0.02, abs=0.006)


@pytest.mark.parametrize("given", [None, {"": Reference.of(Draw()(5000), width=7)}])
def test_each_version_has_a_histogram_on_its_own_scale(given):
    version = np.where((np.arange(40_000) > 12_000) & (np.arange(40_000) % 2 == 1), "v2", "v1")
    scores = Draw()(40_000) * np.where(version == "v2", 3, 1)
    found = windows(events(scores, version=version, gap_ms=6), references=given)
    assert [each.version for each in found[0].versions] == ["v1"]
    assert [each.version for each in found[-1].versions] == ["v1", "v2"]
    for each in found[-1].versions:
        own = scores[-10_000:][version[-10_000:] == each.version]
        assert each.histogram == np.histogram(own, np.float32([-999, *each.histogram_edges, 999]))[0].tolist()
        assert np.divide(each.histogram, 5000) == pytest.approx(each.reference_histogram, abs=0.025)


def test_a_window_gives_its_last_events_time_and_what_its_band_comes_from():
    [window] = windows(events(Draw()(9000), gap_ms=1))
    assert window.last_event_ms == MONDAY + 8999
    band = expected_band(window.expected_flag_rate, window.independent, window.reference_events)
    assert band == pytest.approx(window.expected_band, abs=1e-5)


def test_a_monitor_of_classes_alone_finishes_its_warm_up():
    predicted = Draw().rng.integers(3, size=8000)
    found = windows(events(np.zeros(8000), predicted=predicted, gap_ms=30), score={"kind": "none"})
    assert [window.warm_up for window in found] == [0.4, 0.8, 1, 1]
    assert found[-1].classes.usual == pytest.approx([1 / 3] * 3, abs=0.03)


@pytest.mark.parametrize(("only_drawn", "minutes"), [(False, 1), (True, 4)])
def test_nearly_empty_windows_grow_only_where_they_are_only_drawn(monkeypatch, only_drawn, minutes):
    monkeypatch.setattr("monitors.windowing.windows.MANY_WINDOWS", 100)
    judge = monitor()
    judge.windows.only_drawn = only_drawn
    found = [*judge.judge(events(Draw()(3000), gap_ms=6 * SECOND)).windows, *judge.finish()]
    assert [window.end_ms - window.start_ms for window in (found[0], found[-1])] == [MINUTE, minutes * MINUTE]
    assert sum(window.count for window in found) == 3000

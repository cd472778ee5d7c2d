import msgspec
import pytest

from stream.views.over_time import OverTime
from stream.views.segments import MAX_SEGMENTS, SegmentIndex, figures_of
from stream.views.timeline import in_sequence, merged, point_of, thinned
from tests.views.samples import MINUTE, START, segments, window


def points(windows):
    index = SegmentIndex()
    return [point_of(each, index) for each in windows]


def test_a_merged_rate_is_weighted_by_the_events_judged():
    warming = window(0, judged=0, flags=0, flag_rate=None, threshold=None, expected_band=None)
    point = merged(points([warming, window(1, count=900, flags=0), window(2, count=100, flags=100)]))
    assert (point.count("events"), point.mean("flag_rate"), point.mean("threshold")) == (2000, 0.1, 2.0)


def test_histograms_with_other_bins_are_not_added():
    rebaselined = window(1, histogram_edges=[1.0, 2.0], histogram=[1, 2, 3])
    assert merged(points([window(0), rebaselined])).histograms[""].counts.tolist() == [1, 2, 3]


@pytest.mark.parametrize(("limit", "minutes"), [(1440, 1), (800, 2), (100, 60), (1, 1440)])
def test_thinning_gives_one_round_step_and_loses_no_event(limit, minutes):
    day = points(window(minute) for minute in range(1440))
    thin = thinned(thinned(day[:700], 400 if limit < 1000 else 700) + day[700:], limit)
    assert [(point.step, point.count("events")) for point in thin] == [(minutes * MINUTE, minutes * 1000)] * (
        1440 // minutes
    )


def test_a_line_breaks_where_no_window_was_published():
    chart = OverTime(points([window(0), window(1, flags=100), window(5)]), []).flag_rate()
    assert [(x - START) / MINUTE for x in chart.x] == [0, 1, 2, 2, 5, 6, 6]
    assert chart.series[1].values == [0.05, 0.1, 0.1, None, 0.05, 0.05, None]


def test_the_last_few_events_of_a_warm_up_are_not_drawn_as_a_rate():
    windows = [window(0, judged=2, flags=1, flag_rate=0.5), window(1, count=2, flags=1)]
    assert OverTime(points(windows), []).flag_rate().series[1].values == [None, 0.5, 0.5, None]


def test_a_segments_flag_rate_leaves_out_its_warm_up():
    warming = msgspec.structs.replace(segments({"de": 0, "fr": 7}), judged=[0, 50], threshold=[None, 2.0])
    de, fr = (figures_of(SegmentIndex().table(warming), column) for column in (0, 1))
    assert (de.events, de.flag_rate, de.threshold, fr.flag_rate, fr.threshold) == (100, None, None, 0.14, 2.0)


def test_segments_past_the_limit_share_a_column():
    index = SegmentIndex()
    table = index.table(segments({str(n): 1 for n in range(MAX_SEGMENTS + 30)}))
    assert (len(index.names), figures_of(table, MAX_SEGMENTS).flags) == (MAX_SEGMENTS + 1, 30)


def test_sliding_windows_count_no_event_twice():
    five_minutes = [window(m, count=5000, start_ms=START + (m - 4) * MINUTE) for m in range(10)]
    point = merged([point_of(each, SegmentIndex(), steps=5) for each in five_minutes])
    assert (point.start, point.end, point.count("events")) == (START, START + 10 * MINUTE, 10_000)


@pytest.mark.parametrize(
    "spans",
    [
        [(0, 10, 10), (10, 20, 10), (0, 60, 40), (60, 120, 60)],
        [(40, 50, 10), (50, 60, 5), (0, 60, 5), (60, 120, 60)],
        [(0, 60, 60), (60, 120, 20), (80, 90, 10), (90, 100, 10)],
    ],
)
def test_steady_traffic_has_one_rate_across_a_change_of_the_windows_size(spans):
    """Each span is a window's start and end, and for how many of its seconds it was counting."""
    windows = [
        window(0, start_ms=START + 1000 * start, end_ms=START + 1000 * end, count=50 * seconds)
        for start, end, seconds in spans
    ]
    chart = OverTime(in_sequence(points(windows)), []).volume()
    assert (chart.title, set(chart.series[0].values)) == ("Events per second", {50, None})
    assert chart.x == sorted(chart.x)


def test_an_open_window_is_drawn_up_to_its_last_event():
    windows = [window(0, count=600), window(1, count=100, last_event_ms=START + MINUTE + 9999)]
    chart = OverTime(in_sequence(points(windows)), []).volume()
    assert (chart.x[-1], chart.series[0].values) == (START + MINUTE + 10_000, [10, 10, 10, None])


def test_the_quantiles_of_a_step_are_those_of_all_its_scores():
    alone = [window(minute, count=1, flags=0, quantiles=[minute + 1.0] * 7) for minute in range(100)]
    [step] = thinned(points(alone), 1)
    assert [step.mean(f"p{level}") for level in (5, 50, 95)] == pytest.approx([5, 50, 95])
    [step] = thinned(points([window(0), window(1)]), 1)
    assert [step.mean(f"p{level}") for level in (5, 50, 95)] == pytest.approx([2, 6, 10])


def test_windows_that_were_made_longer_still_thin_to_round_steps():
    longer = [window(m, count=4000, end_ms=START + (m + 4) * MINUTE) for m in range(60, 180, 4)]
    mixed = [point_of(each, SegmentIndex(), size=MINUTE) for each in [*map(window, range(60)), *longer]]
    assert [(p.step, p.count("events")) for p in thinned(mixed, 3)] == [(60 * MINUTE, 60_000)] * 3

"""What is said of a model whose actuals are in its events."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics

from monitors.events import Categorical
from monitors.reference import Reference
from monitors.signals.accuracy.signal import Accuracy
from monitors.signals.accuracy.stored import reference_of_events, with_accuracy
from tests.actuals.model import Traffic, judged, monitor, story
from tests.monitors.traffic import MONDAY, SECOND, ms
from tests.monitors.traffic import monitor as plain_monitor

PAGE_AND_END = ["accuracy firing critical", "accuracy resolved critical"]


def fraud(count, precision, *, seed=0):
    """1.5% of the events are declined, and `precision` of those are fraud."""
    rng = np.random.default_rng(seed)
    predicted = rng.random(count) < 0.015
    actual = rng.random(count) < np.where(predicted, precision, 0.003)
    return Traffic(rng.gamma(3, 1, count), predicted.astype(int), actual.astype(int), 2)


@pytest.mark.parametrize("classes", [2, 5, 30])
@pytest.mark.parametrize("share", [1, 0.3])
def test_every_figure_is_that_of_scikit_learn(classes, share):
    traffic = Traffic.drawn(12_345, classes=classes)
    known = traffic.sample(share)
    _, figures = judged(monitor(), traffic.events(known))
    actual, predicted = traffic.actual[known], traffic.predicted[known]
    for measured, last in (figures.total, len(actual)), (figures.recent, 1000):
        pair, shown = (actual[-last:], predicted[-last:]), [int(each.name) for each in measured.classes]
        precision, recall, _, support = metrics.precision_recall_fscore_support(*pair, labels=shown)
        assert measured.accuracy.value == pytest.approx(metrics.accuracy_score(*pair), abs=1e-6)
        assert [each.precision.value for each in measured.classes] == pytest.approx(precision, abs=1e-6)
        assert [each.recall.value for each in measured.classes] == pytest.approx(recall, abs=1e-6)
        assert [each.recall.count for each in measured.classes] == support.tolist()
        pooled = (np.where(np.isin(side, shown), side, classes) for side in pair)
        assert measured.confusion == metrics.confusion_matrix(*pooled).tolist()
    assert figures.positive == ("1" if classes == 2 else None)
    for period in figures.periods:
        part = slice(period.start, period.end)
        assert period.start_ms == MONDAY + period.start * SECOND
        assert period.completeness == pytest.approx(known[part].mean(), abs=1e-4)
        assert period.accuracy.value == pytest.approx(traffic.right[part][known[part]].mean(), abs=0.02)


def test_a_large_fall_pages_with_its_figures_and_resolves():
    traffic = Traffic.drawn(40_000).spoiled(0.4, slice(15_000, 25_000))
    (firing, resolved), figures = judged(monitor(), traffic.events(traffic.sample(0.05)))
    assert story([firing, resolved]) == PAGE_AND_END
    assert 15_000 < firing.events_seen < 16_500
    assert 25_000 < resolved.events_seen < 28_000
    assert ms(firing.onset) == pytest.approx(MONDAY + 15_000 * SECOND, abs=500 * SECOND)
    assert ms(resolved.end) == pytest.approx(MONDAY + 25_000 * SECOND, abs=500 * SECOND)
    assert firing.expected_accuracy == pytest.approx(traffic.right[:15_000].mean(), abs=0.03)
    assert resolved.accuracy == pytest.approx(traffic.right[15_000:25_000].mean(), abs=0.05)
    assert f"to {firing.accuracy:.0%} (95% interval" in firing.summary
    (cost,) = figures.incidents
    assert (cost.incident, round(cost.during.value, 4)) == (firing.incident, resolved.accuracy)
    assert cost.before.low < traffic.right[10_000:15_000].mean() < cost.before.high


def test_the_open_window_gives_the_figures_of_the_whole_incident():
    traffic = Traffic.drawn(30_000).spoiled(0.6, slice(15_000, 17_000)).spoiled(0.2, slice(17_000, None))
    watching = monitor()
    (firing,), _ = judged(watching, traffic.events(True))
    (now,) = watching.open_window().incidents
    assert now["accuracy"] == pytest.approx(traffic.right[15_000:].mean(), abs=0.01)
    assert (now["incident"], now["accuracy"] > firing.accuracy + 0.1) == (firing.incident, True)


@pytest.mark.parametrize(("spoiled", "told"), [(0.01, []), (0.07, ["accuracy firing warning"])])
def test_a_lasting_moderate_fall_is_one_warning_and_a_slight_one_is_none(spoiled, told):
    traffic = Traffic.drawn(200_000).spoiled(spoiled, slice(20_000, None))
    assert story(judged(monitor(), traffic.events(True))[0]) == told


def test_the_class_and_the_segment_that_lost_most_are_named():
    traffic, locale = Traffic.drawn(20_000, classes=6), np.tile(["de", "fr", "it", "nl"], 5000)
    harmed = (np.arange(20_000) > 10_000) & (traffic.actual == 4) & (locale == "it")
    traffic.predicted[harmed] = np.arange(harmed.sum()) % 4
    firing = judged(monitor(), traffic.events(True, segment=locale))[0][0]
    assert (firing.classes[0].name, [each.name for each in firing.segments]) == ("4", ["locale=it"])


@pytest.mark.parametrize("seed", range(3))
def test_a_rare_class_whose_precision_falls_pages_although_accuracy_holds(seed):
    traffic = fraud(30_000, np.where(np.arange(30_000) < 20_000, 0.75, 0.27), seed=seed)
    alerts, _ = judged(monitor(), traffic.events(True))
    assert alerts[0].events_seen > 20_000
    assert alerts[-1].severity == "critical"
    assert "the precision of class 1 fell" in alerts[0].summary
    assert alerts[0].accuracy > 0.97


def test_a_steady_model_keeps_within_the_false_alarm_budget():
    """Twelve monitors, for six budgets each."""
    fired = 0
    for seed, share in enumerate([0.05, 0.3, 1] * 4):
        traffic = Traffic.drawn(43_200, classes=2 + seed % 4, seed=seed)
        alerts, _ = judged(monitor(false_alarm_every="2h"), traffic.events(traffic.sample(share)))
        fired += sum(alert.state == "firing" for alert in alerts)
    assert fired <= 6


def test_sessions_that_are_right_or_wrong_together_are_no_fall():
    traffic, rng = Traffic.drawn(5000), np.random.default_rng(0)
    rows = np.arange(5000).repeat(rng.geometric(1 / 20, 5000))
    sessions = Traffic(traffic.score[rows], traffic.predicted[rows], traffic.actual[rows], 3)
    assert judged(monitor(), sessions.events(True))[0] == []


@pytest.mark.parametrize("others", [0, 0.01])
@pytest.mark.parametrize("start", [0, 5000])
def test_a_review_queue_is_no_fall_and_hides_none(others, start):
    traffic = Traffic.drawn(80_000)
    known = (traffic.score < np.quantile(traffic.score, 0.05)) | traffic.sample(others)
    known[:start] = True
    alerts, figures = judged(monitor(), traffic.events(known))
    assert alerts == []
    assert figures.total.corrected
    assert traffic.right[known][-1000:].mean() < traffic.right.mean() - 0.2
    if others:
        assert figures.total.accuracy.low < traffic.right.mean() < figures.total.accuracy.high
    alerts, _ = judged(monitor(), traffic.spoiled(0.5, slice(50_000, None)).events(known))
    assert alerts[0].events_seen > 50_000
    assert alerts[-1].severity == "critical"


def shifted(count, start):
    """From `start` on, the model meets only the third of its inputs that it is least sure of."""
    traffic = Traffic.drawn(count)
    rows = np.arange(count)
    rows[start:] = np.random.default_rng(0).choice(np.argsort(traffic.score)[: count // 3], count - start)
    return Traffic(traffic.score[rows], traffic.predicted[rows], traffic.actual[rows], 3)


def test_traffic_that_moves_to_low_scores_is_a_fall():
    traffic = shifted(20_000, 10_000)
    assert judged(monitor(), traffic.events(traffic.sample(0.2)))[0][0].kind == "accuracy"


def test_flagged_and_unflagged_events_are_measured_apart():
    traffic, judge = Traffic.drawn(20_000), monitor()
    verdict = judge.judge(traffic.events(True))
    figures = judge.signal(Accuracy).figures()
    assert figures.flagged.value == pytest.approx(traffic.right[verdict.flagged].mean(), abs=1e-6)
    unflagged = verdict.judged & ~verdict.flagged
    assert figures.unflagged.value == pytest.approx(traffic.right[unflagged].mean(), abs=1e-6)


def given(traffic):
    stream = traffic.events(True)
    return with_accuracy({"": Reference.of_events(stream, width=3)}, reference_of_events(stream, ()))


def test_a_drift_alert_estimates_accuracy_from_a_reference_file_with_no_actuals():
    traffic, judge = shifted(4000, 2000), plain_monitor(given(Traffic.drawn(20_000, seed=1)))
    (firing, *rest) = judge.judge(traffic.events()).alerts
    assert {alert.kind for alert in [firing, *rest]} == {"drift"}
    assert firing.estimated_accuracy == pytest.approx(traffic.right[2000:].mean(), abs=0.05)


def test_a_model_that_is_worse_than_its_reference_file_from_the_start_pages():
    traffic = Traffic.drawn(2000).spoiled(0.3)
    alerts, _ = judged(monitor(given(Traffic.drawn(5000, seed=1))), traffic.events(True))
    assert story(alerts) == ["accuracy firing critical"]


def test_rebaseline_accepts_the_new_accuracy():
    traffic, judge = Traffic.drawn(30_000).spoiled(0.3, slice(10_000, None)), monitor()
    stream = traffic.events(True)
    assert story(judged(judge, stream[:12_000])[0]) == ["accuracy firing critical"]
    assert [alert.resolution for alert in judge.rebaseline()] == ["rebaselined"]
    alerts, figures = judged(judge, stream[12_000:])
    assert alerts == []
    assert figures.expected.value == pytest.approx(traffic.right[12_000:].mean(), abs=0.02)


def test_taking_actuals_out_of_the_config_closes_their_incident():
    stream, judge = Traffic.drawn(12_000).spoiled(0.3, slice(10_000, None)).events(True), monitor()
    judge.judge(stream[:-1])
    edited = plain_monitor(name="model")
    edited.restore(judge.state())
    assert [(a.kind, a.resolution) for a in edited.judge(stream[-1:]).alerts] == [
        ("accuracy", "reconfigured")
    ]


def test_actuals_that_name_no_class_are_an_alert_and_no_errors():
    stream = Traffic.drawn(9000).events(True)
    names = ["cat", "dog", "fox", "", *stream.actual.names[:3]]
    strange = Categorical(stream.actual.codes + np.int32(4) * (np.arange(9000) // 1000 != 6), names)
    alerts, figures = judged(monitor(), replace(stream, actual=strange))
    assert story(alerts) == ["actuals firing warning", "actuals resolved warning"]
    assert "100% of the actuals name no class of this model, such as '" in alerts[0].summary
    assert (figures.actuals.unknown_class, figures.total.accuracy.count) == (1000, 8000)


@pytest.mark.parametrize("stop", [0, 8000])
def test_actuals_that_stop_or_never_come_are_an_alert(stop):
    traffic = Traffic.drawn(20_000)
    alerts, _ = judged(
        monitor(), traffic.events(traffic.sample(0.05) & ~np.isin(np.arange(20_000), range(stop, 15_000)))
    )
    assert story(alerts) == ["actuals firing warning", "actuals resolved warning"]
    assert "no actual has come for" in alerts[0].summary
    assert "check fields.actual" in alerts[0].summary

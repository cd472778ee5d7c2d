import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect
from sklearn.metrics import precision_recall_curve

from monitors.alert import Example, Excess
from monitors.events import NO_TIME, Categorical, Events
from monitors.scoring.settings import AlignmentScore
from stream.views.calibration_report import CalibrationReport, PrecisionRecall, ReportTable
from stream.views.replay_report import ReplayReport
from tests.views.samples import HOSTILE, MINUTE, START, alert, config, segments, window

DATA = Path(__file__).parents[1] / "data"


@pytest.fixture
def show(page, tmp_path):
    def show(html):
        (tmp_path / "report.html").write_text(html, "utf-8")
        page.goto((tmp_path / "report.html").as_uri())

    return show


def replay(source="events.jsonl", **results):
    report = ReplayReport(config().monitors, source=source)
    report.add("classifier", **results)
    return report


def events(scores, **columns):
    size = len(scores)
    return Events(
        np.full(size, NO_TIME), np.zeros(size, np.int32), np.arange(size), np.float32(scores), **columns
    )


def chart_in(part, title):
    return json.loads(part.get_by_role("img", name=title).first.get_attribute("data-chart"))


def test_a_replay_shows_its_incident_from_onset_to_resolution(page, show):
    alerts = [alert(20), alert(30, "resolved")]
    show(
        replay(
            windows=[window(m, flags=400 if 20 <= m < 30 else 50) for m in range(60)], alerts=alerts
        ).html()
    )
    expect(page.locator("canvas")).to_have_count(6)
    expect(page.locator(".incident")).to_contain_text("2026-01-01 00:20:00, lasted 10m")
    assert chart_in(page, "Flag rate")["shades"] == [[START + 20 * MINUTE, START + 30 * MINUTE, "warning"]]
    reference, incident = chart_in(page.locator(".incident"), "Score distribution")["series"]
    assert (reference["values"][0], incident["values"][0]) == (0.05, 0.4)
    page.locator(".u-over").first.hover()
    expect(page.locator(".tip").first).to_contain_text("2026-01-01 00:30:00")
    with page.expect_download() as download:
        page.get_by_text("Download JSON").click()
    assert json.loads(download.value.path().read_text()) == [a.model_dump(mode="json") for a in alerts]


def test_text_from_events_stays_text(page, show):
    firing = alert(
        0,
        segment={"locale": HOSTILE},
        summary=HOSTILE,
        classes=[Excess(name=HOSTILE, share=1)],
        examples=[Example(topic="in", partition=0, offset=0, id=HOSTILE)],
    )
    worst = events([1], id=np.array([HOSTILE.encode()]), predicted=Categorical.of([HOSTILE]))
    report = replay(
        HOSTILE, events=worst, windows=[window(0, segments=segments({HOSTILE: 9}))], alerts=[firing]
    )
    show(report.html(notes=[HOSTILE]))
    assert (
        page.locator("body > :not(script)")
        .evaluate_all("all => all.map(e => e.textContent).join()")
        .count(HOSTILE)
        == 9
    )
    expect(page.locator("img")).to_have_count(0)


def test_the_worst_events_are_the_lowest_scores_of_all_batches(page, show):
    report = replay(events=events([*range(50, 5, -1), np.nan]))
    report.add("classifier", events=events([99, 0.5, np.nan]))
    show(report.html())
    expect(page.locator(".wide td:last-child")).to_have_text(["0.5", *map(str, range(6, 15))])


def test_events_with_no_times_are_drawn_by_number(page, show):
    alerts = [alert(2, time=None, onset=None), alert(4, "resolved", time=None, onset=None)]
    show(
        replay(
            windows=[window(m, start_ms=None, end_ms=None) for m in range(5)],
            alerts=alerts,
            positions=[(1999, 1500), (3999, 1500)],
        ).html()
    )
    chart = chart_in(page, "Flag rate")
    assert (chart["x"][:3], chart["shades"]) == ([0, 1000, 2000], [[1500, 3999, "warning"]])
    expect(page.locator(".incident")).to_contain_text("event 2,000 to event 4,000")


@pytest.mark.parametrize("windows", [[], [window(0, warm_up=0.2)]])
def test_a_replay_that_never_left_its_warm_up_does_not_claim_to_be_clean(windows):
    html = replay(windows=windows).html()
    assert "warm-up not finished" in html
    assert "no incidents" not in html


def test_a_month_of_a_thousand_segments_is_small_and_keeps_short_incidents_sharp(page, show):
    report = replay()
    busy = segments({f"locale-{n}": n % 13 for n in range(1000)})
    for minute in range(30 * 1440):
        phase, name = minute % 100, str(minute // 100)
        alerts = {50: [alert(minute, incident=name)], 53: [alert(minute, "resolved", incident=name)]}
        each = window(minute, flags=400 if 50 <= phase < 53 else 50, segments=None if minute % 30 else busy)
        report.add("classifier", windows=[each], alerts=alerts.get(phase, []))
    html = report.html()
    assert len(html.encode()) < 2_000_000
    show(html)
    expect(page.locator(".facts")).to_contain_text("43,200,000")
    assert (
        max(filter(None, chart_in(page.locator(".incident").first, "Flag rate")["series"][1]["values"]))
        == 0.4
    )


def test_a_longer_replay_takes_no_more_memory():
    def peak(minutes):
        tracemalloc.start()
        replay(windows=(window(minute) for minute in range(minutes)))
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    assert peak(6000) < 1.3 * peak(1500)


def test_a_calibration_shows_its_three_charts_and_fits_a_phone(page, show):
    data = np.load(DATA / "alignment.npz")
    normal, outliers = data["id_scores"], data["near_scores"]
    labels = np.repeat([0, 1], [len(normal), len(outliers)])
    precision, recall, _ = precision_recall_curve(labels, -np.concatenate([normal, outliers]))
    report = CalibrationReport(
        source=HOSTILE,
        score="alignment",
        threshold=0.05,
        normal=normal,
        outliers=outliers,
        curve=PrecisionRecall(recall=recall, precision=precision, chosen_recall=0.8, chosen_precision=0.9),
        likelihood=AlignmentScore(kind="alignment_likelihood", tau=0.05),
        tables=[ReportTable(title="Scores", header=["score"] * 9, rows=[[HOSTILE] * 9], chosen=0)],
    )
    page.set_viewport_size({"width": 360, "height": 700})
    show(report.html())
    expect(page.locator("canvas")).to_have_count(3)
    curve = chart_in(page, "Precision against recall")
    assert [(x, y) for x, y in zip(curve["x"], curve["series"][1]["values"], strict=True) if y] == [
        (0.8, 0.9)
    ]
    for series in chart_in(page, "Score distribution")["series"]:
        assert sum(series["values"][:-1]) == pytest.approx(1, abs=1e-3)
    assert page.evaluate("document.documentElement.scrollWidth") == 360


@pytest.mark.parametrize("scores", [[3.0] * 5, [1e30] * 5, [-1e30, 0, 1e30]])
def test_a_calibration_on_odd_normal_scores_alone_shows_one_chart(page, show, scores):
    normal = np.float32(scores)
    show(
        CalibrationReport(
            source="s", score="max_logit", threshold=np.float64(normal[0]), normal=normal
        ).html()
    )
    expect(page.locator("canvas")).to_have_count(1)

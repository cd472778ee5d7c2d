import json
import tracemalloc
from pathlib import Path

import numpy as np
import pypdfium2
import pytest
from playwright.sync_api import expect
from sklearn.metrics import precision_recall_curve

from monitors.alert import Example, Excess
from monitors.events import NO_TIME, Categorical, Events
from monitors.scoring.settings import AlignmentScore
from monitors.window import Segments, VersionScores
from stream.views import replay_report
from stream.views.calibration_report import CalibrationReport, PrecisionRecall, ReportTable
from stream.views.replay_report import DrillResult, ReplayReport
from tests.views.pages import chart_in, drag, facts_in, figure, fits_a_phone, point_at, series_in
from tests.views.samples import HOSTILE, MINUTE, START, accuracy, alert, at, classes, config, segments, window

DATA = Path(__file__).parents[1] / "data"


@pytest.fixture
def show(page, tmp_path):
    def show(html):
        (tmp_path / "report.html").write_text(html, "utf-8")
        page.goto((tmp_path / "report.html").as_uri())

    return show


def replay(source="events.jsonl", settings=None, **results):
    report = ReplayReport(config(**settings or {}).monitors, source=source)
    report.add("classifier", **results)
    return report


def events(scores, **columns):
    size = len(scores)
    return Events(
        np.full(size, NO_TIME), np.zeros(size, np.int32), np.arange(size), np.float32(scores), **columns
    )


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
    point_at(figure(page, "Flag rate"), 29.8 / 60)
    expect(page.locator(".tip").first).to_contain_text("2026-01-01 00:29:00 expected: 3% to 7% flagged: 40%")
    expect(page.locator(".command")).to_have_text("driftwire explain one")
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
    report.conclude("classifier", facts=[("reference", HOSTILE)], warnings=[HOSTILE], failure=HOSTILE)
    show(
        report.html(
            warnings=[HOSTILE], explain=lambda incidents: {incidents[0].id: [HOSTILE]}, arguments=["a b"]
        )
    )
    expect(page.locator(".command")).to_have_text("driftwire explain one 'a b'")
    assert (
        page.locator("body > :not(script)")
        .evaluate_all("all => all.map(e => e.textContent).join()")
        .count(HOSTILE)
        == 14
    )
    expect(page.locator("img")).to_have_count(0)


def test_the_worst_events_are_the_lowest_scores_of_all_batches(page, show):
    report = replay(events=events([*range(50, 5, -1), np.nan]))
    report.add("classifier", events=events([99, 0.5, np.nan]))
    show(report.html())
    expect(page.locator(".wide td:last-child")).to_have_text(["0.5", *map(str, range(6, 15))])


@pytest.mark.parametrize(("events", "end"), [(None, 3999), (1000, 2500)])
def test_events_with_no_times_are_drawn_by_number(page, show, events, end):
    alerts = [alert(2, time=None, onset=None), alert(4, "resolved", time=None, onset=None, events=events)]
    show(
        replay(
            windows=[window(m, start_ms=None, end_ms=None) for m in range(5)],
            alerts=alerts,
            positions=[(1999, 1500), (3999, 1500)],
        ).html()
    )
    chart = chart_in(page, "Flag rate")
    assert (chart["x"][:3], chart["shades"]) == ([0, 1000, 2000], [[1500, end, "warning"]])
    expect(page.locator(".incident")).to_contain_text("event 2,000 to event 4,000")


@pytest.mark.parametrize("windows", [[], [window(0, warm_up=0.2)]])
def test_a_replay_that_never_left_its_warm_up_does_not_claim_to_be_clean(windows):
    html = replay(windows=windows).html()
    assert "warm-up not finished" in html
    assert "no incidents" not in html


@pytest.fixture(scope="module")
def month():
    """Windows of a minute, with a thousand segments, and bursts of three minutes on days 2, 20 and 29."""
    report, rng = replay(), np.random.default_rng(0)
    busy = segments({f"locale-{n}": n % 13 for n in range(1000)})
    starts = [day * 1440 + 30 for day in (2, 20, 29)]
    alerts = {start: [alert(start, incident=str(start), severity="critical")] for start in starts}
    alerts |= {start + 3: [alert(start + 3, "resolved", incident=str(start))] for start in starts}
    for minute, flags in enumerate(rng.binomial(1000, 0.05, 30 * 1440).tolist()):
        burst = any(0 <= minute - start < 3 for start in starts)
        each = window(minute, flags=400 if burst else flags, segments=None if minute % 60 else busy)
        report.add("classifier", windows=[each], alerts=alerts.get(minute, []))
    return report.html()


def test_a_month_is_small_and_keeps_short_incidents_sharp(page, show, month):
    assert len(month.encode()) < 2_000_000
    show(month)
    assert facts_in(page)["Events"] == "43,200,000"
    assert (
        max(filter(None, series_in(page.locator(".incident").first, "Flag rate")["flagged"]["values"])) == 0.4
    )


def test_an_hourly_line_has_the_band_of_an_hour(page, show, month):
    show(month)
    band, line = series_in(page, "Flag rate").values()
    hours = zip(band["values"], line["values"], band["second"], strict=True)
    outside = [hour for hour, (low, rate, high) in enumerate(hours) if rate and not low <= rate <= high]
    assert outside == [2 * 24, 20 * 24, 29 * 24]


def test_a_months_charts_zoom_together_down_to_its_minutes(page, show, month):
    show(month)
    steps, flag_rate = page.locator(".card > .charts .step"), figure(page, "Flag rate")
    expect(steps).to_have_text(["in steps of 60m"] * 3)
    drag(flag_rate, 19.5 / 30, 20.5 / 30)
    expect(steps).to_have_text(["in steps of 12m"] * 3)
    drag(figure(page, "Scores"), 0.48, 0.56)
    expect(steps).to_have_text(["in steps of 60s"] * 3)
    point_at(flag_rate, 0.5)
    expect(flag_rate.locator(".tip")).to_contain_text("2026-01-21 00:")
    flag_rate.locator(".u-over").dblclick()
    expect(steps).to_have_text(["in steps of 60m"] * 3)


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_a_printed_month_has_whole_charts_and_coloured_legends_on_white(page, show, month, scheme):
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": 1400, "height": 900})
    show(month)
    expect(page.locator("canvas").first).to_be_visible()
    sheet = pypdfium2.PdfDocument(page.pdf(format="A4"))[0]
    pixels, text = (
        sheet.render(scale=3, rev_byteorder=True).to_numpy()[::-1].astype(int),
        sheet.get_textpage(),
    )
    left, bottom, _, top = (
        3 * at for at in text.get_charbox(text.get_text_range().index("expected flagged"))
    )
    red, green = pixels[round((bottom + top) / 2), round(left - 27), :2]
    assert green > red + 20  # the legend's key
    red, green = pixels[round(bottom - 45), :, :2].T
    shaded = np.flatnonzero(np.diff((red > green + 10).astype(int)) == 1)
    assert len(shaded) == 3  # the incident of the last day too
    assert np.median(pixels) == 255


def test_a_longer_replay_takes_no_more_memory(monkeypatch):
    monkeypatch.setattr(replay_report, "FINEST_POINTS", 1000)

    def peak(minutes):
        tracemalloc.start()
        replay(windows=(window(minute) for minute in range(minutes)))
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    assert peak(6000) < 1.3 * peak(1500)


def test_a_resolved_incident_has_its_whole_figures_and_its_estimated_end(page, show):
    invalid = {"kind": "invalid_rate", "direction": None, "onset": at(10)}
    escalated = alert(12, "escalated", summary="all messages failed for 2m", affected_share=1, **invalid)
    whole = {"recap": "60% of messages failed for 20m", "affected_share": 0.6, "events": 2000, "end": at(30)}
    last = Example(topic="in", partition=0, offset=777)
    resolved = alert(170, "resolved", resolution="recovered", examples=[last], **invalid, **whole)
    show(replay(windows=[window(m) for m in range(180)], alerts=[escalated, resolved]).html())
    incident = page.locator(".incident")
    expect(incident.locator("summary")).to_contain_text(
        "00:10:00, lasted 20m 60% of messages failed for 20m."
    )
    assert facts_in(incident) == {"Messages": "2,000", "Affected": "60.0% about 1,200"}
    expect(incident).to_contain_text("offset 777")
    times = [f"2026-01-01 {time}:00" for time in ("00:10", "00:12", "00:30", "02:50")]
    expect(incident.locator(".steps td:nth-child(2)")).to_have_text(times)
    assert chart_in(page, "Flag rate")["shades"] == [[START + 10 * MINUTE, START + 30 * MINUTE, "warning"]]
    assert fits_a_phone(page)


def test_each_version_has_its_own_threshold_and_histogram(page, show):
    def served_by(minute, version, scale):
        one = {"count": [1000], "judged": [1000], "flags": [50], "mean_score": [6.0 * scale]}
        bins = {"histogram": [50, 0, 950], "reference_histogram": [0.05, 0, 0.95]}
        return window(
            minute,
            threshold=2.0 * scale,
            segments=Segments(segment=[""], version=[version], threshold=[2.0 * scale], **one),
            versions=[VersionScores(version=version, histogram_edges=[2.0 * scale, 6.0 * scale], **bins)],
        )

    show(replay(windows=[served_by(0, "v1", 1), served_by(1, "v2", 100)]).html())
    assert {k: v for k, v in facts_in(page).items() if "Threshold" in k} == {
        "Threshold of v1": "2",
        "Threshold of v2": "200",
    }
    lines = series_in(page, "Scores")
    assert [lines[f"threshold of {v}"]["values"][:2] for v in ("v1", "v2")] == [[2, None], [None, 200]]
    histograms = [chart_in(page, f"Score distribution of {version}") for version in ("v1", "v2")]
    assert [(h["x"][1], h["marker"][0]) for h in histograms] == [(2, 2), (200, 200)]


def test_accuracy_stands_at_the_time_of_the_prediction_beside_its_estimate(page, show):
    windows = [
        window(m, estimated_accuracy=0.9 + m / 100, accuracy=accuracy(positive=HOSTILE)) for m in range(5)
    ]
    show(replay(windows=windows, alerts=[alert(2), alert(4, "resolved")]).html())
    assert facts_in(page)["Accuracy"] == "90.0% expected 96.0%"
    facts = {label: text.split()[0] for label, text in facts_in(page.locator(".accuracy")).items()}
    assert list(facts.values()) == ["90.0%", "96.0%", "40.0%", "50.0%", "60.0%", "97.0%", "20.0%"]
    assert list(facts)[2:6] == [
        f"Precision of {HOSTILE}",
        f"Recall of {HOSTILE}",
        "Of flagged events",
        "Of unflagged events",
    ]
    lines = series_in(page, "Accuracy")
    assert lines["measured"]["values"][:5] == [0.96, 0.96, 0.84, 0.84, None]
    assert lines["estimate from scores"]["values"][:5] == [0.9, 0.91, 0.92, 0.93, 0.94]
    assert series_in(page, "Predictions with an actual")["so far"]["values"][3:5] == [0.25, 0]
    cells = ["860", "60", "93.0%", "40", "40", "50.0%", "95.0%", "40.0%"]
    expect(page.locator(".confusion td")).to_have_text(cells)
    during = facts_in(page.locator(".incident"))["Accuracy during it"]
    assert during == "84.0% 96.0% before, from 500 actuals"
    assert fits_a_phone(page)


def test_the_class_mix_shows_the_class_that_an_incident_names_however_rare(page, show):
    usual = {**dict.fromkeys("abcdefgh", 0.124), "rare": 0.008}
    calm, taken = {**dict.fromkeys(usual, 124), "rare": 8}, {**dict.fromkeys(usual, 100), "rare": 200}
    windows = [window(m, classes=classes(counts, usual)) for m, counts in enumerate([calm, taken])]
    firing = alert(1, kind="class_mix", direction=None, classes=[Excess(name="rare", share=0.2)])
    show(replay(windows=windows, alerts=[firing]).html())
    for part in page, page.locator(".incident"):
        lines = series_in(part, "Class mix")
        assert list(lines) == ["rare", *"abcd"]
        assert (lines["rare"]["values"][:2], lines["rare"]["second"][:2]) == ([0.008, 0.2], [0.008, 0.008])
    point_at(figure(page, "Class mix"), 0.75)
    expect(figure(page, "Class mix").locator(".tip")).to_contain_text("rare: 20%, usually 0.8%")


@pytest.mark.parametrize(
    ("settings", "titles"),
    [
        ({"fields": {"predicted": "c"}}, ["Class mix", "Events per second"]),
        (
            {"score": {"kind": "value"}, "fields": {"value": "v", "predicted": "c"}},
            ["Values", "Flag rate", "Class mix", "Events per second", "Value distribution"],
        ),
    ],
)
def test_a_monitor_without_logits_shows_only_what_it_has(page, show, settings, titles):
    mix = classes({"a": 900, "b": 100}, {"a": 0.9, "b": 0.1})
    show(replay(settings=settings, windows=[window(0, classes=mix)], events=events(range(99))).html())
    charts = page.locator("drift-chart").all()
    assert [chart.get_attribute("aria-label") for chart in charts] == [f"Chart: {t}" for t in titles]
    extremes = [0, 1, 2, 3, 4, 94, 95, 96, 97, 98] if "score" in settings else []
    assert page.locator(".wide td:last-child").all_inner_texts() == [f"{value}" for value in extremes]


def test_a_missed_drill_says_so_first_and_shows_its_start(page, show):
    report, start_ms = replay(windows=[window(m) for m in range(9)]), START + 5 * MINUTE
    drill = DrillResult(
        outcome="missed", result="no alert", injected="80 outliers", start=5000, start_ms=start_ms
    )
    report.conclude("classifier", drill=drill)
    show(report.html())
    expect(page).to_have_title("Fire drill on events.jsonl · Driftwire")
    expect(page.locator("main > *").first).to_contain_text(
        "Fire drill: missed No alert. Injected: 80 outliers."
    )
    expect(page.locator(".pill")).to_have_class("pill critical")
    assert chart_in(page, "Flag rate")["marker"] == [start_ms, "drill starts"]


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
    show(report.html())
    expect(page.locator("canvas")).to_have_count(3)
    curve = chart_in(page, "Precision against recall")
    assert [(x, y) for x, y in zip(curve["x"], curve["series"][1]["values"], strict=True) if y] == [
        (0.8, 0.9)
    ]
    for series in chart_in(page, "Score distribution")["series"]:
        assert sum(series["values"][:-1]) == pytest.approx(1, abs=1e-3)
    assert fits_a_phone(page)


@pytest.mark.parametrize("scores", [[3.0] * 5, [1e30] * 5, [-1e30, 0, 1e30]])
def test_a_calibration_on_odd_normal_scores_alone_shows_one_chart(page, show, scores):
    normal = np.float32(scores)
    show(
        CalibrationReport(
            source="s", score="max_logit", threshold=np.float64(normal[0]), normal=normal
        ).html()
    )
    expect(page.locator("canvas")).to_have_count(1)

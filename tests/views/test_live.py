"""The live page and `status`, on a real broker."""

import json
import re
import threading
import time
from contextlib import nullcontext

import httpx
import msgspec
import pytest
from playwright.sync_api import expect

from monitors.window import Sensitivity
from stream.cluster import clients
from stream.service.health import WorkerHealth
from stream.views import board_reader, watcher
from stream.views.board import Board
from stream.worker.port import serve
from tests.live import create_topic, driftwire, eventually, produce, write_config
from tests.views.pages import PHONE, drag, facts_in, figure, fits_a_phone, point_at
from tests.views.samples import HOSTILE, MINUTE, accuracy, alert, config, config_tree, segments, window

expect.set_options(timeout=30_000)
MONITORS = ("classifier", "captions")


class Deployment:
    """The two topics, written as a judge would."""

    def __init__(self, broker, name, monitors=MONITORS):
        self.broker, self.name = broker, name
        self.config = config(name, broker, monitors)
        self.now = int(time.time()) // 60 * MINUTE
        create_topic(broker, self.config.windows_topic)
        create_topic(broker, self.config.alerts_topic, partitions=3)

    def windows(self, minutes, monitors=("classifier",), **changes):
        """Minute 0 is now."""
        windows = [
            window(minute, origin=self.now, events_seen=9000, **{"monitor": monitor} | changes)
            for minute in minutes
            for monitor in monitors
        ]
        records = [
            {"key": f"{w.monitor}{w.start_ms}".encode(), "value": msgspec.json.encode(w)} for w in windows
        ]
        produce(self.broker, self.config.windows_topic, records)

    def alert(self, *arguments, **changes):
        sent = alert(*arguments, **{"deployment": self.name} | changes)
        self.alerts([sent])
        return sent

    def alerts(self, alerts):
        records = [{"key": b"k", "value": each.model_dump_json().encode()} for each in alerts]
        produce(self.broker, self.config.alerts_topic, records)

    def serve(self, address="127.0.0.1:0"):
        return serve(self.config, WorkerHealth({}), address)

    def status(self, folder, *options):
        path = write_config(folder, **config_tree(self.name, self.broker, MONITORS))
        return driftwire("status", "--config", path, *options)


@pytest.fixture
def deployment(broker, name):
    return Deployment(broker, name)


def refreshed(page):
    with page.expect_request_finished(lambda request: "/monitors" in request.url):
        pass


def test_the_page_follows_an_incident_and_says_when_its_worker_is_gone(deployment, page):
    deployment.windows(range(-15, 1))
    deployment.windows([0], monitor="captions", warm_up=0.4, warm_up_events=3000, warm_up_ms=5 * MINUTE)
    states, chart = page.locator(".state"), figure(page.locator("#monitor-classifier"), "Flag rate")
    with deployment.serve() as url:
        page.goto(url)
        expect(states).to_have_text(["warming up 40%", "normal"])
        expect(page.locator("#monitor-classifier header")).to_contain_text(re.compile(r"updated \S+s ago"))
        expect(page.locator(".outlook")).to_have_text(
            "Its warm-up needs 3,000 more events, which will take about 5m."
        )
        deployment.alert(0, summary=HOSTILE)
        expect(states).to_have_text(["firing", "warming up 40%"])
        assert page.get_by_text(HOSTILE).bounding_box()["y"] < chart.bounding_box()["y"]
        drag(
            chart,
            0.1,
            0.7,
            meanwhile=lambda: (deployment.windows([1], flags=777), refreshed(page), refreshed(page)),
        )
        page.wait_for_selector("drift-chart[data-chart*='0.777'] canvas")
        point_at(chart, 0.99)
        expect(chart).to_contain_text("flagged: 5%")  # zoomed in, despite the updates
        chart.locator(".u-over").dblclick()
        point_at(chart, 0.99)
        expect(chart).to_contain_text("flagged: 77.7%")
    expect(page.get_by_role("alert")).to_contain_text("not answering")
    expect(page).to_have_title("Not answering · Driftwire")
    expect(states.first).to_be_hidden()


def test_of_twenty_monitors_the_one_that_fires_is_on_a_phones_first_screen(broker, name, page):
    deployment = Deployment(broker, name, names := [f"m{n}" for n in range(1, 21)])
    deployment.windows([0], names)
    page.set_viewport_size(PHONE)
    with deployment.serve() as url:
        page.goto(url)
        expect(page.locator("#summary .pill")).to_have_text(["20 normal"])
        deployment.alert(0, monitor="m19", severity="critical")
        expect(page).to_have_title(f"m19 firing · {name} · Driftwire")
        rows = page.locator("a.monitor-row")
        assert rows.first.inner_text().split() == ["m19", "firing", "Critical:", "drift", "low."]
        expect(rows.first).to_be_in_viewport(ratio=1)
        expect(rows).to_have_count(20)
        assert fits_a_phone(page)


def test_an_incidents_address_outlasts_newer_incidents_and_a_restart(deployment, page):
    deployment.windows([0])
    firing = deployment.alert(0, summary="bad for 2m", affected_share=0.9, events=100)
    with deployment.serve() as url:
        page.goto(url)
        page.get_by_text("Bad for 2m").click()
        expect(page).to_have_url(f"{url}/?incident=one")
        now = firing.model_copy(update={"summary": "bad for 9h", "affected_share": 0.5, "events": 8000})
        deployment.windows([0], closed=False, incidents=[now.model_dump(mode="json")])
        expect(page.locator(".explanation")).to_have_text("Bad for 9h.")
        assert facts_in(page) == {"Events": "8,000", "Affected": "50.0% about 4,000"}
        newer = [(n, state) for n in range(130) for state in ("firing", "resolved")]
        deployment.alert(1, "resolved", summary="rebaselined after 9h", resolution="rebaselined")
        deployment.alerts(alert(n, state, incident=str(n), deployment=deployment.name) for n, state in newer)
        expect(page.locator(".incident .pill")).to_have_text("warning, rebaselined")
    with deployment.serve(url.removeprefix("http://")):
        page.reload()
        expect(page.locator(".explanation")).to_contain_text("Rebaselined after 9h.")
        expect(page.locator(".command")).to_have_text("driftwire explain one")
        assert fits_a_phone(page)
        page.goto(f"{url}/?monitor=classifier&incidents=6")
        page.get_by_role("link", name="Older").click()
        expect(page.locator(".pager")).to_contain_text("121 to 131 of 131")
        expect(page.locator("#incidents .incident").last).to_have_attribute("href", "?incident=one")
        assert page.goto(f"{url}/?incident=gone").status == 404
        expect(page.get_by_text("No incident gone was found")).to_be_visible()


def test_a_renamed_monitor_is_not_taken_for_a_dead_worker(deployment, page):
    with deployment.serve() as url:
        assert page.goto(f"{url}/?monitor=old").status == 404
        refreshed(page), refreshed(page)
        expect(page.get_by_text("no monitor called old")).to_be_visible()
        expect(page.get_by_role("alert")).to_be_hidden()


def test_segments_can_be_browsed_found_and_drilled_into_on_a_phone(deployment, page):
    deployment.windows(range(-5, 1), segments=segments({f"l{n}": 9 for n in range(999)} | {HOSTILE: 0}))
    deployment.alert(0, segment={"locale": "l7"}, flag_rate=0.68, affected_share=0.66, events=200)
    page.set_viewport_size(PHONE)
    rows, search = page.locator("summary.row"), page.get_by_role("searchbox")
    with deployment.serve() as url:
        page.goto(url)
        page.get_by_role("link", name="Segments, history").click()
        expect(rows.first).to_contain_text(
            "locale=l7 firing 66.0% affected: 132 of 200 events 600 68.0% 9.0%"
        )
        page.get_by_role("link", name="Next").click()
        expect(page.locator(".pager")).to_contain_text("21 to 40 of 1,000")
        search.fill("nothing")
        expect(page.get_by_text("No segment matches nothing")).to_be_visible()
        expect(search).to_be_in_viewport()
        search.fill("<IMG")
        page.get_by_text(f"locale={HOSTILE}").click()
        expect(page.locator(".segments canvas")).to_have_count(2)
        deployment.windows([1], segments=segments({HOSTILE: 0}))
        expect(rows).to_contain_text(["700"])
        expect(page.locator(".segments canvas")).to_have_count(2)  # still open after the update
        assert fits_a_phone(page)


def test_a_worker_stops_reading_when_nobody_looks_and_starts_again(deployment, monkeypatch):
    monkeypatch.setattr(watcher, "UNWATCHED_S", 0.5)
    before = set(threading.enumerate())
    with deployment.serve() as url:
        httpx.get(url)
        eventually(lambda: [thread.name for thread in set(threading.enumerate()) - before] == ["http"])
        deployment.alert(0)
        eventually(lambda: "Incident one is firing" in httpx.get(url).text)


def test_a_page_whose_read_of_kafka_hangs_stops_saying_normal(deployment, monkeypatch):
    deployment.windows([0], MONITORS)
    monkeypatch.setattr(watcher, "CURRENT_S", 1.5)
    answered = threading.Event()
    with deployment.serve() as url:
        eventually(lambda: ">2 normal<" in httpx.get(url).text)
        monkeypatch.setattr(board_reader.BoardReader, "read_new", lambda _: answered.wait(60))
        eventually(lambda: "<title>2 unknown" in httpx.get(url).text)
        assert ">normal<" not in httpx.get(url).text
        answered.set()


def test_a_page_that_cannot_read_says_why_and_recovers(broker, name):
    with serve(config(name, broker), WorkerHealth({}), "127.0.0.1:0") as url:
        eventually(lambda: "does not exist" in httpx.get(url).text)
        assert ">unknown<" in httpx.get(url).text
        Deployment(broker, name).windows([0])
        eventually(lambda: ">normal<" in httpx.get(url).text)


@pytest.mark.parametrize(
    ("budget", "found"), [(board_reader.BUDGET_BYTES, True), (100 * board_reader.RECORD_BYTES, False)]
)
def test_a_quiet_monitor_is_sought_behind_a_busy_one_within_a_budget(deployment, monkeypatch, budget, found):
    monkeypatch.setattr(board_reader, "BUDGET_BYTES", budget)
    deployment.windows([-3000], monitor="captions")
    deployment.windows(range(-2000, 0))
    board = Board(deployment.config, keep=50)
    with board_reader.BoardReader(deployment.config, board, nullcontext()) as reader:
        reader.read_new()
        while reader.read_older():
            pass
    starts = [point.start for point in board.monitors["classifier"].last(1000)]
    assert starts == [deployment.now + minute * MINUTE for minute in range(-50, 0)]
    assert bool(board.monitors["captions"].latest) == found


def test_status_shows_this_deployments_committed_open_incidents(deployment, tmp_path):
    deployment.windows(
        [-1, 0],
        accuracy=accuracy(),
        sensitivity=Sensitivity(share=0.04, events=3000, ms=None, half_events=40),
    )
    old = deployment.alert(-60_000, summary=HOSTILE)
    deployment.alert(0, incident="theirs", deployment="other")
    producer = clients.producer(deployment.config.kafka, transactional_id=deployment.name)
    producer.init_transactions()
    producer.begin_transaction()
    aborted = alert(1, "resolved", deployment=deployment.name).model_dump_json().encode()
    producer.send(deployment.config.alerts_topic, aborted, key=b"k").get()
    producer.abort_transaction()
    producer.close()

    first, second = map(json.loads, deployment.status(tmp_path, "--json").stdout.splitlines())
    assert (first["state"], first["flag_rate"], second["state"]) == ("firing", 0.05, "no_data")
    assert first["open_incidents"] == [old.model_dump(mode="json")]
    text = deployment.status(tmp_path).stdout
    assert text.splitlines()[1].split()[:6] == ["classifier", "firing", "5.0%", "5.0%", "2", "9,000"]
    assert (first["precision"], first["confusion"]["fraud"]) == (0.4, {"fine": 40, "fraud": 40})
    assert "4% of events turning into outliers, after about 3,000 events" in text
    assert "measured 90.0%, expected 96.0%, precision 40.0%, recall 50.0%" in text
    assert text.splitlines()[-1].split() == ["fraud", "40", "40"]
    assert "[red]\\x1b[2J" in text


def test_status_lists_trouble_first_and_fails_on_it_when_asked(deployment, tmp_path):
    deployment.windows([0], MONITORS)
    deployment.alert(0, monitor="captions")
    passed, failed = (deployment.status(tmp_path, "--fail-on", level) for level in ("critical", "firing"))
    assert [line.split()[0] for line in passed.stdout.splitlines()[1:3]] == ["captions", "classifier"]
    assert (passed.returncode, failed.returncode, failed.stderr) == (0, 3, "driftwire: captions firing\n")


def test_status_before_any_worker_has_run_names_the_missing_topic(broker, name, tmp_path):
    result = driftwire("status", "--config", write_config(tmp_path, **config_tree(name, broker, MONITORS)))
    assert (result.returncode, result.stdout) == (1, "")
    assert f"topic '{name}.alerts' does not exist" in result.stderr

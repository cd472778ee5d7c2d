"""The live page and `status`, on a real broker."""

import json
import threading
import time
from contextlib import nullcontext

import httpx
import msgspec
import pytest
from playwright.sync_api import expect

from stream.cluster import clients
from stream.service.health import WorkerHealth
from stream.views import board_reader, watcher
from stream.views.board import Board
from stream.worker.port import serve
from tests.live import create_topic, driftwire, eventually, produce, write_config
from tests.views.samples import HOSTILE, MINUTE, alert, config, config_tree, segments, window

expect.set_options(timeout=30_000)
MONITORS = ("classifier", "captions")


class Deployment:
    """The two topics, written as a judge would."""

    def __init__(self, broker, name):
        self.broker, self.name = broker, name
        self.config = config(name, broker, MONITORS)
        self.now = int(time.time()) // 60 * MINUTE
        create_topic(broker, self.config.windows_topic)
        create_topic(broker, self.config.alerts_topic, partitions=3)

    def windows(self, minutes, **changes):
        """Minute 0 is now."""
        windows = [window(minute, origin=self.now, events_seen=9000, **changes) for minute in minutes]
        records = [
            {"key": f"{w.monitor}{w.start_ms}".encode(), "value": msgspec.json.encode(w)} for w in windows
        ]
        produce(self.broker, self.config.windows_topic, records)

    def alert(self, *arguments, **changes):
        sent = alert(*arguments, **{"deployment": self.name} | changes)
        produce(
            self.broker, self.config.alerts_topic, [{"key": b"k", "value": sent.model_dump_json().encode()}]
        )
        return sent

    def serve(self):
        return serve(self.config, WorkerHealth({}), "127.0.0.1:0")

    def status(self, folder, *options):
        path = write_config(folder, **config_tree(self.name, self.broker, MONITORS))
        return driftwire("status", "--config", path, *options)


@pytest.fixture
def deployment(broker, name):
    return Deployment(broker, name)


def test_the_page_follows_an_incident_and_says_when_its_worker_is_gone(deployment, page):
    deployment.windows(range(-5, 1))
    deployment.windows([0], monitor="captions", warm_up=0.4)
    states = page.locator(".state")
    with deployment.serve() as url:
        page.goto(url)
        expect(states).to_have_text(["normal", "warming up 40%"])
        deployment.alert(0, summary=HOSTILE)
        expect(states).to_have_text(["firing", "warming up 40%"])
        page.get_by_text(HOSTILE).click()
        chart = page.locator("drift-chart").first
        area = chart.locator(".u-over")
        right = {"x": area.bounding_box()["width"] - 5, "y": 50}
        area.drag_to(area, source_position={"x": 200, "y": 50}, target_position={"x": 300, "y": 50}, steps=3)
        deployment.alert(1, "resolved")
        deployment.windows([1], flags=777)
        expect(states).to_have_text(["normal", "warming up 40%"])
        expect(page.get_by_text("Download JSON")).to_be_visible()  # still open after the update
        page.wait_for_selector("drift-chart[data-chart*='0.777'] canvas")
        area.hover(position=right)
        expect(chart).to_contain_text("flagged: 5%")  # still zoomed in
        area.dblclick()
        area.hover(position=right)
        expect(chart).to_contain_text("flagged: 77.7%")
    expect(page.get_by_role("alert")).to_contain_text("not answering")
    expect(states.first).to_be_hidden()


def test_a_segment_can_be_found_and_drilled_into_on_a_phone(deployment, page):
    deployment.windows(range(-5, 1), segments=segments({f"l{n}": 9 for n in range(999)} | {HOSTILE: 0}))
    page.set_viewport_size({"width": 360, "height": 700})
    with deployment.serve() as url:
        page.goto(url)
        page.get_by_role("link", name="Segments, history").click()
        expect(page.get_by_text("the worst 20 of 1,000")).to_be_visible()
        page.get_by_role("searchbox").fill("<IMG")
        page.keyboard.press("Enter")
        page.get_by_text(f"locale={HOSTILE}").click()
        expect(page.locator(".segments canvas")).to_have_count(2)
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert httpx.get(url, params={"monitor": "other"}).status_code == 404


def test_a_worker_stops_reading_when_nobody_looks_and_starts_again(deployment, monkeypatch):
    monkeypatch.setattr(watcher, "UNWATCHED_S", 0.5)
    before = set(threading.enumerate())
    with deployment.serve() as url:
        httpx.get(url)
        eventually(lambda: [thread.name for thread in set(threading.enumerate()) - before] == ["http"])
        deployment.alert(0)
        eventually(lambda: "Incident one is firing" in httpx.get(url).text)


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
    deployment.windows([-1, 0])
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
    assert text.splitlines()[1].split() == ["classifier", "firing", "5.0%", "5.0%", "2", "9,000"]
    assert "[red]\\x1b[2J" in text


def test_status_before_any_worker_has_run_names_the_missing_topic(broker, name, tmp_path):
    result = driftwire("status", "--config", write_config(tmp_path, **config_tree(name, broker, MONITORS)))
    assert (result.returncode, result.stdout) == (1, "")
    assert f"topic '{name}.alerts' does not exist" in result.stderr

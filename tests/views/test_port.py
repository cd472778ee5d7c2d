import logging
import re
import shutil
import subprocess
import threading
import time
from collections import Counter
from pathlib import Path

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from monitors.window import Sensitivity
from stream.basics.errors import BadUsage, Failure
from stream.service.health import Judging, SourceHealth, WorkerHealth
from stream.service.http import listen
from stream.worker.port import serve
from tests.live import missing
from tests.views.samples import accuracy, alert, classes, config, window

FIGURES = {
    "warm_up_ms": 1500,
    "sensitivity": Sensitivity(share=0.04, events=3000, ms=90_000, half_events=40),
    "classes": classes({"fine": 900, "fraud": 100}, {"fine": 0.98, "fraud": 0.02}),
    "estimated_accuracy": 0.93,
    "accuracy": accuracy(),
}


@pytest.fixture
def health():
    judging = Judging(
        events=Counter(classifier=1000),
        flags=Counter(classifier=50),
        late=Counter(classifier=2),
        invalid=Counter({("classifier", "not_json"): 3}),
        windows={"classifier": window(0, **FIGURES)},
        open_incidents=[alert(0, incident=str(n), segment={"locale": str(n)}) for n in range(500)],
        checkpoint_s=time.time() - 60,
        waits_for=1,
        lag={0: 7, 1: 0},
    )
    return WorkerHealth(
        {
            "prod-in": SourceHealth(
                scored=1003,
                dead_letters=3,
                untimed=4,
                skipped=Counter(classifier=6),
                lag={0: 9},
                judging=judging,
            )
        }
    )


@pytest.fixture
def port(health):
    with serve(config(), health, "127.0.0.1:0") as url, httpx.Client(base_url=url, trust_env=False) as client:
        yield client


def samples(port):
    """The values that are not zero, by name and the labels that tell them apart."""
    shared = ("deployment", "topic", "monitor")
    return {
        (s.name.removeprefix("driftwire_"), *(v for k, v in s.labels.items() if k not in shared)): s.value
        for family in text_string_to_metric_families(port.get("/metrics").text)
        for s in family.samples
        if s.name.startswith("driftwire_") and s.value
    }


def test_metrics_give_the_vitals_with_no_series_for_a_segment(port):
    assert samples(port) == {
        ("healthy",): 1,
        ("messages_total",): 1003,
        ("dead_letters_total",): 3,
        ("untimed_total",): 4,
        ("skipped_total",): 6,
        ("scorer_lag", "0"): 9,
        ("judge",): 1,
        ("judge_lag", "0"): 7,
        ("judge_waiting", "1"): 1,
        ("checkpoint_age_seconds",): pytest.approx(60, abs=20),
        ("events_total",): 1000,
        ("flags_total",): 50,
        ("late_events_total",): 2,
        ("invalid_total", "not_json"): 3,
        ("warm_up_ratio",): 1,
        ("warm_up_left_seconds",): 1.5,
        ("threshold",): 2,
        ("flag_rate",): 0.05,
        ("expected_flag_rate",): 0.05,
        ("catchable_share",): 0.04,
        ("catchable_events",): 3000,
        ("catchable_seconds",): 90,
        ("class_share", "fine"): 0.9,
        ("class_share", "fraud"): 0.1,
        ("usual_class_share", "fine"): 0.98,
        ("usual_class_share", "fraud"): 0.02,
        ("accuracy",): 0.9,
        ("expected_accuracy",): 0.96,
        ("estimated_accuracy",): 0.93,
        ("precision",): 0.4,
        ("recall",): 0.5,
        ("completeness",): 0.2,
        ("accuracy_by_flag", "true"): 0.6,
        ("accuracy_by_flag", "false"): 0.97,
        ("confusion", "fine", "fine"): 860,
        ("confusion", "fine", "fraud"): 60,
        ("confusion", "fraud", "fine"): 40,
        ("confusion", "fraud", "fraud"): 40,
        ("actuals_total", "matched"): 1000,
        ("actuals_total", "repeated"): 1,
        ("actuals_total", "unmatched"): 7,
        ("actuals_total", "unknown_class"): 2,
        ("actuals_total", "unreadable"): 3,
        ("waiting_predictions",): 4000,
        ("kept_ratio",): 1,
        ("open_incidents", "drift", "warning"): 500,
    }


def test_only_the_ten_usually_commonest_classes_have_series(port, health):
    mix = classes({str(n): 30 - n for n in range(30)}, {str(n): (n + 1) / 465 for n in range(30)})
    health.sources["prod-in"].judging.windows["classifier"] = window(0, classes=mix)
    assert {key[1] for key in samples(port) if key[0] == "class_share"} == set(map(str, range(20, 30)))


def test_a_worker_that_stops_judging_drops_the_judges_metrics(port, health):
    health.sources["prod-in"] = SourceHealth(scored=5)
    assert samples(port) == {("healthy",): 1, ("messages_total",): 5}


def test_the_docs_list_exactly_the_metrics(port):
    docs = (Path(__file__).parents[2] / "docs/watching.md").read_text().partition("## Metrics")[2]
    assert set(re.findall(r"^\| `(\w+)`", docs, re.MULTILINE)) == {key[0] for key in samples(port)}


def test_promtool_accepts_the_metrics(port):
    if not shutil.which("promtool"):
        missing("promtool is not on PATH")
    subprocess.run(["promtool", "check", "metrics"], input=port.get("/metrics").content, check=True)


def test_an_outage_fails_health_and_readiness_and_not_liveness(port, health):
    def probes():
        return [port.get(path).status_code for path in ("/livez", "/healthz", "/readyz")]

    assert probes() == [200, 200, 200]
    health.starting.add("judge")
    assert probes() == [200, 200, 503]
    health.starting.clear()
    health.problems["judge"] = "no broker answers"
    assert probes() == [200, 503, 503]
    assert port.get("/healthz").text == "judge: no broker answers\n"


def test_probes_and_scrapes_start_no_reader(port):
    before = set(threading.enumerate())
    port.get("/metrics"), port.get("/readyz")
    assert "page" not in [thread.name for thread in set(threading.enumerate()) - before]


@pytest.mark.parametrize(("host", "status"), [("localhost:1", 200), ("rebound.example", 403)])
def test_loopback_answers_to_local_names_only(port, host, status):
    assert port.get("/healthz", headers={"Host": host}).status_code == status


def test_the_port_is_read_only_and_serves_no_files(port):
    assert port.post("/healthz").status_code == 501
    assert port.get("/assets/style.css").status_code == 404


def test_a_taken_default_port_gives_way_to_a_free_one(port, caplog):
    with caplog.at_level(logging.INFO), listen({}, None, default_port=port.base_url.port) as url:
        assert httpx.URL(url).port != port.base_url.port
        assert url in caplog.text


def test_a_taken_address_that_was_asked_for_is_an_error(port):
    address = f"127.0.0.1:{port.base_url.port}"
    with (
        pytest.raises(Failure, match=f"{address}: Address already in use"),
        listen({}, address, default_port=0),
    ):
        pass


@pytest.mark.parametrize(
    "address", ["8080", ":8080", "localhost", "localhost:99999", "http://localhost:80", ""]
)
def test_a_malformed_address_is_bad_usage(address):
    with pytest.raises(BadUsage, match="HOST:PORT"), listen({}, address, default_port=0):
        pass

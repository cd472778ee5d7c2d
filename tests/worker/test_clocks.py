"""Bad clocks and a bad filter, each on a topic of its own, under one worker."""

import json
import threading
import uuid
from contextlib import closing
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from stream.basics.clock import now_ms
from stream.cluster import clients
from tests.live import create_topic, driftwire, eventually, produce, worker
from tests.worker.deployment import CLASSIFIER, WARM_UP, Deployment, outputs

MINUTE, HOUR = 60_000, 3_600_000
CASES = {
    "plain": {},
    "stray": {},
    "local": {},
    "lagging": {"silence": "1m"},
    "typo": {"where": {"shop": "none"}, "silence": "3s"},
}


@pytest.fixture(scope="module")
def deployment(broker, tmp_path_factory):
    name = f"t{uuid.uuid4().hex[:10]}"
    monitors = [CLASSIFIER | {"name": case, "topic": f"{name}-{case}"} | more for case, more in CASES.items()]
    for monitor in monitors:
        create_topic(broker, monitor["topic"], 4)
    deployment = Deployment(
        broker,
        name,
        tmp_path_factory.mktemp("clocks"),
        partitions=0,
        monitors=monitors,
        kafka={"start": "earliest"},
    )
    produce(broker, f"{name}-typo", [b'{"shop": 1}'] * 7)
    with worker(deployment.path):
        yield deployment


def send(producer, topic, rows):
    """Each row is a partition, a message, its time, and its record's timestamp."""
    for count, (partition, message, ts, recorded_ms) in enumerate(rows, 1):
        value = json.dumps(json.loads(message) | {"ts": ts}).encode()
        producer.send(topic, value, partition=partition, timestamp_ms=recorded_ms)
        if count % 1000 == 0:
            producer.flush()
    producer.flush()


@pytest.fixture(scope="module")
def producer(deployment):
    with closing(clients.producer(deployment.kafka, linger_ms=1000)) as producer:
        yield producer


@pytest.fixture(scope="module")
def told(deployment, producer):
    """The alerts of 100 s of total drift: on a good clock, after stray times, and in local time."""
    messages = list(outputs([*WARM_UP, ("drifted", 2500)], np.random.default_rng(0)))
    times = (now_ms() + 40 * (np.arange(len(messages)) - len(messages))).tolist()
    rows = [
        (index % 4, message, ms, ms) for index, (message, ms) in enumerate(zip(messages, times, strict=True))
    ]
    strayed = list(rows)
    strayed[6900] = *rows[6900][:2], times[6900] + 4 * MINUTE, times[6900] + 4 * MINUTE
    strayed[6950] = *rows[6950][:2], "0001-01-01T00:00:00+01:00", times[6950]
    local = [
        (p, m, f"{datetime.fromtimestamp(ms / 1000, UTC) + timedelta(hours=1):%FT%T.%f}", ms)
        for p, m, ms, _ in rows
    ]
    for case, each in ("plain", rows), ("stray", strayed), ("local", local):
        send(producer, f"{deployment.name}-{case}", each)
    eventually(lambda: all(deployment.judged(case) == len(rows) for case in ("plain", "stray", "local")))

    def told(case):
        alerts = deployment.alerts(monitor=case)
        return [(a["kind"], a["state"], a["severity"], a["time"]) for a in alerts if a["kind"] != "data_gap"]

    assert "critical" in {severity for _, _, severity, _ in told("plain")}
    return told


def test_stray_times_change_nothing(deployment, told):
    assert told("stray") == told("plain")
    assert deployment.alerts(monitor="stray", kind="data_gap") == []


def test_local_time_falls_back_on_the_records_and_says_so(deployment, told):
    assert told("local") == told("plain")
    (gap,) = deployment.alerts(monitor="local", kind="data_gap")
    assert "local time" in gap["summary"]


@pytest.mark.parametrize("case", ["stray", "local"])
def test_replay_treats_them_alike(deployment, told, case):
    replay = driftwire("replay", "--config", deployment.path, "--monitor", case, "--json")
    live = [alert for alert in deployment.alerts(monitor=case) if alert["kind"] != "data_gap"]
    assert list(map(json.loads, replay.stdout.splitlines())) == live


def test_a_partition_an_hour_behind_holds_the_others_for_seconds(deployment, producer):
    rng, stop = np.random.default_rng(0), threading.Event()

    def feed(phases):
        rows = [(index % 3, message, now_ms(), None) for index, message in enumerate(outputs(phases, rng))]
        rows += [(3, message, now_ms() - HOUR, None) for message in outputs([("clean", 10)], rng)]
        send(producer, f"{deployment.name}-lagging", rows)

    def drift():
        while not stop.wait(0.1):
            feed([("drifted", 30)])

    feed(WARM_UP)
    (traffic := threading.Thread(target=drift)).start()
    try:
        eventually(lambda: deployment.alerts(monitor="lagging", kind="drift"), 30)
        eventually(lambda: sum(window["late"] for window in deployment.windows("lagging")), 30)
    finally:
        stop.set()
        traffic.join()
    assert deployment.alerts(monitor="lagging", kind="silence") == []


def test_a_filter_that_matches_nothing_is_silence(deployment):
    (alert,) = eventually(lambda: deployment.alerts(monitor="typo"))
    assert (alert["kind"], alert["state"]) == ("silence", "firing")
    assert "7 messages came, but none matched" in alert["summary"]

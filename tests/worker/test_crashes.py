"""Any number of workers and any crash: the alerts that replay prints, once."""

import random
import signal
import sys
from contextlib import ExitStack

import httpx
import psutil
import pytest

from stream.cluster import clients
from stream.cluster.local import free_ports
from stream.cluster.producer import CheckedProducer
from stream.cluster.reader import TopicReader
from tests.live import Worker, create_topic, driftwire, eventually, produce, worker
from tests.worker.crashing import POINTS
from tests.worker.deployment import CLASSIFIER, INCIDENT, START_MS, WARM_UP, Deployment


def crashing(point):
    return [sys.executable, "-m", "tests.worker.crashing", point]


def test_kill_9_at_each_write_boundary_and_during_restore(deployment):
    with worker(deployment.path) as first:
        deployment.feed(WARM_UP)
        deployment.catch_up()
        first.stop()
    deployment.feed(INCIDENT * 2)
    for point in POINTS:
        with Worker(deployment.path, command=crashing(point)) as doomed:
            assert doomed.wait(60) == -signal.SIGKILL, point
        deployment.evict()
        deployment.feed([("clean", 500)])
    deployment.feed(INCIDENT)
    with worker(deployment.path):
        deployment.assert_same_as_replay()


def test_workers_join_and_leave_at_random(deployment):
    rng, running = random.Random(1), []
    with ExitStack() as stack:
        running.append(stack.enter_context(worker(deployment.path)))
        deployment.feed(WARM_UP)
        for count in (2, 5, 2, 1):
            while len(running) < count:
                running.append(stack.enter_context(Worker(deployment.path)))
            for process in running:
                process.wait_for("ready")
            deployment.feed(INCIDENT[:1])
            while len(running) > count:
                running.pop(rng.randrange(len(running))).send_signal(
                    rng.choice([signal.SIGTERM, signal.SIGKILL])
                )
                deployment.feed([("clean", 1000)])
            deployment.feed(INCIDENT[1:])
        deployment.assert_same_as_replay()


def test_a_frozen_judge_cannot_commit_after_its_successor_took_over(deployment):
    with worker(deployment.path, command=crashing("frozen")) as frozen:
        deployment.feed(WARM_UP + INCIDENT)
        eventually(lambda: psutil.Process(frozen.pid).status() == psutil.STATUS_STOPPED)
        with worker(deployment.path) as successor:
            deployment.feed(INCIDENT)
            deployment.catch_up()
            frozen.send_signal(signal.SIGCONT)
            deployment.feed(INCIDENT)
            successor.stop()
        deployment.feed(INCIDENT)
        deployment.assert_same_as_replay()


def test_a_worker_whose_client_hangs_exits(deployment):
    with worker(deployment.path, command=crashing("hung")) as process:
        deployment.feed([("clean", 10)])
        assert process.wait(60) == 1
    assert "has hung" in process.log.splitlines()[-1]


def test_open_and_aborted_upstream_transactions(deployment):
    with (
        worker(deployment.path),
        CheckedProducer(deployment.kafka, transactional_id=deployment.name) as upstream,
    ):
        deployment.feed(WARM_UP)
        deployment.catch_up()
        upstream.fence()
        upstream.begin()
        upstream.send(deployment.topic, None, b"never committed", partition=2)
        upstream.settle()
        deployment.feed(INCIDENT)
        with pytest.raises(AssertionError, match="still"):  # partition 2 is behind, not idle
            eventually(deployment.alerts, 4)
        with CheckedProducer(deployment.kafka, transactional_id=deployment.name) as successor:
            successor.fence()
        deployment.assert_same_as_replay()


def test_a_partition_behind_a_long_open_transaction_is_reported_and_then_counts_as_idle(deployment):
    """Here the judge loses patience before the scorer does, which stands for any stall."""
    address = f"127.0.0.1:{free_ports(1)[0]}"
    with (
        worker(deployment.path, "--http", address, command=crashing("impatient")) as process,
        CheckedProducer(deployment.kafka, transactional_id=deployment.name) as upstream,
    ):
        upstream.fence()
        upstream.begin()
        upstream.send(deployment.topic, None, b'{"logits": [1, 0], "ts": %d}' % START_MS, partition=2)
        upstream.settle()
        deployment.feed([("clean", 300)], partitions=[0, 1, 3])
        (gap,) = eventually(lambda: deployment.alerts(monitor="classifier"))
        health, readiness = (httpx.get(f"http://{address}/{probe}") for probe in ("healthz", "readyz"))
        assert (gap["kind"], health.status_code, readiness.status_code) == ("data_gap", 503, 200)
        assert all("waits for partition 2" in text for text in (gap["summary"], health.text))
        deployment.catch_up()
        eventually(
            lambda: httpx.get(f"http://{address}/healthz").is_success and not deployment.open_incidents()
        )
        assert "behind an open transaction" in process.log
        upstream.commit()
        deployment.catch_up(301)
    assert sum(window["late"] for window in deployment.windows()) == 1


def test_a_checkpoint_of_many_megabytes_survives_compaction(broker, name, tmp_path):
    monitors = [CLASSIFIER, *({**CLASSIFIER, "name": f"m{i}", "segment_by": ["shop"]} for i in range(12))]
    deployment = Deployment(broker, name, tmp_path, monitors=monitors)
    topic = deployment.source.checkpoint_topic
    create_topic(broker, topic, cleanup_policy="compact", segment_ms=100, min_cleanable_dirty_ratio=0.01)
    with worker(deployment.path) as process:
        deployment.feed([("clean", 90_000)])
        process.stop()
    for phase in INCIDENT:
        with worker(deployment.path) as process:
            deployment.feed([phase])
            eventually(lambda: deployment.alerts(monitor="classifier"))
            process.stop()
    assert deployment.checkpoint()[0].chunks >= 8

    def compacted():
        produce(
            broker, topic, [{"key": b"roll", "value": b""}]
        )  # the cleaner leaves the newest segment alone
        return sum(key == b"chunk/0/0" for m in TopicReader(deployment.kafka, topic) for key in m.keys) == 1

    eventually(compacted)
    with worker(deployment.path):
        deployment.assert_same_as_replay()


def test_a_corrupt_checkpoint_stops_the_worker_and_its_way_out_works(deployment, broker):
    with worker(deployment.path) as process:
        deployment.feed(WARM_UP + INCIDENT)
        deployment.catch_up()
        process.stop()
    topic, before = deployment.source.checkpoint_topic, deployment.published()
    manifest = b'{"format": 1, "slot": 0, "first_offset": 0, "chunks": 1, "crc32c": 1}'
    produce(broker, topic, [{"key": b"manifest", "value": manifest}])
    run = driftwire("run", "--config", deployment.path, "--http", "127.0.0.1:0")
    assert run.returncode == 1
    assert f"topic {topic}: its chunks do not match" in run.stderr.splitlines()[-1]
    with clients.admin(deployment.kafka) as admin:
        admin.delete_topics([topic])
    with worker(deployment.path):
        eventually(lambda: len(deployment.published()) == 2 * len(before))
    assert sorted(deployment.published()) == sorted(before * 2)

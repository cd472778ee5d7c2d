"""A deployment of so many sources that they share a worker's threads."""

import json
import sys

import httpx
import numpy as np

from stream.cluster.admin import Admin
from stream.cluster.local import free_ports
from stream.cluster.topics import Topic, checkpoint_topic
from tests.live import Worker, create_topic, driftwire, eventually, produce, worker
from tests.worker.deployment import CLASSIFIER, INCIDENT, WARM_UP, Deployment, outputs


def test_a_source_keeps_its_place_and_incident_as_it_starts_and_stops_sharing(broker, name, tmp_path):
    """Among the others, one topic is missing at first, one is deleted, and one has a corrupt checkpoint."""
    deployment = Deployment(broker, name, tmp_path, monitors=[CLASSIFIER])
    others = [CLASSIFIER | {"name": f"m{number}", "topic": f"{name}-{number}"} for number in range(9)]
    missing, deleted, _, plain = (monitor["topic"] for monitor in others[:4])
    address, rng = f"127.0.0.1:{free_ports(1)[0]}", np.random.default_rng(0)
    deployment.feed([("clean", 100)])  # before its start, and never to be read

    def get(path):
        return httpx.get(f"http://{address}/{path}")

    with Admin(deployment.kafka) as admin, worker(deployment.path) as alone:
        deployment.feed([*WARM_UP, INCIDENT[0]])
        deployment.catch_up(deployment.fed - 100)
        deployment.configure([CLASSIFIER, *others])
        broken = checkpoint_topic(deployment.config.sources[3])
        admin.ensure(broken, *(Topic(monitor["topic"]) for monitor in others[1:]))
        produce(broker, broken.name, [{"key": b"manifest", "value": b"?"}])
        with worker(deployment.path, "--http", address) as shared:
            assert f"judging {deployment.topic}" not in shared.log
            admin.delete([deleted])
            deployment.feed([("drifted", 400)])
            alone.stop()
            deployment.feed([("clean", 400)])
            produce(broker, plain, outputs([("clean", 50)], rng))
            deployment.catch_up(deployment.fed - 100)
            eventually(lambda: deployment.judged("m3") == 50)
            causes = (
                f"{missing} does not exist",
                f"{deleted} does not exist",
                f"topic {broken.name}: its manifest",
            )
            eventually(
                lambda: all(cause in get("healthz").text for cause in causes) and get("readyz").is_success
            )
            scored = [
                line
                for line in get("metrics").text.splitlines()
                if line.startswith("driftwire_messages_total")
            ]
            assert (
                sum(float(line.split()[-1]) for line in scored) < 5000
            )  # it did not start from the beginning

            create_topic(broker, missing)
            produce(broker, missing, outputs([("clean", 70)], rng))
            eventually(lambda: deployment.judged("m0") == 70)
            shared.stop()
    deployment.configure([CLASSIFIER])
    with Worker(deployment.path):
        deployment.feed(INCIDENT[1:])
        deployment.catch_up(deployment.fed - 100)
    replay = driftwire("replay", "--config", deployment.path, "--from", "25", "--json")
    assert deployment.alerts(monitor="classifier") == list(map(json.loads, replay.stdout.splitlines()))
    assert [alert["state"] for alert in deployment.alerts(kind="drift")] == ["firing", "resolved"]


def limited_to(soft, hard):
    script = f"import resource; resource.setrlimit(resource.RLIMIT_NOFILE, ({soft}, {hard}))"
    return [sys.executable, "-c", f"{script}; from stream.cli.main import main; main()"]


def test_a_low_limit_on_open_files_is_raised_or_named(broker, name, tmp_path):
    deployment = Deployment(broker, name, tmp_path, monitors=[CLASSIFIER])
    with Worker(deployment.path, command=limited_to(20, 40)) as refused:
        assert refused.wait(30) == 1
        assert "takes at least 54 open files, and the hard limit is 40" in refused.log
    with worker(deployment.path, command=limited_to(20, 500)):
        deployment.feed([("clean", 10)])
        deployment.catch_up()

"""The join on a real broker."""

import json
import signal

import yaml

from stream.cluster.producer import CheckedProducer
from stream.config.actuals import actuals_sources, waiting_topic
from tests.actuals.files import ACTUALS, MONITOR, history
from tests.live import Worker, create_topic, driftwire, eventually, values, worker
from tests.replay.samples import said
from tests.worker.deployment import CLASSIFIER, INCIDENT, WARM_UP, Deployment
from tests.worker.test_crashes import crashing


class Joining(Deployment):
    def __init__(self, broker, name, folder):
        self.actuals_topic = f"{name}-chargebacks"
        create_topic(broker, self.actuals_topic, 3)
        joined = ACTUALS | {"topic": self.actuals_topic, "within": "2h"}
        monitors = [
            MONITOR | {"actuals": joined},
            MONITOR | {"name": "copy", "actuals": joined | {"default": 0}},
        ]
        super().__init__(broker, name, folder, partitions=2, monitors=monitors, kafka={"start": "earliest"})

    def send(self, predictions=(), actuals=()):
        with CheckedProducer(self.kafka) as producer:
            for topic, count, documents in (self.actuals_topic, 3, actuals), (self.topic, 2, predictions):
                for place, document in enumerate(documents):
                    producer.send(topic, None, json.dumps(document).encode(), partition=place % count)
                producer.settle()

    def figures(self, monitor="fraud"):
        return (self.windows(monitor) or [{}])[-1].get("accuracy")

    def evict(self):
        super().evict()
        self.source, predictions = actuals_sources(self.source)[0], self.source
        super().evict()
        self.source = predictions


def test_a_worker_that_crashes_gives_the_alerts_of_a_replay(broker, name, tmp_path):
    deployment, (predictions, actuals) = Joining(broker, name, tmp_path), history(20_000)
    cut_ms = predictions[10_000]["ts"]
    first = sum(actual["at"] < cut_ms - 10_000 for actual in actuals)
    deployment.send(predictions[:10_000], actuals[:first])
    with worker(deployment.path) as running:
        eventually(
            lambda: (
                deployment.judged("fraud") == 10_000 and deployment.figures()["actuals"]["received"] == first
            )
        )
        running.stop()
    assert values(broker, waiting_topic(deployment.source))
    deployment.send(predictions[10_000:], actuals[first:])
    with Worker(deployment.path, command=crashing("chunks written")) as doomed:
        assert doomed.wait(60) == -signal.SIGKILL
    deployment.evict()
    with worker(deployment.path):
        eventually(
            lambda: all(
                deployment.figures(m)["actuals"]["received"] == len(actuals) for m in ("fraud", "copy")
            )
        )
    assert deployment.figures()["actuals"]["matched"] == len(actuals)
    replayed = driftwire("replay", "--config", deployment.path, "--json").stdout.splitlines()
    for monitor in "fraud", "copy":
        live, again = (
            [a for a in each if json.loads(a)["monitor"] == monitor]
            for each in (deployment.published(), replayed)
        )
        assert live == again
    assert [alert["state"] for alert in deployment.alerts(monitor="fraud", kind="accuracy")] == [
        "firing",
        "resolved",
    ]


def test_a_missing_or_quiet_actuals_topic_holds_no_alert_back(broker, name, tmp_path):
    quiet, missing = (ACTUALS | {"topic": f"{name}-{each}"} for each in ("quiet", "missing"))
    create_topic(broker, quiet["topic"], 2)
    monitors = [CLASSIFIER | {"actuals": quiet}, CLASSIFIER | {"name": "other", "actuals": missing}]
    deployment = Deployment(broker, name, tmp_path, monitors=monitors)
    with worker(deployment.path) as running:
        deployment.feed(WARM_UP + INCIDENT[:1])
        eventually(
            lambda: {alert["monitor"] for alert in deployment.alerts(kind="drift")} == {"classifier", "other"}
        )
        assert "far behind" not in running.log
        assert f"topic {missing['topic']} does not exist" in running.log


def test_init_check_and_requirements_know_of_actuals(broker, name, tmp_path):
    deployment, (predictions, actuals) = Joining(broker, name, tmp_path), history(600, delay_ms=10)
    deployment.send(predictions, actuals)
    path = tmp_path / "new.yaml"
    said(
        "init",
        "--topic",
        deployment.topic,
        "--actuals",
        deployment.actuals_topic,
        "--bootstrap-servers",
        broker,
        "--config",
        path,
    )
    (monitor,) = (config := yaml.safe_load(path.read_text()))["monitors"]
    assert (monitor["fields"]["id"], monitor["actuals"]["fields"]) == (
        "txn",
        {"id": "txn", "actual": "is_fraud"},
    )
    assert "200 of their ids are among the latest 600" in said("check", "--config", path)
    needed = said("check", "--config", path, "--requirements")
    assert f"Read   Topic            {deployment.actuals_topic}" in needed
    assert f"driftwire.waiting.{deployment.topic}  partitions=1  cleanup.policy=compact" in needed
    monitor["actuals"]["fields"]["id"] = "at"
    path.write_text(yaml.safe_dump(config))
    assert "no id matches" in said("check", "--config", path)
    monitor["actuals"]["fields"]["id"] = "case"
    path.write_text(yaml.safe_dump(config))
    assert "can read an id and a class from none" in said("check", "--config", path, code=1)

"""Ordinary changes keep a deployment running."""

from kafka import TopicPartition

from stream.cluster import clients
from tests.decoding.registry import REPLIES, registry  # noqa: F401
from tests.live import Worker, create_topic, eventually, values, worker
from tests.worker.deployment import CAPTIONS, CLASSIFIER, INCIDENT, WARM_UP, Deployment


def test_a_topic_that_appears_grows_and_is_recreated_is_read_whole(broker, name, tmp_path):
    deployment = Deployment(broker, name, tmp_path, partitions=0)
    with Worker(deployment.path) as process, clients.admin(deployment.kafka) as admin:
        process.wait_for("does not exist")
        assert deployment.topic not in admin.list_topics()
        create_topic(broker, deployment.topic, 2)
        deployment.feed([("clean", 1000)], partitions=[0, 1])
        deployment.catch_up()

        admin.create_partitions({deployment.topic: 4})
        eventually(lambda: len(admin.describe_topics([deployment.topic])[0]["partitions"]) == 4)
        deployment.feed([("clean", 1000)], partitions=[0, 1, 2, 3])
        deployment.catch_up()

        admin.delete_topics([deployment.topic])
        eventually(lambda: deployment.topic not in admin.list_topics())
        create_topic(broker, deployment.topic, 3)
        process.wait_for("was recreated")
        deployment.feed([("clean", 3000)], partitions=[0, 1, 2])
        deployment.catch_up()
        process.stop()

        admin.delete_topics([deployment.topic])  # and again while no worker runs, to beyond the old offsets
        eventually(lambda: deployment.topic not in admin.list_topics())
        create_topic(broker, deployment.topic, 1)
        deployment.feed([("clean", 2000)], partitions=[0])
    with worker(deployment.path):
        deployment.catch_up()
    assert deployment.alerts() == []


def test_events_lost_to_retention_raise_a_data_gap_and_it_goes_on(deployment):
    with worker(deployment.path) as process:
        deployment.feed(WARM_UP)
        deployment.catch_up()
        process.stop()
    deployment.feed([("clean", 400), *INCIDENT])
    with clients.admin(deployment.kafka) as admin:
        admin.delete_records({TopicPartition(deployment.topic, 1): 1800})
    with worker(deployment.path):
        deployment.catch_up(deployment.fed - 50)
    alerts = deployment.alerts(monitor="classifier")
    assert [(a["kind"], a["state"]) for a in alerts if a["kind"] == "drift"] == [
        ("drift", "firing"),
        ("drift", "resolved"),
    ]
    (gap,) = deployment.alerts(monitor="classifier", kind="data_gap")
    assert "1750 to 1799 of partition 1" in gap["summary"]


def test_a_rolling_deploy_keeps_the_state_of_monitors_whose_scoring_is_unchanged(deployment):
    with worker(deployment.path) as old:
        deployment.feed([*WARM_UP, INCIDENT[0]])
        deployment.catch_up()
        edited = CLASSIFIER | {"sensitivity": "high", "labels": {"team": "vision"}}
        deployment.configure([edited, CAPTIONS | {"segment_by": ["shop"]}, CLASSIFIER | {"name": "added"}])
        with worker(deployment.path):
            deployment.feed([("drifted", 500)])
            old.stop()
            deployment.feed(INCIDENT[1:])
            deployment.catch_up()
            assert deployment.judged("added") > 0
            eventually(lambda: deployment.alerts(monitor="captions", state="resolved"))
    for monitor in ("classifier", "captions"):
        firing, resolved = deployment.alerts(monitor=monitor, kind="drift")
        assert (resolved["state"], resolved["incident"]) == ("resolved", firing["incident"])
        assert ("scoring changed" in resolved["summary"]) == (monitor == "captions")


def test_a_schema_registry_outage_is_waited_out_with_no_dead_letters(broker, name, tmp_path, registry):  # noqa: F811
    monitors = [{"name": "classifier", "format": "schema_registry"}]
    settings = {"schema_registry": {"url": f"http://127.0.0.1:{registry.server_port}"}}
    deployment, registry.status = Deployment(broker, name, tmp_path, monitors=monitors, **settings), 503
    with worker(deployment.path) as process:
        deployment.feed([], extra=[(REPLIES.parents[1] / "confluent-avro.bin").read_bytes()] * 8)
        process.wait_for("; waiting")
        registry.status = None
        deployment.catch_up()
    assert sum(window["count"] for window in deployment.windows()) == 8
    assert values(broker, deployment.config.dead_letters_topic) == []

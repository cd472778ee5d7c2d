"""Real model outputs into one topic, and alerts out of another."""

import json

from kafka.admin import ConfigResource

from stream.cluster import clients
from stream.cluster.reader import TopicReader
from stream.pipeline.envelope import from_record
from tests.live import create_topic, eventually, values, worker
from tests.worker.deployment import CLASSIFIER, INCIDENT, WARM_UP, Deployment


def test_each_monitor_fires_once_and_resolves_once_as_replay_does(deployment):
    with worker(deployment.path) as process:
        deployment.feed(WARM_UP + INCIDENT)
        deployment.assert_same_as_replay()
        process.stop()
    for monitor in ("classifier", "captions"):
        firing, resolved = deployment.alerts(monitor=monitor)
        assert [(a["kind"], a["direction"], a["state"]) for a in (firing, resolved)] == [
            ("drift", "low", "firing"),
            ("drift", "low", "resolved"),
        ]
        assert firing["incident"] == resolved["incident"]
        assert 7000 < firing["events_seen"] < 7200
    (messages,) = TopicReader(deployment.kafka, deployment.config.alerts_topic)
    alert, headers = json.loads(messages.values[0]), dict(messages.headers[0])
    assert json.loads(messages.keys[0]) == {"monitor": alert["monitor"], "segment": {}}
    assert (headers["ce_specversion"], headers["ce_id"]) == (b"1.0", alert["id"].encode())


def test_many_quiet_partitions_share_their_marks_and_wake_in_order(broker, name, tmp_path):
    deployment = Deployment(broker, name, tmp_path, partitions=24)
    with worker(deployment.path) as process:
        process.wait_for("judging")
        for phases, partitions in (WARM_UP, [23]), (INCIDENT[:1], [0, 5]), (INCIDENT[1:], [7]):
            deployment.feed(phases, partitions=partitions)
            deployment.catch_up()
        deployment.assert_same_as_replay()
    envelopes = [
        from_record(key, value, {})
        for messages in TopicReader(deployment.kafka, deployment.source.scores_topic)
        for key, value in zip(messages.keys, messages.values, strict=True)
    ]
    assert max(len(envelope.other_idle_partitions) for envelope in envelopes if envelope) >= 20


def test_a_new_deployment_starts_at_the_end_and_a_restart_goes_on_with_its_state(deployment):
    deployment.feed([("drifted", 100)])
    with worker(deployment.path) as process:
        deployment.feed([*WARM_UP, INCIDENT[0]])
        eventually(lambda: deployment.alerts(monitor="classifier"))
        process.stop()
    deployment.feed(INCIDENT[1:])
    with worker(deployment.path):
        deployment.catch_up(deployment.fed - 100)
    assert [alert["state"] for alert in deployment.alerts(monitor="classifier")] == ["firing", "resolved"]


def test_bad_messages_become_dead_letters_and_flags_reach_their_topic(broker, name, tmp_path):
    deployment = Deployment(broker, name, tmp_path, partitions=1, flagged={"topic": f"{name}-flagged"})
    with worker(deployment.path) as process:
        deployment.feed(WARM_UP, extra=[b"x" * 100_000, *[b'{"logits": [1, NaN]}'] * 20])
        deployment.catch_up()
    assert process.log.count("could not be scored and went") == 1
    letters = [
        (v, dict(h))
        for m in TopicReader(deployment.kafka, f"{name}.dead-letters")
        for v, h in zip(m.values, m.headers, strict=True)
    ]
    value, headers = letters[0]
    assert (len(letters), value) == (21, b"x" * 65536)
    assert [headers[key] for key in ("topic", "partition", "offset", "size")] == [
        deployment.topic.encode(),
        b"0",
        b"0",
        b"100000",
    ]
    assert headers["reason"] != letters[1][1]["reason"]
    flagged = [
        event
        for event in map(json.loads, values(broker, f"{name}-flagged"))
        if event["monitor"] == "classifier"
    ]
    assert len(flagged) == sum(window["flags"] for window in deployment.windows()) > 50
    assert all(event["id"] == f"r{event['offset'] - 21}" for event in flagged)


def test_a_topic_of_garbage_stalls_nothing_and_floods_no_log(deployment):
    with worker(deployment.path) as process:
        deployment.feed([], extra=[b"\xff\n"] * 30_000)
        eventually(lambda: [window["events_seen"] for window in deployment.windows()] == [30_000])
        assert TopicReader(deployment.kafka, deployment.config.dead_letters_topic).total == 30_000
    assert len(process.log.splitlines()) < 10
    assert deployment.alerts(monitor="classifier", kind="invalid_rate", state="firing")


def test_a_time_field_that_no_message_has_is_logged(broker, name, tmp_path):
    deployment = Deployment(broker, name, tmp_path, monitors=[CLASSIFIER | {"fields": {"time": "when"}}])
    with worker(deployment.path) as process:
        deployment.feed([("clean", 100)])
        process.wait_for("no usable time")


def test_its_topics_get_the_right_settings(broker, name, tmp_path):
    create_topic(broker, f"{name}-outputs", 3, retention_ms=10**9)
    deployment = Deployment(broker, name, tmp_path, partitions=0)
    source = deployment.source
    expected = {
        source.scores_topic: ("delete", 10**9),
        source.checkpoint_topic: ("compact", 7 * 86_400_000),
        f"{name}.alerts": ("delete", 90 * 86_400_000),
        f"{name}.windows": ("compact,delete", 90 * 86_400_000),
    }
    with worker(deployment.path), clients.admin(deployment.kafka) as admin:
        found = admin.describe_configs(
            [ConfigResource("topic", topic) for topic in expected], config_filter="all"
        )
        assert len(admin.describe_topics([source.scores_topic])[0]["partitions"]) == 3
    settings = {
        t: (s["cleanup.policy"]["value"], int(s["retention.ms"]["value"])) for t, s in found["topic"].items()
    }
    assert settings == expected


def test_two_deployments_share_a_source_without_touching_each_other(deployment, broker, name, tmp_path):
    (tmp_path / "other").mkdir()
    other = Deployment(
        broker,
        f"{name}-2",
        tmp_path / "other",
        partitions=0,
        monitors=[CLASSIFIER | {"topic": deployment.topic}],
    )
    with worker(deployment.path), worker(other.path):
        deployment.feed(WARM_UP + INCIDENT)
        other.fed = deployment.fed
        for each in (deployment, other):
            each.assert_same_as_replay()
    assert {alert["deployment"] for alert in other.alerts()} == {other.name}


def test_silence_fires_when_every_partition_goes_quiet_and_resolves_with_the_next_event(
    broker, name, tmp_path
):
    deployment = Deployment(broker, name, tmp_path, monitors=[CLASSIFIER | {"silence": "3s"}])
    with worker(deployment.path):
        deployment.feed([("clean", 100)])
        eventually(lambda: deployment.alerts(kind="silence", state="firing"))
        deployment.feed([("clean", 100)])
        eventually(lambda: deployment.alerts(kind="silence", state="resolved"))

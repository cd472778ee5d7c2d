"""Incidents on an alert topic, whose events are on a real broker."""

import json

import msgspec
import pytest
from kafka import TopicPartition

from monitors.alert import Alert
from stream.cluster import clients
from stream.views.incidents import to_ms
from tests.explain.traffic import ONSET, causes, configure, in_build_72, messages, run, scaled, true_classes
from tests.live import create_topic, produce


@pytest.fixture
def deploy(broker, name):
    """Fill a topic, and publish the alerts that a worker would."""

    def deploy(records, kind="drift", **settings):
        create_topic(broker, name, 3)
        create_topic(broker, alerts := f"{name}-alerts")
        produce(broker, name, [{"partition": at % 3} | record for at, record in enumerate(records)])
        config = {"name": name, "kafka": {"bootstrap_servers": broker}, "alerts": {"topic": alerts}}
        configure(config, topic=name, **settings)
        lines = run("replay", "--json").stdout.splitlines()
        produce(broker, alerts, [line.encode() for line in lines])
        return next(alert["incident"] for alert in map(json.loads, lines) if alert["kind"] == kind)

    return deploy


def explain(found, *options):
    return json.loads(run("explain", found, "--json", *options).stdout)


def test_events_are_found_by_their_own_times_and_retention_is_reported(deploy, kafka, name, monkeypatch):
    """Their records' timestamps are today's, and say nothing of them."""
    rows = messages(in_build_72(scaled), size=7000, end=4000)
    found = deploy([{"value": json.dumps(row).encode()} for row in rows])
    explanation = explain(found)
    assert (causes(explanation), explanation["notes"]) == ([("client.build", "72")], [])
    onset = Alert.model_validate_json(run("alerts", "--json").stdout.splitlines()[0]).onset
    assert explanation["events_before"] == sum(row["ts"] < to_ms(onset) for row in rows)

    monkeypatch.setattr("stream.explain.sample.BYTES", 70_000)
    explanation = explain(found, "--from", "0")
    assert causes(explanation) == [("client.build", "72")]
    assert explanation["events"] < 800

    for offset, note, cause in [
        (
            1000,
            "Retention has deleted the events before it, and perhaps its first ones.",
            [("client.build", "72")],
        ),
        (2300, f"Retention has deleted its events from topic {name}.", []),
    ]:
        with clients.admin(kafka) as admin:
            admin.delete_records({TopicPartition(name, partition): offset for partition in range(3)})
        explanation = explain(found)
        assert (causes(explanation), explanation["notes"]) == (cause, [note])


def record(row):
    build = str(row.pop("client")["build"]).encode()
    return {"value": msgspec.msgpack.encode(row), "headers": [("build", build)], "timestamp_ms": row["ts"]}


def test_a_header_explains_messages_that_cannot_be_decoded(deploy):
    records = list(map(record, messages()))
    for each in records[ONSET:]:
        if each["headers"] == [("build", b"72")]:
            each["value"] = b"\xc1"
    found = deploy(records, "invalid_rate", format="msgpack", fields={"logits": "logits"})
    explanation = explain(found)
    assert (causes(explanation), explanation["segment_by"]) == ([("$header.build", "72")], ["$header.build"])


def test_a_partition_can_be_the_cause_and_the_key_is_tried(deploy):
    rows = messages(lambda row: int(row["id"][1:]) % 3 == 1 and scaled(row))
    explanation = explain(
        deploy([record(row) | {"key": row["locale"].encode()} for row in rows], format="msgpack")
    )
    assert (causes(explanation), explanation["segment_by"]) == ([("$partition", "1")], None)
    assert "$key" in explanation["fields"]


def test_errors_are_traced_by_actuals_from_their_own_topic(deploy, broker, name):
    rows = messages(size=7000)
    actuals = [
        {"value": json.dumps({"id": row["id"], "y": actual}).encode(), "timestamp_ms": row["ts"] + 20_000}
        for row, actual in zip(rows, true_classes(rows, 5000), strict=True)
    ]
    create_topic(broker, topic := f"{name}-actuals")
    produce(broker, topic, actuals[::2])
    join = {"topic": topic, "fields": {"id": "id", "actual": "y"}, "within": "1m"}
    found = deploy([{"value": json.dumps(row).encode()} for row in rows], "accuracy", actuals=join)
    assert causes(explain(found)) == [("client.build", "72")]

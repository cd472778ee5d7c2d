"""On a real broker."""

import json
import uuid
from pathlib import Path

import pytest
from kafka import TopicPartition

from stream.cluster import clients, columns
from stream.cluster.reader import TopicReader
from stream.config.kafka import KafkaConfig
from stream.pipeline import merge
from stream.replay import engine
from tests.live import create_topic, eventually, produce, values, worker
from tests.replay.samples import BLURRED, INCIDENT, START_MS, configure, jsonl, messages, npy, printed, run

BACKFILLED_MS = START_MS + 86_400_000


@pytest.fixture(scope="module")
def topic(broker):
    """Three busy partitions and an empty one. Each record was written a day after its event."""
    topic = f"t{uuid.uuid4().hex[:10]}-outputs"
    create_topic(broker, topic, 4, retention_ms=-1)
    records = (
        {"value": value.encode(), "partition": at % 3, "timestamp_ms": BACKFILLED_MS + 1000 * at}
        for at, value in enumerate(messages(INCIDENT))
    )
    produce(broker, topic, records, batch_size=16_000)
    return topic


@pytest.fixture
def deploy(broker, topic, name):
    def deploy(**monitor):
        configure(
            {"topic": topic, **monitor}, name=name, kafka={"bootstrap_servers": broker, "start": "earliest"}
        )

    deploy()
    return deploy


def story(alerts):
    return [(alert["state"], alert["time"], alert["events_seen"]) for alert in alerts]


def test_a_topic_gives_the_alerts_of_its_file_and_the_cluster_is_left_untouched(deploy, broker):
    with clients.admin(KafkaConfig(bootstrap_servers=broker)) as admin:
        before = set(admin.list_topics()), {group["group_id"] for group in admin.list_groups()}
        alerts = printed("replay", "--json")
        assert (set(admin.list_topics()), {group["group_id"] for group in admin.list_groups()}) == before
    assert story(alerts) == story(printed("replay", jsonl("day", INCIDENT), "--json")) != []


def test_a_partition_whose_buffer_is_full_is_not_read(deploy, monkeypatch):
    whole, add, overfed = printed("replay", "--json"), engine.Judge.add, []

    def watched(judge, block):
        overfed.append(bool(block.events) and block.partition not in judge.wanted())
        return add(judge, block)

    monkeypatch.setattr(merge, "BUFFERED_EVENTS", 1)
    monkeypatch.setattr(engine.Judge, "add", watched)
    small_fetches(monkeypatch)
    assert printed("replay", "--json") == whole
    assert len(overfed) > 30
    assert not any(overfed)


def test_offsets_that_are_deleted_during_a_replay_are_reported(broker, name, monkeypatch):
    create_topic(broker, name, retention_ms=-1)
    produce(broker, name, [value.encode() for value in messages(INCIDENT)])
    configure({"topic": name}, kafka={"bootstrap_servers": broker})
    read = TopicReader.read

    def too_late(reader, partitions):
        with clients.admin(KafkaConfig(bootstrap_servers=broker)) as admin:
            admin.delete_records({TopicPartition(name, 0): 1200})
        return read(reader, partitions)

    monkeypatch.setattr(TopicReader, "read", too_late)
    assert f"topic {name}: 1,200 offsets were deleted before they could be read" in run("replay").stderr


def small_fetches(monkeypatch):
    monkeypatch.setattr(columns, "LEAST_BYTES", 20_000)
    monkeypatch.setattr(columns, "PARTITION_RECORDS", 1)


@pytest.mark.parametrize(
    ("fields", "start", "end"),
    [
        ({"time": "ts"}, "2026-01-01T00:10", "2026-01-01T00:15"),
        ({}, "2026-01-02T00:10", "2026-01-02T00:15"),
        ({}, "200", "300"),
    ],
)
def test_a_span_is_in_event_time_or_offsets(deploy, fields, start, end):
    deploy(fields=fields)
    lines = printed("score", "--from", start, "--to", end)
    assert [3 * line["offset"] + line["partition"] for line in lines] == list(range(600, 900))
    assert printed("calibrate", "--from", start, "--to", end, "--json")[0]["normal"] == 300


def test_an_earlier_span_of_the_topic_can_be_the_reference(deploy):
    result = run("replay", "--from", "2026-01-01T02:00", "--reference", "..2026-01-01T01:00", "--json")
    assert json.loads(result.stdout.splitlines()[0])["direction"] == "low"
    assert "3,600 events from a span of topic" in result.stderr


def test_alerts_are_published_only_to_a_topic_with_no_other_use(deploy, broker, topic, name):
    output = run("replay", "--json", "--publish", f"{name}-backtest").stdout_bytes
    assert values(broker, f"{name}-backtest") == output.splitlines() != []
    for taken in topic, f"{name}.windows", f"{name}.checkpoints.{topic}", "no topic":
        assert "cannot publish" in run("replay", "--publish", taken, code=2).stderr


def test_the_running_deployment_can_be_the_reference(deploy, broker, name):
    replay = "replay", npy("bad", BLURRED[:1000]), "--reference", "live", "--json"
    assert f"{name} has never run" in run(*replay, code=1).stderr
    with worker(Path("config.yaml").absolute()):
        eventually(lambda: values(broker, f"{name}.alerts"))
    result = run(*replay)
    assert json.loads(result.stdout)["kind"] == "drift"
    assert f"5,000 events from deployment {name}, 2026-01-01 00:00:00" in result.stderr

"""`init` and `check`, as a newcomer runs them."""

import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from stream.cli.main import main
from stream.cluster import clients
from stream.config.load import load_config
from stream.init.properties import kafka_settings, read_properties
from tests.decoding import cases
from tests.decoding.reading import START
from tests.live import create_topic, produce, write_config

LOGITS = np.load(Path(__file__).parents[1] / "data/fashion.npz")["id_logits"][:200].astype(float)
PROPERTIES = r"""
# saved by the platform team
bootstrap.servers = kafka.example:9093
security.protocol=SASL_SSL
sasl.mechanism: SCRAM-SHA-512
sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required \
    username="drift" \
    password="hunter\\"2";
ssl.truststore.location=ca.pem
ssl.endpoint.identification.algorithm=
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("outputs.jsonl").write_text('{"logits": [3, 1]}\n')


def driftwire(*arguments, exit_code=0):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result.output


def encoded(documents):
    return [json.dumps(document).encode() for document in documents]


def footprint(kafka, name):
    with clients.admin(kafka) as admin:
        names = [*admin.list_topics(), *map(str, admin.list_groups())]
    return [found for found in names if name in found or "driftwire" in found]


def test_init_then_check_on_a_topic_create_nothing(broker, kafka, name):
    create_topic(broker, name, partitions=2)
    outputs = [
        {"id": at, "model": "ab"[at % 2], "ts": START + at, "z": list(row)} for at, row in enumerate(LOGITS)
    ]
    produce(broker, name, [*encoded(outputs), b"\x1b[31m{", {"key": b"gone", "value": None}])
    before = footprint(kafka, name)
    assert "scores 200 sampled events" in driftwire("init", "--topic", name, "--bootstrap-servers", broker)
    [monitor] = load_config(Path("config.yaml")).monitors
    assert (monitor.fields.logits, monitor.fields.time, monitor.segment_by) == ("z", "ts", ["model"])
    report = driftwire("check")
    for fact in (
        "202 read: 200 scored, 1 skipped, 1 invalid",
        "K = 7",
        "5.0%",
        "1 undecodable",
        r"\x1b[31m{",
    ):
        assert fact in report
    assert "warning" not in report
    assert footprint(kafka, name) == before


def test_check_warns_of_what_would_go_wrong_silently(broker, name, tmp_path):
    create_topic(broker, name)
    softmax = np.exp(LOGITS) / np.exp(LOGITS).sum(axis=1, keepdims=True)
    produce(broker, name, encoded({"logits": list(p), "s": p[0] / 10, "ts": "01/02/2026"} for p in softmax))
    tau = {"kind": "alignment_likelihood", "tau": 0.3}
    monitors = [
        {"name": "a", "topic": name, "fields": {"time": "ts"}, "segment_by": ["locale"]},
        {"name": "b", "topic": name, "fields": {"time": "ts", "alignment": "s"}, "score": tau},
        {"name": "c", "topic": name, "fields": {"time": "ts"}, "where": {"$key": "x"}},
        {"name": "d", "topic": f"{name}-typo"},
    ]
    write_config(tmp_path, kafka={"bootstrap_servers": broker}, monitors=monitors)
    report = driftwire("check", exit_code=1)
    for warning in (
        "look like probabilities",
        "no message has locale",
        "could be day-first",
        "tau is 0.3, outside",
        "100.0%, below the fixed threshold",
        "no message passes where $key",
        "monitor c can score none",
        f"'{name}-typo' does not exist",
    ):
        assert warning in report


def test_init_reads_a_registry_topic(broker, name, registry):
    create_topic(broker, name)
    produce(broker, name, [cases.value("confluent-avro")])
    command = ["init", "--topic", name, "--bootstrap-servers", broker]
    assert "--schema-registry" in driftwire(*command, exit_code=2)
    driftwire(*command, "--schema-registry", registry.config.url)
    assert "1 scored" in driftwire("check")


def test_init_never_writes_over_a_file():
    Path("config.yaml").write_text("mine")
    assert "exists already" in driftwire("init", "outputs.jsonl", exit_code=2)
    assert Path("config.yaml").read_text() == "mine"


def test_init_writes_nothing_when_nothing_can_be_scored():
    assert "top_k=None" in driftwire("init", str(cases.SAMPLES / "pipeline-top1-only.json"), exit_code=1)
    assert not Path("config.yaml").exists()


def test_init_asks_where_it_cannot_tell():
    Path("two.jsonl").write_text('{"a": [[1], [2]], "b": [3, 4]}')
    assert "--field" in driftwire("init", "two.jsonl", exit_code=2)
    assert "--binary" in driftwire("init", "two.jsonl", "--field", "a", exit_code=2)
    assert "scores 2 sampled events" in driftwire("init", "two.jsonl", "--field", "a", "--binary")


def test_names_from_messages_stay_text_in_the_config():
    name = "a.b: #${HOME}\n'x"
    Path("odd.jsonl").write_text(json.dumps({name: [3, 1]}))
    driftwire("init", "odd.jsonl")
    assert load_config(Path("config.yaml")).monitors[0].reading.arrays == ((name,),)


def test_client_properties_carry_over_without_their_secrets(monkeypatch):
    Path("client.properties").write_text(PROPERTIES, newline="\r\n")
    Path("ca.pem").write_text("-----BEGIN CERTIFICATE-----")
    output = driftwire("init", "outputs.jsonl", "--command-config", "client.properties")
    assert "KAFKA_PASSWORD" in output
    assert "hunter" not in output + Path("config.yaml").read_text()
    monkeypatch.setenv("KAFKA_PASSWORD", "later")
    kafka = load_config(Path("config.yaml")).kafka
    assert (kafka.bootstrap_servers, kafka.sasl.mechanism) == (["kafka.example:9093"], "SCRAM-SHA-512")
    assert (kafka.sasl.username, kafka.sasl.password.get_secret_value()) == ("drift", "later")
    assert (kafka.tls.ca_file, kafka.tls.check_hostname) == (Path("ca.pem").absolute(), False)
    assert kafka_settings(read_properties(Path("client.properties")))["sasl"]["password"] == 'hunter"2'


def test_a_java_truststore_is_refused_with_the_way_out():
    Path("client.properties").write_text(PROPERTIES)
    Path("ca.pem").write_bytes(b"\xfe\xed\xfe\xed")
    assert "keytool" in driftwire(
        "init", "outputs.jsonl", "--command-config", "client.properties", exit_code=2
    )


def test_requirements_need_no_cluster(tmp_path):
    write_config(tmp_path, name="prod", monitors=[{"name": "m", "topic": "outputs"}])
    assert "prod.scores.outputs" in driftwire("check", "--requirements")

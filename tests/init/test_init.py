"""`init`, as a newcomer runs it."""

import json
from pathlib import Path

import pytest

from stream.cluster import clients
from stream.config.load import load_config
from stream.init.properties import kafka_settings, read_properties
from tests.decoding import cases
from tests.decoding.reading import START
from tests.live import create_topic, produce
from tests.replay.samples import NORMAL, encoded, said

LOGITS = NORMAL[:200].astype(float)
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
def _with_a_file():
    Path("outputs.jsonl").write_text('{"logits": [3, 1]}\n')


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
    assert "scores 200 sampled events" in said("init", "--topic", name, "--bootstrap-servers", broker)
    [monitor] = load_config(Path("config.yaml")).monitors
    assert (monitor.fields.logits, monitor.fields.time, monitor.segment_by) == ("z", "ts", ["model"])
    report = said("check")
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


def test_init_reads_a_registry_topic(broker, name, registry):
    create_topic(broker, name)
    produce(broker, name, [cases.value("confluent-avro")])
    command = ["init", "--topic", name, "--bootstrap-servers", broker]
    assert "--schema-registry" in said(*command, code=2)
    said(*command, "--schema-registry", registry.config.url)
    assert "1 scored" in said("check")


def test_init_never_writes_over_a_file():
    Path("config.yaml").write_text("mine")
    assert "exists already" in said("init", "outputs.jsonl", code=2)
    assert Path("config.yaml").read_text() == "mine"


CONFIGS = {
    "block": """\
# ours
defaults: {labels: {team: risk}, window: {size: 5m}}
monitors:   # the models
    - name: first   # since May
      topic: first
      # segment_by: [country]

# where alerts go
forward: {slack: {webhook_url: "${UNSET_WEBHOOK}"}}
""",
    "not indented": "defaults: {window: {size: 5m}}\nmonitors:\n- {name: first, topic: first}\nname: ours\n",
    "unended": "defaults: {window: {size: 5m}}\nmonitors: &all\n  - name: first\n    topic: first  # May",
    "flow": "defaults: {window: {size: 5m}}\nmonitors: [{name: first, topic: first}]  # ours\n",
}


@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
@pytest.mark.parametrize("text", CONFIGS.values(), ids=CONFIGS)
def test_init_adds_a_monitor_and_changes_nothing_else(text, saved):
    (path := Path("config.yaml")).write_bytes(before := saved(text).encode())
    assert "Added outputs to config.yaml" in said("init", "outputs.jsonl")
    after = path.read_bytes()
    start = next((at for at, byte in enumerate(before) if byte != after[at]), len(before))
    assert after.endswith(before[start:])
    assert after.count(b"\r") in (0, after.count(b"\n"))
    monitors = {monitor.name: monitor for monitor in load_config(path).monitors}
    assert monitors.keys() == {"first", "outputs"}
    assert monitors["outputs"].window.size == 300_000
    assert "its monitor outputs watches topic outputs" in said("init", "outputs.jsonl", code=2)
    assert path.read_bytes() == after


def test_init_adds_no_monitor_that_the_defaults_would_spoil():
    text = "defaults: {score: {kind: value}}\nmonitors: [{name: first, topic: first}]\n"
    Path("config.yaml").write_text(text)
    assert "nothing was written" in said("init", "outputs.jsonl", code=2)
    assert Path("config.yaml").read_text() == text


def test_init_samples_a_further_topic_on_the_configs_cluster(broker, name, registry):
    create_topic(broker, name)
    produce(broker, name, [cases.value("confluent-avro")])
    said("init", "outputs.jsonl", "--bootstrap-servers", broker)
    said("init", "--topic", name, "--schema-registry", registry.config.url)
    config = load_config(Path("config.yaml"))
    assert ([m.format for m in config.monitors], config.schema_registry.url) == (
        ["json", "schema_registry"],
        registry.config.url,
    )


def test_init_writes_nothing_when_nothing_can_be_scored():
    Path("nan.jsonl").write_text('{"logits": [NaN, 1]}')
    assert "a NaN" in said("init", "nan.jsonl", code=1)
    assert not Path("config.yaml").exists()


def test_init_asks_where_it_cannot_tell():
    Path("two.jsonl").write_text('{"a": [[-1.5], [2.5]], "b": [3.5, 4.5]}')
    assert "--field" in said("init", "two.jsonl", code=2)
    assert "--binary" in said("init", "two.jsonl", "--field", "a", code=2)
    assert "scores 2 sampled events" in said(
        "init", "two.jsonl", "--field", "a", "--binary", "--values", "logits"
    )


def test_names_from_messages_stay_text_in_the_config():
    name = "a.b: #${HOME}\n'x"
    Path("odd.jsonl").write_text(json.dumps({name: [3, -1.5]}))
    said("init", "odd.jsonl")
    assert load_config(Path("config.yaml")).monitors[0].reading.arrays == ((name,),)


def test_client_properties_carry_over_without_their_secrets(monkeypatch):
    Path("client.properties").write_text(PROPERTIES, newline="\r\n")
    Path("ca.pem").write_text("-----BEGIN CERTIFICATE-----")
    output = said("init", "outputs.jsonl", "--command-config", "client.properties")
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
    assert "keytool" in said("init", "outputs.jsonl", "--command-config", "client.properties", code=2)

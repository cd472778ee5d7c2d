"""Everything under docker/ that can be checked with no Docker engine."""

import json
import re
import shutil
import subprocess
import sys
import uuid
from pathlib import Path

import click
import kubernetes_validate
import numpy as np
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from stream.cli.main import main
from stream.config.load import load_config
from tests.forward.samples import AlertTopic
from tests.forward.servers import Inbox, answers, forwarding, free_address, get, program
from tests.live import create_topic, eventually, produce, worker, write_config

ROOT = Path(__file__).parents[1]
DOCKER = ROOT / "docker"
DOCKERFILE = (DOCKER / "Dockerfile").read_text()
MANIFEST = list(yaml.safe_load_all((DOCKER / "kubernetes.yaml").read_text()))
CONTAINERS = [d["spec"]["template"]["spec"]["containers"][0] for d in MANIFEST if d["kind"] == "Deployment"]
PANELS = json.loads((DOCKER / "grafana/dashboards/driftwire.json").read_text())["panels"]
QUERIES = [target["expr"] for panel in PANELS for target in panel["targets"]]
RULES = yaml.safe_load((DOCKER / "prometheus/rules.yml").read_text())["groups"][0]["rules"]


def promtool(*arguments, **options):
    subprocess.run([program("promtool"), *arguments], check=True, text=True, **options)


def parses(arguments):
    name, *options = arguments
    return main.get_command(click.Context(main), name).make_context(name, options)


def test_the_rules_pass_their_tests():
    promtool("check", "config", DOCKER / "prometheus/prometheus.yml")
    promtool("test", "rules", DOCKER / "prometheus/rules.test.yml")


def test_the_dashboard_holds_valid_queries(tmp_path):
    rules = [{"record": f"q{n}", "expr": q.replace("$__rate_interval", "1m")} for n, q in enumerate(QUERIES)]
    (tmp_path / "rules.yml").write_text(yaml.safe_dump({"groups": [{"name": "panels", "rules": rules}]}))
    promtool("check", "rules", tmp_path / "rules.yml")


def test_compose_accepts_its_file():
    compose = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    if not shutil.which(compose[0]) or subprocess.run([*compose, "version"], capture_output=True).returncode:
        pytest.skip("Docker Compose is not installed")
    subprocess.run([*compose, "-f", DOCKER / "compose.yaml", "config", "--quiet"], check=True)


def test_compose_publishes_on_loopback_and_names_what_exists():
    services = yaml.safe_load((DOCKER / "compose.yaml").read_text())["services"]

    def host_sides(key):
        return {entry.split(":")[0] for service in services.values() for entry in service.get(key, [])}

    assert host_sides("ports") == {"127.0.0.1"}
    assert {(DOCKER / source).exists() for source in host_sides("volumes")} == {True}
    assert parses(services["traffic"]["command"])
    assert parses(json.loads(re.search(r"^CMD (.*)", DOCKERFILE, re.MULTILINE)[1]))
    (variable,) = services["worker-1"]["environment"]
    assert f"${{{variable}" in (ROOT / "config.yaml").read_text()


def test_the_manifest_is_valid_and_so_are_its_config_and_commands(tmp_path, monkeypatch):
    for resource in MANIFEST:
        kubernetes_validate.validate(resource, kubernetes_validate.latest_version(), strict=True)
    monkeypatch.setenv("SLACK_WEBHOOK_URL", "http://127.0.0.1:1")
    (tmp_path / "config.yaml").write_text(MANIFEST[0]["data"]["config.yaml"])
    assert load_config(tmp_path / "config.yaml").forward
    assert [parses(container["args"]).info_name for container in CONTAINERS] == ["run", "forward"]


@pytest.fixture(scope="module")
def live(broker, tmp_path_factory):
    """The URLs of a worker and a forwarder, after drift in real model outputs has reached a webhook."""
    topic, address = AlertTopic(broker, uuid.uuid4().hex), free_address()
    data = np.load(ROOT / "tests/data/fashion.npz")
    rows = [*data["id_logits"][:6000].tolist(), *data["near_logits"].tolist()]
    with Inbox() as inbox:
        settings = topic.settings({"name": "hook", "kind": "webhook", "url": inbox.url})
        settings["monitors"] = settings["monitors"][:1]
        source = settings["monitors"][0]["topic"]
        settings["monitors"].append(
            {"name": "binary", "topic": source, "fields": {"logits": "z", "actual": "y"}}
        )
        create_topic(broker, source)
        config = write_config(tmp_path_factory.mktemp("live"), **settings)
        with worker(config, "--http", address), forwarding(settings) as forwarder:
            messages = [{"logits": row, "z": row[0] - row[2], "y": int(row[0] > row[3])} for row in rows]
            produce(broker, source, [b"junk", *(json.dumps(message).encode() for message in messages)])
            eventually(lambda: "drift" in [alert["kind"] for alert in inbox.taken()])
            eventually(lambda: "driftwire_estimated_accuracy{" in get(f"http://{address}/metrics").text)
            yield f"http://{address}", forwarder.url


def test_every_metric_and_label_in_the_dashboard_and_rules_is_served(live):
    texts = [get(f"{url}/metrics").text for url in live]
    promtool("check", "metrics", input=texts[1])
    samples = [s for text in texts for family in text_string_to_metric_families(text) for s in family.samples]
    served = {sample.name: sample.labels.keys() for sample in samples}
    for query in [*QUERIES, *(rule["expr"] for rule in RULES if rule["alert"] != "DriftwireDown")]:
        names = re.findall(r"driftwire_\w+", query)
        labels = {
            *re.findall(r"\w+", " ".join(re.findall(r"by \((.*?)\)", query))),
            *re.findall(r'(\w+)="', query),
        }
        assert names
        assert [name for name in names if name not in served or labels - served[name]] == [], query


def test_the_probes_pass_and_the_health_check_can_fail(live):
    def health_check(url):
        _, *arguments = json.loads(
            re.search(r"^ +CMD (.*)", DOCKERFILE, re.MULTILINE)[1].replace("7468", url.rpartition(":")[2])
        )
        return subprocess.run([sys.executable, *arguments], capture_output=True).returncode

    for container, url in zip(CONTAINERS, live, strict=True):
        paths = [
            container[f"{probe}Probe"]["httpGet"]["path"] for probe in ("startup", "liveness", "readiness")
        ]
        assert all(answers(url + path) for path in paths)
    assert [health_check(url) for url in (*live, f"http://{free_address()}")] == [0, 0, 1]

import pytest
from click.testing import CliRunner

from stream.cli.main import main
from stream.config.forward import Route
from tests.forward.samples import AlertTopic, alert, lifetime
from tests.forward.servers import free_address
from tests.live import write_config

HOOK = {"name": "hook", "kind": "webhook", "url": "http://127.0.0.1:1/s3cret"}


@pytest.mark.parametrize(
    ("route", "taken"),
    [
        ({}, "firing escalated resolved silence ranker"),
        ({"severity": "critical"}, "escalated resolved"),
        ({"kind": "silence"}, "silence"),
        ({"monitor": ["ranker"], "kind": ["drift", "stuck"]}, "ranker"),
    ],
)
def test_a_route_takes_what_meets_all_of_its_conditions(route, taken):
    alerts = {a.state: a for a in lifetime("a")} | {
        "silence": alert(kind="silence"),
        "ranker": alert(monitor="ranker"),
    }
    assert [name for name, a in alerts.items() if Route(**route).takes(a)] == taken.split()


@pytest.mark.parametrize(
    ("receivers", "code", "message"),
    [
        ([], 2, "no `forward` section"),
        ([HOOK, HOOK], 2, "'hook' is used twice"),
        ([HOOK | {"url": "hooks.example/s3cret"}], 2, "starts with http:// or https://"),
        ([HOOK | {"url": [HOOK["url"]] * 2}], 2, "a webhook receiver has one url"),
        ([HOOK | {"headers": {"Key": "s3cret\nMore: 1"}}], 2, "one line of ASCII"),
        ([HOOK | {"headers": {"Two words": "s3cret"}}], 2, "a header's name"),
        ([HOOK | {"headers": "Key: s3cret"}], 2, "headers"),
        ([HOOK | {"urls": HOOK["url"]}], 2, "urls"),
        ([HOOK["url"]], 2, "receivers"),
        ([HOOK | {"route": {"monitor": "clasifier"}}], 2, "monitors are classifier, ranker"),
        ([HOOK], 1, "cannot connect to Kafka"),
    ],
)
def test_a_mistake_is_named_and_quotes_no_secret(tmp_path, monkeypatch, receivers, code, message):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr("stream.basics.logs.configure", lambda *_: None)
    config = write_config(tmp_path, **AlertTopic(free_address(), "prod", partitions=0).settings(*receivers))
    result = CliRunner().invoke(main, ["forward", "--config", str(config), "--http", "127.0.0.1:0"])
    assert result.exit_code == code
    assert message in result.stderr
    assert "s3cret" not in result.output

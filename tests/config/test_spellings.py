"""Every key takes a variable and a trailing zero, and a null is never taken for a value."""

import copy
import re

import pytest
import yaml

from stream.basics.errors import BadUsage
from stream.config.load import load_config

KAFKA = """
name: prod
kafka:
  bootstrap_servers: a:9092
  security_protocol: SASL_SSL
  tls: {ca_file: ca.pem, cert_file: cert.pem, key_file: key.pem, key_password: p, check_hostname: false}
  sasl: {mechanism: OAUTHBEARER, username: u, password: p, token_url: t, scope: s, extensions: {a: b}}
  session_timeout: 1.5m
  request_timeout: 20s
  start: earliest
schema_registry: {url: 'http://r', username: u, password: p, ca_file: ca.pem}
alerts: {topic: a, retention: 7d}
flagged: {topic: f}
forward:
  page_url: http://p
  receivers:
    - name: r
      kind: webhook
      url: http://w
      headers: {A: b}
      route: {monitor: m, kind: drift, severity: critical}
monitors: [{name: m, topic: t}]
"""
MONITORS = [
    """
    labels: {team: a, paged: true}
    format: msgpack
    fields: {logits: z, time: ts, id: id, version: v}
    score: {kind: logit_gap, top_n: 3}
    values: probabilities
    classes: 5
    masked_at: -100
    date_order: dmy
    where: {final: true, tier: gold}
    segment_by: [a]
    reference: {events: 1000, file: r.json, matures_for: 0s}
    threshold: {kind: rolling, rate: 0.1, events: 100}
    window: {size: 1m, step: 10s, events: 10}
    detector: {kind: cusum, patience: 1000}
    sensitivity: 0.1
    false_alarm_every: 7d
    critical_after: 1m
    critical_share: 0.3
    max_flag_rate: 0.2
    max_invalid_rate: 0.1
    silence: 10m
    max_segments: 10
    """,
    """
    fields: {alignment: a}
    score: {kind: alignment_likelihood, tau: 0.1, k: 50, epsilon: 0.4}
    threshold: {kind: quantile, rate: 0.1}
    detector: {kind: adwin, delta: 0.1, clock: 8, max_buckets: 4, min_window_length: 4, grace_period: 4}
    sensitivity: high
    silence: false
    """,
    """
    fields: {id: id}
    binary: true
    classes: [false, true]
    decision_threshold: 0.3
    actuals: {topic: a, format: json, fields: {id: id, actual: y, time: ts}, within: 1h, default: 0}
    threshold: {kind: fixed, value: 1.5}
    detector: {kind: page_hinkley, min_instances: 9, delta: 0.1, threshold: 9, alpha: 0.9, mode: up}
    """,
    "only_class: 1",
    "fields: {value: v, predicted: p, actual: y}",
]
CONFIGS = [
    yaml.safe_load(KAFKA),
    *({"monitors": [{"name": "m", "topic": "t"} | yaml.safe_load(text)]} for text in MONITORS),
]


def leaves(value, way=()):
    if not isinstance(value, dict | list):
        return [(way, value)]
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return [leaf for key, item in items for leaf in leaves(item, (*way, key))]


@pytest.fixture
def load(tmp_path):
    def load(config, way=(), typed=None):
        """With the value at the end of a way as it is typed."""
        holder = config = copy.deepcopy(config)
        for key in way[:-1]:
            holder = holder[key]
        if way:
            holder[way[-1]] = "TYPED"
        (tmp_path / "config.yaml").write_text(yaml.safe_dump(config).replace("TYPED", typed or ""))
        return load_config(tmp_path / "config.yaml", unused=())

    return load


@pytest.mark.parametrize("config", CONFIGS)
def test_a_variable_or_a_trailing_zero_changes_nothing(load, monkeypatch, config):
    expected = load(config)
    for way, value in leaves(config):
        monkeypatch.setenv("GIVEN", text := str(value).lower() if isinstance(value, bool) else str(value))
        zero = {float: f"{value}0", int: f"{value}.00"}.get(type(value), f"${{UNSET:-{text}}}")
        for typed in "${GIVEN}", zero:
            assert load(config, way, typed) == expected, (way, typed)


@pytest.mark.parametrize("config", CONFIGS)
def test_a_null_is_no_value_or_is_refused_by_its_key(load, config):
    for way, _ in leaves(config):
        try:
            outcome = repr(load(config, way, "null"))
        except BadUsage as error:
            outcome = str(error).partition("config.yaml: ")[2]
            assert any(str(key) in outcome for key in way), (way, outcome)
        assert not re.search(r"['/]None", outcome), way


@pytest.mark.parametrize(
    ("key", "typed", "expected"),
    [
        ("max_invalid_rate", "${UNSET:-null}", {"max_invalid_rate": None}),
        ("max_invalid_rate", "${UNSET:-}", {}),
        ("reference", "{file: null}", {}),
        ("reference", "{file: '${UNSET:-}'}", {}),
        ("labels", "{team: '${UNSET:-}'}", {"labels": {"team": ""}}),
    ],
)
def test_a_variable_may_leave_a_key_out_or_make_it_null(load, key, typed, expected):
    monitor = {"name": "m", "topic": "t"}
    assert load({"monitors": [monitor]}, ("monitors", 0, key), typed) == load(
        {"monitors": [monitor | expected]}
    )

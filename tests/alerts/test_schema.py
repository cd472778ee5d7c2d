"""The published schema, against the model and against the engine's alerts on real model outputs."""

import json
from pathlib import Path

import numpy as np
import pytest
from jsonschema import Draft202012Validator

from monitors import logit_gap
from monitors.events import NO_TIME, Categorical, Events
from monitors.monitor import Monitor
from monitors.settings import Rules
from stream.alerts.schema import schema_text
from stream.config.forward import Route
from stream.pipeline.records import alert_record

ROOT = Path(__file__).parents[2]
PUBLISHED = (ROOT / "docs/alert.schema.json").read_text()
VALIDATOR = Draft202012Validator(json.loads(PUBLISHED))


@pytest.fixture(scope="module", params=["timed", "untimed"])
def alerts(request):
    """Unseen classes, then a stuck model, then invalid messages, with normal traffic around each."""
    data, rng = np.load(ROOT / "tests/data/fashion.npz"), np.random.default_rng(0)
    normal, near = logit_gap(data["id_logits"]), logit_gap(data["near_logits"])
    spells = [rng.choice(near, 8000), np.full(4000, 5.0), np.full(4000, np.nan)]
    parts = [part for spell in spells for part in (rng.choice(normal, 20_000), spell)]
    score = np.concatenate([*parts, rng.choice(normal, 20_000)]).astype(np.float32)
    offset = np.arange(len(score))
    time = 1_767_225_600_000 + 200 * offset if request.param == "timed" else np.full(len(score), NO_TIME)
    reason = Categorical(np.isnan(score).astype(np.int32), ["", "bad_json"])
    events = Events(time, np.zeros(len(score), np.int32), offset, score, reason=reason)
    return Monitor(Rules(name="m", topic="t"), deployment="prod").judge(events).alerts


def test_the_published_schema_is_current():
    assert schema_text() == PUBLISHED, "run: python -m stream.alerts.schema > docs/alert.schema.json"
    Draft202012Validator.check_schema(VALIDATOR.schema)


def test_real_alerts_validate_and_damaged_ones_do_not(alerts):
    assert {alert.kind for alert in alerts} >= {"drift", "stuck", "invalid_rate"}
    for alert in alerts:
        value = json.loads(alert_record(alert).value)
        VALIDATOR.validate(value)
        assert VALIDATOR.is_valid(value | {"added_later": 1})
        assert not VALIDATOR.is_valid(value | {"state": "open"})
        assert not VALIDATOR.is_valid({key: item for key, item in value.items() if key != "id"})


@pytest.mark.parametrize("alerts", ["timed"], indirect=True)
def test_a_critical_route_gets_the_end_of_every_real_incident_that_it_gets(alerts):
    taken = list(filter(Route(severity="critical").takes, alerts))
    assert "escalated" in {alert.state for alert in taken}
    assert {alert.incident: alert.state for alert in taken} == {alert.incident: "resolved" for alert in taken}


def test_the_docs_describe_every_field():
    text = (ROOT / "docs/alerts.md").read_text()
    assert [field for field in VALIDATOR.schema["properties"] if f"`{field}`" not in text] == []

from pathlib import Path

import pytest
import yaml
from jsonschema import Draft202012Validator

from stream.config.schema import config_schema, schema_text
from tests.config.test_defaults import DEFAULTS, OWN
from tests.config.test_spellings import CONFIGS

ROOT = Path(__file__).parents[2]
VALIDATOR = Draft202012Validator(config_schema())


def test_the_published_schema_is_that_of_the_models():
    Draft202012Validator.check_schema(VALIDATOR.schema)
    published = (ROOT / "docs/config.schema.json").read_text()
    assert schema_text() == published, "run: python -m stream.config.schema > docs/config.schema.json"


def as_variables(value):
    if isinstance(value, dict):
        return {key: as_variables(item) for key, item in value.items()}
    return list(map(as_variables, value)) if isinstance(value, list) else "${GIVEN}"


@pytest.mark.parametrize(
    "config", [*CONFIGS, *map(yaml.safe_load, [DEFAULTS + OWN, (ROOT / "config.yaml").read_text()])]
)
def test_a_config_that_loads_fits_the_schema_also_with_variables(config):
    for written in config, as_variables(config):
        assert [(error.json_path, error.message) for error in VALIDATOR.iter_errors(written)] == []


@pytest.mark.parametrize(
    "keys",
    [
        "sensitivty: low",
        "sensitivity: lowest",
        "critical_after: 30",
        "silence: never",
        "format: avro",
        "score: {kind: energy, tau: 1}",
        "threshold: {kind: quantile, rate: 5}",
        "fields: {logit: z}",
        "segment_by: locale",
        "where: {user: {tier: 1}}",
    ],
)
def test_a_mistake_in_a_monitor_or_its_defaults_does_not_fit(keys):
    monitor, wrong = {"name": "m", "topic": "t"}, yaml.safe_load(keys)
    assert not VALIDATOR.is_valid({"monitors": [monitor | wrong]})
    assert not VALIDATOR.is_valid({"defaults": wrong, "monitors": [monitor]})


def test_a_monitor_needs_a_name_and_from_somewhere_a_topic():
    configs = [{"monitors": [{"name": "m"}]}, {"defaults": {"name": "m"}, "monitors": [{"topic": "t"}]}]
    assert not any(map(VALIDATOR.is_valid, configs))

"""`check --offline` and `--against`, as a pull request runs them."""

from pathlib import Path

import pytest
import yaml

from tests.replay.samples import said

SECTIONS = {
    "kafka": {"bootstrap_servers": "${UNSET_SERVERS}"},
    "schema_registry": {"url": "${UNSET_REGISTRY}"},
}
FRAUD = {"name": "fraud", "topic": "fraud", "format": "schema_registry"}
OTHER = {"name": "other", "topic": "other"}


def save(file, *monitors, **sections):
    Path(file).write_text(yaml.safe_dump(SECTIONS | sections | {"monitors": list(monitors)}))


def test_it_needs_no_variable_of_a_connection_but_still_finds_its_typos():
    save("config.yaml", FRAUD)
    assert "kafka: a variable is not set" in said("check", "--offline")
    save("config.yaml", FRAUD, kafka={"bootstrap_server": "${UNSET_SERVERS}"})
    assert "did you mean bootstrap_servers?" in said("check", "--offline", code=2)
    save("config.yaml", FRAUD | {"reference": {"file": "gone.json"}})
    assert "cannot read the reference file" in said("check", "--offline", code=2)


@pytest.mark.parametrize(
    ("edit", "told"),
    [
        ({"segment_by": ["country"]}, "fraud: reset by its segment_by; it resolves its incidents"),
        ({"score": {"kind": "energy"}, "fields": {"logits": "z"}}, "fraud: reset by its score, fields;"),
        ({"topic": "fraud-2"}, "fraud: reset by its topic;"),
        ({"topic": "fraud-2"}, "needs further topics or ACLs"),
        ({"sensitivity": "low"}, "fraud: keeps its reference and incidents; edited: sensitivity"),
        ({"name": "renamed"}, "renamed: new\nfraud: removed; its incidents are resolved"),
    ],
)
def test_it_says_what_an_edit_does_to_each_monitor(edit, told):
    save("deployed.yaml", FRAUD, OTHER)
    save("config.yaml", FRAUD | edit, OTHER)
    output = said("check", "--against", "deployed.yaml")
    assert told in output
    assert "1 monitor unchanged" in output


def test_an_edit_of_the_defaults_or_the_name_reaches_every_monitor():
    save("deployed.yaml", FRAUD, OTHER)
    save("config.yaml", OTHER, FRAUD | {"values": "logits"})
    assert "2 monitors unchanged\nconfig.yaml is valid" in said("check", "--against", "deployed.yaml")
    save("config.yaml", FRAUD, OTHER, defaults={"where": {"env": "prod"}})
    assert said("check", "--against", "deployed.yaml").count("reset by its where") == 2
    save("config.yaml", FRAUD, OTHER, name="second")
    assert "every monitor is reset" in said("check", "--against", "deployed.yaml")

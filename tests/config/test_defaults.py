import pytest

from stream.basics.errors import BadUsage
from stream.config.load import load_config

DEFAULTS = """
defaults:
  topic: t
  labels: {team: ml, kind: model}
  fields: {time: ts, id: id}
  where: {stage: prod}
  segment_by: [locale]
  threshold: {kind: rolling, rate: 0.1, events: 100}
  reference: {file: r.json}
  max_flag_rate: ${RATE:-0.2}
"""
SPELLED_OUT = """
monitors:
  - name: a
    topic: t
    labels: {team: ml, kind: model}
    fields: {time: ts, id: id}
    where: {stage: prod}
    segment_by: [locale]
    threshold: {kind: rolling, rate: 0.2, events: 100}
    reference: {file: r.json}
    max_flag_rate: 0.2
  - name: b
    topic: u
    labels: {team: ml, kind: canary}
    fields: {id: id, logits: z}
    threshold: {kind: quantile}
    reference: {file: r.json, events: 200}
"""
OWN = """
monitors:
  - {name: a, threshold: {rate: 0.2}, max_flag_rate: '${UNSET:-}'}
  - name: b
    topic: u
    labels: {kind: canary}
    fields: {time: null, logits: z}
    where: {}
    segment_by: []
    threshold: {kind: quantile}
    reference: {events: 200}
    max_flag_rate: null
"""


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "config.yaml").write_text(text)
        return load_config(tmp_path / "config.yaml")

    return load


def test_monitors_inherit_what_they_do_not_set(load):
    assert load(DEFAULTS + OWN).monitors == load(SPELLED_OUT).monitors


@pytest.mark.parametrize(
    ("defaults", "own", "mistake"),
    [
        ("{sensitivty: low}", "", "defaults.sensitivty: unknown key; did you mean sensitivity?"),
        ("{window: {size: 5}}", "window: {events: 9}", "defaults.window.size: found 5; a duration is"),
        ("{window: {size: 5s}}", "window: {events: 0}", "monitors[0].window.events: found 0;"),
        ("{segment_by: [a.*]}", "", "defaults.segment_by[0]: found 'a.*';"),
        ("{name: x}", "", "defaults.name: each monitor needs a name of its own"),
        ("[a]", "", "defaults: should be a valid dictionary"),
    ],
)
def test_a_mistake_is_named_once_where_it_is_written(load, defaults, own, mistake):
    with pytest.raises(BadUsage) as refusal:
        load(f"defaults: {defaults}\nmonitors: [{{name: a, topic: t, {own}}}, {{name: b, topic: t}}]")
    (line,) = str(refusal.value).splitlines()
    assert mistake in line


def test_inherited_values_count_toward_the_limit(load):
    labels = ", ".join(f"k{at}: v" for at in range(400))
    with pytest.raises(BadUsage, match="too large for a config"):
        load(f"defaults: {{labels: {{{labels}}}}}\nmonitors: [{'{name: a},' * 300}]")

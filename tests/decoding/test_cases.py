"""What model servers write gives its stated outcome, with a written config and with the one `init` writes."""

import numpy as np
import pytest

from stream.basics.errors import Failure
from stream.config.load import load_config
from stream.init.template import config_text
from stream.pipeline.scoring.scorer import Scorer
from stream.sources.guessing.guess import Hints, guess
from stream.sources.guessing.sample import sample_of
from tests.decoding.cases import CASES, gaps, headers, settings, value
from tests.decoding.reading import NOW, column, messages, monitor

# What cannot be scored is sampled beside what the same server writes when it can.
BESIDE = {
    "plain-nan": "plain-logits",
    "plain-truncated": "plain-logits",
    "tombstone": "plain-logits",
    "seldon-shape-mismatch": "seldon-raw-fp32",
    "mlserver-null-in-row": "mlserver-response",
    "kserve-request": "kserve-v1-binary-mode",
    "kserve-request-structured-mode": "kserve-v2-structured-mode",
    "pipeline-top1-only": "tei-predict-batch",
}
# Numbers from 0 to 1 are not taken for logits unasked.
HINTS = {"msgpack-alignment-scores": Hints(values="logits")}


def batch(*names):
    return messages([value(name) for name in names], headers=[headers(name) for name in names])


def assert_outcome(name, config, registry):
    result = Scorer([config], registry.config).score(batch(name), now_ms=NOW)
    scores, outcome = column(result, "score"), CASES[name]["outcome"]
    if outcome == "scored":
        assert (scores, result.rejects) == (pytest.approx(gaps(name), rel=1e-6), [])
    else:
        assert np.isnan(scores).tolist() == [True] * len(result.rejects) == [True] * (outcome == "invalid")


@pytest.mark.parametrize("name", CASES)
def test_a_written_config_gives_the_outcome(name, registry):
    assert_outcome(name, monitor(**settings(name)), registry)


@pytest.mark.parametrize("name", CASES)
def test_a_guessed_config_gives_the_outcome(name, registry, tmp_path):
    sample = sample_of([batch(name, BESIDE.get(name, name))], None, registry.config)
    guessed = guess(sample, HINTS.get(name, Hints())).only() | {"name": "m", "topic": "t"}
    (tmp_path / "config.yaml").write_text(config_text({}, {"url": registry.config.url}, guessed))
    assert_outcome(name, load_config(tmp_path / "config.yaml").monitors[0], registry)


@pytest.mark.parametrize("name", [n for n, case in CASES.items() if case["logits"] and "chat" not in n])
def test_the_logits_behind_the_events_are_the_stated_ones(name, registry):
    config = monitor(**settings(name))
    [decoded] = Scorer([config], registry.config).decode(batch(name), now_ms=NOW).values()
    selection = decoded.select(config)
    logits = selection.outputs.logits(selection.rows)
    np.testing.assert_allclose(logits, np.array(CASES[name]["logits"], float), rtol=1e-12)


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if "labels" in case])
def test_the_predicted_class_is_a_label_not_a_position(name):
    result = Scorer([monitor(**settings(name))]).score(batch(name), now_ms=NOW)
    assert column(result, "predicted") == [labels[0] for labels in CASES[name]["labels"]]


def test_a_lone_label_says_what_to_turn_on():
    result = Scorer([monitor(**settings("pipeline"))]).score(batch("pipeline-top1-only"), now_ms=NOW)
    assert "top_k=None" in result.rejects[0].detail


def test_a_topic_of_requests_alone_is_named_as_such():
    with pytest.raises(Failure, match="every message is a request"):
        guess(sample_of([batch("kserve-request")], None, None), Hints())

import json
import math
import random
from contextlib import suppress
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
from click.testing import CliRunner

from stream.basics.errors import Failure
from stream.cli.main import main
from stream.config.monitor import MonitorConfig
from stream.sources.files.source import FileSource
from stream.sources.guessing.guess import Hints, guess
from stream.sources.guessing.rule import Values
from stream.sources.guessing.sample import Sample
from stream.sources.guessing.settings import valid
from tests.replay.samples import printed, run
from tests.sources.layouts import (
    ASKED,
    CONFIDENCE,
    READ,
    ROW,
    ROWS,
    SEPARATE,
    WINNER,
    P,
    each,
    entries,
    lines,
    table,
)

SAMPLES = Path(__file__).with_name("samples")
CASES = {case["file"]: case for case in json.loads((SAMPLES / "cases.json").read_text())}


def assert_reads(expected, *options):
    found = printed("score", "outputs", *options)
    assert ("score" in found[0]) == ("score" in expected)
    if "score" in expected:
        assert [line["score"] for line in found] == pytest.approx(expected["score"], rel=1e-4, abs=1e-5)
    if "predicted" in expected:
        assert [line["predicted"] for line in found] == expected["predicted"].tolist()


@pytest.mark.parametrize("name", CASES)
def test_an_ordinary_file_gives_its_stated_outcome(name):
    case, result = (
        CASES[name],
        CliRunner().invoke(main, ["score", str(SAMPLES / name)], catch_exceptions=False),
    )
    found = [json.loads(line) for line in result.stdout.splitlines()]
    if name in ("kaggle_binary.csv", "multilabel_submission.csv"):
        assert (result.exit_code, found) == (2, [])
        assert "--values probabilities" in result.stderr
        return
    assert result.exit_code == 0, result.stderr
    assert "could not be scored" not in result.stderr
    if case["first_score"] is None:
        assert {tuple(line.keys() - {"id", "index"}) for line in found} == {("predicted",)}
    else:
        assert (len(found), found[0]["score"]) == (
            case["events"],
            pytest.approx(case["first_score"], abs=1e-4),
        )
    assert ("skipped 3 tool calls" in result.stderr) == (name == "chat-tool-calls.jsonl")
    if "first_time" in case:
        assert case["first_time"][:-1].replace("T", " ") in run("replay", SAMPLES / name, code=1).stdout


@pytest.mark.parametrize("name", READ)
def test_a_layout_is_read_with_no_config_and_with_the_one_that_init_writes(name):
    text, expected = READ[name]
    Path("outputs").write_text(text)
    assert_reads(expected)
    run("init", "outputs")
    assert_reads(expected)


@pytest.mark.parametrize("name", ASKED)
def test_an_open_choice_is_asked_about_and_the_advice_settles_it(name):
    text, options, expected = ASKED[name]
    Path("outputs").write_text(text)
    assert options in run("score", "outputs", code=2).stderr
    if expected:
        assert_reads(expected, *options.split())


def test_field_says_where_the_numbers_are_and_not_what_they_mean():
    Path("outputs").write_text(table(a=P.max(axis=1), confidence=P.max(axis=1), **each("{}", P)))
    assert_reads({"score": CONFIDENCE["score"]}, "--field", "confidence")
    assert_reads(ROW, "--field", "cat,dog,fox")
    assert "--values" in run("score", "outputs", "--field", "a", code=2).stderr
    assert (
        "nothing is found at --field 'cat,cow'"
        in run("score", "outputs", "--field", "cat,cow", code=2).stderr
    )


@pytest.mark.parametrize(
    "text",
    [table(**each("prob_{}", SEPARATE)), lines(entries, SEPARATE), lines(lambda p: {"probs": [p]}, SEPARATE)],
    ids=["columns", "entries", "matrix"],
)
def test_init_writes_a_monitor_for_each_independent_label(text):
    Path("outputs").write_text(text)
    assert "3 independent labels" in run("init", "outputs", "--values", "independent").stdout
    name = "outputs-dog" if "dog" in text else "outputs-1"
    assert_reads({"score": np.abs(np.log(SEPARATE[:, 1] / (1 - SEPARATE[:, 1])))}, "--monitor", name)


def test_a_file_that_is_sorted_by_class_is_sampled_all_over():
    confidence = np.random.default_rng(0).uniform(0.5, 1, 2000)
    Path("outputs").write_text(table(prediction=[1] * 1000 + [0] * 1000, score=confidence))
    assert_reads({"score": confidence})


def test_the_options_do_not_go_with_a_config():
    Path("outputs").write_text(table(score=np.linspace(0, 1, ROWS)))
    run("init", "outputs", "--values", "value")
    assert (
        "set them in config.yaml"
        in run("score", "outputs", "--config", "config.yaml", "--binary", code=2).stderr
    )


def test_true_classes_are_found_only_where_they_are_named_so_and_fit_the_classes():
    def actual(**columns):
        Path("outputs").write_text(table(**each("prob_{}", P), **columns))
        return FileSource("outputs").monitor.fields.actual

    assert actual(y_true=WINNER) == "y_true"
    assert [actual(target=WINNER), actual(y_true=P[:, 0]), actual(actual=["no", "ok"] * 30)] == [None] * 3


def test_completions_without_logprobs_say_what_to_request():
    choice = {"finish_reason": "stop", "logprobs": {"token_logprobs": [-0.1, -2.0], "top_logprobs": None}}
    Path("outputs").write_text(json.dumps({"choices": [choice]}))
    assert "top_logprobs" in run("score", "outputs", code=1).stderr


def any_value(rng, depth):
    """Made of the names and values that guessing looks for."""
    plain = [
        0,
        1,
        0.5,
        0.25,
        -1.5,
        100,
        1e308,
        10**400,
        math.nan,
        -math.inf,
        None,
        True,
        "",
        "cat",
        "[1,",
        "{}",
    ]
    keys = "logits prob_a prob_b score label prediction y_true shape data name choices top_logprobs ts"
    form = rng.randrange(4) if depth else 0
    if form == 0:
        return rng.choice(plain)
    if form == 1:
        return [rng.choice(plain[:10]) for _ in range(rng.randrange(4))]
    if form == 2:
        return [any_value(rng, depth - 1)] * rng.randrange(3)
    return {key: any_value(rng, depth - 1) for key in rng.sample(keys.split(), rng.randrange(5))}


@pytest.mark.filterwarnings("error")
def test_any_messages_give_a_valid_monitor_or_a_message():
    rng = random.Random(0)
    for _ in range(1000):
        documents = [any_value(rng, 3) for _ in range(rng.randint(1, 3))]
        documents *= rng.choice([1, 1, 25])
        hints = Hints(
            values=rng.choice([None] * 16 + list(get_args(Values))),
            field=rng.choice([None] * 6 + ["$", "score"]),
        )
        with suppress(Failure):
            for settings in guess(Sample("json", documents, [[]] * len(documents)), hints).monitors.values():
                assert valid(MonitorConfig, settings | {"name": "m", "topic": "t"})


def test_values_chooses_among_the_outputs_and_never_an_input():
    Path("outputs").write_text(table(tenure=P[:, 0] * 9, y_pred_proba=P[:, 1], y_pred=WINNER))
    assert_reads({"score": P[:, 1]}, "--values", "value")
    assert_reads({"predicted": WINNER}, "--values", "class")


def test_any_field_of_a_completion_can_be_named():
    Path("outputs").write_text('{"choices": [{"finish_reason": "stop", "logprobs": null}]}')
    assert_reads({"predicted": np.array(["stop"])}, "--field", "choices.0.finish_reason")

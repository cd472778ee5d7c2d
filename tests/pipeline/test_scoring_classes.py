"""Predicted and true classes, plain values, and ids, for each event of a message."""

import json
import math

import numpy as np
import pytest
from pydantic import ValidationError

from stream.decoding.inference import Output, Response
from stream.pipeline.scoring.scorer import Scorer
from tests.decoding.reading import NOW, column, messages, monitor, outcomes, scored

PROBABILITY = {"fields": {"logits": "p"}, "values": "probabilities"}
NAMES = {"classes": ["legit", "fraud"]}


def classes(values, /, **settings):
    """For each event, its class, or its reason if it has none."""
    result = scored(values, **settings)
    predicted = column(result, "predicted")
    reasons = column(result, "reason") if result.rejects else predicted
    return [reason or name for reason, name in zip(reasons, predicted, strict=True)]


def entries(**scores):
    return [{"label": label, "score": score} for label, score in scores.items()]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("refund", ["refund"]),
        ([True, 1, 1.0, "1", "1.0", "TRUE", False], ["1"] * 6 + ["0"]),
        ([[2], [0]], ["2", "0"]),
        ('["a", "b"]', ["a", "b"]),
        ("[CLS]", ["[CLS]"]),
        ({"shape": [2, 1], "datatype": "INT64", "data": [0, 3]}, ["0", "3"]),
        (None, ["missing_field"]),
        ([], ["missing_field"]),
        (["a", None], ["missing_field"]),
        (math.nan, ["missing_field"]),
        ([1, 0.73], ["bad_shape"]),
        ({"label": "a"}, ["bad_shape"]),
    ],
)
def test_a_class_alone(given, expected):
    assert classes([{"y": "x"}, None, {"y": given}], fields={"predicted": "y"}) == ["x", *expected]


def test_a_class_alone_has_a_score_of_zero_and_its_place_in_the_message():
    result = scored([{"y": [1, 0, 1]}, b"{", {"y": 1}], fields={"predicted": "y"})
    assert np.array_equal(column(result, "score"), [0, 0, 0, np.nan, 0], equal_nan=True)
    assert (column(result, "row"), column(result, "batch_size")) == ([0, 1, 2, 0, 0], [3, 3, 3, 0, 0])


@pytest.mark.parametrize(
    ("datatype", "raw", "contents", "expected"),
    [
        ("INT64", np.array([2, 0], "<i8").tobytes(), {"int64": [2, 0]}, ["2", "0"]),
        ("UINT8", b"\2\0", {"uint32": [2, 0]}, ["2", "0"]),
        ("BOOL", b"\1\0", {"flags": [True, False]}, ["1", "0"]),
        ("BYTES", b"\3\0\0\0cat\2\0\0\0ox", {"texts": [b"cat", b"ox"]}, ["cat", "ox"]),
    ],
)
def test_classes_in_an_inference_response(datatype, raw, contents, expected):
    def response(raws, **more):
        output = Output(name="y", datatype=datatype, shape=[2, 1], **more).SerializeToString()
        return Response(outputs=[output], raw_output_contents=raws).SerializeToString()

    values = [response([raw]), response([], contents=contents)]
    assert classes(values, format="inference_protobuf", fields={"predicted": "outputs.y"}) == expected * 2


def test_a_value_keeps_its_sign():
    values = [{"value": value} for value in (-1, [0.5, "2"], [[-3], [4]], [[1, 2], [3, 4]], math.inf)]
    assert outcomes(values, score={"kind": "value"}) == [-1, 0.5, 2, -3, 4, "bad_shape", "not_finite"]


def test_a_top_label_with_its_confidence():
    values = [entries(POSITIVE=0.75, NEGATIVE=0.5), [{"score": 0.5}], entries(NEGATIVE=1)]
    fields = {"value": "*.score", "predicted": "*.label"}
    assert outcomes(values, fields=fields) == [0.75, 0.5, "missing_field", 1]
    assert classes(values, fields=fields) == ["POSITIVE", "NEGATIVE", "missing_field", "NEGATIVE"]


def test_a_given_class_goes_before_the_largest_logit_and_must_fit_the_rows():
    values = [{"logits": [3, 1], "y": 1}, {"logits": [[3, 1], [3, 1]], "y": 1}]
    assert classes(values, fields={"logits": "logits", "predicted": "y"}) == ["1", "bad_shape"]


@pytest.mark.parametrize(
    ("spell", "settings"),
    [
        (lambda p: p, {"values": "probabilities"}),
        (lambda p: [1 - p, p], {"values": "probabilities"}),
        (lambda p: 100 * p, {"values": "percent"}),
        (lambda p: math.log(p), {"values": "logprobs"}),
        (lambda p: math.log(p / (1 - p)), {}),
        (lambda p: entries(fraud=p, legit=1 - p), {"values": "probabilities"}),
        (lambda p: entries(LABEL_1=p, LABEL_0=1 - p), {"values": "probabilities"}),
        (
            lambda p: entries(fraud=p) if p > 0.5 else entries(legit=1 - p),
            {"values": "probabilities", "binary": True},
        ),
    ],
)
def test_the_decision_threshold_sets_the_class_and_not_the_score(spell, settings):
    chances = [0.01, 0.3, 0.31, 0.9]
    values = [{"logits": spell(p)} for p in chances]
    result = scored(values, decision_threshold=0.3, **NAMES, **settings)
    assert column(result, "predicted") == ["legit", "legit", "fraud", "fraud"]
    assert column(result, "probability") == pytest.approx(chances)
    assert column(result, "score") == pytest.approx([abs(math.log(p / (1 - p))) for p in chances])
    assert classes(values, **NAMES, **settings) == ["legit", "legit", "legit", "fraud"]


def test_a_decision_threshold_never_guesses_which_label_is_positive():
    rows = [
        {"yes": 0.4, "no": 0.6},
        {"true": 0.4, "false": 0.6},
        {"fraud": 0.4, "legit": 0.6},
        [0.2, 0.4, 0.4],
    ]
    found = classes([{"p": row} for row in rows], decision_threshold=0.3, **PROBABILITY)
    assert found == ["yes", "1", "bad_shape", "bad_shape"]


def test_a_binary_model_that_gives_its_top_label_predicts_that_label():
    values = [{"p": entries(NEGATIVE=0.75)}, {"p": entries(POSITIVE=0.75)}]
    result = scored(values, binary=True, **PROBABILITY)
    assert (column(result, "predicted"), column(result, "probability")) == (
        ["NEGATIVE", "POSITIVE"],
        [0.25, 0.75],
    )


def test_only_rows_of_two_have_a_probability():
    assert scored([{"logits": [1, 2, 3]}]).block.events["m"].probability is None
    found = column(scored([{"logits": [1, 2, 3]}, {"logits": [1, 1]}, b"{"]), "probability")
    assert np.array_equal(found, [np.nan, 0.5, np.nan], equal_nan=True)


def test_names_are_given_to_indexes_even_if_they_are_numbers():
    values = [{"logits": [0, 5, 1], "y": 1}, {"logits": [0, 1, 5], "y": 0}]
    result = scored(values, classes=[1, 2, 3], fields={"actual": "y"}, segment_by=["$predicted"])
    assert (column(result, "predicted"), column(result, "actual")) == (["2", "3"], ["1", "1"])
    assert column(result, "segment")[0] == '{"$predicted":"2"}'


def test_a_batch_of_single_probabilities_is_not_cut_into_pairs_by_two_names():
    values = [{"p": [[0.1], [0.2], [0.7], [0.1]]}]
    assert classes(values, **NAMES, **PROBABILITY) == ["bad_shape"]
    assert classes([{"p": [[0.1], [0.2], [0.7]]}], binary=False, **NAMES, **PROBABILITY) == ["bad_shape"]
    assert classes(values, binary=True, **NAMES, **PROBABILITY) == ["legit", "legit", "fraud", "legit"]


@pytest.mark.parametrize(
    ("rows", "settings"),
    [
        ([[0.9, 0.75, 0.8], [0.1, 0.25, 0.1]], {"only_class": 1}),
        ({"shape": [2, 2], "data": [0.9, 0.75, 0.1, 0.25]}, {"only_class": "b", "classes": ["a", "b"]}),
        ([entries(a=0.9, b=0.75), entries(b=0.25, a=0.1)], {"only_class": "b"}),
    ],
)
def test_one_class_of_a_multi_label_model_is_a_binary_model(rows, settings):
    result = scored([{"p": rows}], **settings, **PROBABILITY)
    assert (column(result, "predicted"), column(result, "probability")) == (["1", "0"], [0.75, 0.25])


def test_a_row_without_the_one_class_is_invalid():
    values = [{"p": entries(a=0.9, c=0.8)}, {"p": [0.9, 0.8]}, {"p": entries(b=0.9)}]
    assert classes(values, only_class="b", **PROBABILITY) == ["missing_field", "missing_field", "1"]


def test_an_actual_is_named_as_the_predictions_are():
    given = [True, 1, "1", "1.0", "fraud", False, None, math.nan, "", "chargeback"]
    values = [*({"p": 0.9, "y": actual} for actual in given), {"p": 0.9}, {"p": "x", "y": 1}]
    result = scored(values, fields={"logits": "p", "actual": "y"}, values="probabilities", **NAMES)
    assert column(result, "actual") == ["fraud"] * 5 + ["legit", "", "", "", "chargeback", "", ""]


def test_listed_fields_name_the_classes():
    result = scored([{"cat": 1, "dog": 4, "y": 1}], fields={"logits": ["cat", "dog"], "actual": "y"})
    assert (column(result, "predicted"), column(result, "actual")) == (["dog"], ["dog"])


@pytest.mark.parametrize(
    ("given", "ids", "actuals"),
    [
        (["a", 7], [b"a", b"7"], ["a", "7"]),
        ([["a"], [None]], [b"a", b""], ["a", ""]),
        ("a", [b"a", b"a"], ["", ""]),
        ([1, 2, 3], [b"[1,2,3]"] * 2, ["", ""]),
        ([], [b"", b""], ["", ""]),
    ],
)
def test_a_list_gives_each_row_its_own_id_and_actual(given, ids, actuals):
    values = [{"logits": [3, 1], "x": ["z"]}, {"logits": [[3, 1], [3, 1]], "x": given}, {"x": 1}]
    result = scored(values, fields={"id": "x", "actual": "x"})
    assert (column(result, "id"), column(result, "actual")) == ([b"z", *ids, b"1"], ["z", *actuals, ""])


@pytest.mark.parametrize("ids", [[17, None], ["17", None], [17.0, None], ["17.0", ""], ["17", []]])
def test_an_id_has_one_spelling(ids):
    assert column(scored([{"logits": 1, "id": id} for id in ids], fields={"id": "id"}), "id") == [b"17", b""]


def test_a_long_list_of_large_ids_keeps_every_digit():
    ids = [2**62 + at for at in range(200)]
    value = json.dumps({"id": ids, "y": [1] * 200, "x": "\ud800"}).encode()  # too odd for the fast path
    assert column(scored([value], fields={"id": "id", "predicted": "y"}), "id") == [b"%d" % id for id in ids]


def test_an_actuals_topic_is_read_as_a_model_that_gives_classes():
    actuals = {"topic": "a", "fields": {"id": "$key", "actual": "y"}, "within": "7d", "default": False}
    config = monitor(fields={"id": "id"}, actuals=actuals | {"where": {"kind": "final"}}, **NAMES)
    batch = messages([{"y": True, "kind": "final"}, {"y": 0}], keys=[b"t1", b"t2"])
    result = Scorer([config.actuals_reader]).score(batch, now_ms=NOW)
    assert [column(result, name, "m/actuals") for name in ("id", "predicted")] == [[b"t1"], ["fraud"]]
    assert (config.actuals.default, config.fingerprint) == ("legit", monitor(**NAMES).fingerprint)


def test_whatever_changes_a_class_changes_the_fingerprint():
    other = [{}, NAMES, {"classes": 2}, {"decision_threshold": 0.3}, {"only_class": 0}, {"masked_at": -100}]
    assert len({monitor(**settings).fingerprint for settings in other}) == len(other)
    assert monitor(decision_threshold=0.5, fields={"actual": "y"}).fingerprint == monitor().fingerprint


ACTUALS = {"topic": "a", "fields": {"id": "id", "actual": "y"}, "within": "1h"}


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"score": {"kind": "none"}}, "give fields.predicted"),
        ({"fields": {"value": "v", "actual": "y"}}, "give fields.predicted"),
        ({"fields": {"value": "v", "logits": "z"}}, "fields.value does not go with"),
        ({"fields": {"predicted": "y"}, "decision_threshold": 0.3}, "does not go with score kind none"),
        ({"classes": 3, "decision_threshold": 0.3}, "for binary models"),
        ({"classes": ["a", "a"]}, "each once"),
        ({"classes": 1}, "from 2 to"),
        ({"classes": ["a", "b"], "only_class": "c"}, "not among the classes"),
        ({"actuals": ACTUALS}, "give fields.id"),
        ({"actuals": ACTUALS, "fields": {"id": "id", "actual": "y"}}, "not both"),
        ({"actuals": ACTUALS | {"default": "ok"}, "fields": {"id": "id"}, **NAMES}, "not among the classes"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, cause):
    with pytest.raises(ValidationError, match=cause):
        monitor(**settings)

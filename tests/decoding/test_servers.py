"""Language models, SageMaker's data capture and Triton's binary tensors."""

import base64
import json

import numpy as np
import pytest

from tests.decoding.reading import column, outcomes, scored

CHAT, TEXT, RESPONSES = "choices.0.logprobs.content", "choices.0.logprobs", "output.*.content.*.logprobs"


def tokens(*gaps):
    return [{"token": "a", "top_logprobs": [{"logprob": 0}, {"logprob": -gap}]} for gap in gaps]


def choice(*gaps, **more):
    return {"message": {"content": "a"}, "logprobs": {"content": tokens(*gaps)}, **more}


def message(*parts):
    return {"type": "message", "content": [{"type": "output_text", "logprobs": part} for part in parts]}


CALL = {"message": {"content": None, "tool_calls": [{}]}, "logprobs": None}


@pytest.mark.parametrize("path", ["choices.*.logprobs.content", "choices.*.logprobs"])
def test_each_choice_is_one_event(path):
    answers = [[choice(1, 2)], [choice(1, 2, 6), choice(5)], [CALL, choice(4, 4)]]
    assert outcomes([{"choices": each} for each in answers], fields={"logits": path}) == [1.5, 3, 5, 4]


@pytest.mark.parametrize("path", [TEXT, TEXT + ".top_logprobs", "choices.*.logprobs"])
def test_a_text_completion_is_one_event(path):
    tops = [None, {"a": 0, "b": -2}, {"logprob": -1, "c": -4, "d": -6}]
    value = {
        "choices": [{"logprobs": {"tokens": list("xal"), "top_logprobs": tops}, "finish_reason": "stop"}]
    }
    assert outcomes([value] * 2, fields={"logits": path}) == [3, 3]


def test_a_response_is_one_event_whatever_its_items():
    reasoning = {"type": "reasoning", "summary": []}
    outputs = [[message(tokens(1, 3))], [reasoning, message(tokens(1), tokens(2)), message(tokens(6))]]
    assert outcomes([{"output": output} for output in outputs], fields={"logits": RESPONSES}) == [2, 3]


@pytest.mark.parametrize("path", [CHAT, TEXT, "choices.*.logprobs.content"])
def test_tool_calls_and_refusals_are_skipped_and_counted(path):
    answers = [
        choice(2),
        CALL,
        CALL | {"logprobs": {"content": []}},
        {"message": {"refusal": "No."}, "logprobs": {"content": None, "refusal": tokens(1)}},
        {"message": {"content": "logprobs were not asked for", "tool_calls": []}, "logprobs": None},
    ]
    result = scored([{"choices": [answer]} for answer in answers], fields={"logits": path})
    assert (column(result, "offset"), column(result, "reason")) == ([0, 4], ["", "missing_field"])
    assert result.skipped == {"m": 3}


def test_a_response_with_no_text_is_skipped():
    refusal = {"type": "message", "content": [{"type": "refusal"}]}
    outputs = [[{"type": "reasoning"}, {"type": "function_call"}], [refusal], [message([])], []]
    result = scored([{"output": output} for output in outputs], fields={"logits": RESPONSES})
    assert ([reject.offset for reject in result.rejects], result.skipped) == ([2, 3], {"m": 2})


@pytest.mark.parametrize(
    ("path", "chunk"),
    [
        (CHAT, {"choices": [choice(1, delta={"content": "a"})]}),
        (CHAT, {"object": "chat.completion.chunk", "choices": []}),
        (TEXT, {"choices": [choice(1, text="a", finish_reason=None)]}),
        (RESPONSES, {"type": "response.output_text.delta", "logprobs": tokens(1)}),
    ],
)
def test_streamed_chunks_are_refused_by_name(path, chunk):
    whole = {"choices": [choice(2)], "output": [message(tokens(2))]}
    assert outcomes([whole, chunk], fields={"logits": path}) == [2, "streamed_chunk"]


def captured(body, encoding, kind="text/csv"):
    data = base64.b64encode(body.encode()).decode() if encoding == "BASE64" else body
    return {"out": {"observedContentType": kind, "data": data, "encoding": encoding}}


def test_captured_bodies_are_read_as_their_encoding_says():
    values = [
        {"out": {"data": [3, 1]}},
        captured("5,1,0\r\n1,1,1\n", "CSV"),
        captured("3,1", "BASE64"),
        captured("[[4, 1]]", "BASE64", "application/json"),
        captured("[4, 2]", "JSON", "application/json"),
        captured("no,number", "CSV"),
        {"out": {"data": "%", "encoding": "BASE64"}},
    ]
    assert outcomes(values, fields={"logits": "out.data"}) == [
        2,
        4.5,
        0,
        2,
        3,
        2,
        "not_numeric",
        "not_numeric",
    ]


def test_a_path_goes_on_into_a_captured_body():
    values = [captured("fraud,0.75\nlegit,0.5\n", encoding) for encoding in ("CSV", "BASE64")]
    result = scored(values, fields={"predicted": "out.data.*.0", "value": "out.data.*.1"})
    assert (column(result, "predicted"), column(result, "score")) == (["fraud", "legit"] * 2, [0.75, 0.5] * 2)


def test_binary_tensors_follow_their_json():
    def output(name, datatype, shape, size):
        return {"name": name, "datatype": datatype, "shape": shape, "parameters": {"binary_data_size": size}}

    outputs = [output("y", "INT8", [2], 2), {"name": "n", "data": [1]}, output("z", "FP16", [2, 2], 8)]
    head = json.dumps({"id": "é", "outputs": outputs}, ensure_ascii=False).encode()
    value = head + b"\n " + np.array([3, 1, 1, 5], "<f2").tobytes()
    result = scored([value, value[:-1]], fields={"logits": "outputs.z", "predicted": "outputs.y", "id": "id"})
    assert column(result, "score")[:2] == [2, 4]
    assert (column(result, "predicted"), column(result, "id")[0].decode()) == (["10", "32", ""], "é")
    assert [reject.reason for reject in result.rejects] == ["undecodable"]

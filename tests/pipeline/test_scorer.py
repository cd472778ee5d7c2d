import json
import math

import msgspec
import numpy as np
import pytest
from pydantic import ValidationError

from monitors.events import NO_TIME
from stream.basics.dates import DayOrMonthFirst, date_order_of
from stream.basics.faults import MAX_CLASSES, MAX_MESSAGE_BYTES, MAX_NESTING
from stream.basics.times import parse_time, parse_times
from stream.pipeline.scoring.scorer import Scorer
from tests.decoding.reading import NOW, START, column, messages, monitor, outcomes, scored

ALIGNED = {"score": {"kind": "alignment_likelihood"}}
GOOD = {"logits": [3, 1]}
ODDS = round(math.log(4), 4)


@pytest.mark.parametrize(
    ("logits", "settings", "expected"),
    [
        ([5, 1, 0], {}, [4.5]),
        ([[[5, 1, 0]]], {}, [4.5]),
        ([[5, 1, 0], [1, 1, 1]], {}, [4.5, 0]),
        ([5, 1, 0], {"score": {"kind": "max_logit"}}, [5]),
        ([5, -9999, 1, -1e30], {}, [4]),
        ([5, -9999], {}, ["too_few_classes"]),
        (-2, {}, [2]),
        (0.2, {"values": "probabilities"}, [ODDS]),
        ([math.log(0.2)], {"values": "logprobs"}, [ODDS]),
        ([0.5, 1.5], {"values": "probabilities"}, ["out_of_range"]),
        ([[1], [4]], {}, ["bad_shape"]),
        ([[1], [4]], {"binary": False}, [3]),
        ([[1], [4]], {"binary": True}, [1, 4]),
        ([1, 4], {"binary": True}, [1, 4]),
        ([[1, 4], [2, 3]], {"binary": True}, ["bad_shape"]),
        ([{"label": "spam", "score": 0.2}], {"binary": True, "values": "probabilities"}, [ODDS]),
        ([1, 2, 3, 7], {"classes": 2}, [1, 4]),
        ([1, 2, 3], {"classes": 2}, ["bad_shape"]),
        ("[ 3.  1. -inf]", {}, [2]),
        ({"shape": [2, 2], "data": [[1, 2], [3, 7]]}, {}, [1, 4]),
        ({"shape": [-1, 2], "data": [1, 2]}, {}, ["bad_shape"]),
        ({"shape": 3, "colour": 1}, {}, [2]),
        ([{"top_logprobs": [0.5] * 500}], {}, ["not_numeric"]),
        ("[np.float32(0.5), np.float32(-1.5)]", {}, [2]),
        ("array([[3., 1.],\n       [1., 4.]], dtype=float32)", {}, [2, 3]),
        ("[[3. 1.]\n [1. 4.]]", {}, [2, 3]),
        ("tensor([3.0000, 1.0000], device='cuda:0', grad_fn=<AddmmBackward0>)", {}, [2]),
        ("tensor(-2.5, device='cuda:0')", {}, [2.5]),
        ("[{'label': \"it's\", 'score': 3}, {'label': 'b', 'score': np.float64(1.0)}]", {}, [2]),
        ("[3. ... 1.]", {}, ["not_numeric"]),
        ("1,5", {}, ["not_numeric"]),
        ([[1, 2], [3, math.nan]], {}, ["not_finite"]),
        ([1, math.inf], {}, ["not_finite"]),
        ([1, 10**400], {}, ["not_finite"]),
        ([[1, 2], [3]], {}, ["bad_shape"]),
        ([[[1, 2], [3, 4]], [[1, 2], [3, 7]]], {}, [1, 1, 1, 4]),
        ([[[1, 2], [3, 5]], [[3, 7]]], {}, [1, 2, 4]),
        ({"shape": [2, 2, 2], "data": [1, 2, 3, 5, 1, 4, 3, 7]}, {}, [1, 2, 3, 4]),
        ({"shape": [2, 2, 2, 2], "data": [1] * 16}, {}, ["bad_shape"]),
        ([80, 20], {"values": "percent"}, [ODDS]),
        ([80, 120], {"values": "percent"}, ["out_of_range"]),
        ([0.9, 0.7, 0.1], {"values": "probabilities"}, ["out_of_range"]),
        ([-1, -3, -100], {"masked_at": -100}, [2]),
        ([], {}, ["bad_shape"]),
        ([1, [2], 3], {}, ["not_numeric"]),
        ([True, False], {}, ["not_numeric"]),
        (None, {}, ["missing_field"]),
    ],
)
def test_shapes_and_values(logits, settings, expected):
    assert outcomes([{"logits": logits}], **settings) == expected


@pytest.mark.parametrize("path", ["p_*", ["p_cat", "p_dog"]])
def test_classes_may_be_fields_of_their_own(path):
    result = scored([{"id": 9, "p_cat": 1, "p_dog": 4}], fields={"logits": path})
    assert (column(result, "score"), column(result, "predicted")[0][-3:]) == ([3], "dog")


def test_tokens_with_no_alternative_are_left_out_of_a_completion():
    def token(*logprobs):
        return {"top_logprobs": [{"logprob": logprob} for logprob in logprobs]}

    completions = [[token(0, -2, -4), token(0), token(0, -5), token(0, -9999)], [token(0), token(0, -9999)]]
    assert outcomes([{"logits": tokens} for tokens in completions]) == [4, "too_few_classes"]


@pytest.mark.parametrize(("format", "dtype"), [("float16", "<f2"), ("float32", "<f4"), ("float64", "<f8")])
def test_raw_floats(format, dtype):
    short, long = np.array([3, 1], dtype).tobytes(), np.array([1, 2, 3, 7], dtype).tobytes()
    assert outcomes([short, None, short[1:], long, b""], format=format) == [2, "undecodable", 5, "bad_shape"]
    assert outcomes([long], format=format, classes=2) == [1, 4]


def test_alignment_is_one_number_or_several():
    values = [0.25, [0.5, "0.125"], [[0.5], [1]], [[1, 2], [3, 4]], math.nan, 1e300]
    found = outcomes([{"alignment": value} for value in values], **ALIGNED)
    assert found == [0.25, 0.5, 0.125, 0.5, 1, "bad_shape", "not_finite", "not_finite"]


def test_two_embeddings_give_their_cosine():
    pairs = [([3, 4], [[0, 2]]), ([[1, 0], [1, 1]], [[1, 0], [-1, 1]]), ([0, 0], [1, 1]), ([1, 2], [1, 2, 3])]
    values = [*({"x": x, "y": y} for x, y in pairs), {"x": [1, 2]}]
    found = outcomes(values, fields={"embeddings": ["x", "y"]}, **ALIGNED)
    assert found == [0.8, 1, 0, "not_finite", "bad_shape", "missing_field"]


def test_where_skips_other_messages_but_does_not_hide_garbage():
    values = [GOOD | {"model": "a"}, {"model": "c"}, GOOD | {"model": 2}, b"{", b"{", None]
    headers = [[("Kind", b"out")]] * 4 + [[("Kind", b"in")], []]
    result = scored(values, headers=headers, where={"model": ["a", 2], "$header.kind": "out"})
    assert (column(result, "offset"), [reject.offset for reject in result.rejects]) == ([0, 2, 3], [3])


def test_where_takes_any_spelling_of_a_whole_number_or_a_truth_value():
    values = [GOOD | {"a": a} for a in (2, "2.0", "TRUE", True, 1, "1.1", "1.10")]
    assert column(scored(values, where={"a": ["2.00", True, "1.10"]}), "offset") == [0, 1, 2, 3, 6]


def test_segments_have_one_spelling_whatever_they_come_from():
    values = [GOOD | {"user": {"tier": 1.0}}, {"logits": [0, 2], "user": {"tier": True}}, GOOD, b"{"]
    result = scored(
        values,
        keys=["é".encode(), None, b"k", b"k"],
        headers=[[("os", b"old"), ("OS", b"ios")], [], [("os", None)], []],
        segment_by=["user.tier", "$predicted", "$key", "$header.os"],
    )
    assert column(result, "segment") == [
        '{"$header.os":"ios","$key":"é","$predicted":"0","user.tier":"1"}',
        '{"$header.os":"","$key":"","$predicted":"1","user.tier":"true"}',
        '{"$header.os":"","$key":"k","$predicted":"0","user.tier":""}',
        "",
    ]


def test_an_invalid_message_keeps_what_is_readable():
    message = {"logits": [1, math.nan], "ts": START + 5, "locale": "de", "v": 3, "id": "r1"}
    result = scored([message], fields={"time": "ts", "version": "v", "id": "id"}, segment_by=["locale"])
    found = [column(result, name)[0] for name in ("reason", "time", "segment", "version", "id")]
    assert found == ["not_finite", START + 5, '{"locale":"de"}', "3", b"r1"]


def test_long_ids_are_cut_between_characters_and_stay_distinct():
    ids = ["a" + "é" * 100, "a" + "é" * 101, "é" * 64]
    first, second, whole = column(scored([GOOD | {"id": id} for id in ids], fields={"id": "id"}), "id")
    assert first.decode().startswith("a" + "é" * 55 + "~")
    assert (len(first), first != second, whole.decode()) == (128, True, ids[2])


def test_time_is_a_running_maximum_over_skipped_messages_too():
    times = [None, START + 2, START + 9, START + 4, NOW + 300_001, "soon"]
    values = [GOOD | {"ts": ts, "keep": at != 2} for at, ts in enumerate(times)]
    result = scored([*values, None], fields={"time": "ts"}, where={"keep": True})
    assert column(result, "time") == [NO_TIME, START + 2, START + 9, START + 9, START + 9]
    assert (result.block.watermark, result.block.untimed, result.rejects) == (START + 9, 3, [])


def test_without_a_time_field_the_record_gives_the_time():
    assert column(scored([GOOD] * 3, times=[5, NO_TIME, 7]), "time") == [5, 5, 7]


def test_an_empty_batch_gives_an_empty_block():
    result = scored([], segment_by=["a", "$predicted"], fields={"time": "ts", "id": "id", "version": "v"})
    assert (column(result, "score"), result.block.watermark) == ([], NO_TIME)


@pytest.mark.parametrize(
    "spelling",
    [
        *(START + 123, (START + 123) * 1000, (START + 123) * 10**6 + 999, 1767225600.123, "1767225600123"),
        *("2026-01-01T00:00:00.123Z", "2026-01-01T01:00:00.123456789+01:00", "2026-01-01 00:00:00.123"),
        *("2026/1/1 0:00:00.123 UTC", b"2026-01-01t00:00:00.123z"),
    ],
)
def test_spellings_of_a_time(spelling):
    assert parse_times([spelling, None]).tolist() == [START + 123, NO_TIME]
    assert parse_time(spelling) == START + 123


@pytest.mark.parametrize(
    "spelling",
    [
        *(
            "13/01/2026 21:30",
            "1/13/2026 9:30:00 PM",
            "13.01.2026, 22:30 +01:00",
            "2026-01-13 21:30:00 +0000 UTC",
        ),
        *("13 Jan 2026 21:30", "13-JAN-26 21:30", "January 13, 2026 9:30 pm", "13/Jan/2026:23:30:00 +0200"),
        *("Tue, 13 Jan 2026 21:30:00 GMT", "Tue Jan 13 21:30:00 UTC 2026"),
        *(202601132130, "20260113213000", 20260113213000000, 20260113213000.0),
    ],
)
def test_dates_that_can_mean_only_one_day(spelling):
    time_ms = parse_time("2026-01-13T21:30Z")
    assert parse_times([spelling, None]).tolist() == [time_ms, NO_TIME]


@pytest.mark.parametrize(
    ("text", "order"), [("01/02/2026", "dmy"), ("2/1/26", "mdy"), ("26-02-01", "ymd"), (20260201, "ymd")]
)
def test_a_date_that_could_be_another_needs_its_order(text, order):
    result = scored([GOOD | {"ts": text}], fields={"time": "ts"})
    assert column(result, "time") != [START + 31 * 86_400_000] == parse_times([text], order).tolist()


def test_the_order_of_dates_is_asked_for_or_seen_in_a_column():
    with pytest.raises(DayOrMonthFirst, match="day-first or month-first; set date_order"):
        parse_time("01/02/2026 10:00")
    columns = [["01/02/2026", "13/02/2026"], ["02/13/2026"], ["01/02/2026"], ["13/02/2026", "02/13/2026"]]
    assert list(map(date_order_of, columns)) == ["dmy", "mdy", None, None]
    result = scored([GOOD | {"ts": "02/01/2025"}], fields={"time": "ts"}, date_order="dmy")
    assert column(result, "time") == [parse_time("2025-01-02")]


@pytest.mark.parametrize(
    "time",
    [
        "0001-01-01T00:00:00+01:00",
        "1900-01-01T00:00:00Z",
        "9999-12-31T23:59:59-01:00",
        "31/02/2026",
        "13 Jan 2026 9:30 EST",
    ],
)
def test_an_unusable_time_is_counted(time):
    result = scored([GOOD | {"ts": time}] * 2, fields={"time": "ts"})
    assert (column(result, "time"), result.block.untimed, result.rejects) == ([NO_TIME] * 2, 2, [])


def nested(depth):
    return b'{"logits":[3,1],"x":%b}' % (b"[" * (depth - 1) + b"]" * (depth - 1))


@pytest.mark.parametrize(
    "make",
    [
        lambda over: json.dumps(GOOD).encode().ljust(MAX_MESSAGE_BYTES + over),
        lambda over: {"logits": [3] + [1] * (MAX_CLASSES - 1 + over)},
        lambda over: nested(MAX_NESTING + over),
        lambda over: GOOD | {"locale": "é" * (256 + over)},
    ],
)
def test_each_limit_is_exact(make):
    assert outcomes([make(0), make(1), GOOD], segment_by=["locale"]) == [2, "too_large", 2]


@pytest.mark.parametrize("opening", [b"[{},", b"[[], ", b'{"},":'])
def test_siblings_hide_no_nesting(opening):
    def value(depth):
        closing = b"}" if opening[:1] == b"{" else b"]"
        return b'{"logits":[3,1],"x":%b0%b}' % (opening * depth, closing * depth)

    assert outcomes([value(MAX_NESTING - 2), value(MAX_NESTING)]) == [2, "too_large"]


def test_endless_nesting_is_refused():
    assert outcomes([nested(10**6), b"[" * 10**6]) == ["too_large"] * 2
    assert outcomes([b"\x91" * 10**6], format="msgpack") == ["too_large"]


def test_monitors_of_one_topic_may_read_it_differently():
    monitors = [
        monitor(name="gap"),
        monitor(name="top", score={"kind": "max_logit"}, where={"model": "b"}),
        monitor(name="pair", fields={"alignment": "s"}, **ALIGNED),
        monitor(name="packed", format="msgpack", where={"$key": "packed"}),
    ]
    values = [
        GOOD | {"model": "a", "s": 0.5},
        {"logits": [7, 1], "model": "b", "s": 1},
        msgspec.msgpack.encode(GOOD),
    ]
    result = Scorer(monitors).score(messages(values, keys=[None, None, b"packed"]), now_ms=NOW)
    found = {m.name: [score for score in column(result, "score", m.name) if score == score] for m in monitors}
    assert found == {"gap": [2, 6], "top": [7], "pair": [0.5, 1], "packed": [2]}


def test_the_fingerprint_changes_only_with_the_scores_or_segments():
    def fingerprints(*variants):
        return {monitor(**settings).fingerprint for settings in variants}

    same = [
        {},
        {"name": "n"},
        {"fields": {"logits": "$.logits", "id": "id", "time": "ts"}},
        {"silence": "off"},
    ]
    other = [
        {"score": {"kind": "energy"}},
        {"values": "probabilities"},
        {"segment_by": ["a"]},
        {"binary": False},
    ]
    tuned = {"score": {"kind": "alignment_likelihood", "tau": 0.1, "k": 3, "epsilon": 0.2}}
    assert fingerprints(*same) == {
        "03a69fe48576e061d1fd3cea"
    }  # running deployments hold this in their checkpoints
    assert len(fingerprints({}, *other, {"fields": {"logits": "z"}}, {"where": {"a": 1}})) == 7
    assert len(fingerprints(ALIGNED, tuned)) == 1


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"fields": {"alignment": "s"}}, "fields.alignment does not go with score kind logit_gap"),
        ({"fields": {"logits": "a..b"}}, "names joined by dots"),
        ({"segment_by": ["rows.*.locale"]}, "cannot hold a *"),
        ({"where": {"$predicted": "cat"}}, "segment_by only"),
        ({"where": {"user": {"tier": 1}}}, "dotted path"),
        ({"format": "float32", "fields": {"time": "ts"}}, "has no fields"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, cause):
    with pytest.raises(ValidationError, match=cause):
        monitor(**settings)

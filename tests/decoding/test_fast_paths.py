"""Every shortcut gives what reading each message alone, into plain Python values, gives."""

import io
import json
import math
import random
from datetime import UTC, datetime, timedelta

import fastavro
import msgspec
import numpy as np
import pytest

from monitors.events import NO_TIME
from stream.basics.faults import each
from stream.basics.spans import Spans, joined
from stream.basics.times import parse_time, parse_times
from stream.decoding import avro, decoded, inference_batch, json_arrays, json_batch, json_text, msgpack
from stream.decoding.following import follow
from stream.decoding.inference import Output, Response
from stream.pipeline.scoring.scorer import Scorer
from tests.decoding import cases
from tests.decoding.reading import NOW, START, messages, monitor, rows
from tests.decoding.test_any_bytes import (
    ODDITIES,
    READINGS,
    SEED,
    anything,
    assert_batches_do_not_matter,
    damaged,
    json_values,
)


@pytest.fixture
def compare(monkeypatch, registry):
    """Scores both ways, demands the same, and gives the share of events whose message was read alone."""

    def score(values, settings, headers, *, shortcuts):
        scorer, alone = Scorer([monitor(**settings)], registry.config), []
        (decoder,) = scorer._decoders.values()
        read = decoder._read_one
        decoder._read_one = lambda value, schema: alone.append(value) or read(value, schema)
        decoder._fast = decoder._fast if shortcuts else None
        return scorer.score(messages(values, headers=headers), now_ms=NOW), len(alone) / len(values)

    def compare(values, settings, headers=None):
        fast, share = score(values, settings, headers, shortcuts=True)
        with monkeypatch.context() as patch:
            patch.setattr(decoded, "joint_tensor", lambda values: None)
            patch.setattr(decoded, "follow_each", lambda found, path: [follow(v, path) for v in found])
            for module, limit in (json_text, "_LONG_BYTES"), (msgpack, "_LONG_BYTES"), (avro, "LONG"):
                patch.setattr(module, limit, math.inf)
            plain, _ = score(values, settings, headers, shortcuts=False)
        assert rows(fast) == rows(plain)
        assert (fast.block.events["m"].time == plain.block.events["m"].time).all()
        assert sum(row["score"] is not None for row in rows(fast)) > len(values) / 10
        return share

    return compare


MEANINGFUL = ("encoding", "delta", "tokens", "content")


def mutated(rng, value):
    """The same document with one part replaced, removed, doubled or moved."""
    holder = copy = json.loads(json.dumps(value))
    while True:
        key = rng.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        if not (isinstance(holder[key], dict | list) and holder[key]) or rng.random() < 0.3:
            break
        holder = holder[key]
    part, change = holder.pop(key), rng.randrange(4)
    new = [anything(rng), part, json.dumps(part)][change - 1]
    if change and isinstance(holder, dict):
        holder[rng.choice([key, key, "data", "name", "shape", "score", "top_logprobs", *MEANINGFUL])] = new
    elif change:
        holder.insert(rng.randrange(len(holder) + 1), new)
    return copy


def tensor(name, row):
    return {"name": name, "shape": [2, len(row) // 2], "datatype": "FP32", "data": row}


def entries(row):
    return [{"label": f"c{at}", "score": row[at]} for at in np.argsort(row).tolist()]


def tokens(row):
    """From 1 to 10, of which some have fewer alternatives, or none."""
    tops = [[{"token": "a", "logprob": p, "bytes": [97]} for p in row[at : at + 4]] for at in range(10)]
    return [{"token": "a", "top_logprobs": top or None} for top in tops[: 1 + int(row[0] * 1000) % 10]]


# By name: the path, a document around a row, and whether JSON has a fast path for it.
LAYOUTS = {
    "flat": ("logits", lambda row: {"logits": row}, True),
    "bare": ("$", lambda row: row, True),
    "batch of one": ("a.b", lambda row: {"a": {"b": [row]}}, True),
    "batch": ("logits", lambda row: {"logits": [row, row[::-1]]}, True),
    "by name": ("outputs.z", lambda row: {"outputs": [tensor("y", [1, 2]), tensor("z", row)]}, True),
    "by position": ("data.outputs.1", lambda row: {"data": {"outputs": [7, tensor("z", row), 8]}}, True),
    "entries": ("p", lambda row: {"p": entries(row)}, True),
    "batch of entries": ("p", lambda row: {"p": [entries(row)] * 2}, True),
    "bare entries": ("$", entries, True),
    "numbered entries": (
        "p",
        lambda row: {"p": [{"class": at, "prob": p} for at, p in enumerate(row)]},
        True,
    ),
    "tokens": ("choices.0.content", lambda row: {"choices": [{"content": tokens(row)}]}, True),
    "every item": ("p.*.z", lambda row: {"p": [{"z": row}, {"z": row[::-1], "y": 1}]}, True),
    "tagger": ("z", lambda row: {"z": [[row, row[::-1]]] * 2}, True),
    "chat": (
        "choices.0.logprobs.content",
        lambda row: {"choices": [{"logprobs": {"content": tokens(row)}}]},
        True,
    ),
    "labelled": ("p", lambda row: {"p": {f"c{at}": p for at, p in enumerate(row)}}, False),
    "batch of labelled": ("p", lambda row: {"p": [{f"c{at}": p for at, p in enumerate(row)}] * 2}, False),
}


def documents(rng, layout, classes, *, odd):
    path, around, _ = LAYOUTS[layout]
    made = [around([round(rng.gauss(0, 3), 4) for _ in range(classes)]) for _ in range(120)]
    if path != "$":
        made = [document | {"model": rng.choice("ab"), "ts": START + rng.randrange(99)} for document in made]
    fields = {"logits": path} | ({"time": "ts"} if path != "$" else {})
    settings = {"fields": fields, "segment_by": ["$predicted", "model"][: len(fields)]}
    return [mutated(rng, document) if rng.random() < odd else document for document in made], settings


@pytest.mark.parametrize("settings", READINGS)
def test_json_of_many_kinds(compare, settings):
    valid = {"id": "r", "model": "a", "ts": START, "logits": [0.25] * 90, "other": [0.5] * 90}
    assert compare([json.dumps(valid).encode(), *json_values(random.Random(SEED), 2000)], settings) < 0.9


@pytest.mark.parametrize("classes", [4, 40, 400])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_json_of_one_layout_with_odd_ones_among_it(compare, layout, classes):
    rng = random.Random(SEED)
    made, settings = documents(rng, layout, classes, odd=0.3)
    values = [json.dumps(document).encode() for document in made]
    values = [damaged(rng, value) if rng.random() < 0.1 else value for value in values]
    assert (compare(values, settings) < 0.5) == LAYOUTS[layout][2]


def top_labels(labels, numbers):
    return [{"label": label, "score": number} for label, number in zip(labels, numbers, strict=True)]


@pytest.mark.parametrize(
    ("fields", "around"),
    [
        ({"predicted": "y"}, lambda y, p: {"y": y[0]}),
        ({"predicted": "y", "id": "id", "actual": "t"}, lambda y, p: {"y": y, "id": p, "t": y[::-1]}),
        ({"value": "v"}, lambda y, p: {"v": p[0]}),
        ({"value": "*.score", "predicted": "*.label"}, top_labels),
        ({"value": "p.0.score", "predicted": "p.0.label"}, lambda y, p: {"p": top_labels(y, p)}),
        ({"predicted": "outputs.y"}, lambda y, p: {"outputs": [tensor("y", y)]}),
        ({"logits": "o.z", "predicted": "o.y"}, lambda y, p: {"o": [tensor("y", y), tensor("z", p * 2)]}),
    ],
)
def test_classes_and_values_have_fast_paths(compare, fields, around):
    rng = random.Random(SEED)
    made = [around(rng.choices(["a", 1, True], k=2), [rng.random(), rng.random()]) for _ in range(400)]
    odd = [mutated(rng, document) if at % 3 == 1 else document for at, document in enumerate(made)]
    assert compare(made, {"fields": fields}) == 0
    assert compare(odd, {"fields": fields}) < 0.34
    for document in odd[1:60:3]:
        compare([document, made[0], document], {"fields": fields})


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_odd_message_may_be_the_sample(compare, layout):
    rng = random.Random(SEED)
    made, settings = documents(rng, layout, 40, odd=0)
    for document in made[:20]:
        odd = mutated(rng, document)
        compare([json.dumps(each).encode() for each in (odd, document, odd)], settings)


@pytest.mark.parametrize("name", ["\ud800", "", '"', 7, None, [0.5] * 400])
def test_a_sample_may_name_an_earlier_output_anything(compare, name):
    value = json.dumps({"outputs": [{"name": name}, tensor("z", [1, 2, 3, 4])]}).encode()
    compare([value] * 3, {"fields": {"logits": "outputs.z"}})


@pytest.mark.parametrize("layout", LAYOUTS)
def test_one_odd_value_among_alike_ones(compare, layout):
    rng = random.Random(SEED)
    made, settings = documents(rng, layout, 4, odd=0)
    for at in range(0, len(made), 3):
        texts = [json.dumps(each) for each in (made[at], mutated(rng, made[at + 1]), made[at + 2])]
        values = [msgspec.msgpack.encode(json.loads(text.replace(str(2**70), "1"))) for text in texts]
        compare(values, settings | {"format": "msgpack"})


@pytest.mark.parametrize("settings", READINGS[::4])
@pytest.mark.parametrize("classes", [40, 400])
def test_minus_infinity_stays_on_the_fast_path(compare, settings, classes):
    row = b"0.25, " * classes
    ends = [b"1"] * 6 + [b"-Infinity"] * 12 + [b"1e-Infinity", b"-Infinity1", b"Infinity", b"--Infinity"]
    values = [b'{"other": [%b], "logits": [%b%b]}' % (b"1," * classes + b"1", row, end) for end in ends]
    assert compare(values, settings) < 0.2


def test_long_rows_of_uneven_length_keep_their_own_numbers(compare):
    rng = random.Random(SEED)
    values = [{"logits": [rng.random() for _ in range(size)]} for size in (400, 399, 401, 400)]
    assert compare(values, {}) == 0


@pytest.mark.parametrize("single", [False, True])
def test_long_arrays_in_msgpack(compare, single):
    rng = random.Random(SEED)
    pack = (lambda z: b"\xca" + np.array(z, ">f4").tobytes()) if single else msgspec.msgpack.encode
    arrays = [b"\xdc\x01\x90" + b"".join(pack(rng.random()) for _ in range(400)) for _ in range(100)]
    inside = [
        b"\x82\xa1a\xc5" + len(array).to_bytes(2) + array + b"\xa6logits\x92\x01\x03" for array in arrays[:5]
    ]
    values = [b"\x82\xa6logits" + array + b"\xa1x\xd4\x00\x07" for array in arrays]
    assert isinstance(msgpack.read_msgpack(values[0])["logits"], np.ndarray)
    compare([*inside, *values, *(damaged(rng, value) for value in values)], {"format": "msgpack"})


@pytest.mark.parametrize("width", [2, 16])
def test_long_batches_in_msgpack(compare, width):
    rng = random.Random(SEED)
    batches = [[[rng.random() for _ in range(width)] for _ in range(80)] for _ in range(60)]
    values = [msgspec.msgpack.encode({"logits": batch, "x": 1}) for batch in batches]
    assert msgpack.read_msgpack(values[0])["logits"].shape == (80, width)
    compare([*values[:10], *(damaged(rng, value) for value in values)], {"format": "msgpack"})


@pytest.mark.parametrize("layout", ["flat", "batch", "by name", "tagger", "every item"])
def test_large_messages_are_parsed_in_pieces(compare, monkeypatch, layout):
    for module in json_text, json_batch:
        monkeypatch.setattr(module, "LARGE_BYTES", 300)
    for module, limit in (
        (json_text, "_LONG_BYTES"),
        (json_arrays, "_LONG_BYTES"),
        (json_arrays, "STACK_BYTES"),
    ):
        monkeypatch.setattr(module, limit, 100)
    rng = random.Random(SEED)
    made, settings = documents(rng, layout, 40, odd=0.3)
    values = [json.dumps(document, indent=rng.choice([None, 1])).encode() for document in made]
    assert "array(" in repr(json_text.read_json(values[0]))
    compare([*values, *(damaged(rng, value) for value in values * 3)], settings)


def test_long_arrays_in_avro(compare, registry):
    rng, array = random.Random(SEED), {"type": "array", "items": "float"}
    inner = {
        "type": "record",
        "name": "Inner",
        "fields": [{"name": "z", "type": ["null", array], "default": None}],
    }
    fields = [{"name": "out", "type": inner}, {"name": "model", "type": "string"}]
    schema, values = {"type": "record", "name": "Event", "fields": fields}, []
    registry.replies["/schemas/ids/7"] = {"schema": json.dumps(schema)}
    for width in [70] * 50 + [69, 71, 0, 70] + [40] * 300:
        record = {"out": {"z": [rng.random() for _ in range(width)] or None}, "model": "x" * (75 - width) * 4}
        fastavro.schemaless_writer(body := io.BytesIO(), schema, record)
        values.append(body.getvalue())
    read = avro.AvroReader({"": registry.replies["/schemas/ids/7"]})
    kinds = [type(read(value)["out"]["z"]) for value in values]
    assert [kinds[at] for at in (0, 1, 50, 53, 54, -1)] == [
        list,
        np.ndarray,
        list,
        np.ndarray,
        list,
        np.ndarray,
    ]
    values = [
        b"\0\0\0\0\7" + value for value in (*values[:60], *(damaged(rng, values[0]) for _ in range(200)))
    ]
    compare(values, {"format": "schema_registry", "fields": {"logits": "out.z"}, "segment_by": ["model"]})


def response(rng, *, raw, rows):
    shapes, numbers = {"label": [rows], "logits": [rows, 5]}, np.random.default_rng(rng.getrandbits(32))
    packed = [numbers.normal(size=shape).astype("<f4").tobytes() for shape in shapes.values()]
    outputs = [
        Output(name=name, datatype="FP32", shape=shape, contents=None if raw else {"f4": [data]})
        for (name, shape), data in zip(shapes.items(), packed, strict=True)
    ]
    return Response(
        model_name=rng.choice(["a", "bb"]),
        id="r" * rng.randrange(200),
        outputs=[output.SerializeToString() for output in outputs],
        raw_output_contents=packed if raw else [],
    ).SerializeToString()


@pytest.mark.parametrize("raw", [True, False])
def test_inference_responses_of_several_shapes(compare, raw):
    rng = random.Random(SEED)
    values = [response(rng, raw=raw, rows=rng.choice([1, 1, 2, 3])) for _ in range(600)]
    values += [None, b"", *(damaged(rng, value) for value in values[:300])]
    fields = {"logits": "outputs.logits", "id": "id"}
    settings = {"format": "inference_protobuf", "fields": fields, "segment_by": ["model_name"]}
    assert compare(values, settings) < 0.35
    compare(
        [*values[:50], values[0] + values[0]], settings
    )  # its first outputs stand where names are expected


@pytest.mark.parametrize(
    "name", ["seldon-raw-bf16", "seldon-contents-fp64", "confluent-seldon-response", "confluent-json-schema"]
)
def test_samples_with_damaged_ones_among_them(compare, name):
    rng, valid = random.Random(SEED), cases.value(name)
    values = [valid if at % 3 != 1 else rng.choice([None, damaged(rng, valid)]) for at in range(601)]
    assert compare(values, cases.settings(name)) < 0.25


@pytest.mark.parametrize(("name", "size"), [("confluent-seldon-response", 6), ("confluent-json-schema", 5)])
def test_a_header_may_hold_any_part_of_what_opens_the_value(compare, name, size):
    rng, valid = random.Random(SEED), cases.value(name)
    for usual in 2, size, size + 1:
        cuts = [usual if at % 3 != 1 else rng.randrange(9) for at in range(301)]
        framed = [valid if at % 6 != 1 else damaged(rng, valid) for at in range(301)]
        headers = [[("__value_schema_id", each[:cut])] for each, cut in zip(framed, cuts, strict=True)]
        values = [each[cut:] for each, cut in zip(framed, cuts, strict=True)]
        assert (compare(values, cases.settings(name), headers) < 0.4) == (usual <= size)


def test_templates_serve_later_batches_and_change_no_event(monkeypatch):
    rng, made, make = random.Random(SEED), [], inference_batch._template
    monkeypatch.setattr(inference_batch, "_template", lambda *given: made.append(1) or make(*given))
    values = [response(rng, raw=True, rows=1 + at % 2) for at in range(200)]
    scorer = Scorer([monitor(format="inference_protobuf", fields={"logits": "outputs.logits"})])
    assert_batches_do_not_matter(scorer, values, size=10)
    assert len(made) == 2


def test_shapes_may_differ_from_message_to_message(compare):
    rng = random.Random(SEED)
    shapes = [[2, 6], [3, 4], [1, 12], [12], [1, 2, 6], [2, 3]] * 4 + [[5, 2], [0], [], [-2, -6], [1] * 9]
    tensors = [{"shape": s, "data": [rng.random() for _ in range(6 if s == [2, 3] else 12)]} for s in shapes]
    assert compare([{"z": tensor} for tensor in tensors], {"fields": {"logits": "z"}}) == 5 / len(shapes)


@pytest.mark.parametrize("settings", READINGS)
def test_other_messages_on_the_topic_stay_on_the_fast_path(compare, settings):
    valid = {"model": "a", "ts": START, "logits": [0.25] * 9, "other": [0.5] * 9}
    others = [{}, {"model": "a", "ts": START + 5, "features": [1, 2, 3]}, {"model": "b", "meta": {"v": 2}}]
    assert compare([valid, *others] * 5, settings) == 0
    compare([valid, {"logits": None}, {"other": [1, 2]}, {"logits": [0.5, 0.25, 0.25]}], settings)


@pytest.mark.parametrize(("time", "read"), [(None, 2), ("$header.t", 2), ("ts", 3)])
def test_a_message_that_every_monitor_skips_by_header_is_decoded_only_for_its_time(time, read):
    monitors = [monitor(name=kind, where={"$header.kind": kind}, fields={"time": time}) for kind in "ab"]
    scorer, seen = Scorer(monitors), []
    decode = scorer._decoders["json"]
    scorer._decoders["json"] = lambda values, *rest: seen.extend(values) or decode(values, *rest)
    values = [{"ts": START + at, "logits": [at, 0]} for at in range(3)]
    headers = [[("kind", kind), ("t", b"%d" % (START + at))] for at, kind in enumerate([b"a", b"b", b"c"])]
    batch = messages(values, times=[START, START + 1, START + 2], headers=headers)
    block = scorer.score(batch, now_ms=NOW).block
    assert {name: events.score.tolist() for name, events in block.events.items()} == {"a": [0], "b": [1]}
    assert (block.watermark, block.untimed, len(list(filter(None, seen)))) == (START + 2, 0, read)


def test_many_times_at_once_are_those_of_each_alone():
    rng, epoch = random.Random(SEED), datetime(1970, 1, 1, tzinfo=UTC)
    micros = [
        rng.randrange(-(2**30), 2 ** rng.choice([31, 32, 33, 37])) * 10**6
        + rng.choice([0, 999, 1000, 123_000])
        for _ in range(3000)
    ]
    texts = [(epoch + timedelta(microseconds=count)).isoformat() for count in micros]
    for usual in [count / 1e6 for count in micros], texts:
        for odd in *ODDITIES, 10**400, START, "20260101", "2026-01-01", " 2026-01-01T00:00Z", usual[0]:
            values = [*usual[: 3000 if odd is usual[0] else 30], odd]
            assert parse_times(values).tolist() == each(parse_time, values, (ValueError,), NO_TIME)[0]


def test_spans_of_any_sizes_are_joined_and_searched():
    rng = random.Random(SEED)
    for longest in 0, 3, 40, 9000:
        parts = [bytes(rng.choices(b"0[a", [300, 1, 1], k=rng.randint(0, longest))) for _ in range(30)]
        spans = Spans.of(parts)
        assert list(joined(spans, b"-", spans[::-1])) == [
            a + b"-" + z for a, z in zip(parts, parts[::-1], strict=True)
        ]
        assert spans.places(91, 93).tolist() == [at for at, byte in enumerate(b"".join(parts)) if byte == 91]
        assert [part for piece in spans.pieces(50) for part in spans[piece]] == parts

"""Seeded properties: any bytes give events or a reason, and neither batch nor code path changes them."""

import json
import math
import random
from dataclasses import replace
from itertools import pairwise

import msgspec
import numpy as np
import pytest

from stream.basics.messages import MessageGroup
from stream.pipeline.scoring.scorer import Scorer
from tests.decoding import cases
from tests.decoding.reading import NOW, START, column, messages, monitor, rows

SEED = 0
SPLICES = [
    *b'[ ] { } " , : \\ - . e 0 null NaN -Infinity 1e999 [] ],[ \xff \0 \\ud800 "logits":'.split(),
    b"\n",
]
ODDITIES = [
    None,
    True,
    "",
    "x",
    "[1, 2]",
    0,
    -1,
    2**70,
    1e308,
    -0.0,
    math.nan,
    -math.inf,
    -9999,
    [],
    {},
    [[]],
]
KEYS = ["label", "score", "shape", "data", "datatype", "contents", "top_logprobs", "logprob", "name", "a"]
FIELDS = {"time": "ts", "id": "id", "version": "meta.v"}
READINGS = [
    {"fields": FIELDS, "segment_by": ["model", "$predicted"]},
    {"fields": FIELDS, "values": "probabilities", "binary": True, "where": {"model": ["a", ""]}},
    {"fields": FIELDS, "score": {"kind": "energy"}, "classes": 3},
    {"fields": FIELDS | {"alignment": "logits"}, "score": {"kind": "alignment_likelihood"}},
    {"fields": FIELDS | {"embeddings": ["logits", "other"]}, "score": {"kind": "alignment_likelihood"}},
    {"fields": FIELDS | {"predicted": "model", "actual": "other", "id": "logits"}},
    {"fields": FIELDS | {"value": "logits"}},
    {"fields": FIELDS, "values": "probabilities", "only_class": 0, "decision_threshold": 0.3},
]


def damaged(rng, value):
    for _ in range(rng.choice([1, 1, 2, 5])):
        at = rng.randrange(len(value) + 1)
        value = (
            value[:at]
            + rng.choice([b"", rng.randbytes(1), rng.choice(SPLICES)])
            + value[at + rng.randrange(3) :]
        )
    return rng.choice([value, value, value, value[:at], value[at:]])


def anything(rng, depth=0):
    kind = rng.randrange(4) if depth < 3 else rng.randrange(2)
    if kind < 2:
        return rng.random() if kind else rng.choice(ODDITIES)
    items = [anything(rng, depth + 1) for _ in range(rng.randrange(4))]
    return items if kind == 2 else {rng.choice(KEYS): item for item in items}


def document(rng):
    width, height = rng.choice([1, 3, 3, 3, 90]), rng.choice([0, 0, 0, 1, 2])

    def numbers():
        matrix = [[rng.random() for _ in range(width)] for _ in range(height or 1)]
        if rng.random() < 0.1:
            matrix[-1][rng.randrange(width)] = anything(rng)
        return matrix if height else matrix[0]

    fields = {"id": "r", "model": rng.choice("ab"), "ts": START, "meta": {"v": 1}, "logits": numbers()}
    fields |= {"other": numbers()} if rng.random() < 0.4 else {}
    fields |= {rng.choice(list(fields)): anything(rng)} if rng.random() < 0.4 else {}
    fields |= {rng.choice(["id", "model"]): json.dumps(numbers())} if rng.random() < 0.05 else {}
    return dict(rng.sample(list(fields.items()), len(fields)))


def json_values(rng, count):
    values = [json.dumps(document(rng), indent=rng.choice([None, None, 1])).encode() for _ in range(count)]
    return [None if rng.random() < 0.02 else damaged(rng, v) if rng.random() < 0.3 else v for v in values]


def assert_batches_do_not_matter(scorer, values, headers=None, size=1):
    headers = headers or [[]] * len(values)
    whole = scorer.score(messages(values, headers=headers), now_ms=NOW)
    cuts = [
        messages(values[at : at + size], first=at, headers=headers[at : at + size])
        for at in range(0, len(values), size)
    ]
    assert rows(whole) == [row for cut in cuts for row in rows(scorer.score(cut, now_ms=NOW))]
    invalid = [(row["offset"], row["reason"]) for row in rows(whole) if row["score"] is None]
    assert invalid == [(reject.offset, reject.reason) for reject in whole.rejects]
    assert all(reject.detail.isprintable() and len(reject.detail) < 500 for reject in whole.rejects)
    assert not np.isinf(whole.block.events["m"].score).any()
    return rows(whole)


@pytest.mark.parametrize("settings", READINGS)
def test_partitions_that_are_scored_together_give_what_each_gives_alone(settings):
    rng = random.Random(SEED)
    values = [
        value and value.replace(b"%d" % START, b"%d" % (START + rng.randrange(9999)))
        for value in json_values(rng, 300)
    ]
    partitions = [
        replace(messages(values[a:z], first=a), partition=9 - number)
        for number, (a, z) in enumerate(pairwise([0, 0, 1, 90, 90, 200, 300, 300]))
    ]
    scorer = Scorer([monitor(**settings)])
    together = scorer.score_group(MessageGroup(partitions, messages(values)), now_ms=NOW)
    for found, partition in zip(together, partitions, strict=True):
        alone = scorer.score(partition, now_ms=NOW)
        assert (rows(found), found.rejects) == (rows(alone), alone.rejects)
        assert column(found, "time") == column(alone, "time")
        assert repr(replace(found.block, events={})) == repr(replace(alone.block, events={}))


@pytest.mark.parametrize("settings", READINGS)
def test_json_gives_the_same_events_in_any_batch(settings):
    found = assert_batches_do_not_matter(Scorer([monitor(**settings)]), json_values(random.Random(SEED), 400))
    assert {row["score"] is None for row in found} == {True, False}


@pytest.mark.parametrize("settings", READINGS)
def test_msgpack_gives_the_same_events_in_any_batch(settings):
    rng = random.Random(SEED)
    texts = [json.dumps(document(rng)).replace(str(2**70), "1") for _ in range(300)]
    values = [msgspec.msgpack.encode(json.loads(text)) for text in texts]
    values = [damaged(rng, value) if rng.random() < 0.4 else value for value in values]
    assert_batches_do_not_matter(Scorer([monitor(format="msgpack", **settings)]), values, size=3)


@pytest.mark.parametrize("format", ["float16", "bfloat16", "float32", "float64"])
def test_raw_floats_give_the_same_events_in_any_batch(format):
    rng = random.Random(SEED)
    values = [rng.randbytes(rng.choice([0, 3, 8, 16, 24, 800])) for _ in range(200)]
    assert_batches_do_not_matter(Scorer([monitor(format=format)]), values)


@pytest.mark.parametrize("name", [name for name, case in cases.CASES.items() if case["outcome"] == "scored"])
def test_damaged_samples_cost_only_themselves(name, registry):
    rng, valid = random.Random(SEED), cases.value(name)
    values = [valid if at % 10 == 0 else damaged(rng, valid) for at in range(150)]
    scorer = Scorer([monitor(**cases.settings(name))], registry.config)
    found = assert_batches_do_not_matter(scorer, values, [cases.headers(name)] * len(values), size=7)
    scores = [float.fromhex(row["score"]) for row in found if row["offset"] % 10 == 0]
    assert scores == pytest.approx(cases.gaps(name) * 15, rel=1e-6)


def test_halves_of_messages_do_not_join_up():
    halves = [b'{"logits":[1,2', b"3]}", b'{"logits":[1,2]},{"logits":[1,2]}', b"", b'{"logits":[3,1]}']
    found = rows(Scorer([monitor()]).score(messages(halves), now_ms=NOW))
    assert [row.get("reason") for row in found] == ["undecodable"] * 4 + [None]


@pytest.mark.parametrize(
    "halves",
    [(b'{"a":"}', b'{","logits":[1,2]}'), (b'{"a":[{}', b'{}],"logits":[1,2]}'), (b'{"a":{}', b"{}}")],
)
def test_broken_neighbours_cannot_pass_for_whole_messages(halves):
    good = b'{"logits":[0,3]}'
    found = assert_batches_do_not_matter(Scorer([monitor()]), [good, *halves, good + b"\n" + good, good])
    assert [row["score"] for row in found] == [(3.0).hex(), None, None, None, (3.0).hex()]


@pytest.mark.parametrize("widths", [(200, 200, 200), (199, 201, 200), (100, 301, 199)])
def test_long_arrays_of_uneven_length_keep_their_own_numbers(widths):
    values = [
        json.dumps({"logits": [0.25] * (width - 1) + [row + 1.25]}).encode()
        for row, width in enumerate(widths)
    ]
    found = assert_batches_do_not_matter(Scorer([monitor()]), values)
    assert [(float.fromhex(row["score"]), row["width"]) for row in found] == list(
        zip([1, 2, 3], widths, strict=True)
    )

"""Large messages take bounded memory, or are refused."""

import random
import tracemalloc
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from stream.basics.faults import MAX_CONTAINERS, MAX_EVENTS
from stream.basics.messages import MessageGroup
from stream.pipeline.scoring.scorer import Scorer
from tests.decoding.reading import NOW, column, messages, monitor, rows

ROWS = 1_250_000


def listed(item, count):
    return b"[%b%b]" % ((item + b",") * (count - 1), item)


def scored_with_peak(value, **settings):
    batch, scorer = messages([value]), Scorer([monitor(**settings)])
    tracemalloc.start()
    try:
        return scorer.score(batch, now_ms=NOW), tracemalloc.get_traced_memory()[1] / 2**20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("format", ["json", "msgpack"])
def test_a_million_rows_with_a_long_id_take_little_more_than_their_numbers(format):
    if format == "json":
        value = b'{"id": "%b", "odd": NaN, "logits": %b}' % (b"x" * 128, listed(b"[1.25,-0.5]", ROWS))
    else:
        row = b"\x92\xca\x3f\xa0\0\0\xca\xbf\0\0\0"
        value = b"\x82\xa2id\xd9\x80" + b"x" * 128 + b"\xa6logits\xdd" + ROWS.to_bytes(4) + row * ROWS
    result, peak_mb = scored_with_peak(value, format=format, fields={"id": "id"})
    events = result.block.events["m"]
    assert (len(events), events.row[-1], events.id[-1], set(events.score[::999])) == (
        ROWS,
        ROWS - 1,
        b"x" * 128,
        {1.75},
    )
    assert peak_mb < 110


@pytest.mark.parametrize(
    ("make", "settings"),
    [
        (lambda: b"\0\x3c" * (MAX_EVENTS + 1), {"format": "float16", "binary": True}),
        (lambda: b'{"value": %b}' % listed(b"1", MAX_EVENTS + 1), {"score": {"kind": "value"}}),
        (lambda: b'{"logits": %b}' % listed(b"{}", MAX_CONTAINERS), {}),
        (lambda: b"\xdd" + (4_000_000).to_bytes(4) + b"\x90" * 4_000_000, {"format": "msgpack"}),
        (
            lambda: (
                b'{"id": %b, "logits": 1}' % listed(b'""', 600_000).replace(b'""', b'"%b"' % (b"x" * 128), 1)
            ),
            {"fields": {"id": "id"}},
        ),
    ],
)
def test_what_would_take_more_is_refused(make, settings):
    result, peak_mb = scored_with_peak(make(), **settings)
    assert (column(result, "reason"), peak_mb < 110) == (["too_large"], True)


def test_monitors_that_read_alike_share_their_columns():
    batch = messages([b'{"logits": %b}' % listed(b"[1,2]", 1000)] * 3)
    events = Scorer([monitor(name="a"), monitor(name="b")]).score(batch, now_ms=NOW).block.events
    for name in "time", "partition", "offset", "score", "row", "width":
        assert np.shares_memory(getattr(events["a"], name), getattr(events["b"], name)), name


def test_brackets_inside_a_string_count_toward_no_limit():
    value = b'{"text": "%b", "logits": [3, 1]}' % (b'[{,\\"' * MAX_CONTAINERS)
    assert column(scored_with_peak(value)[0], "score") == [2]


@pytest.mark.parametrize("size", [1, 70, 300, 10**6])
def test_pieces_cover_each_partition_once_and_give_the_same_events(size):
    rng = random.Random(0)
    values = [rng.choice([None, {"logits": [at, 0] * rng.randint(1, 9)}]) for at in range(40)]
    headers = [[("h", b"%d" % at)] for at in range(40)]
    cuts = pairwise([0, 0, 1, 15, 15, 30, 40, 40])
    parts = [
        replace(
            messages(values[a:z], first=a, headers=headers[a:z]), partition=number, first=a - 2, next=z + 2
        )
        for number, (a, z) in enumerate(cuts)
    ]
    group = MessageGroup(parts, messages(values, headers=headers))
    scorer = Scorer([monitor(fields={"id": "$header.h"})])
    pieces = list(group.pieces(size))
    assert all(
        len(p.whole.values) == 1 or sum(map(len, filter(None, p.whole.values))) <= size for p in pieces
    )
    found = [result for piece in pieces for result in scorer.score_group(piece, now_ms=NOW)]
    for part, whole in zip(parts, scorer.score_group(group, now_ms=NOW), strict=True):
        own = [result for result in found if result.block.partition == part.partition]
        assert [row for result in own for row in rows(result)] == rows(whole)
        assert [*(r.block.first for r in own), part.next] == [part.first, *(r.block.next for r in own)]

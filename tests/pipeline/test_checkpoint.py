import numpy as np
import pytest

from monitors.events import Categorical, Events
from monitors.packing import pack, unpack
from stream.pipeline.block import events_from_tree, events_to_tree
from stream.pipeline.checkpoint import (
    MANIFEST,
    Manifest,
    UnusableCheckpoint,
    chunk_records,
    manifest_for,
    manifest_record,
    state_of,
)


def state(number, size):
    return {"number": number, "noise": np.random.default_rng(number).random(size)}


def commit(log, state, last):
    chunks = chunk_records(state, after=last)
    manifest = manifest_for(chunks, after=last, first_offset=len(log))
    log += [*chunks, manifest_record(manifest)]
    return manifest


def read(log, compacted):
    newest = {record.key: offset for offset, record in enumerate(log)}
    kept = [(offset, r) for offset, r in enumerate(log) if not compacted or newest[r.key] == offset]
    manifest = Manifest.parse(log[newest[MANIFEST]].value)
    return manifest, state_of(manifest, [r[:2] for offset, r in kept if offset >= manifest.first_offset])


@pytest.mark.parametrize("compacted", [False, True])
@pytest.mark.parametrize("written", range(5))
def test_a_commit_torn_after_any_record_leaves_the_last_whole_checkpoint(written, compacted):
    log = []
    second = commit(log, state(2, 100_000), commit(log, state(1, 300_000), None))
    whole = len(log)
    commit(log, state(3, 200_000), second)
    assert len(log) - whole == 4
    del log[whole + written :]
    manifest, found = read(log, compacted)
    assert pack(found) == pack(state(3, 200_000) if written == 4 else state(2, 100_000))
    commit(log, state(4, 10), manifest)
    assert read(log, compacted)[1]["number"] == 4


def test_records_stay_under_512_kib():
    assert max(len(chunk.value) for chunk in chunk_records(state(1, 300_000), after=None)) < 512 << 10


def test_a_damaged_chunk_is_refused():
    log = []
    commit(log, state(1, 10), None)
    log[0] = log[0]._replace(value=log[0].value[:-1])
    with pytest.raises(UnusableCheckpoint, match="checksum"):
        read(log, compacted=False)


@pytest.mark.parametrize(
    ("value", "why"),
    [(b'{"format": 99}', "format 99"), (b"\xff", "corrupt"), (b"[]", "corrupt"), (None, "corrupt")],
)
def test_a_manifest_that_cannot_be_used_says_why(value, why):
    with pytest.raises(UnusableCheckpoint, match=why):
        Manifest.parse(value)


@pytest.mark.parametrize(
    "array",
    [
        np.array([-(2**62), 2**62]),
        np.array([2**63 - 1, -(2**63)]),
        np.array([-30_000, -29_900], np.int16),
        np.array([-(2**31), 2**31 - 1], np.int32),
        np.arange(10**12, 10**12 + 600).reshape(20, 30).T,
        np.array([np.nan, 1.5], np.float32),
        np.array([b"a", b"long"]),
        np.array([True, False]),
        np.empty((0, 3), np.int64),
    ],
    ids=str,
)
@pytest.mark.parametrize("times", [1, 100])
def test_arrays_come_back_exact_and_writable(array, times):
    array = array.repeat(times, axis=0) if times > 1 else array
    found = unpack(pack(array))
    np.testing.assert_array_equal(found, array, strict=True)
    assert found.flags.writeable


def test_a_few_events_are_stored_without_the_names_of_many_others():
    index, names = np.arange(1000), Categorical.of([f"s{number}" for number in range(1000)])
    events = Events(index, index, index, np.zeros(1000, np.float32), segment=names)[np.array([7, 500, 7])]
    found = events_from_tree(unpack(pack(events_to_tree(events)))).segment
    assert (found.names, found.codes.tolist()) == (["s7", "s500"], [0, 1, 0])

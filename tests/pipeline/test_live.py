"""Scorer, envelopes and the live judge together, with no broker."""

import json
from dataclasses import replace
from itertools import islice
from pathlib import Path

import msgspec
import numpy as np
import pytest

from monitors.events import NO_TIME
from monitors.packing import pack
from stream.basics.errors import Failure
from stream.basics.messages import Messages
from stream.config.deployment import Config
from stream.config.load import load_config
from stream.pipeline import merge
from stream.pipeline.checkpoint import Manifest, chunk_records, manifest_for, state_of
from stream.pipeline.envelope import BlockEnvelope, from_record, to_records
from stream.pipeline.live import LiveJudge
from stream.pipeline.references import build_monitor
from stream.pipeline.scoring.scorer import Scorer
from tests.worker.deployment import CAPTIONS, CLASSIFIER, INCIDENT, START_MS, WARM_UP, outputs

NOW = START_MS + 30 * 86_400_000
YEAR_2099 = 4_070_908_800_000


def source(*monitors):
    return Config(
        monitors=[
            monitor | {"topic": "t"}
            for monitor in monitors or (CLASSIFIER | {"window": {"size": "5s"}}, CAPTIONS)
        ]
    ).sources[0]


class Pipeline:
    def __init__(self, source, partitions, state=None):
        self.now_ms, self.alerts, self.windows = NOW, [], []
        self.use(source)
        self.start(state)
        self.live.widen(partitions, NOW)

    def use(self, source):
        self.source, self.scorer = source, Scorer(source.monitors)

    def start(self, state):
        self.live = LiveJudge(
            self.source,
            {m.name: build_monitor(m, "d") for m in self.source.monitors},
            state,
            now_ms=self.now_ms,
        )

    def restart(self):
        chunks = chunk_records(self.live.state(), after=None)
        self.start(
            state_of(manifest_for(chunks, after=None, first_offset=0), [chunk[:2] for chunk in chunks])
        )

    def records(self, partition, values, first=0, written_ms=NOW, recorded=None, **envelope):
        offsets, blank = np.arange(first, first + len(values)), [None] * len(values)
        times = np.full(len(values), NO_TIME) if recorded is None else recorded
        messages = Messages(
            partition, first, first + len(values), offsets, times, values, blank, [[]] * len(values)
        )
        fingerprints = {monitor.name: monitor.fingerprint for monitor in self.source.monitors}
        block = self.scorer.score(messages, now_ms=NOW).block
        return to_records(
            BlockEnvelope(block, written_ms, **{"topic_id": "a", "fingerprints": fingerprints} | envelope)
        )

    def read(self, partition, records):
        offsets, (keys, values) = np.arange(len(records)), ([record[n] for record in records] for n in (0, 1))
        self.live.read(Messages(partition, 0, len(records), offsets, offsets, values, keys, []))
        alerts, verdicts = self.live.advance(self.now_ms)
        self.alerts += alerts
        self.windows += [window for verdict in verdicts.values() for window in verdict.windows]

    def send(self, partition, values, first=0, *, last=False, **envelope):
        self.read(partition, self.records(partition, values, first, **envelope))
        if last:
            self.live.judge.finish(partition)
            self.read(partition, [])

    def mark(self, partition, offset, time_ms=None):
        time_ms = time_ms or self.now_ms
        self.send(partition, [], offset, written_ms=time_ms, idle_ms=time_ms)

    def results(self):
        return [sorted(results, key=lambda each: each.monitor) for results in (self.alerts, self.windows)]

    def kinds(self):
        return [(alert.kind, alert.state) for alert in self.alerts if alert.monitor == "classifier"]

    @property
    def seen(self):
        return self.live.judge.monitors["classifier"].progress().seen


def traffic(phases=WARM_UP + INCIDENT, first=0):
    return list(outputs(phases, np.random.default_rng(0), first))


def at(time_ms, value):
    return json.dumps(json.loads(value) | {"ts": time_ms}).encode()


def whole(partitions):
    pipeline = Pipeline(source(), len(partitions))
    for partition, values in enumerate(partitions):
        pipeline.send(partition, values, last=True)
    return pipeline


@pytest.mark.parametrize("seed", range(6))
def test_alerts_and_windows_ignore_cuts_interleaving_repeats_and_restarts(seed):
    rng, values = np.random.default_rng(seed), traffic()
    values[100] = b"garbage"
    partitions = [values[0::3], values[1::3], values[2::3], [], [b"{}"] * 5]
    pipeline, sent = Pipeline(source(), 5), dict.fromkeys(range(5), 0)
    while sent:
        partition = int(rng.choice(list(sent)))
        first = max(0, sent[partition] - int(rng.choice([0, 0, 300])))
        stop = min(len(partitions[partition]), first + int(rng.choice([1, 50, 900])))
        ended, sent[partition] = stop == len(partitions[partition]), max(stop, sent[partition])
        pipeline.send(partition, partitions[partition][first:stop], first, last=ended)
        if ended:
            del sent[partition]
        if rng.random() < 0.2:
            pipeline.restart()
    assert pipeline.results() == whole(partitions).results()
    assert [kind for kind in pipeline.kinds() if kind[0] == "drift"] == [
        ("drift", "firing"),
        ("drift", "resolved"),
    ]


@pytest.mark.parametrize("time_ms", [YEAR_2099, 0, 5000])
@pytest.mark.parametrize("place", ["first", "middle", "only"])
def test_an_event_from_2099_or_1970_is_judged_and_harms_nothing(time_ms, place):
    values = traffic()
    partitions = [values[0::2], values[1::2], []]
    partitions[2 if place == "only" else 0].insert(2000 if place == "middle" else 0, at(time_ms, values[0]))
    pipeline = whole(partitions)
    assert pipeline.seen == len(values) + 1
    assert pipeline.kinds() == [("drift", "firing"), ("drift", "resolved")]
    assert all(0 < alert.time.timestamp() * 1000 - START_MS < 30_000 for alert in pipeline.alerts)


def test_a_week_long_gap_makes_no_empty_windows_and_changes_no_drift_alert():
    pipeline = whole([traffic(WARM_UP) + traffic(INCIDENT, first=7 * 43_200_000)])
    assert [kind for kind in pipeline.kinds() if kind[0] == "drift"] == [
        ("drift", "firing"),
        ("drift", "resolved"),
    ]
    assert [window.count for window in pipeline.results()[1]] == [7000, 2500, 2500, 2000, 2500, 2500]


def test_a_long_block_travels_in_pieces_around_a_zombie_and_a_restart():
    pipeline, values = Pipeline(source(CLASSIFIER), 1), traffic([("clean", 40_000)])
    zombie, records = pipeline.records(0, values), pipeline.records(0, values)
    assert len(records) > 1
    assert all(len(key) + len(value) < 512 << 10 for key, value in records)
    pipeline.read(0, [records[0], zombie[0]])
    pipeline.restart()
    pipeline.read(0, records[1:] + zombie[1:])
    assert pipeline.seen == 40_000


@pytest.mark.parametrize("seed", range(4))
def test_messages_of_many_rows_travel_in_parts_that_may_be_cut_otherwise_when_repeated(seed):
    rng, pipeline = np.random.default_rng(seed), Pipeline(source(CLASSIFIER), 1)
    rows = [json.loads(value)["logits"] for value in traffic()]
    values = [
        at(START_MS + first, json.dumps({"logits": rows[first : first + 2900]}))
        for first in range(0, len(rows), 2900)
    ]
    ((key, value),) = pipeline.records(0, values)
    envelope = from_record(key, value, {})
    for most, count in (int(rng.integers(300, 4000)), 3), (700, None):
        for part in islice(envelope.block.parts(most), count):
            assert 0 < part.size <= most
            pipeline.read(0, to_records(replace(envelope, block=part)))
            pipeline.restart()
    pipeline.mark(0, len(values), NOW + 2000)
    uncut = Pipeline(source(CLASSIFIER), 1)
    uncut.send(0, values, last=True)
    assert (pipeline.seen, pipeline.results()) == (len(rows), uncut.results())
    assert pipeline.alerts


def test_the_judge_reads_no_more_of_a_partition_than_it_has_room_for(monkeypatch):
    monkeypatch.setattr(merge, "BUFFERED_EVENTS", 120)
    pipeline, values = Pipeline(source(CLASSIFIER), 2), traffic([("clean", 500)])
    pipeline.read(
        0, [pipeline.records(0, values[first : first + 50], first)[0] for first in range(0, 500, 50)]
    )
    assert (pipeline.live.intake.partitions[0].position, pipeline.live.judge.wanted()) == (3, [1])


def test_foreign_records_are_passed_over_and_newer_blocks_stop_it():
    pipeline = Pipeline(source(), 1)
    foreign = [
        (None, None),
        (b"\xff", b"x"),
        (b"a/0/1", b"\xc1"),
        (b"a/0/1", pack([1])),
        (b"a/0/1", pack({"format": 1})),
    ]
    pipeline.read(0, foreign + pipeline.records(0, traffic([("clean", 50)])))
    assert pipeline.seen == 50
    with pytest.raises(Failure, match="format 2; upgrade"):
        pipeline.read(0, [(b"a/0/1", pack({"format": 2}))])


def test_a_zombie_of_a_recreated_topic_is_ignored():
    pipeline, values = Pipeline(source(), 1), traffic([("clean", 30)])
    pipeline.send(0, values[:10], 500)
    pipeline.send(0, values[10:20], 0, topic_id="b")
    pipeline.send(0, values[:10], 510)
    pipeline.send(0, values[20:], 10, topic_id="b", last=True)
    assert (pipeline.seen, pipeline.alerts) == (30, [])


def test_gaps_share_one_incident_that_resolves_five_minutes_after_the_last():
    pipeline, values = Pipeline(source(CLASSIFIER | {"silence": "off"}), 1), traffic([("clean", 1)])
    for first, minute in [(0, 0), (10, 1), (20, 4), (21, 8)]:
        pipeline.send(0, values, first, written_ms=NOW + minute * 60_000)
    assert pipeline.kinds() == [("data_gap", "firing")]
    pipeline.restart()
    pipeline.send(0, values, 22, written_ms=NOW + 10 * 60_000)
    assert pipeline.kinds() == [("data_gap", "firing"), ("data_gap", "resolved")]


def test_silence_needs_every_partition_heard_and_counts_from_the_end_of_an_outage():
    pipeline = Pipeline(source(CLASSIFIER | {"silence": "1m"}), 2)

    def mark(partition, second, **envelope):
        time_ms = NOW + 1000 * second
        pipeline.send(partition, [], 50 * (partition == 0), written_ms=time_ms, idle_ms=time_ms, **envelope)

    pipeline.send(0, traffic([("clean", 50)]))
    mark(1, 2)
    mark(0, 600, resumed=True)
    mark(1, 601)
    mark(0, 670)
    assert (pipeline.seen, pipeline.alerts) == (50, [])
    mark(1, 670)
    assert pipeline.kinds() == [("silence", "firing")]


@pytest.mark.parametrize("resumed", [False, True])
def test_a_hole_in_the_events_is_silence_unless_an_outage_left_it(resumed):
    pipeline = Pipeline(source(CLASSIFIER | {"silence": "1m"}), 1)
    pipeline.send(0, traffic([("clean", 50)]))
    pipeline.send(0, traffic([("clean", 50)], first=300_000), 50, written_ms=NOW + 600_000, resumed=resumed)
    assert pipeline.kinds() == ([] if resumed else [("silence", "firing"), ("silence", "resolved")])


def test_format_1_opens_and_goes_on():
    folder = Path(__file__).with_name("format-1")
    checkpoint, blocks = (
        msgspec.msgpack.decode((folder / name).read_bytes()) for name in ("checkpoint", "blocks")
    )
    state = state_of(Manifest.parse(checkpoint[-1][1]), checkpoint)
    pipeline = Pipeline(load_config(folder / "config.yaml").sources[0], 2, state)
    incidents = {alert.monitor: alert.incident for alert in pipeline.live.open_incidents()}
    assert (pipeline.seen, sorted(incidents)) == (4500, ["captions", "classifier"])
    pipeline.read(0, blocks)
    pipeline.send(1, [], last=True)
    assert pipeline.seen == 7601
    assert {(a.monitor, a.incident, a.state) for a in pipeline.alerts} == {
        (*i, "resolved") for i in incidents.items()
    }


@pytest.mark.parametrize("mark_first", [False, True])
@pytest.mark.parametrize(
    ("offset", "topic_id", "seen"), [(50, "a", 100), (49, "a", 50), (51, "a", 50), (50, "b", 50)]
)
def test_a_mark_in_another_partition_holds_at_its_own_offset(mark_first, offset, topic_id, seen):
    pipeline, values = Pipeline(source(), 3), traffic()
    pipeline.send(0, values[50:100])
    later = NOW + 5000
    mark = pipeline.records(
        1, [], written_ms=later, idle_ms=later, other_idle_partitions=[(2, offset)], topic_id=topic_id
    )
    parts = [(2, pipeline.records(2, values[:50])), (1, mark)]
    for partition, records in parts[::-1] if mark_first else parts:
        pipeline.read(partition, records)
    assert pipeline.seen == seen

"""What a release stored opens in every later one."""

from dataclasses import fields
from pathlib import Path

import msgspec
import pytest

from monitors.events import Events
from monitors.packing import pack, unpack
from monitors.signals.accuracy.signal import Accuracy
from stream.config.actuals import actuals_sources
from stream.config.load import load_config
from stream.pipeline.actuals import ActualsIntake
from stream.pipeline.actuals_pages import Pages
from stream.pipeline.block import COLUMN_KEYS
from stream.pipeline.checkpoint import Manifest, state_of
from tests.actuals.test_waiting_for_actuals import messages
from tests.pipeline.test_live import CLASSIFIER, Pipeline, source, traffic

VARIED = Path(__file__).with_name("format-1") / "varied"
FORMAT_2 = Path(__file__).with_name("format-2")


def records(path):
    return msgspec.msgpack.decode(path.read_bytes())


def test_format_1_keeps_every_kind_of_state_and_resolves_its_incidents():
    checkpoint = records(VARIED / "checkpoint")
    state = state_of(Manifest.parse(checkpoint[-1][1]), checkpoint)
    pipeline = Pipeline(load_config(VARIED / "config.yaml").sources[0], 1, state)
    was_open = {alert.incident: alert for alert in pipeline.live.open_incidents()}
    assert len(was_open) == 15
    pipeline.read(0, records(VARIED / "blocks"))
    resolved = {alert.incident for alert in pipeline.alerts if alert.state == "resolved"}
    still_open = [(alert.monitor, alert.kind) for name, alert in was_open.items() if name not in resolved]
    assert still_open == [("captions", "flag_rate")]  # its threshold is still on the wrong scale
    assert {alert.kind for alert in pipeline.alerts if alert.incident not in was_open} == {"silence"}
    progress = pipeline.live.judge.monitors["adwin"].progress()
    assert (progress.seen, progress.in_references, progress.judged) == (17_999, 1000, 16_899)


def test_format_2_keeps_its_incidents_and_the_predictions_that_wait():
    (source,), checkpoint = load_config(FORMAT_2 / "config.yaml").sources, records(FORMAT_2 / "checkpoint")
    state = state_of(Manifest.parse(checkpoint[-1][1]), checkpoint)
    pipeline = Pipeline(source, 1, state)
    judge, was_open = pipeline.live.judge, pipeline.live.open_incidents()
    assert sorted((alert.monitor, alert.kind) for alert in was_open) == [
        ("inline", "accuracy"), ("intents", "class_mix"), ("joined", "accuracy"), ("price", "drift"),
    ]  # fmt: skip
    Pages(source, judge.monitors).restore(records(FORMAT_2 / "waiting"))
    actuals = ActualsIntake(actuals_sources(source)[0], judge, awaited=True)
    actuals.restore(state["actuals"]["chargebacks"])
    actuals.widen(1)
    keys, values = zip(*records(FORMAT_2 / "actuals"), strict=True)
    actuals.take(messages(0, values, keys))
    pipeline.read(0, records(FORMAT_2 / "blocks"))
    for partition in judge.merge.partitions:
        judge.finish(partition)
    pipeline.read(0, [])
    resolved = {alert.incident for alert in pipeline.alerts if alert.state == "resolved"}
    assert resolved == {alert.incident for alert in was_open}
    counts = judge.monitors["joined"].signal(Accuracy).figures().actuals
    assert (counts.received, counts.matched) == (5667, 5667)


def test_every_column_has_a_stored_key():
    assert sorted(COLUMN_KEYS.values()) == sorted(column.name for column in fields(Events))


def test_a_block_from_a_later_release_opens_without_what_this_one_does_not_know():
    pipeline = Pipeline(source(CLASSIFIER), 1)
    ((key, value),) = pipeline.records(0, traffic([("clean", 50)]))
    tree = unpack(value)
    block = tree["parcel"]["block"]
    for part in tree, tree["parcel"], block, block["events"]["classifier"]:
        part["later"] = [1, 2, 3]
    pipeline.read(0, [(key, pack(tree))])
    assert (pipeline.seen, pipeline.alerts) == (50, [])


def test_a_checkpoint_opens_with_keys_that_are_unknown_or_missing():
    pipeline, values = Pipeline(source(CLASSIFIER), 2), traffic([("clean", 100)])
    pipeline.send(0, values[:50])
    state = unpack(pack(pipeline.live.state()))
    buffer = state["merge"]["lanes"]["0"]
    columns = buffer["runs"][0][2]
    for part in state, state["memory"], state["feeds"]["0"], state["merge"], buffer, columns:
        part["later"] = [1, 2, 3]
    del (
        state["gaps"],
        state["memory"]["unmatched"],
        state["feeds"]["0"]["unreadable"],
        buffer["idle_ms"],
        columns["id"],
    )
    pipeline.start(state)
    pipeline.send(0, values[50:], 50, last=True)
    pipeline.send(1, [], last=True)
    assert (pipeline.seen, pipeline.alerts) == (100, [])
    manifest = b'{"format": 1, "slot": 0, "first_offset": 5, "chunks": 2, "crc32c": 7, "later": 1}'
    assert Manifest.parse(manifest) == Manifest(1, 0, 5, 2, 7)


@pytest.mark.parametrize(("damaged", "cause"), [(True, "cannot be read"), (False, "were deleted")])
def test_a_damaged_block_is_not_blamed_on_retention(damaged, cause):
    pipeline, values = Pipeline(source(CLASSIFIER), 1), traffic([("clean", 3)])
    pipeline.read(0, [(b"foreign", b"")])
    pipeline.send(0, values)
    pipeline.read(0, [(key, value[:-9]) for key, value in pipeline.records(0, values, 3) if damaged])
    pipeline.restart()
    pipeline.send(0, values, 6)
    (gap,) = pipeline.alerts
    assert (gap.kind, cause in gap.summary, "3 to 5 of partition 0" in gap.summary) == (
        "data_gap",
        True,
        True,
    )

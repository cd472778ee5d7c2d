"""What a release stored opens in every later one."""

from pathlib import Path

import msgspec

from stream.config.load import load_config
from stream.pipeline.checkpoint import Manifest, state_of
from tests.pipeline.test_live import Pipeline

VARIED = Path(__file__).with_name("format-1") / "varied"


def records(path):
    return msgspec.msgpack.decode(path.read_bytes())


def test_format_1_keeps_every_kind_of_state_and_resolves_its_incidents():
    checkpoint = records(VARIED / "checkpoint")
    state = state_of(Manifest.parse(checkpoint[-1][1]), checkpoint)
    pipeline = Pipeline(load_config(VARIED / "config.yaml").sources[0], 1, state)
    was_open = {alert["incident"]: alert for alert in map(msgspec.json.decode, state["incidents"])}
    assert len(was_open) == 15
    pipeline.read(0, records(VARIED / "blocks"))
    resolved = {alert.incident for alert in pipeline.alerts if alert.state == "resolved"}
    still_open = [
        (alert["monitor"], alert["kind"]) for name, alert in was_open.items() if name not in resolved
    ]
    assert still_open == [("captions", "flag_rate")]  # its threshold is still on the wrong scale
    assert {alert.kind for alert in pipeline.alerts if alert.incident not in was_open} == {"silence"}
    progress = pipeline.live.judge.monitors["adwin"].progress()
    assert (progress.seen, progress.in_references, progress.judged) == (17_999, 1000, 16_899)

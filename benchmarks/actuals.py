"""Accuracy from actuals: what it finds, how often it is wrong, and what the join costs.

python benchmarks/actuals.py --data DIR [--nannyml PYTHON] [--broker HOST:PORT] [--only PART]

DIR holds real streams, as for `detection.py`. Without --broker, one is started on loopback.
"""

import argparse
import json
import resource
import subprocess
import tempfile
import time
import uuid
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import rig
from detection_common import REFERENCE, heading, numbered, row
from detection_real import CHUNK, Stream, in_chunks
from outputs import FIELDS, START_MS, encode, logit_rows
from scipy.special import expit

from monitors import logit_gap
from monitors.events import Categorical, Events
from monitors.monitor import Monitor, Verdict
from monitors.signals.accuracy.predictions import PREDICTION
from monitors.signals.accuracy.signal import Accuracy
from monitors.signals.accuracy.waiting import CAPACITY
from stream.cluster.local import LocalBroker
from stream.cluster.producer import CheckedProducer
from stream.config.actuals import waiting_topic
from stream.config.deployment import Config
from stream.config.load import load_config
from stream.config.monitor import MonitorConfig
from stream.pipeline.actuals_pages import Pages
from stream.pipeline.checkpoint import chunk_records, manifest_for, manifest_record
from stream.pipeline.references import build_monitor
from stream.pipeline.stored import latest

DAY_MS, WEEK_EVENTS = 86_400_000, 5000 * 7 * 86_400
STEADY = [
    (1, 0.05, 2, 1_300_000), (1, 0.05, 10, 1_300_000), (1, 1, 2, 650_000),
    (30, 0.3, 40, 170_000), (100, 0.05, 2, 100_000), (3600, 1, 4, 15_000),
]  # fmt: skip


def judged(stream: Stream, known: np.ndarray) -> Verdict:
    """Its windows are the chunks, if the stream's times are left out."""
    logits, places = stream.logits, np.arange(len(stream.logits))
    names = [*map(str, range(classes := logits.shape[1])), ""]
    events = Events(
        *(stream.times, 0 * places, places, logit_gap(logits).astype("f4")),
        predicted=numbered(logits.argmax(axis=1)),
        width=np.full(len(places), classes, np.int32),
        probability=expit(logits[:, 1] - logits[:, 0]).astype("f4") if classes == 2 else None,
        actual=Categorical(np.where(known, stream.labels, classes).astype(np.int32), names),
    )
    rules = MonitorConfig(
        name="m", topic="t", silence="off", fields={"actual": "y"}, window={"size": "1000s"}
    )
    return Monitor(rules, deployment="benchmark", windows=stream.name == "chunked").judge(events)


def coverage(stream: Stream, known: np.ndarray) -> np.ndarray:
    """By chunk: harmed, gravely harmed, under an incident, under a critical one, under one of accuracy."""
    spans, alerts = np.zeros((3, len(known)), bool), judged(stream, known).alerts
    ends = {alert.incident: alert.events_seen - 1 for alert in alerts if alert.state == "resolved"}
    for alert in (alert for alert in alerts if alert.state != "resolved"):
        kinds = np.array([[True], [alert.severity == "critical"], [alert.kind == "accuracy"]])
        spans[:, alert.events_seen - 1 : ends.get(alert.incident)] |= kinds
    right, harmed = stream.logits.argmax(axis=1) == stream.labels, stream.harmed_chunks()
    grave = harmed & (right[:REFERENCE].mean() - in_chunks(right).mean(axis=1) >= 0.15)
    return np.array([harmed, grave, *(in_chunks(span).any(axis=1) for span in spans)])


def real(streams: list[Stream], **_: object) -> None:
    columns = (
        "harmed chunks under an incident",
        "of those under one, harmed",
        "gravely harmed under a critical one",
    )
    heading("Real streams, in 8 draws of the labelled events", "labelled", "incidents", *columns)
    for share in 0.05, 1:
        rngs = map(np.random.default_rng, range(8 if share < 1 else 1))
        chunks = [
            coverage(stream, rng.random(len(stream.labels)) < share) for rng in rngs for stream in streams
        ]
        harmed, grave, any_kind, critical, accuracy = np.hstack(chunks)
        for name, alerted in ("any kind", any_kind), ("`accuracy`", accuracy):
            paged = f"{critical[grave].mean():.0%}" if alerted is any_kind else ""
            row(f"{share:.0%}", name, f"{alerted[harmed].mean():.0%}", f"{harmed[alerted].mean():.0%}", paged)


def estimates(streams: list[Stream], nannyml: Path | None, data: Path, **_: object) -> None:
    heading("Mean error of the estimate, in points", "stream", "5% labelled", "only the reference", "CBPE")
    command = [nannyml, Path(__file__).parent / "peers" / "cbpe.py", *sorted(data.glob("*.npz"))]
    lines = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.splitlines() if nannyml else []
    table = []
    for place, stream in enumerate(streams):
        places, found = np.arange(len(stream.labels)), []
        truth = in_chunks(stream.logits.argmax(axis=1) == stream.labels).mean(axis=1)
        for known in np.random.default_rng(0).random(len(places)) < 0.05, places < REFERENCE:
            windows = judged(
                Stream("chunked", stream.logits, stream.labels, 1000 * np.append(places[:-1], 10**7)), known
            ).windows
            found.append(
                [window.estimated_accuracy for window in windows[REFERENCE // CHUNK :][: len(truth)]]
            )
        found.append(json.loads(lines[place])["estimated"] if lines else [np.nan] * len(truth))
        table.append(100 * np.abs(np.array(found, float) - truth).mean(axis=1))
        row(f"`{stream.name}`", *table[-1].round(1))
    row("mean", *np.mean(table, axis=0).round(1))


def steady(**_: object) -> None:
    columns = "seconds between events", "labelled", "classes", "spans of 30 days", "incidents", "critical"
    heading("False `accuracy` incidents on a steady model", *columns)
    for gap_s, share, classes, count in STEADY:
        incidents = {}
        for seed, rng in enumerate(map(np.random.default_rng, range(12))):
            logits = logit_rows(rng, count, classes, margin=4) - np.log1p(np.arange(classes))
            labels = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
            alerts = judged(
                Stream("", logits, labels, 1000 * gap_s * np.arange(count)), rng.random(count) < share
            ).alerts
            incidents |= {
                (seed, alert.incident): alert.severity for alert in alerts if alert.kind == "accuracy"
            }
        spans = f"{12 * count * gap_s * 1000 / (30 * DAY_MS):.0f}"
        row(gap_s, f"{share:.0%}", classes, spans, len(incidents), [*incidents.values()].count("critical"))


def speed(broker: str, folder: Path, count: int = 2_000_000, **_: object) -> None:
    """JSON with ten classes and a UUID, at 5,000 events a second; actuals come a minute later."""
    rng, python = np.random.default_rng(0), rig.peers_python()
    logits, ids = logit_rows(rng, count, 10), [str(uuid.UUID(bytes=rng.bytes(16))) for _ in range(count)]
    plain = ({"ts": START_MS + at // 5, "logits": logits[at].tolist()} for at in range(count))
    named = ({"id": ids[at], "ts": START_MS + at // 5, "logits": logits[at].tolist()} for at in range(count))
    late = (
        {"id": ids[at], "ts": START_MS + at // 5 + 60_000, "y": int(logits[at].argmax())}
        for at in range(0, count, 20)
    )
    without, with_ids, actuals = (
        rig.fill(python, broker, map(encode, each)) for each in (plain, named, late)
    )
    heading("Thousands of events per CPU-second, start-up included", "", "worker, in a backlog", "replay")
    monitors = {
        "no ids": {"topic": without, "fields": FIELDS},
        "ids and 5% actuals": {"topic": with_ids} | rig.joining(actuals, "1h"),
    }
    for name, monitor in monitors.items():
        with rig.Worker(path := rig.write_config(folder, broker, [{"name": "m"} | monitor])) as worker:
            rig.wait_until(lambda: worker.metric("events_total") >= count, every_s=0.5)
            live_s = sum(worker.cpu_times()[:2])
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run([*rig.DRIFTWIRE, "replay", "--config", path], check=True, capture_output=True)
        replay_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2])
        row(name, f"{count / live_s / 1000:.0f}", f"{count / replay_s / 1000:.0f}")


def week(broker: str, folder: Path, **_: object) -> None:
    """A worker takes over at the end of a first week, when the pages are largest, and goes on at 5,000/s."""
    topic, actuals = rig.new_topic(broker), rig.new_topic(broker)
    monitor = {"name": "m", "topic": topic} | rig.joining(actuals, "7d")
    config = load_config(path := rig.write_config(folder, broker, [monitor]))
    with rig.Worker(path) as worker:
        rig.wait_until(lambda: worker.metric("judge"))
        worker.terminate()
        worker.wait()
    pages_mb = _store_a_week(config)
    traffic = rig.Traffic(broker, topic, per_second=5000, cycle=10**9, actuals=actuals)
    with rig.Worker(path) as worker:
        rig.wait_until(lambda: worker.metric("judge"))
        takeover_s = time.time() - worker.create_time()
        traffic.start()
        rig.wait_until(lambda: worker.metric("events_total") > 200_000, every_s=1)
        traffic.stop.set()
        peak_kb = Path(f"/proc/{worker.pid}/status").read_text().partition("VmHWM:")[2].split()[0]
        waiting, share = worker.metric("waiting_predictions"), worker.metric("kept_ratio")
    state = latest(config.kafka, config.sources[0])[1]
    commit_kb = sum(len(chunk.value) for chunk in chunk_records(state, after=None)) // 1000
    heading(
        "A week of waiting", "waiting", "share kept", "pages", "start to judging", "peak memory", "checkpoint"
    )
    row(
        f"{waiting:,.0f}",
        f"1 in {1 / share:,.0f}",
        f"{pages_mb} MB",
        f"{takeover_s:.1f} s",
        f"{int(peak_kb) // 1000} MB",
        f"{commit_kb} kB",
    )


def _store_a_week(config: Config) -> int:
    """Three billion events are too many to send, so only those that the sample would keep are made."""
    (source,), rng, seen, stored = config.sources, np.random.default_rng(0), 0, 0
    monitor, start_ms = (
        build_monitor(source.monitors[0], config.name),
        round(time.time() * 1000) - 7 * DAY_MS + 600_000,
    )
    waiting, pages = monitor.signal(Accuracy).join.waiting, Pages(source, {"m": monitor})
    manifest, state = latest(config.kafka, source)
    with CheckedProducer(config.kafka) as producer:
        while size := min(CAPACITY // 10, (WEEK_EVENTS - 3_000_000 - seen) >> waiting.level):
            rows = np.zeros(size, PREDICTION)
            rows["key"] = rng.integers(1, 2 ** (64 - waiting.level), size, np.uint64)
            rows["position"] = (
                seen + (np.arange(size) << waiting.level) + rng.integers(1 << waiting.level, size=size)
            )
            rows["time"], rows["score"] = start_ms + rows["position"] // 5, rng.gamma(3, 1, size)
            rows["predicted"], seen = rng.integers(10, size=size), seen + (size << waiting.level)
            waiting.add(rows)
            for record in pages.records():
                producer.send(waiting_topic(source), *record, partition=0)
                stored += len(record.value)
            waiting.resample(seen=seen, time=start_ms + seen // 5, within=7 * DAY_MS)
            producer.settle()
        monitor.baseline.seen, monitor.epoch = seen, [seen, seen + 1000]
        monitor.signal(Accuracy).begin({})
        for chunk in (chunks := chunk_records(state | {"monitors": {"m": monitor.state()}}, after=manifest)):
            producer.send(source.checkpoint_topic, *chunk, partition=0)
        manifest = manifest_for(chunks, after=manifest, first_offset=producer.settle()[0])
        producer.send(source.checkpoint_topic, *manifest_record(manifest), partition=0)
        producer.settle()
    return stored // 1_000_000


PARTS = {part.__name__: part for part in (real, estimates, steady, speed, week)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, required=True, metavar="DIR")
    parser.add_argument(
        "--nannyml", type=Path, metavar="PYTHON", help="a Python that has NannyML, to compare"
    )
    parser.add_argument("--broker", metavar="HOST:PORT")
    parser.add_argument("--only", choices=PARTS, action="append", help="run only this part")
    options = vars(parser.parse_args())
    with ExitStack() as stack:
        chosen = options.pop("only") or list(PARTS)
        if {"speed", "week"} & set(chosen) and not options["broker"]:
            options["broker"] = stack.enter_context(LocalBroker()).address
        options["folder"] = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        options["streams"] = [Stream.load(path) for path in sorted(options["data"].glob("*.npz"))]
        for name in chosen:
            PARTS[name](**options)

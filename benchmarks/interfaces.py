"""What everything but `run` costs, on a small input and on ten times as much. Start-up is left out.

python benchmarks/interfaces.py [files|topics|reports|page|functions ...]
"""

import gc
import gzip
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import chdir, closing, redirect_stderr, redirect_stdout
from functools import partial
from pathlib import Path
from time import process_time
from timeit import timeit
from urllib.request import urlopen

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import rig
from outputs import FIELDS, START_MS, logit_rows, outputs

import monitors
from monitors.events import Categorical, Events
from stream.cli.main import main
from stream.cluster.admin import Admin
from stream.cluster.local import LocalBroker
from stream.cluster.producer import CheckedProducer
from stream.cluster.topics import Topic
from stream.config.load import load_config
from stream.pipeline.records import window_record
from stream.pipeline.references import build_monitor
from stream.service.health import WorkerHealth
from stream.worker.port import serve

Case = tuple[str, int, int, Callable[[], object]]  # what is timed, K, the events, and the work
SMALL = {2: 20_000, 10: 10_000, 1000: 150, 32_000: 10}  # events, by K
RNG = np.random.default_rng(0)


def command(*words: object) -> Callable[[], object]:
    def run() -> None:
        with open(os.devnull, "w") as sink, redirect_stdout(sink), redirect_stderr(sink):
            assert not main(list(map(str, words)), standalone_mode=False), words

    return run


def config(broker: str = "localhost:9092", **monitor: object) -> Path:
    return rig.write_config(
        Path(), broker, [{"name": "model", "topic": "outputs", "fields": FIELDS} | monitor]
    )


def files(times: int) -> Iterator[Case]:
    for k, count in SMALL.items():
        rows = logit_rows(RNG, count := count * times, k)
        lines = b"\n".join(outputs(count, k, invalid=0.01))
        Path("in.jsonl").write_bytes(lines)
        Path("in.jsonl.gz").write_bytes(gzip.compress(lines, 1))
        Path("in.json").write_bytes(b"[%b]" % b",".join(outputs(count, k)))
        np.savetxt("in.csv", rows, "%.5f", ",")
        column = pa.FixedSizeListArray.from_arrays(rows.ravel().astype("f4"), k)
        pq.write_table(pa.table({"logits": column}), "in.parquet")
        np.save("in.npy", rows.astype("f4"))
        np.savez("in.npz", logits=rows.astype("f4"))
        np.save("odd.npy", logit_rows(RNG, count // 5, k, margin=0).astype("f4") / 2)
        np.save("usual.npy", logit_rows(RNG, 100, k))
        command("calibrate", "usual.npy", "--score", "logit_gap", "-o", "usual.json")()
        for file in sorted(Path().glob("in.*")):
            yield f"replay {file.name[2:]}", k, count, command("replay", file, "--reference", "usual.json")
        yield "score .jsonl", k, count, command("score", "in.jsonl")
        for option in [], ["--report", "out.html"]:
            work = command("calibrate", "in.npy", "--outliers", "odd.npy", *option)
            yield " ".join(["calibrate", *option[:1]]), k, count * 6 // 5, work


def topics(times: int) -> Iterator[Case]:
    with LocalBroker() as broker:
        for k, partitions in (2, 1), (10, 4), (10, 64), (1000, 4):
            values = outputs(count := SMALL[k] * times, k, invalid=0.01)
            topic = rig.fill(rig.peers_python(), broker.address, values, partitions=partitions)
            work = command(
                "replay", "--config", config(broker.address, topic=topic, reference={"events": 100})
            )
            yield f"replay a topic, partitions: {partitions}", k, count, work


def reports(times: int) -> Iterator[Case]:
    """Three days, and a month."""
    count = 100_000 * times
    ts = START_MS + np.arange(count) * 2592
    np.savez("days", logits=logit_rows(RNG, count, 10), ts=ts, model=RNG.integers(1000, size=count))
    for label, fields in ("", []), (", 1,000 segments", ["model"]):
        words = "days.npz", "--config", config(segment_by=fields), "--report", "out.html"
        yield f"replay --report{label}", 10, count, command("replay", *words)


def page(times: int) -> Iterator[Case]:
    """72 windows, and the 720 that the page shows at most, of 100 segments each."""
    count, names = 72_000 * times, [f'{{"model":"{number}"}}' for number in range(100)]
    index, segment = np.arange(count), Categorical(RNG.integers(100, size=count, dtype="i4"), names)
    scores = monitors.logit_gap(logit_rows(RNG, count, 10))
    events = Events(START_MS + 60 * index, np.zeros(count, "i4"), index, scores, segment=segment)
    with LocalBroker() as broker:
        settings = load_config(config(broker.address, segment_by=["model"]))
        with Admin(settings.kafka) as admin:
            for topic in settings.windows_topic, settings.alerts_topic:
                admin.ensure(Topic(topic, partitions=1))
        with closing(CheckedProducer(settings.kafka)) as producer:
            for window in build_monitor(settings.monitors[0], settings.name).judge(events).windows:
                producer.send(settings.windows_topic, *window_record(window)[:2], partition=0)
            producer.settle()
        with serve(settings, WorkerHealth({}), "127.0.0.1:0") as url:
            for when in "first", "later":
                yield f"live page, {when} request", 10, count, lambda: urlopen(f"{url}/?monitor=model").read()


def functions(times: int) -> Iterator[Case]:
    for k in SMALL:
        rows = RNG.standard_normal((count := 1_000_000 * times // k, k), "f4")
        yield "logit_gap()", k, count, partial(monitors.logit_gap, rows)
        yield "max_logit()", k, count, partial(monitors.max_logit, rows)
    scores = RNG.standard_normal(count := 500_000 * times)
    yield "alignment_likelihood()", 1, count, partial(monitors.alignment_likelihood, scores, tau=0, k=1)
    yield "detect()", 1, count, partial(monitors.detect, scores[:5000], scores)


def rows_of(group: Callable[[int], Iterator[Case]]) -> Iterator[str]:
    """A first pass, which loads what the commands import, is left out."""
    cpu_s = partial(timeit, setup=gc.enable, timer=process_time, number=1)
    passes = [[(*case[:3], cpu_s(case[3])) for case in group(times)] for times in (1, 1, 10)]
    for (label, k, count, seconds), (*_, more, longer) in sorted(zip(*passes[1:], strict=True)):
        cells = f"{count:,} | {seconds:.3f} | {count / seconds:,.0f} | {longer:.3f} | {more / longer:,.0f}"
        yield f"| {label} | {k:,} | {cells} |"


if __name__ == "__main__":
    groups = {group.__name__: group for group in (files, topics, reports, page, functions)}
    print("| interface | K | events | CPU s | events/CPU s | ten times: CPU s | events/CPU s |")
    print("|---|" + "--:|" * 6)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for name in sys.argv[1:] or groups:
            print(*rows_of(groups[name]), sep="\n", flush=True)

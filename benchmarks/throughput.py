"""Fill a topic on a real broker, and drain it with each contestant in turn.

    python benchmarks/throughput.py [--wide | --formats] [--runs 3] [--scale 1] [--other PATH] [CASE ...]

Start-up is left out by taking away the CPU time that the same contestant spends on a topic of a few events.
Its waiting, as for a group, stays in the wall time, since a worker does some of its work meanwhile.
"""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

import psutil
import rig
from outputs import BY_MODEL, FIELDS, FORMATS, outputs

from stream.cluster.local import LocalBroker

PEERS = ("plain", "quix", "batch", "tuned")
SLOW_PEERS = {"plain": 4, "quix": 4}  # these read one part in so many, to keep the run short
FEW = 40
PEER_SETTINGS = {
    "MALLOC_TRIM_THRESHOLD_": 256 << 20,
    "MALLOC_TOP_PAD_": 16 << 20,
    "MALLOC_MMAP_THRESHOLD_": 32 << 20,
    "OPENBLAS_NUM_THREADS": 1,
    "PYTHONWARNINGS": "ignore",
}


@dataclass
class Case:
    count: int
    values: Callable[[int], Iterator[bytes]]
    ours: dict[str, list[dict]] = field(default_factory=lambda: {"driftwire": [BY_MODEL]})  # monitors, by row
    peers: tuple[str, ...] = ()
    batch: int = 100
    partitions: int = 4
    codec: str = "none"


def json_of(classes: int, **options: float) -> Callable[[int], Iterator[bytes]]:
    return partial(outputs, classes=classes, **options)


def in_format(name: str, classes: int, count: int) -> Case:
    write, monitor = FORMATS[name]
    return Case(count, partial(outputs, classes=classes, write=write), {"driftwire": [monitor]})


TARGETS = {
    "k10": Case(3_000_000, json_of(10), peers=PEERS),
    "k10-single": Case(1_500_000, json_of(10), peers=PEERS, batch=1),
    "k1000": Case(200_000, json_of(1000), peers=PEERS),
    "k1000-raw": in_format("float32", 1000, 500_000),
    "k1000-protobuf": in_format("inference-raw", 1000, 500_000),
    "segments": Case(
        4_000_000,
        json_of(10, models=1000),
        {"no segments": [{"fields": FIELDS}], "1,000 segments": [BY_MODEL]},
    ),
}
WIDE = {
    "k2": Case(3_000_000, json_of(2), peers=("tuned",)),
    "k100": Case(1_000_000, json_of(100), peers=("tuned",)),
    "k32000": Case(4000, json_of(32_000), peers=("tuned",)),
    "1-partition": Case(3_000_000, json_of(10), peers=("tuned",), partitions=1, batch=1000),
    "64-partitions": Case(3_000_000, json_of(10), peers=("tuned",), partitions=64, batch=10),
    **{
        codec: Case(2_000_000, json_of(10), peers=("tuned",), batch=20, codec=codec)
        for codec in ("gzip", "snappy", "lz4", "zstd")
    },
    "options": Case(
        2_000_000,
        json_of(10),
        {
            "driftwire": [BY_MODEL],
            "with ids": [BY_MODEL | {"fields": FIELDS | {"id": "id"}}],
            "20 monitors": [BY_MODEL] * 20,
        },
    ),
    "1%-invalid": Case(2_000_000, json_of(10, invalid=0.01)),
}
BY_FORMAT = {  # thousands of events, by K
    f"{name}-k{classes}": in_format(name, classes, thousands * 1000)
    for name, sizes in {
        "json-batch-of-1": {10: 1500, 1000: 70},
        "json-masked": {10: 1500, 1000: 50},
        "json-inference": {10: 1500, 1000: 70},
        "json-labels": {10: 300, 1000: 3},
        "json-completions": {5: 20},
        "msgpack": {10: 800, 1000: 80},
        "float32": {10: 3000, 1000: 400},
        "inference-raw": {10: 1500, 1000: 300},
        "inference-contents": {10: 1500, 1000: 300},
        "registry-avro": {10: 300, 1000: 100},
        "registry-protobuf": {10: 300, 1000: 80},
        "registry-json": {10: 1500, 1000: 70},
    }.items()
    for classes, thousands in sizes.items()
}
CASES = TARGETS | WIDE | BY_FORMAT


class Cost(NamedTuple):
    cpu_s: float
    wall_s: float
    peak_mb: float


def cost_of(
    process: psutil.Popen, started: float, done: Callable[[], object], end: Callable[[], object]
) -> Cost:
    peaks, spent_s = [], [0.0]  # sampled, since the kernel's own peak starts from this parent's

    def sample() -> object:
        """A scrape costs a worker some milliseconds, so only one that has gone quiet is asked."""
        peaks.append(process.memory_info().rss)
        spent_s.append(sum(process.cpu_times()[:2]))
        return spent_s[-1] - spent_s[-2] < 0.025 and done()

    rig.wait_until(sample, every_s=0.1)
    wall_s = time.monotonic() - started
    end()
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, f"exit status {status}"
    return Cost(usage.ru_utime + usage.ru_stime, wall_s, max(peaks) / 2**20)


def peer(name: str, broker: str, topic: str, count: int) -> Cost:
    script, settings = (
        Path(__file__).parent / "peers" / "consumers.py",
        {k: str(v) for k, v in PEER_SETTINGS.items()},
    )
    command, started = [rig.peers_python(), script, name, broker, topic, str(count)], time.monotonic()
    process = psutil.Popen(command, stdout=subprocess.PIPE, env=os.environ | settings)
    cost = cost_of(process, started, lambda: process.status() == psutil.STATUS_ZOMBIE, lambda: None)
    assert int(process.stdout.read()) == count
    return cost


def ours(
    monitors: list[dict], broker: str, topic: str, count: int, command: list[str] = rig.DRIFTWIRE
) -> Cost:
    """Until the judge has had every event. Its last checkpoint, on SIGTERM, counts too."""
    with tempfile.TemporaryDirectory() as folder:
        named = [monitor | {"name": f"m{index}", "topic": topic} for index, monitor in enumerate(monitors)]
        started, events = time.monotonic(), count * len(monitors)
        with rig.Worker(rig.write_config(Path(folder), broker, named), command) as worker:
            return cost_of(worker, started, lambda: worker.metric("events_total") == events, worker.terminate)


def race(name: str, case: Case, *, runs: int, scale: float, other: str | None) -> None:
    count = round(case.count * scale)
    contestants = {row: partial(ours, monitors) for row, monitors in case.ours.items()}
    if other:
        contestants |= {
            f"{row}, other": partial(ours, each, command=[other]) for row, each in case.ours.items()
        }
    contestants |= {row: partial(peer, row) for row in case.peers}
    costs: dict[str, list[Cost]] = {row: [] for row in contestants}
    with LocalBroker() as broker:
        fill = partial(
            rig.fill,
            rig.peers_python(),
            broker.address,
            partitions=case.partitions,
            batch=case.batch,
            codec=case.codec,
        )
        few, many = fill(case.values(FEW)), fill(case.values(count))
        for run in range(runs):
            for row, drain in list(contestants.items())[:: -1 if run % 2 else 1]:  # the first finds it cold
                share = SLOW_PEERS.get(row, 1)
                start_up, part = drain(broker.address, few, FEW), drain(broker.address, many, count // share)
                costs[row].append(
                    Cost(
                        share * (part.cpu_s - start_up.cpu_s),
                        share * (part.wall_s - start_up.cpu_s),
                        part.peak_mb,
                    )
                )
    medians = {row: Cost(*map(statistics.median, zip(*each, strict=True))) for row, each in costs.items()}
    first = next(iter(medians.values()))
    for row, cost in medians.items():
        rates = f"{count / cost.cpu_s:,.0f} | {count / cost.wall_s:,.0f}"
        print(
            f"| {name} | {row} | {rates} | {cost.peak_mb:.0f} | {cost.cpu_s / first.cpu_s:.2f} |", flush=True
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--wide", action="store_const", const=WIDE, help="other shapes of traffic")
    parser.add_argument("--formats", action="store_const", const=BY_FORMAT, help="other formats")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of events")
    parser.add_argument("--other", help="the `driftwire` command of a release to compare with")
    arguments = parser.parse_args()
    print("| case | contestant | events per CPU-second | per wall second | peak MB | CPU against the first |")
    print("|---|---|--:|--:|--:|--:|")
    for name in arguments.cases or arguments.wide or arguments.formats or TARGETS:
        race(name, CASES[name], runs=arguments.runs, scale=arguments.scale, other=arguments.other)

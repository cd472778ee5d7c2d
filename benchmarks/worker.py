"""What a worker costs and how quickly it acts, on a real broker.

python benchmarks/worker.py [help|judge|idle|latency|steady|takeover|memory ...]
"""

import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import rig
from outputs import FIELDS, START_MS, outputs

from monitors.events import Events
from stream.alerts.subscribe import subscribe
from stream.basics.messages import Messages
from stream.cluster.local import LocalBroker
from stream.config.deployment import Config
from stream.config.load import load_config
from stream.pipeline.block import Block
from stream.pipeline.envelope import BlockEnvelope, to_records
from stream.pipeline.live import LiveJudge
from stream.pipeline.records import window_record
from stream.pipeline.references import build_monitor

MONITOR = {"name": "m", "fields": FIELDS}


def spread(values: list[float]) -> str:
    return f"median {statistics.median(values):.2f} s, worst {max(values):.2f} s of {len(values)}"


@contextmanager
def deployment(topic_of=rig.new_topic, **monitor: object) -> Iterator[tuple[str, str, Path]]:
    with LocalBroker() as broker, tempfile.TemporaryDirectory() as folder:
        topic = topic_of(broker.address)
        yield (
            broker.address,
            topic,
            rig.write_config(Path(folder), broker.address, [MONITOR | {"topic": topic} | monitor]),
        )


def help_time() -> None:
    times = []
    for _ in range(10):
        started = time.monotonic()
        subprocess.run(
            [Path(sys.executable).with_name("driftwire"), "--help"], capture_output=True, check=True
        )
        times.append(time.monotonic() - started)
    print(f"--help: {spread(times)}")


def judge(count: int = 20_000_000, block: int = 6250, blocks_a_fetch: int = 10) -> None:
    """From records of the scores topic to records of the windows topic; 4 partitions, 1,000 events/s."""
    (source,) = Config.model_validate({"monitors": [MONITOR | {"topic": "t"}]}).sources
    rng, fingerprints, fetches = np.random.default_rng(0), {"m": source.monitors[0].fingerprint}, []
    for start in range(0, count // 4, block * blocks_a_fetch):
        fetches.append([])
        for partition in range(4):
            records = []
            for first in range(start, start + block * blocks_a_fetch, block):
                offsets, scores = np.arange(first, first + block), rng.normal(8, 2, block).astype(np.float32)
                times, partitions = START_MS + 4 * offsets + partition, np.full(block, partition, np.int32)
                events = {"m": Events(times, partitions, offsets, scores, width=np.full(block, 10, np.int32))}
                records += to_records(
                    BlockEnvelope(
                        Block(partition, first, first + block, int(times[-1]), events), 1, "", fingerprints
                    )
                )
            keys, values = map(list, zip(*records, strict=True))
            fetches[-1].append(Messages(partition, 0, 0, offsets[:0], offsets[:0], values, keys, []))
    live = LiveJudge(source, {"m": build_monitor(source.monitors[0], "d")}, now_ms=1)
    live.widen(4, 1)
    started, judged = time.process_time(), 0
    for fetch in fetches:
        for records in fetch:
            live.read(records)
        verdict = live.advance(1)[1]["m"]
        judged += len(verdict.events)
        list(map(window_record, verdict.windows))
    print(f"judge alone: {judged / (time.process_time() - started) / 1e6:.1f}M events per CPU-second")


def idle() -> None:
    with deployment() as (_, _, config), rig.Worker(config) as worker:
        rig.wait_until(lambda: worker.metric("judge"))
        time.sleep(5)
        print(f"idle: {worker.cpu_percent(30):.1f}% of a core, {worker.memory_info().rss >> 20} MB")


def latency() -> None:
    for count, partitions in (1, 4), (1, 3), (4, 4), (4, 3):
        with deployment() as (broker, topic, config), ExitStack() as stack:
            workers = [stack.enter_context(rig.Worker(config)) for _ in range(count)]
            rig.wait_until(lambda workers=workers: any(worker.metric("judge") for worker in workers))
            time.sleep(3 * count)  # for the groups to settle
            alerts, delays = subscribe(broker, load_config(config).alerts_topic), []
            (
                traffic := rig.Traffic(broker, topic, per_second=5000, cycle=30_500, partitions=partitions)
            ).start()
            for _, alert in zip(range(12), alerts, strict=False):
                delays.append(time.time() - alert.time.timestamp())
            traffic.stop.set()
            print(f"event to alert, workers: {count}, quiet partitions: {4 - partitions}: {spread(delays)}")


def steady() -> None:
    """Live traffic that never pauses, read by a worker and by the tuned script at once."""
    python, peers = rig.peers_python(), Path(__file__).parent / "peers"
    for per_second, partitions in (100, 4), (5000, 4), (50_000, 4), (100, 64), (5000, 64), (2, 256):
        topic_of = partial(rig.new_topic, partitions=partitions)
        with deployment(topic_of, segment_by=["model"]) as (broker, topic, config), ExitStack() as stack:
            worker = stack.enter_context(rig.Worker(config))
            script = psutil.Popen([python, peers / "consumers.py", "tuned", broker, topic, str(10**9)])
            stack.callback(script.kill)
            values, options = (
                outputs(25 * per_second, 10),
                {"partitions": partitions, "per_second": per_second},
            )
            (
                feeder := threading.Thread(target=partial(rig.feed, python, broker, topic, values, **options))
            ).start()
            time.sleep(10)
            worker.cpu_percent(), script.cpu_percent()
            time.sleep(12)
            shares = f"worker {worker.cpu_percent():.1f}%, tuned script {script.cpu_percent():.1f}% of a core"
            feeder.join()
            print(f"{per_second:,} events a second on {partitions} partitions: {shares}")


def takeover() -> None:
    with deployment() as (broker, topic, config), ExitStack() as stack:
        (traffic := rig.Traffic(broker, topic, per_second=2000, cycle=20_000)).start()
        workers, delays = [stack.enter_context(rig.Worker(config))], []
        for _ in range(5):
            workers.append(stack.enter_context(rig.Worker(config)))
            time.sleep(8)
            standby, judging = sorted(workers, key=lambda worker: worker.metric("judge"))
            judging.kill()
            started, workers = time.monotonic(), [standby]
            rig.wait_until(lambda standby=standby: standby.metric("events_total"), every_s=0.1)
            delays.append(time.monotonic() - started)
        traffic.stop.set()
    print(f"kill -9 of the judge to its successor's first event: {spread(delays)}")


def memory(count: int = 50_000_000) -> None:
    def values() -> Iterator[bytes]:
        rng = np.random.default_rng(0)
        for first in range(0, count, 100_000):
            index = np.arange(first, first + 100_000)
            times = START_MS + index - 3 * 86_400_000 * (index % 4 == 0)
            for row in zip(
                times.tolist(),
                rng.integers(1000, size=len(index)).tolist(),
                rng.normal(8, 2, len(index)).tolist(),
                strict=True,
            ):
                yield b'{"ts":%d,"model":%d,"logits":[0,%.4f]}' % row

    def backlog(broker: str) -> str:
        return rig.fill(rig.peers_python(), broker, values(), batch=1000)

    with deployment(backlog, segment_by=["model"]) as (_, _, config), rig.Worker(config) as worker:
        peaks = [0] * 5

        def sample() -> bool:
            fifth = int(5 * worker.metric("events_total") // count)
            peaks[min(fifth, 4)] = max(peaks[min(fifth, 4)], worker.memory_info().rss >> 20)
            return fifth == 5

        rig.wait_until(sample)
    print(f"peak MB in each fifth of {count:,} events (1,000 segments, one partition 3 days behind): {peaks}")


if __name__ == "__main__":
    measures = {"help": help_time} | {
        each.__name__: each for each in (judge, idle, latency, steady, takeover, memory)
    }
    for name in sys.argv[1:] or measures:
        measures[name]()

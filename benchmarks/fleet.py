"""What a worker costs on many topics or partitions, beside another release, on a real broker.

python benchmarks/fleet.py [--other PATH/TO/driftwire] [idle|fleet|wide|sparse ...]

Both workers run at once on the same topics, this one under a soft limit of 1,024 open files.
CPU is a share of one core.
"""

import argparse
import resource
import tempfile
import threading
import time
import uuid
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

import numpy as np
import rig
from outputs import logit_rows, plain

from stream.cluster import clients
from stream.cluster.admin import Admin
from stream.cluster.local import LocalBroker
from stream.cluster.topics import Topic
from stream.config.kafka import KafkaConfig
from stream.config.load import load_config

SETTLE_S, MEASURE_S = 15, 30


class Case(NamedTuple):
    topics: int
    partitions: int  # of each
    per_second: int  # events, in all
    compared: bool = True


CASES = {
    "idle": Case(50, 3, 0),
    "fleet": Case(200, 1, 200, compared=False),
    "wide": Case(1, 64, 100),
    "sparse": Case(1, 256, 2),
}


def feed(kafka: KafkaConfig, topics: list[str], case: Case, stop: threading.Event) -> None:
    rng, started, sent = np.random.default_rng(0), time.monotonic(), 0
    with closing(clients.producer(kafka, linger_ms=20)) as producer:
        while not stop.wait(0.05):
            for row in logit_rows(rng, int((time.monotonic() - started) * case.per_second) - sent, 10):
                partition = int(rng.integers(case.partitions))
                producer.send(topics[sent % len(topics)], plain({"logits": row}), partition=partition)
                sent += 1


def start(command: list[str], config: Path, files: int) -> rig.Worker:
    """A child takes its parent's limit."""
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(files, limits[1]), limits[1]))
    try:
        return rig.Worker(config, command)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def measure(name: str, broker: str, other: str | None) -> None:
    case, kafka, stop = CASES[name], KafkaConfig(bootstrap_servers=broker), threading.Event()
    topics = [f"fleet-{uuid.uuid4().hex[:8]}" for _ in range(case.topics)]
    monitors = [{"name": topic, "topic": topic} for topic in topics]
    commands = {"this": (rig.DRIFTWIRE, 1024)} | (
        {"other": ([other], 8192)} if other and case.compared else {}
    )
    print(f"{case.topics} topics of {case.partitions} partitions, {case.per_second} events a second in all")
    with Admin(kafka) as admin, tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        admin.ensure(*(Topic(topic, partitions=case.partitions) for topic in topics))
        stack.callback(admin.delete, topics)
        workers, ready_s = {}, {}
        for label, (command, files) in commands.items():
            path, started = rig.write_config(Path(folder), broker, monitors), time.monotonic()
            sources = load_config(path).sources
            stack.callback(admin.delete, [t for s in sources for t in (s.scores_topic, s.checkpoint_topic)])
            workers[label] = worker = stack.enter_context(start(command, path, files))
            rig.wait_until(
                lambda worker=worker: worker.metric("judge") == case.topics, every_s=1, timeout_s=180
            )
            ready_s[label] = time.monotonic() - started
        stack.callback(stop.set)
        threading.Thread(target=feed, args=(kafka, topics, case, stop)).start()
        time.sleep(SETTLE_S + case.topics / 8)  # the feeder takes a while to find each topic
        before = {label: (w.metric("events_total"), w.cpu_percent())[0] for label, w in workers.items()}
        time.sleep(MEASURE_S)
        shares = {label: worker.cpu_percent() for label, worker in workers.items()}
        for label, worker in workers.items():
            print(
                f"  {label:5} {shares[label]:5.1f}% CPU, {worker.memory_info().rss >> 20} MB, "
                f"{worker.num_threads()} threads, {worker.num_fds()} files, ready in {ready_s[label]:.0f} s, "
                f"judged {(worker.metric('events_total') - before[label]) / MEASURE_S:.0f} events a second"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", nargs="*", metavar="CASE")
    parser.add_argument("--other", help="the `driftwire` command of the release to compare with")
    parser.add_argument("--broker", help="one that is running; otherwise a local one is started")
    options = parser.parse_args()
    with ExitStack() as brokers:
        address = options.broker or brokers.enter_context(LocalBroker()).address
        for name in options.cases or CASES:
            measure(name, address, options.other)

"""Three brokers and three workers under load and random faults, on loopback; then a comparison with replay.

python benchmarks/chaos.py [--faults 100] [--seed 0] [--actuals | --quiet-topics 0]
"""

import argparse
import json
import random
import signal
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import rig
from outputs import FIELDS

from stream.cluster.local import LocalBroker
from stream.cluster.reader import TopicReader
from stream.config.deployment import Config
from stream.config.load import load_config

FAULTS = {"judge killed": 3, "worker killed": 3, "judge frozen": 1, "worker frozen": 1, "broker killed": 1.5}


class Chaos:
    def __init__(self, cluster: LocalBroker, config: Path, stack: ExitStack, seed: int) -> None:
        self._cluster, self._config, self._stack, self._rng = cluster, config, stack, random.Random(seed)
        self.workers = [self._start() for _ in range(3)]
        self.counts: Counter[str] = Counter()

    def strike(self) -> None:
        rng = self._rng
        (fault,) = rng.choices(list(FAULTS), list(FAULTS.values()))
        if fault == "broker killed":
            self._cluster.kill(node := rng.randrange(3))
            time.sleep(rng.uniform(0, 5))
            self._cluster.start(node)
            self._cluster.wait()
        else:
            index = self._judge() if fault.startswith("judge") else rng.randrange(3)
            time.sleep(rng.uniform(0, 3))
            if fault.endswith("killed"):
                self.workers[index].__exit__()
                self.workers[index] = self._start()
            else:
                self.workers[index].send_signal(signal.SIGSTOP)
                time.sleep(rng.uniform(1, 14))  # on both sides of the session timeout
                self.workers[index].send_signal(signal.SIGCONT)
        self.counts[fault] += 1
        for index, worker in enumerate(self.workers):
            if worker.poll() is not None:
                self.counts["worker exited by itself"] += 1
                self.workers[index] = self._start()

    def _judge(self) -> int:
        while True:
            rig.wait_until(lambda: any(worker.metric("judge") for worker in self.workers), timeout_s=180)
            if judges := [index for index, worker in enumerate(self.workers) if worker.metric("judge")]:
                return judges[0]

    def _start(self) -> rig.Worker:
        return self._stack.enter_context(rig.Worker(self._config))


def records(config: Config, topic: str) -> list[bytes]:
    return [value for messages in TopicReader(config.kafka, topic) for value in messages.values]


def totals(config: Config) -> Counter[str]:
    windows = {
        window["start_ms"]: window for window in map(json.loads, records(config, config.windows_topic))
    }
    return sum((Counter(count=w["count"], late=w["late"]) for w in windows.values()), Counter())


def main(faults: int, seed: int, actuals: bool, quiet_topics: int) -> bool:
    folder = Path(tempfile.mkdtemp(prefix="driftwire-chaos-"))
    print(f"Logs are in {folder}")
    with LocalBroker(nodes=3) as cluster, ExitStack() as stack:
        topic = rig.new_topic(cluster.address, 9)  # five of them stay quiet
        monitor = {"name": "m", "topic": topic, "fields": FIELDS, "silence": "off"}
        late = rig.new_topic(cluster.address) if actuals else ""
        monitor |= rig.joining(late, "1m") if actuals else {}
        quiet = [rig.new_topic(cluster.address, 1) for _ in range(quiet_topics)]
        monitors = [monitor, *(monitor | {"name": name, "topic": name} for name in quiet)]
        config = load_config(path := rig.write_config(folder, cluster.address, monitors))
        chaos, traffic = (
            Chaos(cluster, path, stack, seed),
            rig.Traffic(cluster.address, topic, per_second=2000, cycle=20_000, actuals=late),
        )
        traffic.start()
        for number in range(faults):
            chaos.strike()
            print(f"{number + 1} faults", end="\r", flush=True)
        traffic.stop.set()
        traffic.join()
        events = TopicReader(config.kafka, topic).total
        rig.wait_until(lambda: totals(config)["count"] >= events, every_s=2, timeout_s=180)
        live, judged = records(config, config.alerts_topic), totals(config)
        replay = subprocess.run(
            [*rig.DRIFTWIRE, "replay", "--config", path, "--monitor", "m", "--json"],
            stdout=subprocess.PIPE,
            check=True,
        )
    same = live == replay.stdout.splitlines()
    print(", ".join(f"{count} {fault}" for fault, count in sorted(chaos.counts.items())))
    print(f"{events:,} events produced, {judged['count']:,} judged, {judged['late']:,} late")
    print(f"{len(live)} alerts live ({len(set(live))} distinct), {len(replay.stdout.splitlines())} in replay")
    print(dict(Counter(json.loads(alert)["kind"] for alert in live)))
    print("byte for byte the same" if same else "DIFFERENT")
    print(f"{(tracebacks := path.with_suffix('.log').read_text().count('Traceback'))} tracebacks in the log")
    return same and judged["count"] == events and not tracebacks


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--actuals", action="store_true", help="join a topic of late true classes")
    parser.add_argument("--quiet-topics", type=int, default=0, help="with 8 or more, all share one judge")
    raise SystemExit(0 if main(**vars(parser.parse_args())) else 1)

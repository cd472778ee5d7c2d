"""What the benchmarks on a real broker share: topics to fill, live traffic, and worker processes to watch."""

import itertools
import subprocess
import sys
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterable
from pathlib import Path

import httpx
import msgspec
import numpy as np
import psutil
import yaml
from kafka.errors import KafkaError
from outputs import FIELDS, logit_rows, registry_url

from stream.basics.clock import now_ms
from stream.basics.errors import Failure
from stream.cluster.admin import Admin
from stream.cluster.local import free_ports
from stream.cluster.producer import CheckedProducer
from stream.cluster.topics import Topic
from stream.config.kafka import KafkaConfig

DRIFTWIRE = [sys.executable, "-m", "stream"]


def new_topic(broker: str, partitions: int = 4) -> str:
    topic = Topic(f"bench-{uuid.uuid4().hex[:8]}", partitions=partitions)
    with Admin(KafkaConfig(bootstrap_servers=broker)) as admin:
        admin.ensure(topic)
    return topic.name


def fill(
    python: Path, broker: str, values: Iterable[bytes], *, partitions: int = 4, **options: object
) -> str:
    """A new topic, fed with the values."""
    feed(python, broker, topic := new_topic(broker, partitions), values, partitions=partitions, **options)
    return topic


def feed(
    python: Path, broker: str, topic: str, values: Iterable[bytes], *, partitions: int, batch: int = 100,
    per_second: int = 0, codec: str = "none",
) -> None:  # fmt: skip
    """By librdkafka, with at most `batch` records in a producer batch; as fast as it can, or at a rate."""
    script, numbers = Path(__file__).parent / "peers" / "fill.py", map(str, (partitions, batch, per_second))
    with subprocess.Popen([python, script, broker, topic, *numbers, codec], stdin=subprocess.PIPE) as writer:
        values = iter(values)
        while chunk := list(itertools.islice(values, 100)):
            writer.stdin.write(b"".join(len(value).to_bytes(4) + value for value in chunk))
    assert writer.returncode == 0


def peers_python() -> Path:
    """The peers' own environment, made on first use."""
    from platformdirs import user_cache_path

    venv, wanted = (
        user_cache_path("driftwire") / "peers",
        Path(__file__).parent / "peers" / "requirements.txt",
    )
    made_from = venv / "requirements.txt"
    if not made_from.exists() or made_from.read_text() != wanted.read_text():
        subprocess.run([sys.executable, "-m", "venv", "--clear", venv], check=True)
        subprocess.run([venv / "bin" / "pip", "install", "--quiet", "-r", wanted], check=True)
        made_from.write_text(wanted.read_text())
    return venv / "bin" / "python"


def write_config(folder: Path, broker: str, monitors: list[dict]) -> Path:
    """A new deployment, with default settings but for its start."""
    name = f"d{uuid.uuid4().hex[:8]}"
    config = {"name": name, "kafka": {"bootstrap_servers": broker, "start": "earliest"}, "monitors": monitors}
    if any(monitor.get("format") == "schema_registry" for monitor in monitors):
        config["schema_registry"] = {"url": registry_url()}
    (path := folder / f"{name}.yaml").write_text(yaml.safe_dump(config))
    return path


class Worker(psutil.Popen):
    def __init__(self, config: Path, command: list[str] = DRIFTWIRE) -> None:
        address = f"127.0.0.1:{free_ports(1)[0]}"
        with config.with_suffix(".log").open("ab") as log:
            super().__init__([*command, "run", "--config", config, "--http", address], stderr=log)
        self._http = httpx.Client(base_url=f"http://{address}")

    def metric(self, name: str) -> float:
        """Summed over its labels; 0 while the worker does not answer."""
        try:
            lines = self._http.get("/metrics").text.splitlines()
        except httpx.TransportError:
            return 0
        return sum(float(line.rpartition(" ")[2]) for line in lines if line.startswith(f"driftwire_{name}{{"))

    def __exit__(self, *_: object) -> None:
        if self.is_running():
            self.kill()
            self.wait()


def wait_until(check: Callable[[], object], *, every_s: float = 0.2, timeout_s: float = 600) -> None:
    deadline = time.monotonic() + timeout_s
    while not check():
        if time.monotonic() > deadline:
            raise TimeoutError(f"still waiting after {timeout_s} s")
        time.sleep(every_s)


class Traffic(threading.Thread):
    """Live events, ten ticks a second, with a one-second incident at the end of every `cycle` events.

    With a topic of `actuals`, events have ids, and one in twenty gets its actual 3 s later. Those of an
    incident are wrong.
    """

    def __init__(
        self, broker: str, topic: str, *, per_second: int, cycle: int, partitions: int = 4, actuals: str = ""
    ) -> None:
        super().__init__(daemon=True)
        self._kafka, self._topic, self._actuals = KafkaConfig(bootstrap_servers=broker), topic, actuals
        self._tick, self._cycle, self._partitions = per_second // 10, cycle, partitions
        self._coming = deque([[]] * 30)  # the actuals of each tick
        self.stop, self.sent = threading.Event(), 0

    def run(self) -> None:
        rng, producer = np.random.default_rng(0), None
        while not self.stop.wait(0.1 - time.time() % 0.1):
            drifted = self.sent % self._cycle >= self._cycle - 10 * self._tick
            rows, now = logit_rows(rng, self._tick, 10, margin=3 if drifted else 8), {"ts": now_ms()}
            events = [now | {"logits": row} for row in rows.tolist()]
            topics = {self._topic: events}
            if self._actuals:
                for number, event in enumerate(events, self.sent):
                    event["id"] = f"event-{number}"
                truth = enumerate(((rows.argmax(axis=1) + drifted) % 10).tolist(), self.sent)
                self._coming.append([{"id": f"event-{at}", "y": y} for at, y in truth if at % 20 == 0])
                topics[self._actuals] = [now | actual for actual in self._coming.popleft()]
            try:
                producer = producer or CheckedProducer(self._kafka)
                for topic, documents in topics.items():
                    for at, value in enumerate(map(msgspec.json.encode, documents)):
                        producer.send(topic, None, value, partition=at % self._partitions)
                producer.settle()
            except (KafkaError, Failure):
                producer = producer and producer.close()
            self.sent += self._tick


def joining(topic: str, within: str) -> dict:
    """A monitor's keys for `Traffic` with actuals."""
    actuals = {"topic": topic, "fields": {"id": "id", "actual": "y", "time": "ts"}, "within": within}
    return {"fields": FIELDS | {"id": "id"}, "actuals": actuals}

"""What tests on a real broker share."""

import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

import pytest
import yaml

from stream.cluster import clients
from stream.cluster.local import LocalBroker, NoBroker
from stream.cluster.reader import TopicReader
from stream.config.kafka import KafkaConfig

DRIFTWIRE = [sys.executable, "-m", "stream"]


def missing(why):
    """Skip for want of a program, except in CI."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(why)


@contextmanager
def local_broker(**options):
    with ExitStack() as stack:
        try:
            broker = stack.enter_context(LocalBroker(**options))
        except NoBroker as why:
            missing(f"no broker can be started: {why}")
        yield broker


def create_topic(broker, topic, partitions=1, **settings):
    """Settings are spelled with underscores: `cleanup_policy="compact"`."""
    configs = {key.replace("_", "."): str(value) for key, value in settings.items()}
    with clients.admin(KafkaConfig(bootstrap_servers=broker)) as admin:
        admin.create_topics(
            {topic: {"num_partitions": partitions, "configs": configs}}, wait_for_metadata=True
        )


def produce(broker, topic, records, **settings):
    """Each record is a value, or a dict of `KafkaProducer.send`'s arguments."""
    producer = clients.producer(KafkaConfig(bootstrap_servers=broker), **{"linger_ms": 20, **settings})
    sent = [producer.send(topic, **(r if isinstance(r, dict) else {"value": r})) for r in records]
    for future in sent:
        future.get(60)
    producer.close()


def values(broker, topic):
    """The committed values that a topic holds now."""
    return [
        value
        for messages in TopicReader(KafkaConfig(bootstrap_servers=broker), topic)
        for value in messages.values
    ]


def eventually(check, timeout_s=60):
    """The first true result of `check()`."""
    deadline = time.monotonic() + timeout_s
    while not (result := check()):
        assert time.monotonic() < deadline, f"still {result!r} after {timeout_s} s"
        time.sleep(0.2)
    return result


def write_config(folder, **config):
    path = folder / "config.yaml"
    path.write_text(yaml.safe_dump(config))
    return path


def driftwire(*arguments, **options):
    return subprocess.run(
        [*DRIFTWIRE, *map(str, arguments)], capture_output=True, text=True, timeout=120, **options
    )


class Worker(subprocess.Popen):
    """A `driftwire run` process whose log is kept beside its config."""

    def __init__(self, config, *arguments, command=DRIFTWIRE, **options):
        self._log = config.parent / f"worker-{time.monotonic_ns()}.log"
        arguments = arguments if "--http" in arguments else [*arguments, "--http", "127.0.0.1:0"]
        with self._log.open("wb") as log:
            super().__init__([*command, "run", "--config", config, *arguments], stderr=log, **options)

    @property
    def log(self):
        return self._log.read_text()

    def wait_for(self, text, timeout_s=60):
        eventually(lambda: text in self.log or self.poll() is not None, timeout_s)
        assert text in self.log

    def stop(self):
        self.send_signal(signal.SIGTERM)
        assert self.wait(30) == 0, self.log

    def __exit__(self, *_):
        self.kill()
        self.wait()
        print(self.log)


@contextmanager
def worker(config, *arguments, **options):
    """A worker that has joined its groups."""
    with Worker(config, *arguments, **options) as process:
        process.wait_for("ready")
        yield process

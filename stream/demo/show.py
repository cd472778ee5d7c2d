"""The demo's three ways to run: on a broker, in process, and as traffic alone."""

import secrets
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import numpy as np

from stream.alerts.subscribe import subscribe
from stream.basics.clock import now_ms
from stream.basics.errors import Failure
from stream.basics.messages import Messages
from stream.cluster.admin import Admin
from stream.cluster.producer import CheckedProducer
from stream.cluster.topics import Topic, output_topics
from stream.config.deployment import Config
from stream.config.kafka import KafkaConfig
from stream.demo.narrator import Narrator, story
from stream.demo.traffic import PARTITIONS, TOPICS, demo_config, ticks
from stream.pipeline.judge import Judge
from stream.pipeline.references import build_monitor
from stream.pipeline.scoring.scorer import Scorer
from stream.worker.port import serve
from stream.worker.worker import Worker

WAIT_S = 60


def on_broker(kafka: KafkaConfig, *, endless: bool, http: str | None) -> None:
    config = demo_config(f"demo-{secrets.token_hex(3)}", kafka)
    with _temporary_topics(config), _working(config) as worker, serve(config, worker.health, http) as url:
        story.print(f"Live page: {url}")
        story.print(f"Alerts below are read from topic {config.alerts_topic}, as any subscriber would.\n")
        health = worker.health.sources[config.sources[0].topic]
        narrator = Narrator(lambda: health.judging.windows.get("classifier") if health.judging else None)
        alerts = subscribe(kafka, config.alerts_topic, start="0")
        threading.Thread(target=narrator.show, args=[alerts], daemon=True).start()
        _produce(kafka, [source.topic for source in config.sources], endless=endless, stop=worker.stop)
        deadline = time.monotonic() + WAIT_S
        while not narrator.recovered.is_set():
            if worker.stop.wait(0.1) or time.monotonic() > deadline:
                raise Failure("the demo's incidents were not all resolved")
    story.print(
        "\nDone. `driftwire demo --stay` keeps the live page up; `driftwire init` starts on your own topic."
    )


def in_process() -> None:
    """The same events through the same scorer and judge, with no waiting."""
    config = demo_config("demo", KafkaConfig())
    stages = [(Scorer([m]), Judge({m.name: build_monitor(m, config.name)}, [0])) for m in config.monitors]
    narrator, first = Narrator(stages[0][1].monitors["classifier"].open_window), 0
    for tick in ticks(story.print, endless=False):
        count = len(tick.values[0])
        offsets, times = np.arange(first, first + count), np.full(count, tick.time_ms)
        for (scorer, judge), values in zip(stages, tick.values, strict=True):
            messages = Messages(
                0, first, first + count, offsets, times, [*values], [None] * count, [[]] * count
            )
            judge.add(scorer.score(messages, now_ms=tick.time_ms).block)
            for verdict in judge.advance().values():
                narrator.show(verdict.alerts)
        first += count


def traffic_only(kafka: KafkaConfig) -> None:
    _create(kafka, TOPICS)
    _produce(kafka, TOPICS, endless=True, stop=threading.Event())


def _produce(kafka: KafkaConfig, topics: Sequence[str], *, endless: bool, stop: threading.Event) -> None:
    with CheckedProducer(kafka) as producer:
        for tick in ticks(story.print, endless=endless):
            if stop.wait(max(0, tick.time_ms - now_ms()) / 1000):
                return
            for topic, values in zip(topics, tick.values, strict=True):
                for index, value in enumerate(values):
                    producer.send(topic, None, value, partition=index % PARTITIONS)
            producer.settle()


def _create(kafka: KafkaConfig, topics: Sequence[str]) -> None:
    with Admin(kafka) as admin:
        admin.ensure(*(Topic(topic, partitions=PARTITIONS) for topic in topics))


@contextmanager
def _temporary_topics(config: Config) -> Iterator[None]:
    _create(config.kafka, [source.topic for source in config.sources])
    try:
        yield
    finally:
        topics = [topic.name for topic in output_topics(config)]
        topics += [name for s in config.sources for name in (s.topic, s.scores_topic, s.checkpoint_topic)]
        with suppress(Failure), Admin(config.kafka) as admin:
            admin.delete(topics)


@contextmanager
def _working(config: Config) -> Iterator[Worker]:
    """A worker in this process, once it has joined its groups."""
    worker = Worker(config)
    worker.connect()
    with ThreadPoolExecutor(1) as pool:
        run, deadline = pool.submit(worker.run), time.monotonic() + WAIT_S
        try:
            while worker.health.starting:
                if worker.stop.wait(0.05) or time.monotonic() > deadline:
                    raise Failure(
                        f"the demo's worker did not start: {', '.join(worker.health.problems.values())}"
                    )
            yield worker
        finally:
            worker.stop.set()
            run.result()

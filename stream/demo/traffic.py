"""The demo's events and the config that reads them."""

import itertools
import json
from collections.abc import Callable, Iterator
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np

from stream.basics.clock import now_ms
from stream.config.deployment import Config
from stream.config.kafka import KafkaConfig

TICK_MS, TICK_EVENTS = 100, 70  # on each topic
PARTITIONS = 4
TOPICS = ("classifier-outputs", "caption-outputs")
CLASSES = ("t-shirt", "trouser", "pullover", "coat", "sneaker", "bag", "ankle boot")


class Phase(NamedTuple):
    seconds: int
    drifted: float  # the share of events
    story: str


WARM_UP = Phase(10, 0.0, "Normal traffic. Its first 5,000 events become each monitor's reference.")
DRIFT = Phase(5, 0.4, "Drift: 40% of images arrive tilted, and 40% of captions are wrong.")
RECOVERY = Phase(7, 0.0, "Back to normal traffic.")
# Endless traffic drifts for long enough that a visitor to the live page finds the incidents open.
REPEATS = (
    DRIFT._replace(seconds=180, story=f"{DRIFT.story} It lasts for three minutes."),
    Phase(180, 0.0, "Normal traffic for three minutes."),
)


class Tick(NamedTuple):
    time_ms: int
    values: tuple[list[bytes], list[bytes]]  # for each of the topics


def ticks(tell: Callable[[str], None], *, endless: bool) -> Iterator[Tick]:
    """From now on. Each phase's story is told as it begins."""
    with (files(__package__) / "sample.npz").open("rb") as file:
        sample = dict(np.load(file))
    rng, times = np.random.default_rng(0), itertools.count(now_ms(), TICK_MS)

    def draw(share: float, *columns: str) -> Iterator[list[Any]]:
        """For each event, one row of these columns."""
        for drifted in rng.random(TICK_EVENTS) < share:
            pools = [sample[f"drifted_{column}" if drifted else column] for column in columns]
            row = rng.integers(len(pools[0]))
            yield [pool[row].astype(float).round(5).tolist() for pool in pools]

    for phase in itertools.chain([WARM_UP], itertools.cycle(REPEATS) if endless else [DRIFT, RECOVERY]):
        tell(phase.story)
        for time_ms in itertools.islice(times, phase.seconds * 1000 // TICK_MS):
            locales = rng.choice(["en", "de", "ja"], TICK_EVENTS, p=[0.6, 0.3, 0.1]).tolist()
            rows = [
                {"logits": logits, "actual": int(actual)}
                for logits, actual in draw(phase.drifted, "logits", "actuals")
            ]
            pairs = [
                {"similarity": similarity, "ts": time_ms, "locale": locale}
                for [similarity], locale in zip(draw(phase.drifted, "alignments"), locales, strict=True)
            ]
            yield Tick(time_ms, (_encode(rows), _encode(pairs)))


def _encode(messages: list[dict[str, object]]) -> list[bytes]:
    return [json.dumps(message).encode() for message in messages]


def demo_config(name: str, kafka: KafkaConfig) -> Config:
    classifier = {
        "name": "classifier",
        "classes": CLASSES,
        "fields": {"logits": "logits", "actual": "actual"},
    }
    captions = {
        "name": "captions",
        "score": {"kind": "alignment_likelihood"},
        "fields": {"alignment": "similarity", "time": "ts"},
    }
    monitors = [
        monitor | {"topic": f"{name}.{topic}", "window": {"size": "1s"}}
        for monitor, topic in zip((classifier, captions), TOPICS, strict=True)
    ]
    return Config.model_validate({"name": name, "kafka": kafka, "monitors": monitors})

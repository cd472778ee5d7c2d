"""A deployment on a real broker, fed with real model outputs."""

import json
from pathlib import Path

import numpy as np
from kafka.admin import MemberToRemove

from stream.cluster import clients
from stream.cluster.producer import CheckedProducer
from stream.config.kafka import KafkaConfig
from stream.config.load import load_config
from stream.pipeline.stored import latest
from tests.live import create_topic, driftwire, eventually, values, write_config

DATA = Path(__file__).parents[1] / "data"
FASHION, ALIGNMENT = dict(np.load(DATA / "fashion.npz")), dict(np.load(DATA / "alignment.npz"))
POOLS = {
    "clean": (FASHION["id_logits"][:15000], ALIGNMENT["id_scores"]),
    "drifted": (FASHION["blur_logits"], ALIGNMENT["near_scores"]),
}
START_MS = 1_767_225_600_000
CLASSIFIER = {"name": "classifier", "fields": {"logits": "logits", "time": "ts", "id": "id"}}
CAPTIONS = {
    "name": "captions",
    "score": {"kind": "alignment_likelihood", "tau": 0.06, "k": 100, "epsilon": 0.5},
    "fields": {"alignment": "similarity", "time": "ts"},
}
WARM_UP = [("clean", 7000)]
INCIDENT = [("drifted", 1500), ("clean", 6000)]


def outputs(phases, rng, first=0):
    """One message every 2 ms of event time."""
    for kind, count in phases:
        logits, similarities = (pool[rng.integers(len(pool), size=count)].tolist() for pool in POOLS[kind])
        for row, similarity in zip(logits, similarities, strict=True):
            message = {"id": f"r{first}", "ts": START_MS + 2 * first, "logits": row, "similarity": similarity}
            yield json.dumps(message | {"shop": first % 1000}).encode()
            first += 1


class Deployment:
    def __init__(self, broker, name, folder, *, partitions=4, monitors=(CLASSIFIER, CAPTIONS), **settings):
        self.broker, self.name, self.folder, self.partitions = broker, name, folder, partitions
        self.kafka, self.topic = KafkaConfig(bootstrap_servers=broker), f"{name}-outputs"
        self.fed, self._rng = 0, np.random.default_rng(0)
        if partitions:
            create_topic(broker, self.topic, partitions)
        self.configure(monitors, **settings)

    def configure(self, monitors, *, kafka={}, **settings):  # noqa: B006
        monitors = [{"topic": self.topic, **monitor} for monitor in monitors]
        kafka = {"bootstrap_servers": self.broker, **kafka}
        self.path = write_config(self.folder, name=self.name, kafka=kafka, monitors=monitors, **settings)
        self.config = load_config(self.path)
        self.source = self.config.sources[0]

    def feed(self, phases, *, partitions=None, extra=()):
        """Each request carries every partition's next events, so that none is late."""
        partitions = partitions or range(self.partitions)
        with CheckedProducer(self.kafka) as producer:
            for value in [*extra, *outputs(phases, self._rng, self.fed)]:
                producer.send(self.topic, None, value, partition=partitions[self.fed % len(partitions)])
                self.fed += 1
                if self.fed % 1000 == 0:
                    producer.settle()
            producer.settle()

    def published(self):
        return [value.decode() for value in values(self.broker, self.config.alerts_topic)]

    def alerts(self, **fields):
        return [alert for alert in map(json.loads, self.published()) if fields.items() <= alert.items()]

    def open_incidents(self):
        latest = {alert["incident"]: alert for alert in self.alerts()}
        return sorted((a["monitor"], a["kind"]) for a in latest.values() if a["state"] != "resolved")

    def windows(self, monitor="classifier"):
        """The last record of each, in order."""
        windows = map(json.loads, values(self.broker, self.config.windows_topic))
        return list(
            {window["start_ms"]: window for window in windows if window["monitor"] == monitor}.values()
        )

    def judged(self, monitor="classifier"):
        return sum(window["count"] + window["invalid"] for window in self.windows(monitor))

    def catch_up(self, count=None):
        """Wait until every event has been judged and committed, exactly once."""
        eventually(lambda: self.judged() >= (count or self.fed))
        assert self.judged() == (count or self.fed)

    def checkpoint(self):
        return latest(self.kafka, self.source)

    def assert_same_as_replay(self):
        """Monitors are independent, so only the order of each one's own alerts is promised."""
        self.catch_up()
        assert sum(window["late"] for window in self.windows()) == 0
        replay = driftwire("replay", "--config", self.path, "--json")
        assert replay.returncode == 0, replay.stderr
        live, replayed = (by_monitor(lines) for lines in (self.published(), replay.stdout.splitlines()))
        assert live == replayed
        assert live

    def evict(self):
        """Spare a test the wait for dead members' sessions to expire."""
        with clients.admin(self.kafka) as admin:
            for group, found in admin.describe_groups(
                [self.source.scorers_group, self.source.judge_id]
            ).items():
                if members := [MemberToRemove(member_id=member["member_id"]) for member in found["members"]]:
                    admin.remove_group_members(group, members)


def by_monitor(lines):
    return sorted(lines, key=lambda line: json.loads(line)["monitor"])

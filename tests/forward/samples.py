"""Alerts to deliver, and a topic that holds them."""

from datetime import UTC, datetime

from monitors.alert import Alert
from stream.pipeline.records import alert_record
from tests.live import create_topic, produce

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)


def alert(incident="a", state="firing", **fields):
    usual = {
        "deployment": "prod",
        "monitor": "classifier",
        "kind": "drift",
        "direction": "low",
        "severity": "critical" if state == "escalated" else "warning",
        "time": NOON,
        "onset": NOON,
        "events_seen": 6000,
        "summary": "classifier: scores fell.",
    }
    return Alert(incident=incident, state=state, **usual | fields).sealed()


def lifetime(incident):
    return [alert(incident), alert(incident, "escalated"), alert(incident, "resolved", severity="critical")]


class AlertTopic:
    """The alert topic of a deployment with a name of its own."""

    def __init__(self, broker, deployment, *, partitions=3):
        self.broker, self.deployment, self.name = broker, deployment, f"{deployment}.alerts"
        if partitions:
            create_topic(broker, self.name, partitions)

    def publish(self, *alerts, **where):
        """Publish as this deployment, the way its judge would, and return what was published."""
        own = [a.model_copy(update={"deployment": self.deployment}).sealed() for a in alerts]
        produce(self.broker, self.name, [alert_record(a)._asdict() | where for a in own], linger_ms=0)
        return own

    def settings(self, *receivers):
        return {
            "name": self.deployment,
            "kafka": {"bootstrap_servers": self.broker},
            "monitors": [
                {"name": name, "topic": f"{self.deployment}-outputs", "fields": {"logits": "logits"}}
                for name in ("classifier", "ranker")
            ],
            **({"forward": {"receivers": list(receivers)}} if receivers else {}),
        }

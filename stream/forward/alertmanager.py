"""Alertmanager as a receiver. It holds state, where a webhook takes messages, and that sets the rules:

1. Labels are identity. Figures go in annotations, and an escalation ends the warning and starts a new one.
2. An alert expires unless it is sent again, so open incidents are, each minute, even while Kafka is away.
3. Replicas do not pass alerts on, so each gets every alert. One that takes it is enough to go on;
   the others catch up with the next re-sending.
"""

import json
import re
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import httpx

from monitors.alert import Alert
from stream.alerts.published import Published
from stream.config.forward import ReceiverConfig
from stream.forward.endpoint import Endpoint, Outcome
from stream.service.supervised import SupervisedThread
from stream.views.text import details, incident_url

RESEND_S = 60.0
LIFETIME_S = 240.0
CLOCK_SLACK_S = 5.0  # an end must lie in Alertmanager's past too
BATCH = 100
API = "/api/v2/alerts"


class Alertmanager:
    def __init__(self, config: ReceiverConfig, page_url: str | None) -> None:
        self._page_url = page_url
        self.endpoints = [
            Endpoint(f"{config.name}[{replica}]", _api_url(url.get_secret_value()), config.headers)
            for replica, url in enumerate(config.url)
        ]
        self._gets_warnings = config.route.severity == "warning"
        self._pool = ThreadPoolExecutor(len(self.endpoints))
        self._turn = threading.Lock()  # or a re-sending could overtake an incident's end, and undo it

    def send(self, published: Published, reminder: object = None) -> Outcome:
        alert = published.alert
        alerts = [alert]
        if alert.state == "escalated" and self._gets_warnings:
            summary = f"Escalated to critical. {alert.summary}"
            alerts += [
                alert.model_copy(update={"severity": "warning", "state": "resolved", "summary": summary})
            ]
        with self._turn:
            return self._post(alerts)

    def keep_open(self, open_incidents: Callable[[], list[Alert]], thread: SupervisedThread) -> None:
        """Re-send until stopped. With nothing open, an empty list shows who still answers."""
        due_s, sent_any = 0.0, False
        thread.working()
        while not thread.stop.wait(0.25) and thread.going():
            with self._turn:
                alerts = open_incidents()
                if time.monotonic() < due_s and (sent_any or not alerts):
                    continue
                outcomes = [self._post(alerts[at : at + BATCH]) for at in range(0, len(alerts) or 1, BATCH)]
            if "later" not in outcomes:
                due_s, sent_any = time.monotonic() + RESEND_S, bool(alerts)

    def _post(self, alerts: list[Alert]) -> Outcome:
        body = json.dumps([postable(alert, time.time(), self._page_url) for alert in alerts]).encode()
        outcomes = set(self._pool.map(lambda replica: replica.post(body), self.endpoints))
        return "delivered" if "delivered" in outcomes else "later" if "later" in outcomes else "refused"


def postable(alert: Alert, now_s: float, page_url: str | None) -> dict[str, object]:
    ends_s = now_s - CLOCK_SLACK_S if alert.state == "resolved" else now_s + LIFETIME_S
    began = alert.onset or alert.time
    # Event time may run ahead of this clock, and a start after the end is refused.
    starts_s = min(began.timestamp() if began else now_s, now_s, ends_s)
    recap = {"recap": alert.recap} if alert.recap else {}
    link: dict[str, object] = {"generatorURL": incident_url(page_url, alert)} if page_url else {}
    return link | {
        "labels": _labels(alert),
        "annotations": {"summary": alert.summary, **recap, **details(alert)},
        "startsAt": datetime.fromtimestamp(starts_s, UTC).isoformat(),
        "endsAt": datetime.fromtimestamp(ends_s, UTC).isoformat(),
    }


def _labels(alert: Alert) -> dict[str, str]:
    labels = {
        **alert.labels,
        **{f"segment_{field}": value for field, value in alert.segment.items()},
        **alert.model_dump(include={"deployment", "monitor", "kind", "severity", "incident"}),
        "alertname": "Driftwire" + alert.kind.title().replace("_", ""),
    }
    return {re.sub(r"^(?=\d|$)|\W", "_", name, flags=re.ASCII): value for name, value in labels.items()}


def _api_url(base: str) -> str:
    url = httpx.URL(base)
    return str(url.copy_with(path=url.path.rstrip("/").removesuffix(API) + API))

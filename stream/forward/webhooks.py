"""The receivers that take each alert once: Slack, and any other webhook."""

import html
import json
from urllib.parse import quote

from monitors.alert import Alert
from stream.alerts.published import Published
from stream.config.forward import ReceiverConfig
from stream.forward.endpoint import Endpoint, Outcome
from stream.views.text import details, printable, title

SIGNS = {"critical": "🔴", "warning": "🟡", "resolved": "🟢"}


class Webhook:
    def __init__(self, config: ReceiverConfig) -> None:
        self.endpoints = [Endpoint(config.name, config.url[0].get_secret_value(), config.headers)]

    def send(self, published: Published) -> Outcome:
        return self.endpoints[0].post(published.value, {"Idempotency-Key": quote(published.alert.id)})


class Slack:
    def __init__(self, config: ReceiverConfig) -> None:
        # Slack allows about one message a second.
        self.endpoints = [Endpoint(config.name, config.url[0].get_secret_value(), config.headers, gap_s=1)]

    def send(self, published: Published) -> Outcome:
        message = {"text": _slack_text(published.alert), "mrkdwn": False, "unfurl_links": False}
        return self.endpoints[0].post(json.dumps(message).encode())


def _slack_text(alert: Alert) -> str:
    sign = SIGNS["resolved" if alert.state == "resolved" else alert.severity]
    facts = {"deployment": alert.deployment, **details(alert), "incident": alert.incident}
    lines = [
        f"{sign} {alert.state.capitalize()} ({alert.severity}): {title(alert)}",
        alert.summary,
        " · ".join(f"{name.replace('_', ' ')}: {value}" for name, value in facts.items()),
        " · ".join(f"{name}: {value}" for name, value in alert.labels.items()),
    ]
    # Mentions and links are written between < and >. Slack wants exactly these two and & escaped.
    return "\n".join(html.escape(printable(line[:1000]), quote=False) for line in lines if line)

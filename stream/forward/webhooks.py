"""The receivers that take each alert once: Slack, and any other webhook."""

import html
import json
from urllib.parse import quote

from monitors.alert import Alert
from stream.alerts.published import Published
from stream.config.forward import ReceiverConfig
from stream.forward.endpoint import Endpoint, Outcome
from stream.views.text import details, incident_url, printable, title

LINE_CHARS, FACT_CHARS = 1000, 400
SIGNS = {"critical": "🔴", "warning": "🟡", "resolved": "🟢"}


class Webhook:
    def __init__(self, config: ReceiverConfig) -> None:
        self.endpoints = [Endpoint(config.name, config.url[0].get_secret_value(), config.headers)]

    def send(self, published: Published) -> Outcome:
        return self.endpoints[0].post(published.value, {"Idempotency-Key": quote(published.alert.id)})


class Slack:
    def __init__(self, config: ReceiverConfig, page_url: str | None) -> None:
        self._page_url = page_url
        # Slack allows about one message a second.
        self.endpoints = [Endpoint(config.name, config.url[0].get_secret_value(), config.headers, gap_s=1)]

    def send(self, published: Published) -> Outcome:
        message = {
            "text": _slack_text(published.alert, self._page_url),
            "mrkdwn": False,
            "unfurl_links": False,
        }
        return self.endpoints[0].post(json.dumps(message).encode())


def _slack_text(alert: Alert, page_url: str | None) -> str:
    sign = SIGNS["resolved" if alert.state == "resolved" else alert.severity]
    facts = {"deployment": alert.deployment, **details(alert), "incident": alert.incident}
    lines = [
        f"{sign} {alert.state.capitalize()} ({alert.severity}): {title(alert)[:LINE_CHARS]}",
        alert.summary[:LINE_CHARS],
        f"Recap: {alert.recap[:LINE_CHARS]}" if alert.recap else "",
        " · ".join(f"{name.replace('_', ' ')}: {value[:FACT_CHARS]}" for name, value in facts.items()),
        " · ".join(f"{name}: {value}" for name, value in alert.labels.items())[:LINE_CHARS],
        incident_url(page_url, alert) if page_url else "",  # Slack makes a link of a bare address
    ]
    # Mentions and links are written between < and >. Slack wants exactly these two and & escaped.
    return "\n".join(html.escape(printable(line), quote=False) for line in lines if line)

"""The receivers that take alerts as messages: Slack, and any other webhook."""

import html
import json
from urllib.parse import quote

from monitors.alert import Alert
from monitors.words import duration
from stream.alerts.published import Published
from stream.config.forward import ReceiverConfig
from stream.forward.endpoint import Endpoint, Outcome
from stream.forward.reminders import Reminder
from stream.views.text import details, incident_url, printable, title

LINE_CHARS, FACT_CHARS = 1000, 400
SIGNS = {"critical": "🔴", "warning": "🟡", "resolved": "🟢"}


class Webhook:
    def __init__(self, config: ReceiverConfig) -> None:
        self.endpoints = [Endpoint(config.name, config.url[0].get_secret_value(), config.headers)]

    def send(self, published: Published, reminder: Reminder | None = None) -> Outcome:
        headers = {"Idempotency-Key": quote(published.alert.id)}
        if reminder:
            headers["Idempotency-Key"] += f"-{reminder.number}"
            headers["Driftwire-Reminder"] = str(reminder.number)
        return self.endpoints[0].post(published.value, headers)


class Slack:
    def __init__(self, config: ReceiverConfig, page_url: str | None) -> None:
        self._page_url = page_url
        # Slack allows about one message a second.
        self.endpoints = [Endpoint(config.name, config.url[0].get_secret_value(), config.headers, gap_s=1)]

    def send(self, published: Published, reminder: Reminder | None = None) -> Outcome:
        message = {
            "text": _slack_text(published.alert, self._page_url, reminder),
            "mrkdwn": False,
            "unfurl_links": False,
        }
        return self.endpoints[0].post(json.dumps(message).encode())


def _slack_text(alert: Alert, page_url: str | None, reminder: Reminder | None) -> str:
    state = (
        f"Still open {duration(reminder.age_ms)} after this alert" if reminder else alert.state.capitalize()
    )
    sign = SIGNS["resolved" if alert.state == "resolved" else alert.severity]
    facts = {"deployment": alert.deployment, **details(alert), "incident": alert.incident}
    lines = [
        f"{sign} {state} ({alert.severity}): {title(alert)[:LINE_CHARS]}",
        alert.summary[:LINE_CHARS],
        f"Recap: {alert.recap[:LINE_CHARS]}" if alert.recap else "",
        " · ".join(f"{name.replace('_', ' ')}: {value[:FACT_CHARS]}" for name, value in facts.items()),
        " · ".join(f"{name}: {value}" for name, value in alert.labels.items())[:LINE_CHARS],
        incident_url(page_url, alert) if page_url else "",  # Slack makes a link of a bare address
    ]
    # Mentions and links are written between < and >. Slack wants exactly these two and & escaped.
    return "\n".join(html.escape(printable(line), quote=False) for line in lines if line)

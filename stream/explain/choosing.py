"""The incident that a user means."""

from collections.abc import Collection

from monitors.alert import Alert
from stream.basics.errors import BadUsage
from stream.basics.faults import brief
from stream.views.text import printable, title
from stream.views.words import moment

LISTED = 10


def chosen(wanted: str, alerts: Collection[Alert], where: str, advice: str) -> Alert:
    """Of one alert for each incident, the one whose `incident` starts so."""
    matches = [alert for alert in alerts if alert.incident.startswith(wanted)]
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise BadUsage(
            f"{len(matches)} incidents start with {brief(wanted)}; give more of the id:{_listed(matches)}"
        )
    found = f". The latest are:{_listed(list(alerts))}" if alerts else ""
    raise BadUsage(f"{where} has no incident {brief(wanted)}; {advice}{found}")


def _listed(alerts: list[Alert]) -> str:
    lines = (
        f"{alert.incident}  {title(alert)}{f', since {moment(alert.onset)}' if alert.onset else ''}"
        for alert in alerts[-LISTED:]
    )
    return "".join(f"\n  {printable(line)}" for line in lines)

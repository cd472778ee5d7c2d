"""An alert in words. Segments, versions and summaries hold text from events, which must stay text."""

from datetime import UTC

from rich.text import Text

from monitors.alert import Alert

STYLES = {"critical": "bold red", "warning": "bold yellow", "resolved": "bold green"}


def printable(text: str) -> str:
    r"""Spell out whatever could move a terminal's cursor, reorder its text or start a new line.

    >>> print(printable("é\x1b[2J\n"))
    é\x1b[2J\n
    """
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def subject(alert: Alert) -> str:
    """What the alert is about, such as `captions{locale=de} drift low`."""
    segment = ", ".join(f"{field}={value}" for field, value in alert.segment.items())
    where = f"{alert.monitor}{{{segment}}}" if segment else alert.monitor
    return " ".join(filter(None, [where, alert.kind, alert.direction]))


def line(alert: Alert) -> Text:
    """One alert for a terminal. Print it with `soft_wrap=True`, so that it stays one line in a pipe."""
    when = (
        f"{alert.time.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}" if alert.time else f"event {alert.events_seen:,}"
    )
    style = STYLES["resolved" if alert.state == "resolved" else alert.severity]
    return Text.assemble(
        (f"{when:<20}  ", "dim"),
        (f"{alert.state:<9} {alert.severity:<8}", style),
        (f"  {printable(subject(alert))}: ", "bold"),
        printable(alert.summary),
    )

"""An alert in words. Segments, versions and summaries hold text from events, which must stay text."""

import shlex
from datetime import UTC, datetime
from urllib.parse import urlencode

from rich.text import Text

from monitors.alert import Alert, Example, Excess
from monitors.words import percent

ID_CHARS = 8  # of an incident's id, which `explain` takes in place of the whole
SHARES = ("flag_rate", "expected_flag_rate", "accuracy", "expected_accuracy", "estimated_accuracy")
STYLES = {"critical": "bold red", "warning": "bold yellow", "resolved": "bold green"}


def printable(text: str) -> str:
    r"""Spell out whatever could move a terminal's cursor, reorder its text or start a new line.

    >>> print(printable("é\x1b[2J\n"))
    é\x1b[2J\n
    """
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def title(alert: Alert) -> str:
    """What the alert is about, such as `captions{locale=de} drift low`."""
    segment = ", ".join(f"{field}={value}" for field, value in alert.segment.items())
    where = f"{alert.monitor}{{{segment}}}" if segment else alert.monitor
    return f"{where} {_kind(alert)}"


def line(alert: Alert) -> Text:
    """One alert for a terminal. Print it with `soft_wrap=True`, so that it stays one line in a pipe."""
    when = _utc(alert.time) if alert.time else f"event {alert.events_seen:,}"
    style = STYLES["resolved" if alert.state == "resolved" else alert.severity]
    return Text.assemble(
        (f"{when:<20}  ", "dim"),
        (f"{alert.state:<9} {alert.severity:<8}", style),
        f"  {_kind(alert):<12}  ",
        (printable(alert.subject), "bold"),
        f": {printable(alert.detail)}",
        (f"  [{printable(alert.incident[:ID_CHARS])}]", "dim"),
    )


def incident_url(page_url: str, alert: Alert) -> str:
    """The incident's address on the live page, whose own ends in a slash."""
    return f"{page_url}?{urlencode({'incident': alert.incident})}"


def details(alert: Alert) -> dict[str, str]:
    """What a person wants next to the summary, by name. Whatever is unknown is left out."""
    shares = {name: getattr(alert, name) for name in SHARES}
    facts = {
        "version": alert.version,
        "onset": alert.onset and _utc(alert.onset),
        "end": alert.end and _utc(alert.end),
        "resolution": alert.resolution,
        "events": alert.events and f"{alert.events:,}",
        **{name: f"{share:.2%}" for name, share in shares.items() if share is not None},
        "threshold": None if alert.threshold is None else f"{alert.threshold:.4g}",
        **{
            name: ", ".join(map(_excess, getattr(alert, name))) for name in ("classes", "segments", "reasons")
        },
        "examples": _examples(alert.examples),
        "causes": _explain_command(alert),
    }
    return {name: fact for name, fact in facts.items() if fact}


def detail_lines(alert: Alert) -> list[str]:
    """For a person: a resolved alert's recap, then the details and the incident's id, a line each."""
    facts = {"recap": alert.recap, **details(alert), "incident": alert.incident}
    return [printable(f"{name.replace('_', ' ')}: {fact}") for name, fact in facts.items() if fact]


def _excess(excess: Excess) -> str:
    usual = "" if excess.expected_share is None else f" (usually {percent(excess.expected_share)})"
    return f"{excess.name} at {percent(excess.share)}{usual}"


def _examples(examples: list[Example]) -> str:
    batched = any(example.row for example in examples)
    return ", ".join(f"{e.topic}[{e.partition}]@{e.offset}" + f" row {e.row}" * batched for e in examples)


def _explain_command(alert: Alert) -> str | None:
    """Only for an incident that is about events, which a silence or a gap is not."""
    about_events = alert.examples or alert.classes or alert.reasons or alert.accuracy is not None
    return f"driftwire explain {shlex.quote(alert.incident[:ID_CHARS])}" if about_events else None


def _kind(alert: Alert) -> str:
    return f"{alert.kind} {alert.direction}" if alert.direction else alert.kind


def _utc(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"

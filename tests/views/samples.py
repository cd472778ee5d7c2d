"""Configs, windows and alerts that are small enough to reason about."""

import json
from datetime import UTC, datetime

from monitors.actuals.figures import (
    AccuracyFigures,
    ActualCounts,
    ClassFigures,
    IncidentCost,
    Measured,
    Period,
    Share,
)
from monitors.alert import Alert
from monitors.window import ClassCounts, Segments, Window
from stream.config.deployment import Config

MINUTE = 60_000
START = 1_767_225_600_000  # 2026-01-01
HOSTILE = "</script><img src=x onerror=\"document.title='run'\">'[red]\x1b[2J"


def config(name="prod", broker="127.0.0.1:1", monitors=("classifier",), **settings):
    return Config.model_validate(config_tree(name, broker, monitors, **settings))


def config_tree(name, broker, monitors, **settings):
    shared = {"topic": f"{name}-in", "fields": {"logits": "logits"}} | settings
    entries = [{"name": monitor, **shared} for monitor in monitors]
    return {"name": name, "kafka": {"bootstrap_servers": broker}, "monitors": entries}


def window(minute, *, count=1000, flags=50, origin=START, **changes):
    fields = {
        "monitor": "classifier",
        "start_ms": origin + minute * MINUTE,
        "end_ms": origin + (minute + 1) * MINUTE,
        "closed": True,
        "events_seen": (minute + 1) * count,
        "warm_up": 1.0,
        "count": count,
        "judged": count,
        "flags": flags,
        "flag_rate": flags / count if count else None,
        "flag_rate_interval": None,
        "expected_flag_rate": 0.05,
        "expected_band": (0.03, 0.07),
        "threshold": 2.0,
        "quantiles": [1.0, 2.0, 4.0, 6.0, 8.0, 10.0, 11.0],
        "histogram_edges": [2.0, 6.0],
        "histogram": [flags, 0, count - flags],
        "reference_histogram": [0.05, 0.0, 0.95],
        "invalid": 0,
        "invalid_reasons": {},
        "late": 0,
        "independent": count,
        "reference_events": 5000,
    }
    return Window(**fields | changes)


def segments(flags, *, count=100):
    """From each locale's flags."""
    size = len(flags)
    return Segments(
        segment=[json.dumps({"locale": locale}) for locale in flags],
        version=[""] * size,
        count=[count] * size,
        judged=[count] * size,
        flags=list(flags.values()),
        threshold=[2.0] * size,
        mean_score=[6 - flagged / 7 for flagged in flags.values()],
    )


def at(minute):
    return datetime.fromtimestamp((START + minute * MINUTE) / 1000, UTC)


def alert(minute, state="firing", *, incident="one", **changes):
    fields = {
        "incident": incident,
        "deployment": "prod",
        "monitor": "classifier",
        "kind": "drift",
        "direction": "low",
        "state": state,
        "severity": "warning",
        "time": at(minute),
        "onset": at(minute),
        "events_seen": minute * 1000,
        "summary": f"Incident {incident} is {state}.",
    }
    return Alert(**fields | changes).sealed()


def share(value, count=1000):
    return Share(value, value - 0.02, value + 0.01, count)


def accuracy(*, positive="fraud"):
    """Of a binary model whose third and fourth minutes were bad, and whose fifth has no actuals yet."""
    measured = Measured(
        accuracy=share(0.9),
        corrected=False,
        classes=[
            ClassFigures(name="fine", precision=share(0.95), recall=share(0.93)),
            ClassFigures(name=positive, precision=share(0.4), recall=share(0.5)),
        ],
        confusion=[[860, 60], [40, 40]],
    )
    periods = [
        Period(
            start_ms=START + minute * MINUTE,
            end_ms=START + (minute + 1) * MINUTE,
            start=minute * 1000,
            end=(minute + 1) * 1000,
            accuracy=value and share(value),
            completeness=0.25 if value else 0,
        )
        for minute, value in enumerate([0.96, 0.96, 0.84, 0.84, None])
    ]
    counts = {"matched": 1000, "repeated": 1, "unmatched": 7, "unknown_class": 2, "unreadable": 3}
    return AccuracyFigures(
        recent=measured,
        total=measured,
        expected=share(0.96),
        positive=positive,
        flagged=share(0.6),
        unflagged=share(0.97),
        bands=[],
        periods=periods,
        incidents=[IncidentCost(incident="one", before=share(0.96), during=share(0.84, 500))],
        actuals=ActualCounts(received=1013, waiting=4000, share_kept=1, **counts),
    )


def classes(counts, usual):
    """Both are by name."""
    shares = [usual[name] for name in counts]
    return ClassCounts(
        events=sum(counts.values()), name=list(counts), count=list(counts.values()), usual=shares
    )

"""Configs, windows and alerts that are small enough to reason about."""

import json
from datetime import UTC, datetime

from monitors.alert import Alert
from monitors.window import Segments, Window
from stream.config.deployment import Config

MINUTE = 60_000
START = 1_767_225_600_000  # 2026-01-01
HOSTILE = "</script><img src=x onerror=\"document.title='run'\">'[red]\x1b[2J"


def config(name="prod", broker="127.0.0.1:1", monitors=("classifier",)):
    return Config.model_validate(config_tree(name, broker, monitors))


def config_tree(name, broker, monitors):
    entries = [
        {"name": monitor, "topic": f"{name}-in", "fields": {"logits": "logits"}} for monitor in monitors
    ]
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
        "flag_rate": flags / count,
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

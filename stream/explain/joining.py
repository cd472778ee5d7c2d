"""Actuals that came apart from their predictions, for the sample of an accuracy incident."""

from dataclasses import replace

from monitors.alert import Alert
from monitors.events import NO_TIME
from stream.config.monitor import MonitorConfig
from stream.explain.sample import EventSample
from stream.sources.actuals import ActualsTable
from stream.views.incidents import to_ms


def needs_join(alert: Alert, monitor: MonitorConfig) -> bool:
    return alert.kind == "accuracy" and monitor.actuals is not None


def joined(sample: EventSample, table: ActualsTable, alert: Alert) -> EventSample:
    """With a default, only predictions that have waited their time count: the early actuals are one class."""
    settings, times = sample.monitor.actuals, sample.events.time
    assert settings
    if settings.default is not None and alert.time:
        now = max(to_ms(alert.time), int(times.max(initial=NO_TIME)))
        sample = sample.only(times <= now - settings.within)
    return replace(sample, events=table.filled(sample.events, settings.default))

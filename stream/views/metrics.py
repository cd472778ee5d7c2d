"""A worker's health as Prometheus metrics.

Labels come from the config, partition numbers, fixed lists and a few classes, so their number is bounded.
"""

import time
from collections import Counter
from collections.abc import Iterator
from heapq import nlargest
from itertools import product
from typing import get_args

from prometheus_client import Metric
from prometheus_client.registry import Collector

from monitors.alert import Kind, Severity
from monitors.window import Window
from stream.config.deployment import Config, Source
from stream.service.health import Judging, SourceHealth, WorkerHealth
from stream.views.accuracy import AccuracyView

MOST_CLASSES = 10
OUTCOMES = ("matched", "repeated", "unmatched", "unknown_class", "unreadable")
HELP = {
    "healthy": "1 while this worker reports no problem.",
    "messages_total": "Messages that this worker has scored.",
    "dead_letters_total": "Records that this worker has sent to the dead-letter topic.",
    "untimed_total": "Events whose time was missing or too far ahead.",
    "skipped_total": "Messages that rightly have no score, such as tool calls and refusals.",
    "scorer_lag": "Offsets of a source partition that are not scored yet.",
    "judge": "1 on the worker that judges the topic.",
    "judge_lag": "Records of a source partition that are scored and not judged yet.",
    "judge_waiting": "1 for the partition that holds back the judge.",
    "checkpoint_age_seconds": "Time since the judge's last commit.",
    "events_total": "Events that have reached the judge.",
    "flags_total": "Events on the outlier side of the threshold.",
    "late_events_total": "Events that were judged out of order.",
    "invalid_total": "Messages that could not be scored.",
    "warm_up_ratio": "Progress of the warm-up, from 0 to 1.",
    "warm_up_left_seconds": "About how long the warm-up will still take.",
    "threshold": "The threshold in the latest window.",
    "flag_rate": "Share of events flagged in the latest window.",
    "expected_flag_rate": "The flag rate of normal traffic.",
    "catchable_share": "The smallest share of events turning into outliers that would be caught; 1 if none.",
    "catchable_events": "About how many events that would take.",
    "catchable_seconds": "About how long that would take, at the present rate.",
    "class_share": "A predicted class's share of the latest window.",
    "usual_class_share": "A predicted class's share of normal traffic.",
    "accuracy": "Accuracy over the latest actuals.",
    "expected_accuracy": "The accuracy of the reference period.",
    "estimated_accuracy": "Accuracy as the scores of the latest window suggest it. It can be far too high.",
    "precision": "A binary model's precision over the latest actuals.",
    "recall": "A binary model's recall over the latest actuals.",
    "completeness": "Share of the predictions that have an actual.",
    "accuracy_by_flag": "The accuracy of flagged and of unflagged events.",
    "confusion": "The latest actuals, by actual and predicted class.",
    "actuals_total": "Actuals, by what became of them.",
    "waiting_predictions": "Predictions that wait for an actual.",
    "kept_ratio": "Share of the predictions that are kept waiting for an actual.",
    "open_incidents": "Incidents that have fired and are not resolved.",
}

MetricSample = tuple[str, dict[str, str], float | None]  # name, labels, and the value where it is known


class HealthCollector(Collector):
    """Other threads write the health, so each dict is copied before a loop runs over it."""

    def __init__(self, config: Config, health: WorkerHealth) -> None:
        self._config = config
        self._health = health

    def collect(self) -> list[Metric]:
        families = {name: _family(name) for name in HELP}
        for name, labels, value in self._samples():
            if value is not None:
                families[name].add_sample(
                    f"driftwire_{name}", {"deployment": self._config.name, **labels}, value
                )
        return list(families.values())

    def _samples(self) -> Iterator[MetricSample]:
        yield "healthy", {}, not self._health.problems
        for source in self._config.sources:
            for name, labels, value in _of_source(source, self._health.sources[source.topic]):
                yield name, {"topic": source.topic, **labels}, value


def _family(name: str) -> Metric:
    kind = "counter" if name.endswith("_total") else "gauge"
    return Metric(f"driftwire_{name.removesuffix('_total')}", HELP[name], kind)


def _of_source(source: Source, health: SourceHealth) -> Iterator[MetricSample]:
    judging = health.judging
    yield "messages_total", {}, health.scored
    yield "dead_letters_total", {}, health.dead_letters
    yield "untimed_total", {}, health.untimed
    for name, count in dict(health.skipped).items():
        yield "skipped_total", {"monitor": name}, count
    yield "judge", {}, judging is not None
    for partition, lag in dict(health.lag).items():
        yield "scorer_lag", {"partition": str(partition)}, lag
    if judging:
        yield from _of_judge(judging)
        for monitor in source.monitors:
            for name, labels, value in _of_monitor(monitor.name, judging):
                yield name, {"monitor": monitor.name, **labels}, value


def _of_judge(judging: Judging) -> Iterator[MetricSample]:
    if judging.checkpoint_s is not None:
        yield "checkpoint_age_seconds", {}, time.time() - judging.checkpoint_s
    for partition, lag in dict(judging.lag).items():
        yield "judge_lag", {"partition": str(partition)}, lag
        yield "judge_waiting", {"partition": str(partition)}, partition == judging.waits_for


def _of_monitor(monitor: str, judging: Judging) -> Iterator[MetricSample]:
    yield "events_total", {}, judging.events[monitor]
    yield "flags_total", {}, judging.flags[monitor]
    yield "late_events_total", {}, judging.late[monitor]
    for (name, reason), count in dict(judging.invalid).items():
        if name == monitor:
            yield "invalid_total", {"reason": reason}, count
    if window := judging.windows.get(monitor):
        yield from _of_window(window)
    incidents = Counter((a.kind, a.severity) for a in judging.open_incidents if a.monitor == monitor)
    for kind, severity in product(get_args(Kind), get_args(Severity)):
        yield "open_incidents", {"kind": kind, "severity": severity}, incidents[kind, severity]


def _of_window(window: Window) -> Iterator[MetricSample]:
    yield "warm_up_ratio", {}, window.warm_up
    yield "warm_up_left_seconds", {}, window.warm_up_ms and window.warm_up_ms / 1000
    yield "threshold", {}, window.threshold
    yield "flag_rate", {}, window.flag_rate
    yield "expected_flag_rate", {}, window.expected_flag_rate
    yield "estimated_accuracy", {}, window.estimated_accuracy
    if sensitivity := window.sensitivity:
        yield "catchable_share", {}, sensitivity.share or 1
        yield "catchable_events", {}, sensitivity.events
        yield "catchable_seconds", {}, sensitivity.ms and sensitivity.ms / 1000
    if (mix := window.classes) and mix.usual:
        # The usual mix chooses them, so that the series stay the same from scrape to scrape.
        for usual, name, count in nlargest(MOST_CLASSES, zip(mix.usual, mix.name, mix.count, strict=True)):
            yield "class_share", {"class": name}, count / mix.events
            yield "usual_class_share", {"class": name}, usual
    if window.accuracy:
        yield from _of_accuracy(AccuracyView(window.accuracy, window.accuracy.recent))


def _of_accuracy(accuracy: AccuracyView) -> Iterator[MetricSample]:
    figures = accuracy.figures
    for name, value in accuracy.shares().items():
        yield name, {}, value
    for flagged, share in ("true", figures.flagged), ("false", figures.unflagged):
        yield "accuracy_by_flag", {"flagged": flagged}, share.value if share else None
    for actual, row in accuracy.confusion.items():
        for predicted, count in row.items():
            yield "confusion", {"actual": actual, "predicted": predicted}, count
    for outcome in OUTCOMES:
        yield "actuals_total", {"outcome": outcome}, getattr(figures.actuals, outcome)
    yield "waiting_predictions", {}, figures.actuals.waiting
    yield "kept_ratio", {}, figures.actuals.share_kept

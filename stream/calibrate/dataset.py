"""Which events are normal and which are outliers, from wherever the arguments say."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from monitors.scoring.settings import LogitScore
from stream.basics.errors import BadUsage, Failure
from stream.calibrate.samples import Sample, read_sample, split
from stream.config.monitor import MonitorConfig
from stream.pipeline.references import newest_version
from stream.sources.feed import Feed
from stream.sources.inputs import Inputs
from stream.sources.span import Span
from stream.views.words import counted

FEWEST = 2  # of each class, so that one can be held out

Wanted = Callable[[int], list[LogitScore]]


@dataclass(frozen=True)
class Dataset:
    source: str
    monitor: MonitorConfig
    normal: Sample
    outliers: Sample | None = None
    warnings: list[str] = field(default_factory=list)


def read_dataset(
    inputs: Inputs, span: Span, wanted: Wanted, *, outliers: str | None, label: str | None,
    outlier_labels: tuple[str, ...],
) -> Dataset:  # fmt: skip
    feed = inputs.file_feed(inputs.file, span, label=label) if inputs.file else inputs.feeds(span)[0]
    odd_feed = inputs.file_feed(outliers) if outliers else None
    whole = read_sample(feed, wanted)
    data = Dataset(feed.name, feed.monitors[0], whole[newest_version(whole.events)])
    if older := len(whole) - len(data.normal):
        data.warnings.append(f"Left out {counted(older, 'event')} of earlier model versions.")
    if odd_feed:
        data = _with_outliers(data, odd_feed, wanted)
    elif label:
        data = _by_label(data, label, outlier_labels)
    for name, sample in ("normal event", data.normal), ("outlier", data.outliers):
        if sample is not None and len(sample) < FEWEST:
            raise Failure(f"{data.source}: {counted(len(sample), name)} is too few to calibrate on")
    return data


def _with_outliers(data: Dataset, feed: Feed, wanted: Wanted) -> Dataset:
    outliers = read_sample(feed, wanted)
    own, other = _holds(data.monitor, data.normal), _holds(feed.monitors[0], outliers)
    if own != other:
        raise BadUsage(f"{data.source} holds {own}, and {feed.name} {other}; both must come from one model")
    return replace(data, source=f"{data.source} and {feed.name}", outliers=outliers)


def _holds(monitor: MonitorConfig, sample: Sample) -> str:
    if not isinstance(monitor.score, LogitScore):
        return "alignment scores"
    return f"{monitor.values} with K = {sample.classes}" if sample.classes else "chat completions"


def _by_label(data: Dataset, label: str, outlier_labels: tuple[str, ...]) -> Dataset:
    normal, outliers = split(data.normal, label, outlier_labels)
    if unlabelled := len(data.normal) - len(normal) - len(outliers):
        data.warnings.append(f"Left out {counted(unlabelled, 'event')} with no {label}.")
    if not normal:
        raise Failure(
            f"one class is missing: {label} marks every row as an outlier; add normal rows, or check --label"
        )
    if not outliers:
        data.warnings.append(
            f"One class is missing: {label} marks no row as an outlier, so only normal data was used."
        )
    return replace(data, normal=normal, outliers=outliers or None)

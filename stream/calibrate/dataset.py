"""Which events are normal and which are outliers, from wherever the arguments say."""

from dataclasses import dataclass, field, replace

from monitors.scoring.settings import LogitScore
from monitors.words import counted
from stream.basics.errors import BadUsage, Failure
from stream.calibrate.request import Request
from stream.calibrate.scored_set import ScoredSet, ScoresFor, read_set, split
from stream.config.monitor import MonitorConfig
from stream.pipeline.references import newest_version
from stream.sources.inputs import Inputs
from stream.sources.source import EventSource
from stream.sources.span import Span

FEWEST = 2  # of each class, so that one can be held out


@dataclass(frozen=True)
class Dataset:
    source: str
    monitor: MonitorConfig
    normal: ScoredSet
    outliers: ScoredSet | None = None
    warnings: list[str] = field(default_factory=list)


def read_dataset(inputs: Inputs, span: Span, request: Request) -> Dataset:
    wanted, outliers, label = request.scores, request.outliers, request.label
    source = inputs.open_file(inputs.file, span, label=label) if inputs.file else inputs.sources(span)[0]
    of_outliers = inputs.open_file(outliers) if outliers else None
    whole = read_set(source, wanted, label)
    data = Dataset(source.name, source.monitors[0], whole[newest_version(whole.events)])
    if older := len(whole) - len(data.normal):
        data.warnings.append(f"Left out {counted(older, 'event')} of earlier model versions.")
    if of_outliers:
        data = _with_outliers(data, of_outliers, wanted)
    elif label:
        data = _by_label(data, label, request.outlier_labels)
    for name, part in ("normal event", data.normal), ("outlier", data.outliers):
        if part is not None and len(part) < FEWEST:
            raise Failure(f"{data.source}: {counted(len(part), name)} is too few to calibrate on")
    return data


def _with_outliers(data: Dataset, source: EventSource, wanted: ScoresFor) -> Dataset:
    outliers = read_set(source, wanted)
    own, other = _holds(data.monitor, data.normal), _holds(source.monitors[0], outliers)
    if own != other:
        raise BadUsage(f"{data.source} holds {own}, and {source.name} {other}; both must come from one model")
    return replace(data, source=f"{data.source} and {source.name}", outliers=outliers)


def _holds(monitor: MonitorConfig, part: ScoredSet) -> str:
    if not isinstance(monitor.score, LogitScore):
        return {"value": "values", "none": "classes"}.get(monitor.score.kind, "alignment scores")
    return f"{monitor.values} with K = {part.classes}" if part.classes else "chat completions"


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

"""The reference file: what `calibrate` writes, and what lets a monitor judge from its first event."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import ValidationError

from monitors.events import Categorical, Events, Rows
from monitors.monitor import Monitor
from monitors.reference import Reference
from monitors.scoring.settings import Score
from monitors.signals.accuracy.stored import reference_of_events, with_accuracy
from monitors.strict import Strict
from stream.basics.errors import BadUsage
from stream.config.monitor import MonitorConfig, ValueKind

FORMATS = (1, 2)  # 2 adds to each reference what 1 leaves to be learned, such as the class mix
MOST_EVENTS = 500_000  # in one reference
AGAIN = "make a new one with `driftwire calibrate`"


class SegmentReference(Strict):
    segment: dict[str, str]  # empty for a monitor with no segments
    reference: Reference


class ReferenceFile(Strict):
    driftwire_reference: Literal[1, 2] = 2  # the format
    source: str
    score: Score
    values: ValueKind = "logits"
    references: list[SegmentReference]

    @classmethod
    def of(cls, references: Mapping[str, Reference], *, score: Score, values: ValueKind, source: str) -> Self:
        entries = [
            SegmentReference(segment=json.loads(text or "{}"), reference=reference)
            for text, reference in sorted(references.items())
        ]
        return cls(source=source, score=score, values=values, references=entries)

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            document = json.loads(path.read_bytes() if is_reference_file(path) else b"")
            found = document["driftwire_reference"]
        except OSError as error:
            raise BadUsage(f"cannot read the reference file {path}: {error.strerror}") from None
        except (ValueError, LookupError, TypeError, RecursionError):
            raise BadUsage(f"{path} is not a reference file, or not a whole one; {AGAIN}") from None
        if found not in FORMATS:
            raise BadUsage(
                f"{path} has format {found!r}, and this release reads up to {FORMATS[-1]}; "
                f"upgrade Driftwire, or {AGAIN}"
            )
        try:
            return cls.model_validate(document)
        except ValidationError as error:
            first = error.errors()[0]
            where = ".".join(map(str, first["loc"]))
            raise BadUsage(f"{path} is damaged at {where!r}: {first['msg']}; {AGAIN}") from None

    def text(self) -> str:
        """JSON, with a line for each segment, so that a diff is readable."""
        document = self.model_dump(exclude_none=True)
        lines = ",\n    ".join(json.dumps(entry) for entry in document.pop("references"))
        head = "".join(f'  "{key}": {json.dumps(value)},\n' for key, value in document.items())
        return f'{{\n{head}  "references": [\n    {lines}\n  ]\n}}\n'

    def misfit(self, monitor: MonitorConfig) -> str | None:
        """How the file's scores differ from those that the monitor takes."""
        if (own := score_name(self.score)) != score_name(monitor.score):
            return f"the score {own}, and monitor {monitor.name} takes {score_name(monitor.score)}"
        if own in ("max_logit", "energy") and (self.values == "logits") != (monitor.values == "logits"):
            return f"{own} of {self.values}, and monitor {monitor.name} reads {monitor.values}"
        for entry in self.references:
            if (own_fields := sorted(entry.segment)) != (fields := sorted(set(monitor.segment_by))):
                return f"segment_by: {own_fields}, and monitor {monitor.name} has {fields}"
            if entry.reference.width and (
                classes := 2 if monitor.binary or monitor.only_class else monitor.reading.classes
            ) not in (None, entry.reference.width):
                return f"K = {entry.reference.width}, and monitor {monitor.name} has K = {classes}"
        return None

    def by_segment(self) -> dict[str, Reference]:
        return {_segment_text(entry.segment): entry.reference for entry in self.references}


def score_name(score: Score) -> str:
    """All that decides an event's score. tau, k and epsilon only place the threshold."""
    top_n = getattr(score, "top_n", None)
    return f"{score.kind}, top {top_n}" if top_n else score.kind


def file_references(monitor: MonitorConfig) -> dict[str, Reference]:
    """Those in the monitor's `reference.file`; none without one."""
    if monitor.reference.file is None:
        return {}
    file = ReferenceFile.read(Path(monitor.reference.file))
    if misfit := file.misfit(monitor):
        raise BadUsage(f"{monitor.reference.file} was made for {misfit}; change the config, or {AGAIN}")
    return file.by_segment()


def build_monitor(monitor: MonitorConfig, deployment: str, *, windows: bool = True) -> Monitor:
    return Monitor(monitor, deployment=deployment, references=file_references(monitor), windows=windows)


def is_reference_file(path: Path) -> bool:
    with path.open("rb") as file:
        return b'"driftwire_reference"' in file.read(1024)


def references_of(events: Events, monitor: MonitorConfig) -> dict[str, Reference]:
    """One for each segment with enough of these valid events, which have one K."""
    segments = events.segment or Categorical(np.zeros(len(events), np.int32), [""])
    counts = np.bincount(segments.codes)
    rows = np.split(segments.codes.argsort(kind="stable"), counts.cumsum())
    enough = np.flatnonzero(counts >= enough_events(monitor)).tolist()
    largest = sorted(enough, key=lambda code: (-counts[code], segments.names[code]))[: monitor.max_segments]
    references = {segments.names[code]: reference_of(events[rows[code]]) for code in largest}
    return with_accuracy(references, reference_of_events(events, monitor.declared_classes))


def reference_of(events: Events) -> Reference:
    """Of very many events, evenly spaced ranks of the score give the same quantiles for less work."""
    if (step := -(-len(events) // MOST_EVENTS)) > 1:
        events = events[np.argsort(events.score, kind="stable")[step // 2 :: step]]
    return Reference.of_events(events, width=classes_of(events))


def classes_of(events: Events) -> int:
    """The first event's K; 0 for alignment scores and chat completions."""
    return 0 if events.width is None else int(events.width[0])


def newest_version(events: Events) -> Rows:
    """The rows of the last event's model version. Versions may differ in scale, so a reference is for one."""
    if events.version is None:
        return slice(None)
    last = len(events) - 1 - events.time[::-1].argmax()
    return np.flatnonzero(events.version.codes == events.version.codes[last])


def enough_events(monitor: MonitorConfig) -> int:
    """A given reference is kept for good, so a thin segment does better to warm up on its own."""
    return min(500 if monitor.segment_by else 100, monitor.reference.events)


def _segment_text(segment: dict[str, str]) -> str:
    return json.dumps(segment, ensure_ascii=False, separators=(",", ":"), sort_keys=True) if segment else ""

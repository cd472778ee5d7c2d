"""`driftwire score`: one JSON line an event."""

import sys
from collections.abc import Iterable
from itertools import repeat
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from monitors.monitor import Monitor, Verdict
from monitors.scoring.alignment import alignment_likelihood
from monitors.scoring.settings import AlignmentScore
from stream.config.monitor import MonitorConfig
from stream.replay.actuals import JoinedSource
from stream.replay.engine import replaying
from stream.replay.references import given_references
from stream.sources.inputs import Inputs
from stream.sources.source import EventSource
from stream.sources.span import Span
from stream.views.console import ProgressBar


class ScoreLine(msgspec.Struct, omit_defaults=True, gc=False):
    index: int
    score: float | None = None
    predicted: str | None = None
    likelihood: float | None = None
    flagged: bool | None = None
    id: str | None = None
    monitor: str | None = None
    partition: int | None = None
    offset: int | None = None


def print_scores(inputs: Inputs, span: Span, reference: str | None) -> None:
    sources = inputs.sources(span)
    if not sum(_print(source, inputs, reference) for source in sources):
        raise sources[0].nothing_scored()


def emit(text: bytes) -> None:
    sys.stdout.buffer.write(text)
    sys.stdout.buffer.flush()


def _print(source: EventSource, inputs: Inputs, reference: str | None) -> bool:
    """Say whether any event had a score."""
    configs, monitors = {each.name: each for each in source.monitors}, {}
    for name, config in configs.items():
        references = given_references(reference, config, inputs.narrowed(name)).references
        monitors[name] = Monitor(config, deployment=inputs.deployment, references=references, windows=False)
    scored = False
    bar = ProgressBar(source, wanted=not sys.stdout.isatty())
    with replaying(JoinedSource(source), monitors, bar) as steps:
        for verdicts in steps:
            for name, verdict in verdicts.items():
                first = monitors[name].seen - len(verdict.events)
                text = _lines(verdict, configs[name], first_index=first, located=not inputs.file)
                emit(text)
                scored |= bool(text)
    return scored


def _lines(verdict: Verdict, config: MonitorConfig, *, first_index: int, located: bool) -> bytes:
    """A row that could not be scored has no line but keeps its index, so that the others match the input."""
    rows = np.flatnonzero(np.isfinite(verdict.events.score))
    events, score = verdict.events[rows], config.score
    reading = config.reading
    classes = (
        events.predicted
        if reading.predicted is not None or reading.names or reading.decision_threshold
        else None
    )
    likelihoods: Iterable[float | None] = repeat(None)
    if isinstance(score, AlignmentScore) and score.tau is not None:
        likelihoods = _shortest(
            alignment_likelihood(events.score, tau=score.tau, k=score.k).astype(np.float32)
        )
    columns: list[Iterable[Any]] = [
        (first_index + rows).tolist(),
        repeat(None) if score.kind == "none" else _shortest(events.score),
        map(classes.names.__getitem__, classes.codes.tolist()) if classes else repeat(None),
        likelihoods,
        np.array([None, False, True])[verdict.judged[rows] * (1 + verdict.flagged[rows])].tolist(),
        repeat(None) if events.id is None else [each.decode() or None for each in events.id.tolist()],
    ]
    if located:
        columns += [repeat(config.name), events.partition.tolist(), events.offset.tolist()]
    return msgspec.json.Encoder().encode_lines(map(ScoreLine, *columns))


def _shortest(values: NDArray[np.float32]) -> list[float]:
    """With no more digits than a float32 needs."""
    return list(map(float, values.astype(str).tolist()))

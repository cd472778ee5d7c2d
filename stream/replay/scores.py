"""`driftwire score`: one JSON line an event."""

import sys
from collections.abc import Iterable
from itertools import repeat
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from monitors.monitor import Verdict
from monitors.scoring.alignment import alignment_likelihood
from monitors.scoring.settings import AlignmentScore
from monitors.settings import Rules
from stream.pipeline.references import build_monitor
from stream.replay.engine import replaying
from stream.sources.inputs import Inputs
from stream.sources.source import EventSource
from stream.sources.span import Span
from stream.views.console import ProgressBar


class ScoreLine(msgspec.Struct, omit_defaults=True, gc=False):
    index: int
    score: float
    likelihood: float | None = None
    flagged: bool | None = None
    id: str | None = None
    monitor: str | None = None
    partition: int | None = None
    offset: int | None = None


def print_scores(inputs: Inputs, span: Span) -> None:
    sources = inputs.sources(span)
    if not sum(_print(source, inputs) for source in sources):
        raise sources[0].nothing_scored()


def emit(text: bytes) -> None:
    sys.stdout.buffer.write(text)
    sys.stdout.buffer.flush()


def _print(source: EventSource, inputs: Inputs) -> bool:
    """Say whether any event had a score."""
    monitors = {each.name: build_monitor(each, inputs.deployment, windows=False) for each in source.monitors}
    scored = False
    with replaying(source, monitors, ProgressBar(source, wanted=not sys.stdout.isatty())) as steps:
        for verdicts in steps:
            for name, verdict in verdicts.items():
                first = monitors[name].seen - len(verdict.events)
                text = _lines(verdict, monitors[name].rules, first_index=first, located=not inputs.file)
                emit(text)
                scored |= bool(text)
    return scored


def _lines(verdict: Verdict, rules: Rules, *, first_index: int, located: bool) -> bytes:
    """A row that could not be scored has no line but keeps its index, so that the others match the input."""
    rows = np.flatnonzero(np.isfinite(verdict.events.score))
    events, score = verdict.events[rows], rules.score
    likelihoods: Iterable[float | None] = repeat(None)
    if isinstance(score, AlignmentScore) and score.tau is not None:
        likelihoods = _shortest(
            alignment_likelihood(events.score, tau=score.tau, k=score.k).astype(np.float32)
        )
    columns: list[Iterable[Any]] = [
        (first_index + rows).tolist(),
        _shortest(events.score),
        likelihoods,
        np.array([None, False, True])[verdict.judged[rows] * (1 + verdict.flagged[rows])].tolist(),
        repeat(None) if events.id is None else [each.decode() or None for each in events.id.tolist()],
    ]
    if located:
        columns += [repeat(rules.name), events.partition.tolist(), events.offset.tolist()]
    return msgspec.json.Encoder().encode_lines(map(ScoreLine, *columns))


def _shortest(values: NDArray[np.float32]) -> list[float]:
    """With no more digits than a float32 needs."""
    return list(map(float, values.astype(str).tolist()))

"""Events with the logits behind them, so that calibration can try other scores."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from monitors.events import Categorical, Events
from monitors.scoring.settings import LogitScore
from stream.config.monitor import MonitorConfig
from stream.pipeline.scoring.batch import Batch, Reject


@dataclass(frozen=True, slots=True)
class RawRows:
    events: Events  # only those that were scored; for alignment, `score` is the raw value
    logits: NDArray[np.floating] | None  # -inf where masked; None for alignment, completions or no events
    label: Categorical | None  # blank where it is missing
    rejects: list[Reject]


def raw_rows(
    batch: Batch, monitor: MonitorConfig, *, label: str | None = None, own_times: bool = False
) -> Iterator[RawRows]:
    """A batch's events in order, as runs of one K. Its scorer must have had the label under `also`."""
    selection = batch.select(monitor, None if own_times else monitor.reading)
    rejects = selection.rejects
    valid = np.flatnonzero(np.isfinite(selection.events.score))
    widths = selection.events.width if isinstance(monitor.score, LogitScore) else None
    for run in [valid] if widths is None else np.split(valid, np.flatnonzero(np.diff(widths[valid])) + 1):
        has_logits = widths is not None and widths[run].any()
        logits = selection.outputs.logits(selection.rows[run]) if has_logits else None
        labels = batch.texts(label)[selection.message[run]] if label else None
        yield RawRows(selection.events[run], logits, labels, rejects)
        rejects = []

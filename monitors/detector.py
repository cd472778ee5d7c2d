"""The worker's own monitor, for a Python program: batch by batch, or on two arrays."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from monitors import outputs as arrays
from monitors.alert import Alert, State
from monitors.events import NO_TIME, Events
from monitors.packing import pack, unpack
from monitors.settings import Rules

if TYPE_CHECKING:
    from monitors.monitor import Verdict

FORMAT = 2  # that of the checkpoints, whose state it shares
FEWEST, MOST = 100, 500_000  # outputs in a reference


class Detector:
    """Takes model outputs in order of arrival, and gives the same alerts however they are cut into batches.

    `reference` is a sample of normal outputs, in their order. Without one, the first 5,000 events count as
    normal. Other keywords are a monitor's keys in the config, such as `sensitivity="high"`.

    >>> scores = np.random.default_rng(0).normal(size=7000) - 2 * (np.arange(7000) >= 6000)
    >>> detector = Detector()
    >>> [alert.kind for batch in np.split(scores, 70) for alert in detector.update(batch)]
    ['drift']
    """

    def __init__(
        self,
        reference: ArrayLike | dict[str, Any] | None = None,
        *,
        decision_threshold: float = 0.5,
        **settings: Any,
    ) -> None:
        from monitors.monitor import (
            Monitor,
        )  # here, since it loads scipy and every command imports this module

        if not 0 < decision_threshold < 1:
            raise ValueError(f"decision_threshold must lie between 0 and 1, and is {decision_threshold}")
        settings = {"name": "model", "topic": "outputs", **settings}
        rules, normal = Rules.model_validate(settings), None
        if isinstance(reference, dict):
            settings["reference"] = reference
        elif reference is not None:
            normal = _normal(arrays.columns(reference, rules.score, decision_threshold))
            settings["reference"] = {"events": len(normal)}
        rules = Rules.model_validate(settings)
        if rules.reference.file:
            raise ValueError("a Detector opens no file: give the normal outputs themselves as its reference")
        self._settings = settings | {"decision_threshold": decision_threshold}
        self._monitor, self._offset = Monitor(rules, deployment="detect", windows=False), 0
        if normal is not None:
            self._learn(normal)

    def update(
        self, outputs: ArrayLike, times: ArrayLike | None = None, *, predicted: ArrayLike | None = None
    ) -> list[Alert]:
        """Judge the next events: logits of shape (n, K), or n scores, with any `predicted` classes.

        `times` are datetimes, or seconds or milliseconds since 1970: one for each event, or one for all.
        Without them no incident turns critical. In an alert's examples, `offset` counts these events from 0.
        """
        return self._judge(outputs, times, predicted).alerts

    def to_bytes(self) -> bytes:
        """Its settings and all that it has learned, as plain data."""
        return pack(
            {
                "format": FORMAT,
                "settings": self._settings,
                "offset": self._offset,
                "monitor": self._monitor.state(),
            }
        )

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """A detector that goes on exactly as the saved one would have."""
        try:
            saved = unpack(data)
            found, settings = saved["format"], saved["settings"]
        except (ValueError, KeyError, TypeError):
            raise ValueError("these are not the bytes of a Detector") from None
        if found > FORMAT:
            raise ValueError(
                f"the detector was saved in format {found}, and this release reads up to {FORMAT}"
            )
        detector = cls(**settings)
        detector._monitor.restore(saved["monitor"])
        detector._offset = saved["offset"]
        return detector

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_bytes, (self.to_bytes(),)

    def _judge(self, outputs: ArrayLike, times: ArrayLike | None, predicted: ArrayLike | None) -> "Verdict":
        monitor = self._monitor
        columns = arrays.columns(outputs, monitor.rules.score, self._settings["decision_threshold"])
        count = len(columns["score"])
        if predicted is not None:
            columns["predicted"] = arrays.classes(predicted, count)
        time, offset = arrays.watermarks(times, count, monitor.time), self._offset + np.arange(count)
        self._offset += count
        return monitor.judge(Events(time, np.zeros(count, np.int32), offset, **columns))

    def _learn(self, normal: Events) -> None:
        """As a warm-up, which also shows how bursty the traffic is; or whole, if that would want more."""
        from monitors.reference import Reference

        self._monitor.judge(normal)
        if self._monitor.progress().warm_up_events:
            width = 0 if normal.width is None else int(normal.width[0])
            self._monitor.rebaseline(references={"": Reference.of_events(normal, width=width)})


def _normal(columns: arrays.Columns) -> Events:
    count = len(columns["score"])
    events = Events(np.full(count, NO_TIME), np.zeros(count, np.int32), np.arange(-count, 0), **columns)
    events = events[~np.isnan(events.score)][-MOST:]
    if len(events) < FEWEST:
        raise ValueError(f"reference needs at least {FEWEST} finite scores, and has {len(events)}")
    return events


@dataclass(frozen=True)
class Detection:
    """An alert, with positions in `live` in place of times."""

    kind: str  # such as `drift` or `stuck`
    direction: Literal["low", "high"] | None
    state: State  # `firing` or `resolved`
    index: int  # of the event that raised it
    onset: int  # of the event at which the incident is thought to have begun
    summary: str


def detect(
    reference: ArrayLike, live: ArrayLike, *, sensitivity: str | float = "normal", patience: float = 1e7
) -> list[Detection]:
    """Find where `live` drifts from `reference`, gets stuck, or recovers. Both are in order of arrival.

    `patience` is the number of normal events between false alarms, at the least. A score that is not finite
    is passed over, and keeps its position.

    >>> normal = np.random.default_rng(0).normal(size=20_000)
    >>> live = np.concatenate([normal[5000:6000], normal[6000:7000] - 2, normal[7000:]])
    >>> [(alert.kind, alert.state, alert.index // 1000) for alert in detect(normal[:5000], live)]
    [('drift', 'firing', 1), ('drift', 'resolved', 3)]
    """
    for name, scores in ("reference", reference), ("live", live):
        if np.ndim(scores) != 1:
            raise ValueError(f"{name} must hold one score for each event, and has shape {np.shape(scores)}")
    settings: dict[str, Any] = {
        "name": "live",
        "topic": "live",
        "max_invalid_rate": None,
        "sensitivity": sensitivity,
    }
    detector = Detector(
        np.asarray(reference, float), detector={"kind": "cusum", "patience": patience}, **settings
    )
    first = detector._monitor.seen
    verdict = detector._judge(np.asarray(live, float), None, None)
    return [
        Detection(alert.kind, alert.direction, alert.state, index - first, onset - first, alert.summary)
        for alert, (index, onset) in zip(verdict.alerts, verdict.positions, strict=True)
    ]

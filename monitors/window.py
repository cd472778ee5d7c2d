"""A window, as it is published: one record for a monitor, with its segments as columns."""

from typing import Any

import msgspec

from monitors.actuals.figures import AccuracyFigures

QUANTILES = (0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99)


class Segments(msgspec.Struct, frozen=True, kw_only=True):
    """Row i of every list describes one segment that had events in the window."""

    segment: list[str]  # the text of a JSON object
    version: list[str]
    count: list[int]
    judged: list[int]
    flags: list[int]
    threshold: list[float | None]  # None during warm-up
    mean_score: list[float]


class VersionScores(msgspec.Struct, frozen=True, kw_only=True):
    """One model version's histogram, on bins that fit its own reference."""

    version: str
    histogram_edges: list[float]
    histogram: list[int]
    reference_histogram: list[float]


class ClassCounts(msgspec.Struct, frozen=True, kw_only=True):
    """Row i of every list describes one predicted class. Of more than 32, some are left out."""

    events: int  # that had a class, listed or not
    name: list[str]
    count: list[int]
    usual: list[float] | None  # shares of normal traffic; None until they are learned
    mean_probability: float | None = None  # of a binary model's class 1
    usual_mean_probability: float | None = None


class Sensitivity(msgspec.Struct, frozen=True, kw_only=True):
    """The smallest fall of the scores that the monitor would now catch. None stands for "cannot"."""

    share: float | None  # of the events, moved into the reference's lowest twentieth
    events: int | None  # after about so many of which it would fire
    ms: int | None  # the same, at the present rate
    half_events: int | None  # the same, were half of the events moved


class Window(msgspec.Struct, frozen=True, kw_only=True):
    schema_version: int = 1
    monitor: str
    start_ms: int | None  # None for events with no times, whose windows span a number of events
    end_ms: int | None
    closed: bool  # an open window is replaced by a later record with the same start
    events_seen: int  # by the monitor, up to the window's last event
    warm_up: float  # progress from 0 to 1
    count: int  # scored events
    judged: int  # those that met a threshold, which leaves out the warm-up
    flags: int
    flag_rate: float | None  # flags / judged
    flag_rate_interval: tuple[float, float] | None  # 95%
    expected_flag_rate: float | None
    expected_band: tuple[float, float] | None  # where normal traffic of this volume puts the flag rate
    threshold: float | None  # with segments, the mean over the judged events
    quantiles: list[float]  # at QUANTILES; empty without scores
    histogram_edges: list[float]  # fixed once the reference is known; empty before
    histogram: list[int]  # one longer than the edges: the first and last bins are open-ended
    reference_histogram: list[float]  # the reference's share in each bin
    invalid: int
    invalid_reasons: dict[str, int]
    late: int
    segments: Segments | None = None
    sensitivity: Sensitivity | None = None  # None during warm-up
    warm_up_events: int | None = None  # in an open window: those that the warm-up still needs...
    warm_up_ms: int | None = None  # ...and about how long they will take
    last_event_ms: int | None = None  # the time of the window's last event
    independent: float | None = None  # how many independent events those judged are worth...
    reference_events: float | None = None  # ...and the reference. The two give the band of several windows
    versions: list[VersionScores] = []  # with `fields.version`, those that have a reference
    classes: ClassCounts | None = None
    estimated_accuracy: float | None = None  # from the scores, and the accuracy that each band of them had
    accuracy: AccuracyFigures | None = None  # in the latest window: of the whole monitor so far
    incidents: list[dict[str, Any]] = []  # in the latest window: the alerts that open ones would send now

"""What is published of a model's measured accuracy. Shares run from 0 to 1."""

import msgspec


class Share(msgspec.Struct, frozen=True):
    value: float
    low: float  # of the 95% interval
    high: float
    count: int  # of the actuals that it rests on


class ClassFigures(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    precision: Share | None  # None if it was never predicted
    recall: Share | None  # None if it was never the actual


class Measured(msgspec.Struct, frozen=True, kw_only=True):
    """The figures of some predictions that have their actuals."""

    accuracy: Share | None
    corrected: bool  # the actuals favour some scores, so the shares are weighted to stand for all traffic
    classes: list[ClassFigures]  # the ten commonest at most
    confusion: list[list[int]]  # plain counts, [actual][predicted], as `classes`; any extra last is the rest


class Period(msgspec.Struct, frozen=True, kw_only=True):
    """The predictions of one span, whenever their actuals came."""

    start_ms: int | None  # None for events with no times
    end_ms: int | None
    start: int  # positions among the monitor's events
    end: int
    accuracy: Share | None
    completeness: float  # the share of its predictions that have an actual so far


class IncidentCost(msgspec.Struct, frozen=True, kw_only=True):
    """The whole monitor's accuracy around an incident of any kind."""

    incident: str  # as in its alerts
    before: Share | None
    during: Share | None


class Band(msgspec.Struct, frozen=True, kw_only=True):
    below: float | None  # the score at which it ends; None for the highest
    share: float  # of all traffic
    accuracy: Share | None


class ActualCounts(msgspec.Struct, frozen=True, kw_only=True):
    """What became of the actuals, since the monitor began."""

    received: int
    matched: int
    repeated: int  # for a prediction that had one already
    unmatched: int
    unknown_class: int
    unreadable: int  # with no id or no class
    waiting: int  # predictions
    share_kept: float  # of the predictions; an actual outside that sample is only `received`


class AccuracyFigures(msgspec.Struct, frozen=True, kw_only=True):
    recent: Measured  # the last 1,000 actuals
    total: Measured  # since the monitor began, or was rebaselined
    expected: Share | None  # the reference's accuracy
    positive: str | None  # of a binary model, the name of class 1
    flagged: Share | None  # the accuracy of the flagged events
    unflagged: Share | None
    bands: list[Band]  # lowest scores first; empty during the warm-up
    periods: list[Period]  # oldest first
    incidents: list[IncidentCost]  # the last 50, oldest first
    actuals: ActualCounts

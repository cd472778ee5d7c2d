"""The rules that watch one score."""

from contextlib import suppress
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from monitors.actuals.settings import JoinSettings
from monitors.scoring.settings import AlignmentScore, LogitScore, Score
from monitors.strict import UNIT_MS, Duration, Strict, duration_ms

TOLERANCES = {"low": (0.25, 0.4), "normal": (0.05, 0.18), "high": (0.01, 0.06)}
MOST_STEPS = 60  # in one sliding window


class ReferenceSettings(Strict):
    events: int = Field(
        5000, ge=100, le=500_000, description="How many of a segment's first events count as normal."
    )
    file: str | None = Field(None, description="A reference file from `driftwire calibrate`.")
    matures_for: Duration = Field(
        14 * UNIT_MS["d"], description="For how long daily and weekly cycles are learned; `0s` learns none."
    )


class QuantileThreshold(Strict):
    """Flags the lowest scores of the reference, and stays put when traffic drifts."""

    kind: Literal["quantile"] = "quantile"
    rate: float = Field(0.05, gt=0, lt=1, description="The share of normal events to flag.")


class FixedThreshold(Strict):
    """Flags every score below a value, from the first event."""

    kind: Literal["fixed"]
    value: float | None = Field(
        None, description="The score. Left out where the score has `tau`, since `epsilon` then gives it."
    )


class RollingThreshold(Strict):
    """Flags the lowest scores of recent traffic, for a fixed review budget."""

    kind: Literal["rolling"]
    rate: float = Field(0.05, gt=0, lt=1, description="The share of events to flag.")
    events: int = Field(
        1000, ge=20, le=100_000, description="How many of a segment's last events it follows."
    )


Threshold = Annotated[QuantileThreshold | FixedThreshold | RollingThreshold, Field(discriminator="kind")]


class WindowSettings(Strict):
    size: Duration = Field(UNIT_MS["m"], gt=0, description="The span of event time in a window.")
    step: Duration | None = Field(None, description="Makes windows slide: one ends every `step`.")
    events: int = Field(2500, ge=1, description="The size of a window of events that have no times.")

    @model_validator(mode="after")
    def _step_divides_size(self) -> Self:
        if self.step is not None and (not self.step or self.size % self.step or self.steps > MOST_STEPS):
            raise ValueError(f"step must go into size a whole number of times, at most {MOST_STEPS}")
        return self

    @property
    def steps(self) -> int:
        return self.size // (self.step or self.size)


class Cusum(Strict):
    """The default detector: CUSUM charts on each score's rank in the reference."""

    kind: Literal["cusum"] = "cusum"
    patience: float | None = Field(
        None, ge=100, le=1e15, description="Events between false alarms, in place of `false_alarm_every`."
    )


class Adwin(Strict):
    """river's `drift.ADWIN`."""

    kind: Literal["adwin"]
    delta: float = Field(0.002, gt=0, lt=1, description="The significance of a change.")
    clock: int = Field(32, ge=1, description="Events between checks.")
    max_buckets: int = Field(5, ge=2, description="Buckets of each size, before they are merged.")
    min_window_length: int = Field(5, ge=1, description="The fewest events on each side of a change.")
    grace_period: int = Field(10, ge=0, description="Events before the first check.")


class PageHinkley(Strict):
    """river's `drift.PageHinkley`. Scores reach it in standard deviations of the reference."""

    kind: Literal["page_hinkley"]
    min_instances: int = Field(30, ge=1, description="Events before the first check.")
    delta: float = Field(0.005, ge=0, description="The change of mean that is ignored.")
    threshold: float = Field(50, gt=0, description="The summed change that raises an alert.")
    alpha: float = Field(0.9999, gt=0, le=1, description="The forgetting factor.")
    mode: Literal["up", "down", "both"] = Field("both", description="Which changes to look for.")


DetectorSettings = Annotated[Cusum | Adwin | PageHinkley, Field(discriminator="kind")]


def _sensitivity(value: object) -> object:
    with suppress(ValueError):  # a variable, or a number such as 0.10, comes as text
        value = float(value) if isinstance(value, str) else value
    if value in list(TOLERANCES) or (
        isinstance(value, int | float) and 0 <= value <= 1 and value is not True
    ):
        return value
    raise ValueError("sensitivity is low, normal, high, or a tolerance from 0 to 1")


def _silence(value: object) -> object:
    if str(value).lower() in ("off", "false"):
        return "off"
    if value == "auto":
        return value
    try:
        return max(duration_ms(value), 1)
    except ValueError:
        raise ValueError("silence is auto, off, or a duration such as 10m") from None


Sensitivity = Annotated[Literal["low", "normal", "high"] | float, BeforeValidator(_sensitivity)]
SilenceSetting = Annotated[Literal["auto", "off"] | int, BeforeValidator(_silence)]


class Rules(Strict):
    name: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$", description="Names it in alerts.")
    topic: str = Field(pattern=r"^[A-Za-z0-9._-]{1,249}$", description="The source topic.")
    labels: dict[str, str] = Field({}, description="Copied into every alert, for routing.")
    score: Score = Field(LogitScore(), description="How a model output becomes one number.")
    reference: ReferenceSettings = Field(ReferenceSettings(), description="What counts as normal.")
    threshold: Threshold | None = Field(
        None, description="Which events are flagged. By default `fixed` with `tau`, otherwise `quantile`."
    )
    window: WindowSettings = Field(WindowSettings(), description="How flags are counted over time.")
    detector: DetectorSettings = Field(Cusum(), description="What raises `drift`.")
    sensitivity: Sensitivity = Field(
        "normal", description="`low`, `normal` or `high`; or the harmless shift, in standard deviations."
    )
    false_alarm_every: Duration = Field(
        30 * UNIT_MS["d"], gt=0, description="The false-alarm budget of the monitor, all segments together."
    )
    critical_after: Duration = Field(
        30 * UNIT_MS["s"], description="How long a large incident lasts before it turns critical."
    )
    critical_share: float = Field(
        0.2, gt=0.05, lt=1, description="Drift is large with this share in the reference's lowest twentieth."
    )
    max_flag_rate: float | None = Field(None, gt=0, lt=1, description="A higher rate raises `flag_rate`.")
    max_invalid_rate: float | None = Field(
        0.01, gt=0, lt=1, description="A higher share of invalid messages raises `invalid_rate`; null is off."
    )
    silence: SilenceSetting = Field(
        "auto", description="The gap that raises `silence`: a duration, `auto` to learn it, or `off`."
    )
    actuals: JoinSettings | None = Field(None, description="True classes that arrive later.")
    max_segments: int = Field(1000, ge=1, le=100_000, description="Further segments are pooled in `other`.")

    @model_validator(mode="after")
    def _fixed_threshold_has_one_value(self) -> Self:
        if isinstance(self.threshold, FixedThreshold):
            if self.threshold.value is None and self._cut is None:
                raise ValueError("a fixed threshold needs a value, or a score with tau")
            if self.threshold.value is not None and self._cut is not None:
                raise ValueError("tau and epsilon already fix the threshold: remove threshold.value or tau")
        return self

    @property
    def _cut(self) -> float | None:
        return self.score.cut if isinstance(self.score, AlignmentScore) else None

    @property
    def has_actuals(self) -> bool:
        """Whether true classes come, with the events or after them."""
        return self.actuals is not None

    @property
    def declared_classes(self) -> tuple[str, ...]:
        """The names of the classes in order, where they are known beforehand."""
        return ()

    @property
    def flagging(self) -> float | QuantileThreshold | RollingThreshold:
        """The threshold in force: a fixed score, or the rule that finds one."""
        if isinstance(self.threshold, QuantileThreshold | RollingThreshold):
            return self.threshold
        fixed = self.threshold.value if self.threshold and self._cut is None else self._cut
        return QuantileThreshold() if fixed is None else fixed

    @property
    def tolerances(self) -> tuple[float, float]:
        """The harmless shift in traffic that has always been steady, and in any traffic."""
        return TOLERANCES[self.sensitivity] if isinstance(self.sensitivity, str) else (self.sensitivity,) * 2

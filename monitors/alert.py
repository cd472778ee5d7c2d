"""The alert, as subscribers read it."""

import hashlib
from datetime import datetime
from typing import Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field

from monitors.words import subject

# Those that this release raises. A later one may add more, so a reader takes any text.
Kind = Literal[
    "drift",
    "stuck",
    "flag_rate",
    "invalid_rate",
    "silence",
    "release",
    "data_gap",
    "class_mix",
    "accuracy",
    "actuals",
    "blind",
]
State = Literal["firing", "escalated", "resolved"]
Resolution = Literal["recovered", "rebaselined", "accepted", "withdrawn", "reconfigured"]
Severity = Literal["warning", "critical"]


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:24]


class Part(BaseModel):
    # Unknown fields are ignored, so that a subscriber keeps reading when later releases add some.
    model_config = ConfigDict(frozen=True, json_schema_serialization_defaults_required=True)


class Example(Part):
    """Where to find one of the worst events."""

    topic: str
    partition: int
    offset: int
    row: int = Field(0, description="Its place, from 0, in a message that holds several events.")
    id: str | None = None
    score: float | None = None


class Excess(Part):
    """A predicted class, segment or reason that holds more than its usual share."""

    name: str
    share: float = Field(description="Its share of the flags, or of the invalid messages, since onset.")
    expected_share: float | None = None


class Alert(Part):
    """One change in an incident. The last alert of an incident gives its present state."""

    schema_version: Literal[1] = 1
    id: str = Field("", description="Derived from the content: a repeated alert has the same id.")
    incident: str = Field(description="Shared by the alerts of one incident.")
    deployment: str = Field(description="The config's `name`.")
    monitor: str
    segment: dict[str, str] = Field({}, description="Empty for the whole monitor.")
    version: str | None = Field(None, description="The model version, with `fields.version`.")
    kind: str = Field(description="Later releases may add kinds.", examples=list(get_args(Kind)))
    direction: Literal["low", "high"] | None = None
    state: State
    severity: Severity = Field(description="`critical` should wake someone. An incident's never falls.")
    time: datetime | None = Field(description="Event time at which it was raised.")
    onset: datetime | None = Field(description="Estimated event time at which the incident began.")
    end: datetime | None = Field(
        None, description="Once resolved: the estimated event time at which it ended."
    )
    resolution: str | None = Field(
        None, description="Once resolved: why.", examples=list(get_args(Resolution))
    )
    events_seen: int = Field(description="Events in this segment when it was raised.")
    events: int | None = Field(None, description="Events from its onset to now, or to its end.")
    flag_rate: float | None = Field(None, description="Since onset.")
    expected_flag_rate: float | None = None
    threshold: float | None = None
    affected_share: float | None = Field(None, description="Estimated share of the traffic that changed.")
    accuracy: float | None = Field(None, description="The share of right predictions, by their actuals.")
    expected_accuracy: float | None = Field(None, description="The same in the reference period.")
    estimated_accuracy: float | None = Field(
        None, description="From the scores alone, before actuals arrive."
    )
    summary: str
    recap: str | None = Field(
        None, description="Once resolved: the trouble, with the whole incident's figures."
    )
    classes: list[Excess] = []
    segments: list[Excess] = []
    reasons: list[Excess] = []
    examples: list[Example] = []
    labels: dict[str, str] = Field({}, description="The monitor's own `labels`.")

    @property
    def subject(self) -> str:
        """What the summary opens with: the monitor, and any segment and version that it is about."""
        named = subject(self.monitor, self.segment, self.version)
        return named if self.summary.startswith(named) else self.monitor

    @property
    def detail(self) -> str:
        """The rest of the summary."""
        return self.summary.removeprefix(f"{self.subject}: ")

    def sealed(self) -> Self:
        """The same alert with the id that its content gives."""
        return self.model_copy(update={"id": digest(self.model_dump_json(exclude={"id"}))})

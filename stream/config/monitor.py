"""A monitor's config: its rules, and how its events are read from messages."""

from pydantic import Field

from monitors.alert import digest
from monitors.settings import Rules
from monitors.strict import Strict


class Fields(Strict):
    logits: str | None = None
    alignment: str | None = None
    time: str | None = None
    id: str | None = None
    version: str | None = None


class MonitorConfig(Rules):
    fields: Fields = Fields()
    segment_by: list[str] = Field([], description="Each combination of their values has its own reference.")

    @property
    def fingerprint(self) -> str:
        """Changes when, and only when, the same message would give another score or segment."""
        return digest(self.model_dump_json(include={"score", "fields", "segment_by"}, exclude_defaults=True))

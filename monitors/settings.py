"""The rules that watch one score."""

from pydantic import Field

from monitors.scoring.settings import LogitScore, Score
from monitors.strict import Strict


class ReferenceSettings(Strict):
    events: int = Field(5000, ge=100, description="How many of a segment's first events count as normal.")
    file: str | None = Field(None, description="A reference file from `driftwire calibrate`.")


class Rules(Strict):
    name: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$", description="Names it in alerts.")
    topic: str = Field(pattern=r"^[A-Za-z0-9._-]{1,249}$", description="The source topic.")
    labels: dict[str, str] = Field({}, description="Copied into every alert, for routing.")
    score: Score = LogitScore()
    reference: ReferenceSettings = ReferenceSettings()

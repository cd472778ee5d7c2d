"""How predictions wait for their actuals."""

from pydantic import Field

from monitors.strict import Duration, Strict


class JoinSettings(Strict):
    within: Duration = Field(gt=0, description="How long a prediction waits for its actual.")
    default: str | None = Field(
        None, description="The actual of a prediction that got none in that time, if only some are reported."
    )

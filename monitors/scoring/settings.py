"""Which score a monitor takes."""

import math
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from monitors.strict import Strict


class LogitScore(Strict):
    kind: Literal["logit_gap", "max_logit", "energy", "max_softmax"] = "logit_gap"
    top_n: int | None = Field(None, ge=2, description="For `logit_gap`: compare with ranks 2 to N only.")

    @model_validator(mode="after")
    def _top_n_is_for_the_gap(self) -> Self:
        if self.top_n is not None and self.kind != "logit_gap":
            raise ValueError(f"top_n applies to logit_gap only, and kind is {self.kind}")
        return self


class AlignmentScore(Strict):
    kind: Literal["alignment_likelihood"]
    tau: float | None = Field(None, description="The alignment at which the likelihood is one half.")
    k: float = Field(100, gt=0, description="How steeply the likelihood falls around tau.")
    epsilon: float = Field(0.5, gt=0, lt=1, description="An event with a higher likelihood is flagged.")

    @property
    def cut(self) -> float | None:
        """The alignment below which the likelihood exceeds epsilon; None without tau."""
        if self.tau is None:
            return None
        return self.tau + math.log((1 - self.epsilon) / self.epsilon) / self.k


class ValueScore(Strict):
    """Any number as it is, such as a regression's output. A rise and a fall count alike."""

    kind: Literal["value"] = "value"


class NoScore(Strict):
    """For a model that gives only its class. It is the default where `fields.predicted` stands alone."""

    kind: Literal["none"] = "none"


Score = Annotated[LogitScore | AlignmentScore | ValueScore | NoScore, Field(discriminator="kind")]

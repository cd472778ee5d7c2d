"""The accuracy that counts as normal, as it is kept in a reference file."""

from typing import Annotated, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, model_validator

from monitors.strict import Strict

BAND_LEVELS = (0.05, 0.1, 0.25, 0.5, 0.75)  # the shares of the reference that lie below each edge
BANDS = len(BAND_LEVELS) + 1
ByBand = Annotated[list[NonNegativeInt], Field(min_length=BANDS, max_length=BANDS)]


class ClassCounts(Strict):
    predicted: ByBand
    actual: ByBand
    right: ByBand


class AccuracyReference(Strict):
    """Counts for each band of score, lowest first, of all segments together."""

    edges: list[float] = Field(min_length=BANDS - 1, max_length=BANDS - 1, description="Between the bands.")
    shares: list[NonNegativeFloat] = Field(min_length=BANDS, max_length=BANDS, description="Of all events.")
    actuals: ByBand = Field(description="The events with an actual.")
    right: ByBand = Field(description="Those whose actual was predicted.")
    classes: dict[str, ClassCounts] = Field({}, description="The same, for each class.")

    @model_validator(mode="after")
    def _adds_up(self) -> Self:
        if self.edges != sorted(self.edges):
            raise ValueError("edges must be in rising order")
        if abs(sum(self.shares) - 1) > 0.01:
            raise ValueError("shares must add up to 1")
        pairs = [(self.right, self.actuals)]
        pairs += [(c.right, whole) for c in self.classes.values() for whole in (c.predicted, c.actual)]
        if any(part > whole for parts, wholes in pairs for part, whole in zip(parts, wholes, strict=True)):
            raise ValueError("a count is larger than the count that it is part of")
        return self

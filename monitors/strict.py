"""What every settings model shares."""

import re
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

UNIT_MS = {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000, "w": 604_800_000}


class Strict(BaseModel):
    """Frozen settings that refuse unknown keys."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        hide_input_in_errors=True,
        coerce_numbers_to_str=True,
    )


def duration_ms(text: object) -> int:
    """Milliseconds in a duration. A bare number is refused, since its unit would be a guess.

    >>> duration_ms("1.5m")
    90000
    """
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?(ms|s|m|h|d|w)", str(text).strip())
    if not match:
        raise ValueError("a duration is a number and a unit (ms, s, m, h, d or w), such as 30s")
    return round(float(match[1]) * UNIT_MS[match[2]])


# Written `30s` in a config, and held as milliseconds.
Duration = Annotated[int, BeforeValidator(duration_ms), Field(ge=0)]

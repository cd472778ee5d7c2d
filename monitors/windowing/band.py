"""How far chance moves a flag rate."""

import math


def wilson(rate: float, events: float, z: float) -> tuple[float, float]:
    """
    >>> wilson(0.05, 1000, 1.96)
    (0.03813, 0.065314)
    """
    spread = z * math.sqrt(rate * (1 - rate) / events + (z / events) ** 2 / 4)
    middle, scale = rate + z * z / events / 2, 1 + z * z / events
    return max(0.0, round((middle - spread) / scale, 6)), min(round((middle + spread) / scale, 6), 1.0)


def expected_band(expected: float, events: float, reference_events: float) -> tuple[float, float]:
    """Holds 99 in 100 normal spans of so many independent events. It allows for the reference's error."""
    low, high = wilson(expected, 1 / (1 / events + 1 / reference_events), 2.58)
    return (0.0 if expected * events < 5 else low), high

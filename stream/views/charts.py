"""A chart, as the plain data that assets/charts.js draws."""

import base64
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import msgspec
import numpy as np

from stream.views.timeline import Histogram

Values = Sequence[float | None]
Unit = Literal["time", "number", "count", "percent"]


@dataclass(frozen=True)
class Series:
    label: str
    look: Literal["line", "dashed", "area", "band", "dot", "paired"]
    colour: str  # a variable of the stylesheet
    values: Values
    second: Values = ()  # a band's upper edge, or the usual values that a paired line has beside it


@dataclass(frozen=True, kw_only=True)
class Chart:
    title: str
    x: Sequence[float]
    x_unit: Unit = "number"
    x_label: str = ""
    y_unit: Unit = "number"
    stepped: bool = True  # each value holds until the next x
    step: str = ""  # how much one value covers, in a chart over time. Those that have one zoom together
    series: Sequence[Series]
    shades: Sequence[tuple[float, float, str]] = ()  # from, to and severity
    marker: tuple[float, str] | None = None  # a position on x, and what stands there
    from_zero: bool = True  # for counts and shares; other numbers have no such floor
    ceiling: float | None = None  # the most that y makes room for
    finer: str = ""  # the same chart in ever finer steps, for zooming: a JSON array, deflated, in base64

    def with_finer(self, charts: Sequence["Chart"]) -> "Chart":
        packed = base64.b64encode(zlib.compress(as_json(charts).encode())).decode() if charts else ""
        return replace(self, finer=packed)


def as_json(value: object) -> str:
    return msgspec.json.encode(value, enc_hook=float).decode()  # the hook is for NumPy's numbers


def rounded(values: Any, digits: int = 5) -> list[float | None]:
    """To more digits than a chart can show, which keeps a page small.

    >>> rounded([1234.5678, 0.000123456, 0, None, float("inf")], 3)
    [1230.0, 0.000123, 0.0, None, None]
    """
    numbers = np.array(values, np.float64)
    known = np.isfinite(numbers)
    numbers[~known] = 0
    places = digits - 1 - np.floor(np.log10(np.abs(numbers).clip(1e-15)))
    up, down = 10 ** places.clip(0), 10 ** (-places).clip(0)  # whole powers of ten are exact
    short = (np.rint(numbers * up / down) * down / up).astype(object)
    short[~known] = None
    return list(short)


def against_reference(
    histogram: Histogram, *, title: str, noun: str, label: str, colour: str, threshold: float | None
) -> Chart | None:
    """Each bin's share of the scores and of the reference. The open-ended bins get an average width."""
    edges, total = histogram.edges, histogram.counts.sum()
    if len(edges) < 2 or not total:
        return None
    width = (edges[-1] - edges[0]) / (len(edges) - 1)
    shares = {
        "reference": ("muted", np.array(histogram.reference)),
        label: (colour, histogram.counts / total),
    }
    return Chart(
        title=title,
        x=[edges[0] - width, *edges, edges[-1] + width],
        x_label=noun,
        y_unit="percent",
        series=[Series(name, "area", c, rounded([*s, s[-1]])) for name, (c, s) in shares.items() if len(s)],
        marker=None if threshold is None else (threshold, "threshold"),
    )

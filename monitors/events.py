"""Scored events as columns."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

NO_TIME = -(2**62)  # sorts before every real time
OTHER_WIDTH = "width_changed"  # the reason given for an event whose K is not its segment's
Rows = slice | NDArray[Any]


@dataclass(frozen=True, slots=True)
class Categorical:
    """A column of text: row i holds `names[codes[i]]`.

    Names are distinct. Their order depends on where a batch was cut, and some may be unused.
    """

    codes: NDArray[np.int32]
    names: Sequence[str]

    def __getitem__(self, rows: Rows) -> "Categorical":
        return Categorical(self.codes[rows], self.names)

    @classmethod
    def of(cls, values: Sequence[str]) -> Self:
        """
        >>> Categorical.of(["de", "fr", "de"]).codes.tolist()
        [0, 1, 0]
        """
        code = {name: i for i, name in enumerate(dict.fromkeys(values))}
        return cls(np.fromiter(map(code.__getitem__, values), np.int32, len(values)), list(code))

    @classmethod
    def join(cls, parts: Sequence["Categorical"]) -> Self:
        if all(part.names == parts[0].names for part in parts):
            return cls(np.concatenate([part.codes for part in parts]), parts[0].names)
        merged = cls.of([name for part in parts for name in part.names])
        starts = np.cumsum([0, *(len(part.names) for part in parts[:-1])])
        codes = [merged.codes[start:][part.codes] for start, part in zip(starts, parts, strict=True)]
        return cls(np.concatenate(codes), merged.names)


@dataclass(frozen=True, slots=True)
class Events:
    """One monitor's events, in order. An optional column is None where every row would hold its blank."""

    time: NDArray[np.int64]  # stamps in UTC ms: never falling, NO_TIME until one is known
    partition: NDArray[np.int32]
    offset: NDArray[np.int64]  # shared by the events of one message; in a file, its line or row
    score: NDArray[np.float32]  # NaN for a message that could not be scored, otherwise finite
    reason: Categorical | None = None  # why not, as one of a few short codes; blank ""
    predicted: Categorical | None = None  # the winning class's label or index; blank ""
    segment: Categorical | None = None  # the `segment_by` values as the text of a JSON object; blank ""
    version: Categorical | None = None  # blank ""
    width: NDArray[np.int32] | None = None  # K, masked classes included; blank 0, for "does not apply"
    id: NDArray[np.bytes_] | None = None  # UTF-8; blank b""
    probability: NDArray[np.float32] | None = None  # of class 1, in a binary model; blank NaN
    actual: Categorical | None = None  # the true class, named as in `predicted`; blank "", for unknown
    row: NDArray[np.int32] | None = None  # its place in a message that holds several events; blank 0
    batch_size: NDArray[np.int32] | None = None  # how many events that message holds; blank 0, for one
    late: NDArray[np.bool_] | None = None  # set by the merge; blank False

    def __len__(self) -> int:
        return len(self.score)

    def __getitem__(self, rows: Rows) -> "Events":
        return Events(**{name: column[rows] for name, column in self.columns().items()})

    def columns(self) -> dict[str, Any]:
        """The columns that are present, by name."""
        return {name: column for name in self.__slots__ if (column := getattr(self, name)) is not None}

    @staticmethod
    def join(parts: Sequence["Events"]) -> "Events":
        """One or more runs of events, end to end."""
        if len(parts) == 1:
            return parts[0]
        samples = {name: column for part in parts for name, column in part.columns().items()}
        return Events(**{name: _joined(parts, name, sample) for name, sample in samples.items()})


def segment_values(segment: str) -> dict[str, str]:
    """
    >>> segment_values('{"locale":"de"}'), segment_values("")
    ({'locale': 'de'}, {})
    """
    values: dict[str, str] = json.loads(segment or "{}")
    return values


def _joined(parts: Sequence[Events], name: str, sample: Any) -> Any:
    def column(part: Events) -> Any:
        if (present := getattr(part, name)) is not None:
            return present
        if isinstance(sample, Categorical):
            return Categorical(np.zeros(len(part), np.int32), [""])
        return (
            np.full(len(part), np.nan, sample.dtype)
            if sample.dtype.kind == "f"
            else np.zeros(len(part), sample.dtype)
        )

    columns = [column(part) for part in parts]
    return Categorical.join(columns) if isinstance(sample, Categorical) else np.concatenate(columns)

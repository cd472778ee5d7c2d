"""Raw messages as columns, from a fetch or from a file."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream.basics.headers import Headers


@dataclass(frozen=True, slots=True)
class Messages:
    """All of a partition's messages, if any, in the offset range [first, next). Offsets are sparse."""

    partition: int
    first: int
    next: int
    offsets: NDArray[np.int64]
    times: NDArray[np.int64]  # record timestamps in UTC ms, or NO_TIME
    values: Sequence[bytes | None]  # None is a tombstone
    keys: Sequence[bytes | None]  # keys and headers are unpacked on first use, so unused ones cost nothing
    headers: Sequence[Headers]


class MessageGroup(NamedTuple):
    """Several partitions' messages, to be worked on together, since each batch has a fixed cost."""

    partitions: list[Messages]
    whole: Messages  # the same, end to end, under the first one's partition and range

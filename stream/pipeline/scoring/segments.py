"""The values of a monitor's `segment_by` fields, as one text for each event."""

import json
from collections.abc import Mapping
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from monitors.events import Categorical
from stream.basics.faults import MAX_TEXT_CHARS


def segments_of(
    values: Mapping[str, Categorical], *, unknown: NDArray[np.bool_] | None = None
) -> Categorical:
    """Compact JSON with sorted keys; blank where a value is `unknown` or too long.

    >>> segments_of({"os": Categorical.of(["ios"]), "locale": Categorical.of(["de"])}).names
    ['{"locale":"de","os":"ios"}']
    """
    keys = tuple(sorted(values))
    codes = values[keys[0]].codes
    combinations: list[tuple[str, ...]] = [(name,) for name in values[keys[0]].names]
    for part in map(values.__getitem__, keys[1:]):
        pairs, codes = _distinct(codes.astype(np.int64) * len(part.names) + part.codes)
        splits = (divmod(pair, len(part.names)) for pair in pairs.tolist())
        combinations = [(*combinations[before], part.names[last]) for before, last in splits]
    names = [_text(keys, texts) if max(map(len, texts)) <= MAX_TEXT_CHARS else "" for texts in combinations]
    if unknown is not None:
        codes, names = np.where(unknown, np.int32(len(names)), codes), [*names, ""]
    return Categorical.of(names)[codes] if "" in names else Categorical(codes, names)


def _distinct(keys: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int32]]:
    """And each key's place among them. NumPy's own `return_inverse` takes five times the keys' memory."""
    distinct = np.unique(keys)
    return distinct, distinct.searchsorted(keys).astype(np.int32)


@lru_cache(4096)
def _text(keys: tuple[str, ...], texts: tuple[str, ...]) -> str:
    return json.dumps(dict(zip(keys, texts, strict=True)), ensure_ascii=False, separators=(",", ":"))

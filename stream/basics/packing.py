"""What the stored forms of blocks and checkpoints share: named keys, and records of a bounded size."""

from collections.abc import Mapping
from typing import Any

RECORD_BYTES = 500 << 10  # with its key and framing, a record stays under 512 KiB


def by_key(item: object, keys: Mapping[str, str]) -> dict[str, Any]:
    """An item's attributes under their stored keys. `keys` maps each key to its attribute."""
    return {key: getattr(item, attribute) for key, attribute in keys.items()}


def by_attribute(tree: Mapping[str, Any], keys: Mapping[str, str]) -> dict[str, Any]:
    """The reverse. Formats grow, so an unknown key is passed over, and a missing one is left to its default.

    >>> by_attribute({"stamp": 7, "later": 1}, {"stamp": "watermark", "first": "first"})
    {'watermark': 7}
    """
    return {attribute: tree[key] for key, attribute in keys.items() if key in tree}


def pieces(data: bytes) -> list[bytes]:
    """Cut to the size of a Kafka record."""
    return [data[start : start + RECORD_BYTES] for start in range(0, len(data), RECORD_BYTES)]

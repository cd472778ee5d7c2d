"""What travels on a scores topic, and its stored form.

A value too long for one record is cut into pieces, keyed `ID/INDEX/COUNT`. The judge puts them together.
"""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from stream.errors import Failure
from stream.packing import pack, pieces, unpack
from stream.scoring.block import Block, events_from_tree, events_to_tree

FORMAT = 1
MAX_UNFINISHED = 4  # in a lane: one for each scorer that died, or lingers, in the middle of a parcel


@dataclass(frozen=True)
class Parcel:
    """A block, and what the judge must know of its writing. An idle mark is an empty block with `idle_ms`."""

    block: Block
    written_ms: int
    topic_id: str = ""  # offsets start again when it changes
    fingerprints: dict[str, str] = field(default_factory=dict)  # of each monitor's scoring settings
    idle_ms: int | None = None
    resumed: bool = False  # the scorer could not see the source for a while before this
    riders: Sequence[tuple[int, int]] = ()  # lanes with the same mark, and their offsets


@dataclass(frozen=True)
class Rebaseline:
    monitor: str
    segment: dict[str, str] | None


def to_records(item: Parcel | Rebaseline) -> list[tuple[bytes, bytes]]:
    """Keys and values."""
    if isinstance(item, Rebaseline):
        tree: dict[str, Any] = {"rebaseline": item}
    else:
        events: dict[str, Any] = {name: events_to_tree(events) for name, events in item.block.events.items()}
        tree = {"parcel": replace(item, block=replace(item.block, events=events))}
    values, name = pieces(pack({"format": FORMAT, **tree})), secrets.token_hex(6)
    return [(f"{name}/{index}/{len(values)}".encode(), value) for index, value in enumerate(values)]


def from_record(key: bytes, value: bytes, unfinished: dict[str, list[bytes]]) -> Parcel | Rebaseline | None:
    """The item that this record completes, if any. `unfinished` keeps one lane's pieces between calls.

    Raises ValueError for a record that Driftwire did not write.
    """
    name, index, count = key.decode().split("/")
    parts = unfinished.pop(name, [])
    if len(parts) != int(index):
        return None  # its start was lost, which the next block shows as a gap
    if len(parts) + 1 < int(count):
        unfinished[name] = [*parts, value]
        if len(unfinished) > MAX_UNFINISHED:
            del unfinished[next(iter(unfinished))]
        return None
    try:
        return _from_tree(unpack(b"".join([*parts, value])))
    except (KeyError, TypeError) as error:
        raise ValueError(f"not a block: {error}") from None


def _from_tree(tree: dict[str, Any]) -> Parcel | Rebaseline:
    if tree["format"] > FORMAT:
        raise Failure(f"a newer Driftwire writes blocks of format {tree['format']}; upgrade this worker")
    if "rebaseline" in tree:
        return Rebaseline(**tree["rebaseline"])
    block = tree["parcel"]["block"]
    block["events"] = {name: events_from_tree(events) for name, events in block["events"].items()}
    return Parcel(**tree["parcel"] | {"block": Block(**block)})

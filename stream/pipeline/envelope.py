"""What travels on a scores topic, and its stored form.

A value too long for one record is cut into pieces, keyed `ID/INDEX/COUNT`. The judge puts them together.
"""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from stream.basics.errors import Failure
from stream.basics.packing import by_attribute, by_key, pack, pieces, unpack
from stream.pipeline.block import Block, events_from_tree, events_to_tree

FORMAT = 1
BLOCK_KEYS = {
    "partition": "partition", "first": "first", "next": "next", "stamp": "watermark", "untimed": "untimed"
}  # fmt: skip
ENVELOPE_KEYS = {
    "written_ms": "written_ms", "topic_id": "topic_id", "fingerprints": "fingerprints", "idle_ms": "idle_ms",
    "resumed": "resumed", "riders": "other_idle_partitions",
}  # fmt: skip
REBASELINE_KEYS = {"monitor": "monitor", "segment": "segment"}
MAX_UNFINISHED = 4  # in a partition: one for each scorer that died, or lingers, within an envelope


@dataclass(frozen=True)
class BlockEnvelope:
    """A block, and what the judge must know of its writing. An idle mark is an empty block with `idle_ms`."""

    block: Block
    written_ms: int
    topic_id: str = ""  # offsets start again when it changes
    fingerprints: dict[str, str] = field(default_factory=dict)  # of each monitor's scoring settings
    idle_ms: int | None = None
    resumed: bool = False  # the scorer could not see the source for a while before this
    other_idle_partitions: Sequence[tuple[int, int]] = ()  # partitions with the same mark, and their offsets


@dataclass(frozen=True)
class Rebaseline:
    monitor: str
    segment: dict[str, str] | None


def to_records(item: BlockEnvelope | Rebaseline) -> list[tuple[bytes, bytes]]:
    """Keys and values."""
    if isinstance(item, Rebaseline):
        tree: dict[str, Any] = {"rebaseline": by_key(item, REBASELINE_KEYS)}
    else:
        block = by_key(item.block, BLOCK_KEYS)
        block["events"] = {name: events_to_tree(events) for name, events in item.block.events.items()}
        tree = {"parcel": by_key(item, ENVELOPE_KEYS) | {"block": block}}
    values, name = pieces(pack({"format": FORMAT, **tree})), secrets.token_hex(6)
    return [(f"{name}/{index}/{len(values)}".encode(), value) for index, value in enumerate(values)]


def from_record(
    key: bytes, value: bytes, unfinished: dict[str, list[bytes]]
) -> BlockEnvelope | Rebaseline | None:
    """The item that this record completes, if any. `unfinished` keeps a partition's pieces between calls.

    Raises ValueError for a record that is damaged, or that Driftwire did not write.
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
    except (LookupError, TypeError, AttributeError) as error:
        raise ValueError(f"not a block: {error}") from None


def _from_tree(tree: dict[str, Any]) -> BlockEnvelope | Rebaseline:
    if tree["format"] > FORMAT:
        raise Failure(f"a newer Driftwire writes blocks of format {tree['format']}; upgrade this worker")
    if "rebaseline" in tree:
        return Rebaseline(**by_attribute(tree["rebaseline"], REBASELINE_KEYS))
    envelope, block = tree["parcel"], tree["parcel"]["block"]
    events = {name: events_from_tree(events) for name, events in block["events"].items()}
    block = Block(events=events, **by_attribute(block, BLOCK_KEYS))
    return BlockEnvelope(block, **by_attribute(envelope, ENVELOPE_KEYS))

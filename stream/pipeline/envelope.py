"""What travels on a scores topic, and its stored form.

A value too long for one record is cut into pieces, keyed `ID/INDEX/COUNT`. The judge puts them together.
"""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from monitors.packing import pack, unpack
from monitors.reference import Reference
from stream.basics.errors import Failure
from stream.basics.packing import by_attribute, by_key, pieces
from stream.pipeline.block import Block, block_from_tree, block_to_tree

FORMAT = 1
ENVELOPE_KEYS = {
    "written_ms": "written_ms", "topic_id": "topic_id", "fingerprints": "fingerprints", "idle_ms": "idle_ms",
    "resumed": "resumed", "riders": "other_idle_partitions", "rewound": "rewound",
}  # fmt: skip
REBASELINE_KEYS = {"monitor": "monitor", "segment": "segment", "fingerprint": "fingerprint"}
MAX_UNFINISHED = 4  # in a partition: one for each scorer that died, or lingers, within an envelope


@dataclass(frozen=True)
class BlockEnvelope:
    """A block, and what the judge must know of its writing. An idle mark may come with an empty block."""

    block: Block
    written_ms: int
    topic_id: str = ""  # offsets start again when it changes
    fingerprints: dict[str, str] = field(default_factory=dict)  # of each monitor's scoring settings
    idle_ms: int | None = None
    resumed: bool = False  # the scorer could not see the source for a while before this
    other_idle_partitions: Sequence[tuple[int, int]] = ()  # partitions with the same mark, and their offsets
    rewound: bool = False  # the partition's log was cut back, and goes on from this block


@dataclass(frozen=True)
class Rebaseline:
    monitor: str
    segment: dict[str, str] | None
    references: dict[str, Reference] = field(
        default_factory=dict
    )  # by segment; else the next events give them
    fingerprint: str | None = None  # of the scoring settings that the references were made with


def to_records(item: BlockEnvelope | Rebaseline) -> list[tuple[bytes, bytes]]:
    """Keys and values."""
    if isinstance(item, Rebaseline):
        tree: dict[str, Any] = {"rebaseline": _command_to_tree(item)}
    else:
        tree = {"parcel": by_key(item, ENVELOPE_KEYS) | {"block": block_to_tree(item.block)}}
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
        return _command_from_tree(tree["rebaseline"])
    envelope = tree["parcel"]
    return BlockEnvelope(block_from_tree(envelope["block"]), **by_attribute(envelope, ENVELOPE_KEYS))


def _command_to_tree(command: Rebaseline) -> dict[str, Any]:
    references = {name: reference.model_dump_json() for name, reference in command.references.items()}
    return by_key(command, REBASELINE_KEYS) | {"references": references}


def _command_from_tree(tree: dict[str, Any]) -> Rebaseline:
    references = {
        name: Reference.model_validate_json(text) for name, text in tree.get("references", {}).items()
    }
    return Rebaseline(references=references, **by_attribute(tree, REBASELINE_KEYS))

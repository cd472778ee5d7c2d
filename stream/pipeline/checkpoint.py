"""The stored form of a judge's state: chunks in one of two slots, then a manifest.

The manifest is written only once its chunks are acknowledged, and the next checkpoint takes the other slot.
So wherever a commit is torn, and whatever compaction removes, the last manifest's chunks are there.
"""

from collections.abc import Iterable
from typing import Any

import msgspec
import zstandard
from crc32c import crc32c

from monitors.migration import from_format_1
from monitors.packing import pack, unpack
from stream.basics.packing import by_attribute, by_key, pieces
from stream.pipeline.records import Record

FORMAT = 2
MANIFEST = b"manifest"
MANIFEST_KEYS = {
    "format": "format", "slot": "slot", "first_offset": "first_offset", "chunks": "chunks",
    "crc32c": "checksum", "judge": "judge_id",
}  # fmt: skip


class UnusableCheckpoint(Exception):
    """A checkpoint that is corrupt, or of a newer format."""


class Manifest(msgspec.Struct, frozen=True):
    format: int
    slot: int
    first_offset: int  # of its first chunk, so that a reader can skip older checkpoints
    chunks: int
    checksum: int
    judge_id: str = ""  # the transactional id that wrote it; in format 1, always the source's own

    @classmethod
    def parse(cls, value: bytes | None) -> "Manifest":
        try:
            tree = msgspec.json.decode(value or b"")
            if tree["format"] > FORMAT:
                raise UnusableCheckpoint(
                    f"it has format {tree['format']}, and this release reads up to {FORMAT}"
                )
            return msgspec.convert(by_attribute(tree, MANIFEST_KEYS), cls)
        except (msgspec.MsgspecError, KeyError, TypeError):
            raise UnusableCheckpoint("its manifest is corrupt") from None


def chunk_records(state: Any, *, after: Manifest | None) -> list[Record]:
    values = pieces(zstandard.compress(pack(state), 1))
    return [Record(_key(_next_slot(after), index), value) for index, value in enumerate(values)]


def manifest_for(
    chunks: list[Record], *, after: Manifest | None, first_offset: int, judge_id: str = ""
) -> Manifest:
    checksum = crc32c(b"".join(chunk.value or b"" for chunk in chunks))
    return Manifest(FORMAT, _next_slot(after), first_offset, len(chunks), checksum, judge_id)


def manifest_record(manifest: Manifest) -> Record:
    return Record(MANIFEST, msgspec.json.encode(by_key(manifest, MANIFEST_KEYS)))


def state_of(manifest: Manifest, records: Iterable[tuple[bytes | None, bytes | None]]) -> Any:
    """The state that a manifest stands for, from the keys and values that follow its first offset."""
    latest = dict(records)
    data = b"".join(latest.get(_key(manifest.slot, index)) or b"" for index in range(manifest.chunks))
    if crc32c(data) != manifest.checksum:
        raise UnusableCheckpoint("its chunks do not match their checksum")
    state = unpack(zstandard.decompress(data))
    return _from_format_1(state) if manifest.format == 1 else state


def _from_format_1(state: dict[str, Any]) -> dict[str, Any]:
    """It kept the open incidents of all monitors in one list, and knew one cause of a `data_gap`."""
    state["fingerprints"] = state["memory"].pop("fingerprints")
    state["gaps"] = {"deleted": state["memory"].pop("gap_ms")}
    alerts = [(msgspec.json.decode(text)["monitor"], text) for text in state.pop("incidents")]
    for name, tree in state["monitors"].items():
        state["monitors"][name] = from_format_1(tree, [text for monitor, text in alerts if monitor == name])
    return state


def _next_slot(after: Manifest | None) -> int:
    return 1 - after.slot if after else 0


def _key(slot: int, index: int) -> bytes:
    return f"chunk/{slot}/{index}".encode()

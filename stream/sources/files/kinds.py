"""A file's kind, told from its first bytes and not from its name."""

import re
from typing import Literal

from stream.sources.files.dumps import is_console_output, is_kcat_dump
from stream.sources.files.json_files import BOM

FileKind = Literal[
    "JSON Lines", "kcat dump", "console output", "JSON", "CSV", "Parquet", "npy", "npz", "binary"
]
DUMPS = ("kcat dump", "console output")  # they hold records, with their timestamps, keys and headers

_SIGNATURES: dict[bytes, FileKind] = {b"\x93NUMPY": "npy", b"PK\x03\x04": "npz", b"PAR1": "Parquet"}
_SAVE = "save the outputs as CSV, Parquet, JSON Lines or .npy"
_UNREAD = {
    rb"\x80[\x02-\x05]": f"a Python pickle, which could run code when it is opened; {_SAVE}",
    rb"\xff\xfe.\0|\xfe\xff\0": "UTF-16 text; save it as UTF-8",
    rb"\x89HDF": f"an HDF5 file; {_SAVE}",
    rb"ARROW1|FEA1|\xff{4}": f"an Arrow or Feather file; {_SAVE}",
    rb"Obj\x01": f"an Avro container file; {_SAVE}",
    rb"ORC[\0-\x1f]": f"an ORC file; {_SAVE}",
    rb"SQLite format": f"an SQLite database; {_SAVE}",
    rb'..\0{6}\{"': f"a safetensors file; {_SAVE}",
    rb"\xd0\xcf\x11\xe0": "an Excel workbook; save it as CSV",
    rb"\x28\xb5\x2f\xfd|BZh\d1AY|\xfd7zXZ|\x04\x22\x4d\x18": "compressed, and not with gzip; unpack it first",
    rb".{257}ustar": "a tar archive; unpack it first",
    rb"version https://git-lfs": "a Git LFS pointer; fetch the file itself with `git lfs pull`",
    rb"(?i)\s*<(!doctype|html|\?xml)": "a web page or XML, which a failed download may leave",
}
_JSON_START = re.compile(rb'\s*(\{\s*["}]|\[\s*[-\d\[\]{"NI])')
_JSON_LINE = re.compile(rb'^[ \t]*\{ ?".*\}\s*$', re.MULTILINE)
_TWO_VALUES = re.compile(rb"[}\]][ \t]*+[\r\n]\s*+[{\[]")  # never found inside one JSON value
_SPREAD_OUT = re.compile(rb"\s*+[{\[][ \t]*+[\r\n]")
_FRAME_START = re.compile(
    rb'\s*\{\s*"[^"]*"\s*:\s*(\{|\[[^\]]*+\]\s*,\s*"[^"]*"\s*:\s*\[)'
)  # an object or two lists
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x19]")


def kind_of(head: bytes, *, is_pipe: bool) -> FileKind:
    """Raises ValueError with the cause, if it is of a kind that is known and not read."""
    for signature, kind in _SIGNATURES.items():
        if head.startswith(signature):
            return kind
    for pattern, what in _UNREAD.items():
        if re.match(pattern, head, re.DOTALL):
            raise ValueError(f"it is {what}")
    if not (text := head.removeprefix(BOM)).strip():
        raise ValueError("it is empty")
    if is_console_output(text):
        return "console output"
    if _JSON_START.match(text) or _JSON_LINE.search(text):
        return _json_kind(text, is_pipe)
    # MessagePack maps and arrays start with a byte that UTF-8 text cannot start with.
    controls = len(_CONTROL.findall(text[:1024]))
    return "binary" if 50 * controls > len(text[:1024]) or 0x80 <= text[0] < 0xC0 else "CSV"


def _json_kind(text: bytes, is_pipe: bool) -> FileKind:
    if is_kcat_dump(text):
        return "kcat dump"
    is_one_line = b"\n" not in (text if is_pipe else text.strip())  # more may follow a pipe's first line
    is_one_array = text.lstrip()[:1] == b"[" and not _TWO_VALUES.search(text)
    is_whole = is_one_array or _SPREAD_OUT.match(text) or (is_one_line and _FRAME_START.match(text))
    return "JSON" if is_whole else "JSON Lines"

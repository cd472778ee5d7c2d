"""A registry's Protobuf schemas as file descriptors, with the built-in files that they import.

A registry answers with a serialized descriptor, or with the text of a .proto file, which protoc compiles.
It lists no reference for the types of Google and Confluent that it has built in.
"""

import base64
import importlib
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet

from stream.basics.faults import require
from stream.decoding.registry import Schema

_COMPILE_S = 30
_BASE64 = re.compile(r"[A-Za-z0-9+/]+=*")
_IMPORT = re.compile(r"""\bimport\s+(?:public\s+|weak\s+)?["']([^"']+)["']""")
_GOOGLE = re.compile(r"google/(protobuf|type)/(\w+)\.proto")
_CONFLUENT = {
    "confluent/type/decimal.proto": """
        syntax = "proto3"; package confluent.type;
        message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }
    """,
    "confluent/types/decimal.proto": 'syntax = "proto3"; import public "confluent/type/decimal.proto";',
    "confluent/type/variant.proto": """
        syntax = "proto3"; package confluent.type;
        message Variant { bytes metadata = 1; bytes value = 2; }
    """,
    "confluent/meta.proto": """
        syntax = "proto3"; package confluent; import "google/protobuf/descriptor.proto";
        message Rule { string name = 1; string doc = 2; string expr = 3; string sql = 4; }
        message Meta {
          string doc = 1; map<string, string> params = 2; repeated string tags = 3; repeated Rule rules = 4;
        }
        extend google.protobuf.FileOptions { Meta file_meta = 1088; }
        extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
        extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
        extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
        extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }
    """,
}


def descriptors(schemas: dict[str, Schema]) -> list[FileDescriptorProto]:
    """Each after those that it imports. Raises ValueError for one that does not compile."""
    texts = {name or "<value>": schema["schema"] for name, schema in schemas.items()}
    files: dict[str, FileDescriptorProto | None] = {}
    for name in texts:
        _add(name, _CONFLUENT | texts, files)
    return [file for file in files.values() if file]


def _add(name: str, texts: dict[str, str], files: dict[str, FileDescriptorProto | None]) -> None:
    if name in files:
        return
    files[name], text = None, texts.get(name)
    file = _built_in(name) if text is None else _serialized(text)
    for imported in file.dependency if file else _IMPORT.findall(text or ""):
        _add(imported, texts, files)
    if text and not file:
        file = _compiled(text, filter(None, files.values()))
    if file:
        file.name = name
        _drop_missing_imports(file, {other for other, found in files.items() if found})
        del files[name]  # so that it stands after its imports
        files[name] = file


def _built_in(name: str) -> FileDescriptorProto | None:
    if not (match := _GOOGLE.fullmatch(name)):
        return None
    require(package := f"google.{match[1]}", extra="protobuf")
    try:
        return FileDescriptorProto.FromString(
            importlib.import_module(f"{package}.{match[2]}_pb2").DESCRIPTOR.serialized_pb
        )
    except ImportError:
        return None


def _serialized(text: str) -> FileDescriptorProto | None:
    return FileDescriptorProto.FromString(base64.b64decode(text)) if _BASE64.fullmatch(text) else None


def _drop_missing_imports(file: FileDescriptorProto, known: set[str]) -> None:
    """One that only declares options is not needed to read a message."""
    if not known.issuperset(file.dependency):
        file.dependency[:] = [name for name in file.dependency if name in known]
        del file.public_dependency[:], file.weak_dependency[:]


def _compiled(text: str, imports: Iterable[FileDescriptorProto]) -> FileDescriptorProto:
    """In a process of its own, since protoc writes its errors straight to standard error."""
    require("grpc_tools", extra="protobuf")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "driftwire-schema.proto").write_text(text, encoding="utf-8")
        (folder / "in").write_bytes(FileDescriptorSet(file=imports).SerializeToString())
        options = ["-I.", "--descriptor_set_in=in", "--descriptor_set_out=out", "driftwire-schema.proto"]
        command = [sys.executable, "-m", "grpc_tools.protoc", *options]
        done = subprocess.run(command, cwd=folder, capture_output=True, timeout=_COMPILE_S, check=False)
        if done.returncode:
            raise ValueError(
                done.stderr.decode(errors="replace").replace("driftwire-schema.proto:", "line ").strip()
            )
        return FileDescriptorSet.FromString((folder / "out").read_bytes()).file[0]

"""The Open Inference Protocol's ModelInferResponse in protobuf, as Triton and Seldon Core 2 write it."""

from collections import defaultdict
from contextlib import suppress
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np

from stream.decoding.decoded import Decoded, FastPath, Wanted
from stream.decoding.faults import Unreadable, each, require
from stream.decoding.paths import Path, follow
from stream.decoding.shapes import Tensor, tensor_of
from stream.spans import Spans

require("google.protobuf", extra="protobuf")

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory  # noqa: E402
from google.protobuf.message import DecodeError  # noqa: E402

_NAMES = ("model_name", "model_version", "id")
# The fields that are read, by message, as (number, name, type). A type that ends in * is repeated.
# Outputs stay bytes, to tell quickly which responses are alike. So do packed floats, for NumPy to read.
_MESSAGES = {
    "Response": [
        (1, "model_name", "string"),
        (2, "model_version", "string"),
        (3, "id", "string"),
        (4, "parameters", "Entry*"),
        (5, "outputs", "bytes*"),
        (6, "raw_output_contents", "bytes*"),
    ],
    "Output": [
        (1, "name", "string"),
        (2, "datatype", "string"),
        (3, "shape", "int64*"),
        (5, "contents", "Contents"),
    ],
    "Contents": [
        (2, "int32", "int32*"),
        (3, "int64", "int64*"),
        (6, "f4", "bytes*"),
        (7, "f8", "bytes*"),
    ],
    "Entry": [(1, "key", "string"), (2, "value", "Parameter")],
    "Parameter": [(1, "flag", "bool"), (2, "whole", "int64"), (3, "text", "string"), (4, "real", "double")],
}


def _classes() -> dict[str, Any]:
    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="inference.proto")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for number, field_name, spelled in fields:
            label = field.LABEL_REPEATED if spelled.endswith("*") else field.LABEL_OPTIONAL
            added = message.field.add(name=field_name, number=number, label=label)
            if (kind := spelled.rstrip("*")) in _MESSAGES:
                added.type, added.type_name = field.TYPE_MESSAGE, kind
            else:
                added.type = field.Type.Value(f"TYPE_{kind.upper()}")
    return message_factory.GetMessages([file], descriptor_pool.DescriptorPool())


_Response, _Output = map(_classes().__getitem__, ("Response", "Output"))


def read_response(value: bytes) -> dict[str, Any]:
    """The response with the same fields as its JSON form has."""
    try:
        response = _Response.FromString(value)
        outputs, raws = list(map(_output, response.outputs)), response.raw_output_contents
    except (DecodeError, ValueError):
        raise Unreadable("undecodable", "not a ModelInferResponse in protobuf") from None
    if raws and len(raws) != len(outputs):
        raise Unreadable("bad_shape", f"{len(outputs)} outputs, and {len(raws)} raw contents")
    for output, raw in zip(outputs, raws, strict=False):
        output["data"] = raw
    parameters = {entry.key: value for entry in response.parameters for _, value in entry.value.ListFields()}
    return {name: getattr(response, name) for name in _NAMES} | {"parameters": parameters, "outputs": outputs}


def _output(encoded: bytes) -> dict[str, Any]:
    output = _Output.FromString(encoded)
    data = None
    for field, values in output.contents.ListFields():
        is_packed = field.type == field.TYPE_BYTES
        data = np.frombuffer(b"".join(values), f"<{field.name}") if is_packed else np.array(values)
    return {"name": output.name, "datatype": output.datatype, "shape": output.shape[:], "data": data}


def fast_path(wanted: Wanted) -> FastPath | None:
    """There is one for a single output with raw contents, beside the response's own names."""
    fits = len(wanted.arrays) == 1 and all(len(path) == 1 and path[0] in _NAMES for path in wanted.fields)
    return partial(_add_raw_contents, wanted=wanted) if fits else None


def _add_raw_contents(values: Spans, decoded: Decoded, *, wanted: Wanted) -> list[int]:
    responses = each(_Response.FromString, values, (DecodeError, TypeError), _Response())[0]
    for path in wanted.fields:
        decoded.fields[path] = list(map(attrgetter(str(path[0])), responses))
    alike: dict[tuple[Any, ...], list[tuple[int, list[bytes]]]] = defaultdict(list)
    for at, response in enumerate(responses):
        raws = response.raw_output_contents[:]
        alike[(*response.outputs[:], *map(len, raws)) if raws else ()].append((at, raws))
    left = []
    for group in alike.values():
        positions = [at for at, _ in group]
        if found := group[0][1] and _raw_output(values[positions[0]] or b"", wanted.arrays[0]):
            index, tensor = found
            packed = [raws[index] for _, raws in group]
            decoded.add_packed(wanted.arrays[0], positions, packed, tensor.dtype, tensor.shape)
        else:
            left += positions
    for column in decoded.fields.values():
        for at in left:
            column[at] = None
    return sorted(left)


def _raw_output(value: bytes, path: Path) -> tuple[int, Tensor] | None:
    """Which output a path leads to, if the careful path finds nothing wrong with it."""
    with suppress(Unreadable):
        response = read_response(value)
        for index, output in enumerate(response["outputs"]):
            if output is follow(response, path):
                return index, tensor_of(output)
    return None

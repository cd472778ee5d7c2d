"""The Open Inference Protocol's ModelInferResponse in protobuf, as Triton and Seldon Core 2 write it."""

from functools import lru_cache
from typing import Any

import numpy as np

from stream.decoding.faults import Unreadable, require

require("google.protobuf", extra="protobuf")

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory  # noqa: E402
from google.protobuf.message import DecodeError  # noqa: E402

# The fields that are read, by message, as (number, name, type). A type that ends in * is repeated.
# Outputs stay bytes: with raw contents they are the same in every response, and are parsed once.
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
        (6, "fp32", "float*"),
        (7, "fp64", "double*"),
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
        headers, raws = response.outputs[:], response.raw_output_contents[:]
        outputs = [
            *map(_cached_output if raws and len(value) < 2**10 + sum(map(len, raws)) else _output, headers)
        ]
    except DecodeError:
        raise Unreadable("undecodable", "not a ModelInferResponse in protobuf") from None
    if raws and len(raws) != len(outputs):
        raise Unreadable("bad_shape", f"{len(outputs)} outputs, and {len(raws)} raw contents")
    return {
        "model_name": response.model_name,
        "model_version": response.model_version,
        "id": response.id,
        "parameters": {e.key: value for e in response.parameters for _, value in e.value.ListFields()},
        "outputs": [output | {"data": raw} for output, raw in zip(outputs, raws, strict=True)]
        if raws
        else outputs,
    }


def _output(encoded: bytes) -> dict[str, Any]:
    output = _Output.FromString(encoded)
    data = next((np.array(values) for _, values in output.contents.ListFields()), None)
    return {"name": output.name, "datatype": output.datatype, "shape": output.shape[:], "data": data}


_cached_output = lru_cache(256)(_output)

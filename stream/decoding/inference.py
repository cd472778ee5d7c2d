"""The Open Inference Protocol's ModelInferResponse in protobuf, as Triton and Seldon Core 2 write it."""

from typing import Any

import numpy as np

from stream.basics.faults import Unreadable, require

require("google.protobuf", extra="protobuf")

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory  # noqa: E402
from google.protobuf.message import DecodeError  # noqa: E402

NAMES = ("model_name", "model_version", "id")
# The fields that are read, by message, as (number, name, type). A type that ends in * is repeated.
# Outputs stay bytes, so that they can be written back as they were. So do packed floats, for NumPy to read.
_MESSAGES = {
    "Response": [
        (1, "model_name", "string"),
        (2, "model_version", "string"),
        (3, "id", "string"),
        (4, "parameters", "Entry*"),
        (5, "outputs", "bytes*"),
        (6, "raw_output_contents", "bytes*"),
    ],
    "Responses": [(1, "items", "Response*")],  # no part of the protocol; it lets one call parse many
    "Output": [
        (1, "name", "string"),
        (2, "datatype", "string"),
        (3, "shape", "int64*"),
        (5, "contents", "Contents"),
    ],
    "Contents": [
        (1, "flags", "bool*"),
        (2, "int32", "int32*"),
        (3, "int64", "int64*"),
        (4, "uint32", "uint32*"),
        (5, "uint64", "uint64*"),
        (6, "f4", "bytes*"),
        (7, "f8", "bytes*"),
        (8, "texts", "bytes*"),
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


Response, Responses, Output = map(_classes().__getitem__, ("Response", "Responses", "Output"))


def read_response(value: bytes) -> dict[str, Any]:
    """The response with the same fields as its JSON form has."""
    try:
        response = Response.FromString(value)
        outputs, raws = list(map(_output, response.outputs)), response.raw_output_contents
    except (DecodeError, ValueError):
        raise Unreadable("undecodable", "not a ModelInferResponse in protobuf") from None
    if raws and len(raws) != len(outputs):
        raise Unreadable("bad_shape", f"{len(outputs)} outputs, and {len(raws)} raw contents")
    for output, raw in zip(outputs, raws, strict=False):
        output["data"] = raw
    parameters = {entry.key: value for entry in response.parameters for _, value in entry.value.ListFields()}
    return {name: getattr(response, name) for name in NAMES} | {"parameters": parameters, "outputs": outputs}


def _output(encoded: bytes) -> dict[str, Any]:
    output = Output.FromString(encoded)
    data: Any = None
    for field, values in output.contents.ListFields():
        if field.name in ("f4", "f8"):
            data = np.frombuffer(b"".join(values), f"<{field.name}")
        else:
            data = values[:] if field.name in ("flags", "texts") else np.array(values)
    return {"name": output.name, "datatype": output.datatype, "shape": output.shape[:], "data": data}

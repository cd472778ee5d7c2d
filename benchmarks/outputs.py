"""Made-up model outputs, in each format that a server writes, with the monitor that reads it."""

import base64
import io
import json
import threading
from collections.abc import Callable, Iterator
from functools import cache, partial
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import NamedTuple

import fastavro
import msgspec
import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

from stream.decoding.inference import Output, Response

START_MS = 1_767_225_600_000
FIELDS = {"logits": "logits", "time": "ts"}
BY_MODEL = {"fields": FIELDS, "segment_by": ["model"]}

AVRO = {
    "type": "record",
    "name": "Output",
    "fields": [
        {"name": "id", "type": "string"},
        {"name": "model", "type": "string"},
        {"name": "ts", "type": "long"},
        {"name": "logits", "type": {"type": "array", "items": "float"}},
    ],
}
PROTO = text_format.Parse(
    """name: "output.proto" syntax: "proto3" message_type { name: "Output"
    field { name: "id" number: 1 type: TYPE_STRING } field { name: "model" number: 2 type: TYPE_STRING }
    field { name: "ts" number: 3 type: TYPE_INT64 }
    field { name: "logits" number: 4 type: TYPE_FLOAT label: LABEL_REPEATED } }""",
    descriptor_pb2.FileDescriptorProto(),
)
SCHEMAS = {
    "1": {"schema": json.dumps(AVRO)},
    "2": {"schemaType": "PROTOBUF", "schema": base64.b64encode(PROTO.SerializeToString()).decode()},
    "3": {"schemaType": "JSON", "schema": "{}"},
}
_AVRO = fastavro.parse_schema(AVRO)
_Proto = message_factory.GetMessages([PROTO], descriptor_pool.DescriptorPool())["Output"]
encode = msgspec.json.encode


def logit_rows(rng: np.random.Generator, count: int, classes: int, *, margin: float = 8) -> np.ndarray:
    """Like a classifier's: noise, with one class well ahead."""
    rows = rng.normal(0, 2, (count, classes))
    rows[np.arange(count), rng.integers(classes, size=count)] += rng.normal(margin, 2, count)
    return rows.round(5)


def plain(output: dict) -> bytes:
    return encode(output, enc_hook=np.ndarray.tolist)


def outputs(
    count: int, classes: int, *, write: Callable[[dict], bytes] = plain, models: int = 3, invalid: float = 0
) -> Iterator[bytes]:
    """A thousand a second of event time."""
    rng, size = np.random.default_rng(classes), max(1, 200_000 // classes)
    for first in range(0, count, size):
        rows = logit_rows(rng, min(size, count - first), classes)
        names = rng.integers(models, size=len(rows)).tolist()
        broken = (rng.random(len(rows)) < invalid).tolist()
        for index, (row, name, bad) in enumerate(zip(rows, names, broken, strict=True), first):
            output = {
                "id": f"req-{index:09}",
                "model": f"model-{name}",
                "ts": START_MS + index,
                "logits": row,
            }
            yield write(output)[:-9] if bad else write(output)


def _floats(output: dict) -> bytes:
    return output["logits"].astype("<f4").tobytes()


def _response(output: dict, *, raw: bool) -> bytes:
    contents = None if raw else {"f4": [_floats(output)]}
    tensor = Output(name="logits", datatype="FP32", shape=[1, len(output["logits"])], contents=contents)
    response = Response(model_name=output["model"], id=output["id"], outputs=[tensor.SerializeToString()])
    response.raw_output_contents.extend([_floats(output)] if raw else [])
    return response.SerializeToString()


def _response_json(output: dict) -> bytes:
    row = output["logits"]
    tensor = {"name": "logits", "shape": [1, len(row)], "datatype": "FP32", "data": row}
    return plain({"model_name": output["model"], "id": output["id"], "outputs": [tensor]})


def _labels(output: dict) -> bytes:
    shares = np.exp(output["logits"]) / np.exp(output["logits"]).sum()
    return encode([{"label": f"LABEL_{at}", "score": shares.item(at)} for at in (-shares).argsort().tolist()])


def _completion(output: dict) -> bytes:
    """From 1 to 39 tokens."""
    ranked = np.sort(output["logits"])[::-1] - output["logits"].max()
    entries = [{"token": "the", "logprob": logprob, "bytes": [116, 104, 101]} for logprob in ranked.tolist()]
    choice = {
        "index": 0,
        "logprobs": {"content": [entries[0] | {"top_logprobs": entries}] * (1 + output["ts"] % 39)},
    }
    return encode({"id": output["id"], "model": output["model"], "choices": [choice]})


def _masked(output: dict) -> bytes:
    return json.dumps(output | {"logits": [*output["logits"].tolist()[1:], -np.inf]}).encode()


def _avro(output: dict) -> bytes:
    fastavro.schemaless_writer(body := io.BytesIO(), _AVRO, output | {"logits": output["logits"].tolist()})
    return b"\0\0\0\0\1" + body.getvalue()


class Format(NamedTuple):
    write: Callable[[dict], bytes]
    monitor: dict


_REGISTERED = BY_MODEL | {"format": "schema_registry"}
_INFERENCE = {"fields": {"logits": "outputs.logits"}, "segment_by": ["model_name"]}
FORMATS = {
    "json": Format(plain, BY_MODEL),
    "json-batch-of-1": Format(lambda output: plain(output | {"logits": output["logits"][None]}), BY_MODEL),
    "json-masked": Format(_masked, BY_MODEL),
    "json-inference": Format(_response_json, _INFERENCE),
    "json-labels": Format(_labels, {"fields": {"logits": "$"}, "values": "probabilities"}),
    "json-completions": Format(
        _completion, {"fields": {"logits": "choices.0.logprobs.content"}, "values": "logprobs"}
    ),
    "msgpack": Format(
        partial(msgspec.msgpack.encode, enc_hook=np.ndarray.tolist), BY_MODEL | {"format": "msgpack"}
    ),
    "float32": Format(_floats, {"format": "float32"}),
    "inference-raw": Format(partial(_response, raw=True), _INFERENCE | {"format": "inference_protobuf"}),
    "inference-contents": Format(
        partial(_response, raw=False), _INFERENCE | {"format": "inference_protobuf"}
    ),
    "registry-avro": Format(_avro, _REGISTERED),
    "registry-protobuf": Format(
        lambda output: b"\0\0\0\0\2\0" + _Proto(**output).SerializeToString(), _REGISTERED
    ),
    "registry-json": Format(lambda output: b"\0\0\0\0\3" + plain(output), _REGISTERED),
}


class _Registry(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        schema = SCHEMAS.get(self.path.partition("?")[0].rpartition("/")[2])  # by id; it has no subjects
        self.send_response_only(200 if schema else 404)
        self.end_headers()
        self.wfile.write(encode(schema or {"error_code": 40401}))


@cache
def registry_url() -> str:
    """Serves the three schemas on loopback, for as long as this process lives."""
    server = HTTPServer(("127.0.0.1", 0), _Registry)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"

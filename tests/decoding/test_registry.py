import base64
import io
import json
import socket
import sys

import fastavro
import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format, timestamp_pb2

from stream.basics.errors import BadUsage
from stream.basics.faults import MAX_CONTAINERS
from stream.config.registry import RegistryConfig
from stream.decoding import RegistryUnavailable, avro
from stream.pipeline.scoring.scorer import Scorer
from tests.decoding.cases import value
from tests.decoding.reading import NOW, START, column, messages, monitor, outcomes, scored

AVRO = value("confluent-avro")
FRAMED = {"format": "schema_registry"}


def test_a_schema_is_fetched_once_with_its_credentials(registry):
    config = RegistryConfig(url=registry.config.url, username="key", password="secret")
    unknown = b"\0\0\0\0\x63" + AVRO[5:]
    assert outcomes([AVRO, unknown] * 2, registry=config, **FRAMED) == [2.825, "unknown_schema"] * 2
    login = "Basic " + base64.b64encode(b"key:secret").decode()
    assert registry.requests == [
        (f"/schemas/ids/{end}", login) for end in ("1?subject=t-value", "99?subject=t-value", "99")
    ]


@pytest.mark.parametrize("status", [200, 401, 404, 429, 503])
def test_an_outage_rejects_nothing_and_the_batch_is_scored_after_it(registry, status):
    scorer = Scorer([monitor(**FRAMED)], RegistryConfig(url=registry.config.url, token="hunter2"))
    registry.status = status
    with pytest.raises(RegistryUnavailable, match=f"HTTP {status}") as outage:
        scorer.score(messages([AVRO]), now_ms=NOW)
    assert "hunter2" not in str(outage.value)
    registry.status = None
    assert column(scorer.score(messages([AVRO]), now_ms=NOW), "score") == [pytest.approx(2.825)]


def test_a_registry_that_is_down_is_an_outage():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        config = RegistryConfig(url=f"http://127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(RegistryUnavailable, match="cannot reach"):
            scored([AVRO], registry=config, **FRAMED)


def test_a_missing_library_names_its_install_command(registry, monkeypatch):
    monkeypatch.setitem(sys.modules, "fastavro", None)
    with pytest.raises(BadUsage, match=r"pip install 'driftwire\[avro\]'"):
        scored([AVRO], registry=registry.config, **FRAMED)


def test_avro_follows_references_and_reads_its_own_times(registry):
    output = {"type": "record", "name": "Output", "fields": [{"name": "z", "type": "double"}]}
    ts = {"name": "ts", "type": {"type": "long", "logicalType": "timestamp-micros"}}
    event = {"type": "record", "name": "Event", "fields": [ts, {"name": "out", "type": "Output"}]}
    reference = {"name": "Output", "subject": "a/b", "version": 2}
    registry.replies["/schemas/ids/7"] = {"schema": json.dumps(event), "references": [reference]}
    registry.replies["/subjects/a%2Fb/versions/2"] = {"schema": json.dumps(output)}
    body = io.BytesIO()
    whole = event | {"fields": [ts, {"name": "out", "type": output}]}
    fastavro.schemaless_writer(body, whole, {"ts": START * 1000, "out": {"z": -2}})
    fields = {"logits": "out.z", "time": "ts"}
    result = scored([b"\0\0\0\0\7" + body.getvalue()], registry=registry.config, fields=fields, **FRAMED)
    assert (column(result, "score"), column(result, "time")) == ([2], [START])


PROTO = """
name: "event.proto" syntax: "proto3" dependency: "google/protobuf/timestamp.proto"
enum_type { name: "Tier" value { name: "FREE" number: 0 } }
message_type { name: "Outer" nested_type {
  name: "Event"
  nested_type {
    name: "ScoresEntry" options { map_entry: true }
    field { name: "key" number: 1 type: TYPE_STRING } field { name: "value" number: 2 type: TYPE_FLOAT }
  }
  field { name: "scores" number: 1 label: LABEL_REPEATED type: TYPE_MESSAGE type_name: "ScoresEntry" }
  field { name: "at" number: 2 type: TYPE_MESSAGE type_name: ".google.protobuf.Timestamp" }
  field { name: "tier" number: 3 type: TYPE_ENUM type_name: "Tier" }
} }
"""


def test_protobuf_with_nested_types_maps_enums_and_timestamps(registry):
    file = text_format.Parse(PROTO, descriptor_pb2.FileDescriptorProto())
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(timestamp_pb2.DESCRIPTOR.serialized_pb)
    pool.Add(file)
    event = message_factory.GetMessageClass(pool.FindMessageTypeByName("Outer.Event"))
    body = event(scores={"cat": 0, "dog": 3}, at={"seconds": START // 1000}).SerializeToString()
    file.dependency.append("confluent/meta.proto")
    schema = {"schemaType": "PROTOBUF", "schema": base64.b64encode(file.SerializeToString()).decode()}
    registry.replies |= {"/schemas/ids/7": schema, "/schemas/ids/7?format=serialized": schema}
    settings = {"fields": {"logits": "scores", "time": "at"}, "segment_by": ["tier", "$predicted"], **FRAMED}
    result = scored([b"\0\0\0\0\7\4\0\0" + body], registry=registry.config, **settings)
    found = [column(result, name) for name in ("score", "time", "segment")]
    assert found == [[3], [START], ['{"$predicted":"dog","tier":"FREE"}']]


def test_a_record_that_would_become_millions_of_objects_is_refused(registry, monkeypatch):
    monkeypatch.setattr(avro, "MAX_OPENERS", 50)
    rows = {"type": "array", "items": {"type": "array", "items": "float"}}
    schema, values = {"type": "record", "name": "E", "fields": [{"name": "logits", "type": rows}]}, []
    registry.replies["/schemas/ids/7"] = {"schema": json.dumps(schema)}
    for count in 24, 25:
        fastavro.schemaless_writer(body := io.BytesIO(), schema, {"logits": [[3, 1]] * count})
        values.append(b"\0\0\0\0\7" + body.getvalue())
    assert outcomes(values, registry=registry.config, **FRAMED) == [2] * 24 + ["too_large"]

    text = 'syntax = "proto3"; message E { repeated R rows = 1; } message R { float z = 1; }'
    registry.replies["/schemas/ids/8"] = {"schemaType": "PROTOBUF", "schema": text}
    too_many = b"\0\0\0\0\x08\0" + b"\x0a\0" * (MAX_CONTAINERS + 1)
    assert outcomes([too_many], registry=registry.config, **FRAMED) == ["too_large"]

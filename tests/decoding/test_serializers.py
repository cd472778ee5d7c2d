"""What confluent-kafka's own serializers write is read, from registries that answer as the real ones do."""

import json
import threading
import uuid
from datetime import UTC, datetime
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest
from confluent_kafka.schema_registry import (
    Schema,
    SchemaReference,
    SchemaRegistryClient,
    header_schema_id_serializer,
    topic_subject_name_strategy,
)
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pool, message_factory

from stream.basics.errors import Failure
from stream.config.registry import RegistryConfig
from stream.decoding.encodings import check_schemas
from stream.decoding.proto_files import descriptors
from tests.decoding.reading import START, column, messages, scored

PROTOS = {
    "shop/output.proto": 'syntax = "proto3"; package shop; message Output { repeated float logits = 1; }',
    "shop/event.proto": """
        syntax = "proto3"; package shop;
        import "shop/output.proto"; import "google/type/date.proto"; import "google/type/datetime.proto";
        import "google/protobuf/any.proto"; import "confluent/type/decimal.proto";
        import "confluent/meta.proto";
        message Other { string note = 1; }
        message Event {
          Output out = 1;
          google.type.Date day = 2;
          google.type.DateTime at = 3;
          confluent.type.Decimal price = 4
            [(confluent.field_meta) = { params: [{ key: "scale", value: "2" }] }];
          google.protobuf.Any extra = 5;
        }
    """,
}
BY_TOPIC = {"subject.name.strategy": topic_subject_name_strategy}


def context_of(subject):
    return subject[: subject.index(":", 1) + 1] if subject.startswith(":") else ""


class Handler(BaseHTTPRequestHandler):
    """Ids are counted in each context. Other contexts are searched only when a subject is given."""

    def do_POST(self):
        server, subject = self.server, unquote(urlsplit(self.path).path.split("/")[2])
        subject = server.context + subject
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if subject not in server.subjects:
            id = 1 + sum(context_of(other) == server.context for other in server.subjects)
            server.subjects[subject] = body | {
                "id": id,
                "guid": str(uuid.uuid4()),
                "version": 1,
                "subject": subject,
            }
        self.answer(server.subjects[subject])

    def do_GET(self):
        server, url = self.server, urlsplit(self.path)
        query, steps = dict(parse_qsl(url.query)), list(map(unquote, url.path.split("/")[1:]))
        if steps[0] == "subjects":
            hidden = steps[1] in server.deleted and query.get("deleted", "").lower() != "true"
            return self.answer(None if hidden else self.written(server.subjects.get(steps[1]), query))
        key, asked = steps[1].removesuffix("s"), query.get("subject")
        found = [
            entry
            for subject, entry in server.subjects.items()
            if str(entry[key]) == steps[2]
            and (
                subject.removeprefix(context_of(subject)) == asked
                if asked
                else key == "guid" or not context_of(subject)
            )
        ]
        if steps[3:] == ["versions"]:
            return self.answer([{"subject": entry["subject"], "version": 1} for entry in found])
        entry = self.written(found[0], query) if found else None
        return self.answer(entry and {name: value for name, value in entry.items() if name != "subject"})

    def written(self, entry, query):
        serialized = self.server.serializes and query.get("format") == "serialized"
        if not entry or entry.get("schemaType") != "PROTOBUF" or serialized or "syntax" in entry["schema"]:
            return entry
        name = "shop/output.proto" if "output" in entry["subject"] else "shop/event.proto"
        return entry | {"schema": PROTOS[name]}

    def answer(self, body):
        self.send_response(200 if body else 404)
        self.end_headers()
        self.wfile.write(json.dumps(body or {"error_code": 40403, "message": "not found"}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.subjects, server.deleted, server.context, server.serializes = {}, set(), "", True
        server.config = RegistryConfig(url=f"http://127.0.0.1:{server.server_port}")
        server.client = SchemaRegistryClient({"url": server.config.url})
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def event_class():
    """On confluent-kafka's own definitions of the built-in types, which it has put into the default pool."""
    pool = descriptor_pool.Default()
    for file in descriptors({name: {"schema": text} for name, text in PROTOS.items()}):
        if file.name in PROTOS:
            pool.AddSerializedFile(file.SerializeToString())
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("shop.Event"))


def read(server, serializer, value, **settings):
    context = SerializationContext("t", MessageField.VALUE, [])
    encoded = serializer(value, context)
    server.deleted |= {subject for subject in server.subjects if "output" in subject}
    result = scored(
        [encoded], headers=[context.headers], registry=server.config, format="schema_registry", **settings
    )
    assert result.rejects == []
    return [column(result, name)[0] for name in ("score", "time", "segment")]


@pytest.mark.parametrize(("serializes", "context"), [(True, ""), (True, ":.prod:"), (False, "")])
def test_protobuf_with_built_in_types_and_a_deleted_reference(server, event_class, serializes, context):
    server.serializes, server.context = serializes, context
    event = event_class(
        out={"logits": [3, 1]},
        day={"year": 2026, "month": 1, "day": 2},
        at={"year": 2026, "month": 1, "day": 1, "hours": 1, "utc_offset": {"seconds": 3600}},
        price={"value": (-1250).to_bytes(2, signed=True), "scale": 2},
        extra={"type_url": "example.com/Unknown", "value": b"x"},
    )
    serializer = ProtobufSerializer(event_class, server.client, BY_TOPIC)
    found = read(
        server, serializer, event, fields={"logits": "out.logits", "time": "at"}, segment_by=["day", "price"]
    )
    assert found == [2, START, '{"day":"2026-01-02","price":"-12.50"}']


@pytest.mark.parametrize("context", ["", ":.prod:"])
def test_avro_with_a_deleted_reference_and_an_id_that_another_context_has_too(server, context):
    server.client.register_schema("unrelated", Schema('"string"', "AVRO"))
    server.client.register_schema("unrelated too", Schema('"long"', "AVRO"))
    output = {"type": "record", "name": "Output", "fields": [{"name": "z", "type": "double"}]}
    fields = [
        {"name": "out", "type": ["null", "Output"]},
        {"name": "ts", "type": {"type": "long", "logicalType": "timestamp-millis"}},
        {"name": "price", "type": {"type": "bytes", "logicalType": "decimal", "precision": 4, "scale": 2}},
    ]
    server.context = context
    server.client.register_schema("output", Schema(json.dumps(output), "AVRO"))
    event = json.dumps({"type": "record", "name": "Event", "fields": fields})
    schema = Schema(event, "AVRO", [SchemaReference("Output", context + "output", 1)])
    value = {"out": {"z": -2}, "ts": datetime(2026, 1, 1, tzinfo=UTC), "price": Decimal("12.50")}
    serializer = AvroSerializer(server.client, schema, conf=BY_TOPIC)
    found = read(server, serializer, value, fields={"logits": "out.z", "time": "ts"}, segment_by=["price"])
    assert found == [2, START, '{"price":"12.50"}']


def test_json_whose_schema_is_named_in_a_header(server):
    conf = BY_TOPIC | {"schema.id.serializer": header_schema_id_serializer}
    serializer = JSONSerializer('{"title": "Event", "type": "object"}', server.client, conf=conf)
    assert read(server, serializer, {"logits": [3, 1], "a": 1}, segment_by=["a"]) == [2, START, '{"a":"1"}']


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ({"schemaType": "FLATBUFFERS", "schema": "table A {}"}, "its type is 'FLATBUFFERS'"),
        ({"schema": '"string"', "ruleSet": {"encodingRules": [{"type": "ENCRYPT_PAYLOAD"}]}}, "encrypt"),
        (
            {"schema": '"A"', "references": [{"name": "A", "subject": "gone", "version": 1}]},
            "refers to another",
        ),
        ({"schemaType": "PROTOBUF", "schema": 'syntax = "proto3"; import "a.proto";'}, "a.proto"),
    ],
)
@pytest.mark.parametrize("subject", ["t-value", "shop.Event"])
def test_a_schema_that_cannot_be_used_refuses_the_topic(server, schema, cause, subject):
    server.subjects[subject] = schema | {"id": 1, "subject": subject}
    recent = [] if subject == "t-value" else [messages([b"\0\0\0\0\1\0", None])]
    with pytest.raises(Failure, match=f"topic t cannot be read: its schema cannot be used: .*{cause}"):
        check_schemas(server.config, "t", recent)


def test_a_stray_message_refuses_no_topic(server):
    server.subjects["a"] = {"id": 1, "subject": "a", "schemaType": "FLATBUFFERS", "schema": "x"}
    server.subjects["b"] = {"id": 2, "subject": "b", "schemaType": "JSON", "schema": "{}"}
    values = [b"\0\0\0\0\1\0", b'\0\0\0\0\2{"logits": [3, 1]}']
    check_schemas(server.config, "t", [messages(values)])
    assert column(scored(values, registry=server.config, format="schema_registry"), "reason") == [
        "unknown_schema",
        "",
    ]

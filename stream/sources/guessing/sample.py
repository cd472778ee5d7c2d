"""A few hundred messages, decoded, to guess from or to try a config on."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stream.basics.errors import BadUsage, Failure
from stream.basics.faults import MAX_MESSAGE_BYTES, Unreadable
from stream.basics.headers import Headers
from stream.basics.messages import Messages
from stream.basics.paths import Path
from stream.config.kafka import KafkaConfig
from stream.config.monitor import Format
from stream.config.registry import RegistryConfig
from stream.decoding.encodings import SCHEMA_HEADER, document_reader
from stream.decoding.following import follow

SAMPLE_SIZE = 500
_SAMPLE_BYTES = 8 * 2**20
_Message = tuple[bytes, Headers]


@dataclass(frozen=True)
class Sample:
    format: Format
    documents: list[Any] = field(default_factory=list)
    headers: list[Headers] = field(default_factory=list)  # of each document
    tabular: bool = False
    unnamed: bool = False  # an array whose name is ours

    def holds(self, path: Path) -> bool:
        return any(follow(document, path) is not None for document in self.documents)


def latest_messages(kafka: KafkaConfig, topic: str) -> list[Messages]:
    """From every partition. No group is joined and nothing is committed."""
    from stream.cluster.reader import TopicReader  # loads the Kafka client

    return list(TopicReader(kafka, topic, last=SAMPLE_SIZE))


def sample_of(
    batches: Sequence[Messages], format: Format | None, registry: RegistryConfig | None, topic: str = ""
) -> Sample:
    """The messages in the given format, or else in the one that decodes the most of them."""
    if not (records := _records(batches)):
        if any(value for messages in batches for value in messages.values):
            raise Failure(f"the messages are larger than {MAX_MESSAGE_BYTES >> 20} MiB, which is the limit")
        raise Failure("there is no message to learn from yet")
    formats = [format] if format else _plausible_formats(records, registry)
    best = max(
        (_decoded(records, format, registry, topic) for format in formats), key=lambda s: len(s.documents)
    )
    if best.documents:
        return best
    try:
        document_reader(best.format, registry, topic)(records[0][0], dict(records[0][1]).get(SCHEMA_HEADER))
        why = "it is neither an object nor an array"
    except Unreadable as error:
        why = error.fault.detail
    advice = (
        ""
        if format or records[0][0].isascii()
        else ". If they are raw floats, give the format, such as float32"
    )
    raise Failure(f"no message can be decoded; the first: {why}{advice}")


def _records(batches: Sequence[Messages]) -> list[_Message]:
    """From all over each batch, which may be sorted. An odd step takes both of two kinds that alternate."""
    records = [
        (value, messages.headers[at])
        for messages in batches
        for at in range(0, len(messages.offsets), len(messages.offsets) // (2 * SAMPLE_SIZE) | 1)
        if (value := messages.values[at]) is not None and len(value) <= MAX_MESSAGE_BYTES
    ]
    return records[:: sum(len(value) for value, _ in records) // _SAMPLE_BYTES | 1]


def _plausible_formats(records: list[_Message], registry: RegistryConfig | None) -> list[Format]:
    framed = sum(value[:2] == b"\0\0" or SCHEMA_HEADER in dict(headers) for value, headers in records)
    if 2 * framed > len(records):
        if registry is None:
            raise BadUsage(
                "the messages name schemas in a registry; give its URL to `init --schema-registry`"
            )
        return ["schema_registry"]
    # A response opens with its model's name, whose tag is a newline.
    responses = sum(value[:1] == b"\n" and value.lstrip()[:2] not in (b'{"', b"[[") for value, _ in records)
    return ["json", "inference_protobuf"] if 2 * responses > len(records) else ["json", "msgpack"]


def _decoded(records: list[_Message], format: Format, registry: RegistryConfig | None, topic: str) -> Sample:
    read, sample = document_reader(format, registry, topic), Sample(format)
    for value, headers in records:
        with suppress(Unreadable):
            document = read(value, dict(headers).get(SCHEMA_HEADER))
            if isinstance(document, dict | list | np.ndarray) or format == "json":
                sample.documents.append(document)
                sample.headers.append(headers)
    return sample

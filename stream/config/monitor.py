"""A monitor's config: its rules, and how its events are read from messages."""

import json
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from monitors.alert import digest
from monitors.scoring.settings import AlignmentScore
from monitors.settings import Rules
from monitors.strict import Strict
from stream.basics.faults import MAX_CLASSES
from stream.basics.paths import HEADER, PREDICTED, Path, in_payload, is_plural, parse_path
from stream.basics.texts import text_of

RAW_FORMATS = {"float16": "FP16", "bfloat16": "BF16", "float32": "FP32", "float64": "FP64"}
Format = Literal[
    "json", "msgpack", "inference_protobuf", "schema_registry", "float16", "bfloat16", "float32", "float64"
]
ValueKind = Literal["logits", "logprobs", "probabilities"]


def _leads_to_numbers(text: str) -> str:
    if not in_payload(parse_path(text)):
        raise ValueError("model outputs are read from the message's value")
    return text


def _leads_to_one_value(text: str) -> str:
    path = parse_path(text)
    if any(map(is_plural, path)):
        raise ValueError("this is one value for the whole message, so its path cannot hold a *")
    if path == (HEADER,):
        raise ValueError(f"name the header, as in {HEADER}.ce_type")
    return text


def _known_before_scoring(text: str) -> str:
    if parse_path(text)[:1] == (PREDICTED,):
        raise ValueError(f"{PREDICTED} can be used in segment_by only")
    return text


def _texts(values: object) -> list[str]:
    listed = values if isinstance(values, list) else [values]
    if not listed or any(isinstance(value, dict | list) for value in listed):
        raise ValueError("give a value, or a list of values; write a nested field as a dotted path")
    return [text_of(value) for value in listed]


ArrayPath = Annotated[str, AfterValidator(_leads_to_numbers)]
SegmentPath = Annotated[str, AfterValidator(_leads_to_one_value)]
FieldPath = Annotated[SegmentPath, AfterValidator(_known_before_scoring)]


class Fields(Strict):
    logits: ArrayPath | Annotated[tuple[str, ...], Field(min_length=2)] | None = Field(
        None,
        description="Path of the class scores (default `logits`), or a list of one field for each class.",
    )
    alignment: ArrayPath | None = Field(
        None, description="Path of the alignment score (default `alignment`)."
    )
    embeddings: tuple[ArrayPath, ArrayPath] | None = Field(
        None, description="Paths of two embeddings, whose cosine is the alignment score."
    )
    time: FieldPath | None = Field(
        None, description="Path of the event time; otherwise the record's timestamp."
    )
    id: FieldPath | None = Field(
        None, description="Path of an id, quoted in alerts and on the flagged topic."
    )
    version: FieldPath | None = Field(
        None, description="Path of the model version; each has its own references."
    )


class Reading(NamedTuple):
    """All that decides which rows of numbers a message gives."""

    format: Format
    arrays: tuple[Path, ...]
    values: ValueKind
    binary: bool | None
    classes: int | None


class MonitorConfig(Rules):
    format: Format = Field("json", description="How a message's value is encoded.")
    fields: Fields = Field(Fields(), description="Where things are in a message, as dotted paths.")
    values: ValueKind = Field("logits", description="What the numbers under `fields.logits` are.")
    binary: bool | None = Field(
        None, description="True: every number is one event of a binary classifier. False: [N, 1] is one row."
    )
    classes: int | None = Field(
        None, ge=2, le=MAX_CLASSES, description="K, to cut a flat array into rows. Any other K is refused."
    )
    where: dict[FieldPath, Annotated[list[str], BeforeValidator(_texts)]] = Field(
        {}, description="Paths, each with the value or values it must have. Other messages are skipped."
    )
    segment_by: list[SegmentPath] = Field(
        [], max_length=8, description="Paths. Each combination of their values has its own reference."
    )

    @model_validator(mode="after")
    def _fields_fit_the_score(self) -> Self:
        fields = self.fields
        if isinstance(self.score, AlignmentScore):
            unused = {
                "fields.logits": fields.logits,
                "values": self.values != "logits",
                "binary": self.binary,
                "classes": self.classes,
                PREDICTED: PREDICTED in self.segment_by,
            }
        else:
            unused = {"fields.alignment": fields.alignment, "fields.embeddings": fields.embeddings}
        if name := next((name for name, given in unused.items() if given), None):
            raise ValueError(f"{name} does not go with score kind {self.score.kind}")
        if fields.alignment and fields.embeddings:
            raise ValueError("give fields.alignment or fields.embeddings, not both")
        if self.binary and self.classes:
            raise ValueError("give binary or classes, not both")
        return self

    @model_validator(mode="after")
    def _raw_arrays_have_no_fields(self) -> Self:
        if self.format in RAW_FORMATS and (self.reading.arrays != ((),) or any(map(in_payload, self.paths))):
            raise ValueError(f"a {self.format} message has no fields; only $key and $header paths apply")
        return self

    @property
    def reading(self) -> Reading:
        default = "alignment" if isinstance(self.score, AlignmentScore) else "logits"
        given = (
            self.fields.logits or self.fields.alignment or ("$" if self.format in RAW_FORMATS else default)
        )
        arrays = tuple(map(parse_path, self.fields.embeddings or [given]))
        return Reading(self.format, arrays, self.values, self.binary, self.classes)

    @property
    def paths(self) -> list[Path]:
        """Those of the plain values that it reads."""
        named = [self.fields.time, self.fields.id, self.fields.version, *self.where, *self.segment_by]
        return [parse_path(text) for text in named if text]

    @property
    def fingerprint(self) -> str:
        """Changes when, and only when, the same message would give another score or segment."""
        settings = {
            "kind": self.score.kind,
            "top_n": getattr(self.score, "top_n", None),
            **self.reading._asdict(),
            "where": sorted((parse_path(path), sorted(set(texts))) for path, texts in self.where.items()),
            "segment_by": sorted(set(self.segment_by)),
        }
        # Unset ones are left out, so that a setting added by a later release changes no fingerprint.
        return digest(json.dumps({k: v for k, v in settings.items() if v not in (None, [])}, sort_keys=True))

"""The kinds of path that a config holds, and where things are in a monitor's messages."""

from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from monitors.strict import Strict
from stream.basics.paths import HEADER, PREDICTED, in_payload, is_plural, parse_path
from stream.basics.texts import text_of


def _leads_to_numbers(text: str) -> str:
    if not in_payload(parse_path(text)):
        raise ValueError("model outputs are read from the message's value")
    return text


def _leads_to_one_value(text: str) -> str:
    if any(map(is_plural, parse_path(text))):
        raise ValueError("this is one value for the whole message, so its path cannot hold a *")
    return text


def _names_its_header(text: str) -> str:
    if parse_path(text) == (HEADER,):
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
SegmentPath = Annotated[str, AfterValidator(_names_its_header), AfterValidator(_leads_to_one_value)]
FieldPath = Annotated[SegmentPath, AfterValidator(_known_before_scoring)]
RowPath = Annotated[str, AfterValidator(_names_its_header), AfterValidator(_known_before_scoring)]
Where = dict[FieldPath, Annotated[list[str], BeforeValidator(_texts)]]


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
    value: ArrayPath | None = Field(
        None,
        description="Path of the number, or a list of them, for `score: {kind: value}` (default `value`).",
    )
    predicted: RowPath | None = Field(
        None, description="Path of the predicted class, or a list of them; otherwise the largest logit's."
    )
    actual: RowPath | None = Field(
        None, description="Path of the true class, or a list of them. Null or absent is unknown."
    )
    time: FieldPath | None = Field(
        None, description="Path of the event time; otherwise the record's timestamp."
    )
    id: RowPath | None = Field(
        None, description="Path of an id, or of one for each row. It is quoted in alerts, and joins actuals."
    )
    version: FieldPath | None = Field(
        None, description="Path of the model version; each has its own references."
    )

"""A monitor's config: its rules, and how its events are read from messages."""

import json
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from monitors.actuals.settings import JoinSettings
from monitors.alert import digest
from monitors.scoring.settings import LogitScore, NoScore
from monitors.settings import Rules
from monitors.strict import Strict
from stream.basics.classes import ClassNames, canonical, class_names
from stream.basics.dates import DateOrder
from stream.basics.faults import MAX_CLASSES, MAX_TEXT_CHARS
from stream.basics.paths import PREDICTED, Path, in_payload, parse_path
from stream.basics.texts import plain, text_of
from stream.config.fields import FieldPath, Fields, RowPath, SegmentPath, Where

RAW_FORMATS = {"float16": "FP16", "bfloat16": "BF16", "float32": "FP32", "float64": "FP64"}
Format = Literal[
    "json", "msgpack", "inference_protobuf", "schema_registry", "float16", "bfloat16", "float32", "float64"
]
ValueKind = Literal["logits", "logprobs", "probabilities", "percent"]
# The fields that can hold the numbers of each kind of score, the default first. Other kinds take logits.
_NUMBER_FIELDS = {"alignment_likelihood": ("alignment", "embeddings"), "value": ("value",), "none": ()}


def _class_text(value: object) -> str:
    if isinstance(value, dict | list) or not 0 < len(text := text_of(value)) <= MAX_TEXT_CHARS:
        raise ValueError(f"a class is an index, or a name of 1 to {MAX_TEXT_CHARS} characters")
    return text


def _classes(value: object) -> int | tuple[str, ...]:
    if not isinstance(value, list | tuple):
        if not (count := canonical(text_of(value))).isdecimal() or not 2 <= int(count) <= MAX_CLASSES:
            raise ValueError(f"give a number from 2 to {MAX_CLASSES:,}, or a list of the classes' names")
        return int(count)
    names = tuple(map(_class_text, value))
    if len(set(names)) < max(len(names), 2):
        raise ValueError("list at least two classes, each once")
    return names


def _array_path(text: str | tuple[str, ...]) -> Path:
    """A text completion's `top_logprobs` look like rows of classes. The object around them tells."""
    path = parse_path(text)
    return path[:-1] if path[-2:] == ("logprobs", "top_logprobs") else path


ClassText = Annotated[str, BeforeValidator(_class_text)]
Classes = Annotated[int | tuple[str, ...], BeforeValidator(_classes)]


class ActualsFields(Strict):
    id: RowPath = Field(description="Path of the prediction's id, or of a list of them.")
    actual: RowPath = Field(description="Path of the true class, or of a list of them.")
    time: FieldPath | None = Field(
        None, description="Path of the time when it became known; otherwise the record's timestamp."
    )


class ActualsConfig(JoinSettings):
    topic: str = Field(pattern=r"^[A-Za-z0-9._-]{1,249}$", description="The topic of true classes.")
    format: Format = Field("json", description="How a message's value is encoded.")
    fields: ActualsFields = Field(description="Where things are in a message, as dotted paths.")
    where: Where = Field({}, description="Paths, each with the values it must have. Others are skipped.")
    default: ClassText | None = Field(None, description="The actual of one that got none in that time.")


class Reading(NamedTuple):
    """All that decides which events a message gives. What is not set is None."""

    format: Format
    arrays: tuple[Path, ...]
    values: ValueKind
    binary: bool | None
    classes: int | None
    names: tuple[str, ...] | None
    only_class: str | None
    masked_at: float | None
    decision_threshold: float | None
    predicted: Path | None

    @property
    def row_names(self) -> ClassNames:
        """Of the entries of a row as a message holds it."""
        columns = self.arrays[0][0] if self.arrays and self.arrays[0] else ()
        return class_names(self.names or (), columns if isinstance(columns, tuple) else ())

    @property
    def class_names(self) -> ClassNames:
        """Of the classes that are predicted. For `only_class`, those are 0 and 1."""
        return self.row_names if self.only_class is None else class_names()


class MonitorConfig(Rules):
    format: Format = Field("json", description="How a message's value is encoded.")
    fields: Fields = Field(Fields(), description="Where things are in a message, as dotted paths.")
    values: ValueKind = Field("logits", description="What the numbers under `fields.logits` are.")
    binary: bool | None = Field(
        None, description="True: every number is one event of a binary classifier. False: [N, 1] is one row."
    )
    classes: Classes | None = Field(
        None,
        description="K, or the classes' names in order. Cuts a flat array into rows; another K is refused.",
    )
    only_class: Annotated[ClassText, AfterValidator(plain)] | None = Field(
        None, description="For a multi-label model: the name or index of the one class to watch, as binary."
    )
    decision_threshold: float = Field(
        0.5, gt=0, lt=1, description="A binary model predicts class 1 above this probability."
    )
    masked_at: float | None = Field(
        None, lt=0, description="An entry at or below this is a masked class; otherwise -9999."
    )
    date_order: DateOrder | None = Field(
        None, description="The order of day, month and year in a time such as 01/02/2026 or 20260201."
    )
    where: Where = Field(
        {}, description="Paths, each with the value or values it must have. Other messages are skipped."
    )
    segment_by: list[SegmentPath] = Field(
        [], max_length=8, description="Paths. Each combination of their values has its own reference."
    )
    actuals: ActualsConfig | None = Field(None, description="True classes that arrive later, joined by id.")

    @model_validator(mode="before")
    @classmethod
    def _score_follows_from_the_fields(cls, given: Any) -> Any:
        fields = given.get("fields") if isinstance(given, dict) and "score" not in given else None
        named = (
            {key for key, path in dict(fields).items() if path}
            if isinstance(fields, dict | Fields)
            else set()
        )
        if named & {"value", "predicted"} and not named & {"logits", "alignment", "embeddings"}:
            return given | {"score": {"kind": "value" if "value" in named else "none"}}
        return given

    @model_validator(mode="after")
    def _fields_fit_the_score(self) -> Self:
        others = {"logits", "alignment", "embeddings", "value"} - set(self._number_fields)
        unused = {f"fields.{name}": getattr(self.fields, name) for name in sorted(others)}
        if not isinstance(self.score, LogitScore):
            unused |= {
                "values": self.values != "logits",
                "binary": self.binary,
                "only_class": self.only_class,
                "decision_threshold": self.decision_threshold != 0.5,
                "masked_at": self.masked_at,
            }
        if isinstance(self.score, NoScore):
            unused |= {"threshold": self.threshold, "max_flag_rate": self.max_flag_rate}
        if name := next((name for name, given in unused.items() if given), None):
            raise ValueError(f"{name} does not go with score kind {self.score.kind}")
        if self.fields.alignment and self.fields.embeddings:
            raise ValueError("give fields.alignment or fields.embeddings, not both")
        return self

    @model_validator(mode="after")
    def _there_is_a_class_where_one_is_needed(self) -> Self:
        needs = {
            "score kind none": isinstance(self.score, NoScore),
            "classes": self.classes,
            PREDICTED: PREDICTED in self.segment_by,
            "fields.actual": self.fields.actual,
            "actuals": self.actuals,
        }
        name = next((name for name, given in needs.items() if given), None)
        if name and not self.fields.predicted and not isinstance(self.score, LogitScore):
            raise ValueError(f"{name} needs a predicted class: give fields.predicted")
        return self

    @model_validator(mode="after")
    def _classes_agree(self) -> Self:
        reading, names = self.reading, self.reading.row_names
        if self.binary and (self.only_class or reading.classes not in (None, 2)):
            raise ValueError(f"give binary or {'only_class' if self.only_class else 'classes'}, not both")
        if reading.decision_threshold and self.fields.predicted:
            raise ValueError("give decision_threshold or fields.predicted, not both")
        if reading.decision_threshold and not self.only_class and reading.classes not in (None, 2):
            raise ValueError(
                f"decision_threshold is for binary models, and there are {reading.classes} classes"
            )
        if (
            reading.names
            and isinstance(self.fields.logits, tuple)
            and len(self.fields.logits) != reading.classes
        ):
            raise ValueError("classes needs one name for each field under fields.logits")
        if self.only_class and names.names and names.index(self.only_class) is None:
            raise ValueError(f"only_class {self.only_class!r} is not among the classes")
        return self

    @model_validator(mode="after")
    def _actuals_can_be_joined(self) -> Self:
        if not self.actuals:
            return self
        if self.fields.actual:
            raise ValueError("give fields.actual or actuals, not both")
        if not self.fields.id:
            raise ValueError("actuals are joined by id: give fields.id")
        if self.actuals.format in RAW_FORMATS:
            raise ValueError(f"actuals.format cannot be {self.actuals.format}, which has no fields")
        if (default := self.actuals.default) is None:
            return self
        if self.class_names.names and self.class_names.index(default) is None:
            raise ValueError(f"actuals.default {default!r} is not among the classes")
        named = self.actuals.model_copy(update={"default": self.class_names.name(default)})
        object.__setattr__(self, "actuals", named)  # the model is frozen
        return self

    @model_validator(mode="after")
    def _raw_arrays_have_no_fields(self) -> Self:
        paths = [*self.paths, *self.row_paths]
        if self.format in RAW_FORMATS and (any(self.reading.arrays) or any(map(in_payload, paths))):
            raise ValueError(f"a {self.format} message has no fields; only $key and $header paths apply")
        return self

    @property
    def _number_fields(self) -> tuple[str, ...]:
        return _NUMBER_FIELDS.get(self.score.kind, ("logits",))

    @property
    def reading(self) -> Reading:
        fields, names = self.fields, self.classes if isinstance(self.classes, tuple) else None
        arrays = [
            getattr(fields, name) or ("$" if self.format in RAW_FORMATS else name)
            for name in self._number_fields[:1]
        ]
        return Reading(
            self.format,
            tuple(map(_array_path, fields.embeddings or arrays)),
            self.values,
            self.binary,
            len(self.classes) if isinstance(self.classes, tuple) else self.classes,
            names,
            self.only_class,
            self.masked_at,
            None if self.decision_threshold == 0.5 else self.decision_threshold,
            parse_path(fields.predicted) if fields.predicted else None,
        )

    @property
    def class_names(self) -> ClassNames:
        return self.reading.class_names

    @property
    def has_actuals(self) -> bool:
        return bool(self.actuals or self.fields.actual)

    @property
    def declared_classes(self) -> tuple[str, ...]:
        return self.class_names.names

    @property
    def paths(self) -> list[Path]:
        """Those that give one value for a whole message."""
        named = [self.fields.time, self.fields.version, *self.where, *self.segment_by]
        return [parse_path(text) for text in named if text]

    @property
    def row_paths(self) -> list[Path]:
        """Those that may give a value for each of a message's events."""
        return [
            parse_path(text) for text in (self.fields.id, self.fields.predicted, self.fields.actual) if text
        ]

    @property
    def actuals_reader(self) -> "MonitorConfig":
        """A monitor that reads the actuals topic. Its events' `predicted` is the actual."""
        if not (actuals := self.actuals):
            raise ValueError(f"monitor {self.name} has no actuals section")
        fields = {"id": actuals.fields.id, "predicted": actuals.fields.actual, "time": actuals.fields.time}
        settings = actuals.model_dump(include={"topic", "format", "where"})
        reader = MonitorConfig.model_validate(
            settings | {"name": self.name, "fields": fields, "classes": self.class_names.names or None}
        )
        return reader.model_copy(update={"name": f"{self.name}/actuals"})  # no user's name has a slash

    @property
    def scoring(self) -> dict[str, Any]:
        """Changes when, and only when, the same message would give another score, class or segment."""
        return {
            "kind": self.score.kind,
            "top_n": getattr(self.score, "top_n", None),
            **self.reading._asdict(),
            "where": sorted((parse_path(path), sorted(set(texts))) for path, texts in self.where.items()),
            "segment_by": sorted(set(self.segment_by)),
        }

    @property
    def fingerprint(self) -> str:
        """Unset keys are left out, so that one that a later release adds changes no fingerprint."""
        given = {key: value for key, value in self.scoring.items() if value not in (None, [])}
        return digest(json.dumps(given, sort_keys=True))

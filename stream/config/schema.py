"""The config's JSON Schema, for editors: `python -m stream.config.schema > docs/config.schema.json`.

It describes a file as it is written, where pydantic's own describes the values once they are read. Rules that
tie keys together are left to `driftwire check`.
"""

import json
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from monitors.strict import UNIT_MS
from stream.config.deployment import Config
from stream.config.mistakes import models_in
from stream.config.monitor import MonitorConfig

_VARIABLE = {"$ref": "#/$defs/Variable"}
_DURATION = {"type": "string", "pattern": rf"^\d+(\.\d+)? ?({'|'.join(UNIT_MS)})$"}
_SCALAR = {"type": ["string", "number", "boolean"]}
_MAPPED = {"type": ["string", "number", "boolean", "null"]}
# By the name of the function that reads them.
_AS_WRITTEN: dict[str, JsonSchemaValue] = {
    "duration_ms": _DURATION,
    "_silence": {"anyOf": [{"enum": ["auto", "off", False]}, _DURATION]},
    "_sensitivity": {
        "anyOf": [{"enum": ["low", "normal", "high"]}, {"type": "number", "minimum": 0, "maximum": 1}]
    },
    "_class_text": _SCALAR,
    "_classes": {
        "anyOf": [{"type": "integer", "minimum": 2}, {"type": "array", "items": _SCALAR, "minItems": 2}]
    },
    "_texts": {"anyOf": [_MAPPED, {"type": "array", "items": _MAPPED, "minItems": 1}]},
}


class _AsWritten(GenerateJsonSchema):
    def function_before_schema(self, schema: Any) -> JsonSchemaValue:
        if known := _AS_WRITTEN.get(schema["function"]["function"].__name__):
            return dict(known)
        inner = super().function_before_schema(schema)
        return (
            {"anyOf": [inner, inner["items"]]} if "items" in inner else inner
        )  # a list of one may be its item

    def tagged_union_schema(self, schema: Any) -> JsonSchemaValue:
        return self.get_flattened_anyof(
            [self.generate_inner(choice) for choice in schema["choices"].values()]
        )

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        """Without the default, which is held otherwise than it is written: a duration is a number."""
        return self.generate_inner(schema["schema"])

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def _lenient(schema: Any) -> Any:
    """A variable may stand for any plain value, and a number for text."""
    if not isinstance(schema, dict) or not schema:
        return schema
    rules = {key: value for key, value in schema.items() if key not in ("ge", "gt", "le")}  # in milliseconds
    notes = {"description": rules.pop("description")} if "description" in rules else {}
    for key in rules.keys() & {"items", "additionalProperties"}:
        rules[key] = _lenient(rules[key])
    for key in rules.keys() & {"anyOf", "prefixItems"}:
        rules[key] = list(map(_lenient, rules[key]))
    if rules == {"type": "string"}:
        return notes | _SCALAR
    is_plain = "enum" in rules or rules.get("type") in ("string", "number", "integer", "boolean")
    return notes | ({"anyOf": [rules, _VARIABLE]} if is_plain or "const" in rules else rules)


def _monitors_models(model: type[BaseModel] = MonitorConfig) -> set[str]:
    inner = (found for field in model.model_fields.values() for found in models_in(field.annotation))
    return {model.__name__}.union(*map(_monitors_models, inner))


def config_schema() -> JsonSchemaValue:
    schema, inheriting = Config.model_json_schema(schema_generator=_AsWritten), _monitors_models()
    for name, model in [("", schema), *schema["$defs"].items()]:
        model["properties"] = {key: _lenient(value) for key, value in model["properties"].items()}
        if name in inheriting:  # what it needs may stand under defaults
            model.pop("required", None)
    monitor, keys = {"$ref": "#/$defs/MonitorConfig"}, schema["properties"]
    keys["monitors"]["items"] = monitor | {"required": ["name"]}
    keys["defaults"] = {
        "description": keys["defaults"]["description"],
        **monitor,
        "not": {"required": ["name"]},
    }
    schema["$defs"]["Variable"] = {"type": "string", "pattern": r"\$\{"}
    needs_topics = {
        "if": {"required": ["defaults"]},
        "else": {"properties": {"monitors": {"items": {"required": ["topic"]}}}},
    }
    return {
        "$schema": GenerateJsonSchema.schema_dialect,
        **schema,
        **needs_topics,
        "title": "Driftwire's config",
    }


def schema_text() -> str:
    return json.dumps(config_schema(), indent=1) + "\n"


if __name__ == "__main__":
    print(schema_text(), end="")

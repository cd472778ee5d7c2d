"""The alert's JSON Schema: `python -m stream.alerts.schema > docs/alert.schema.json`."""

import json

from pydantic.json_schema import GenerateJsonSchema

from monitors.alert import Alert


def schema_text() -> str:
    schema = {"$schema": GenerateJsonSchema.schema_dialect, **Alert.model_json_schema(mode="serialization")}
    return json.dumps(schema, indent=2) + "\n"


if __name__ == "__main__":
    print(schema_text(), end="")

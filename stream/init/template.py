"""The text of the config that `init` writes."""

import math
from collections.abc import Iterator
from typing import Any

import yaml

# Where each secret's value is to come from, by its section and key.
SECRETS = {
    ("sasl", "password"): "KAFKA_PASSWORD",
    ("tls", "key_password"): "KAFKA_KEY_PASSWORD",
    ("schema_registry", "password"): "SCHEMA_REGISTRY_PASSWORD",
    ("schema_registry", "token"): "SCHEMA_REGISTRY_TOKEN",
}
_COMMENT_COLUMN = 44
_COMMENTS = {
    ("", "name"): "prefix of the groups and internal topics",
    ("alerts", "topic"): "created on the first run",
    ("monitors", "where"): "other messages are skipped",
    ("monitors", "values"): "logits, logprobs, probabilities or percent",
    ("monitors", "binary"): "true: each number is one event",
    ("monitors", "segment_by"): "each value has its own reference",
    ("monitors", "classes"): "their names, in the order of the numbers",
    ("monitors", "only_class"): "one label of a multi-label model",
    ("monitors", "masked_at"): "entries this low are left out",
    ("fields", "predicted"): "the class that the model chose",
    ("fields", "actual"): "the true class, for accuracy",
    ("score", "kind"): "`driftwire calibrate` tunes the score",
    ("fields", "time"): "otherwise the record's timestamp",
    ("fields", "id"): "quoted in alerts",
    ("fields", "version"): "each version learns its own reference",
    ("threshold", "rate"): "flag this share of normal traffic",
    ("reference", "events"): "its first events count as normal",
    ("window", "size"): "flag rates are published this often",
}
_MONITOR_KEYS = (
    "name", "topic", "format", "where", "fields", "values", "binary", "classes", "only_class", "masked_at",
    "date_order", "segment_by", "score", "threshold",
)  # fmt: skip
_THRESHOLD = {"kind": "quantile", "rate": 0.05}
_DEFAULTS = {
    "reference": {"events": 5000},
    "window": {"size": "1m"},
}


def config_text(kafka: dict[str, Any], registry: dict[str, Any], *monitors: dict[str, Any]) -> str:
    top = {
        "name": "driftwire",
        "kafka": kafka,
        "schema_registry": registry,
        "alerts": {"topic": "driftwire.alerts"},
    }
    lines = [
        "# Written by `driftwire init`. Try it with `driftwire check`, which writes nothing.",
        *_lines({key: value for key, value in top.items() if value}, "", indent=0),
        "monitors:",
        *(line for monitor in monitors for line in _monitor_lines(monitor)),
    ]
    return "\n".join(lines) + "\n"


def _monitor_lines(monitor: dict[str, Any]) -> list[str]:
    has_score = monitor["fields"].keys() & {"logits", "value", "alignment", "embeddings"}
    given = ({"score": {"kind": "logit_gap"}, "threshold": _THRESHOLD} if has_score else {}) | monitor
    settings = {key: given[key] for key in _MONITOR_KEYS if given.get(key) not in (None, {}, [])}
    first, *rest = _lines(settings | _DEFAULTS, "monitors", indent=4)
    return [f"  - {first[4:]}", *rest]


def _lines(settings: dict[str, Any], section: str, *, indent: int) -> Iterator[str]:
    for key, value in settings.items():
        line = f"{' ' * indent}{_scalar(key)}:"
        if secret := SECRETS.get((section, key)):
            line += f" ${{{secret}}}"
        elif not isinstance(value, dict):
            line += f" {_scalar(value).replace('${', '$${')}"
        comment = _COMMENTS.get((section, key))
        yield f"{line:{_COMMENT_COLUMN - 2}}  # {comment}" if comment else line
        if isinstance(value, dict):
            yield from _lines(value, key, indent=indent + 2)


def _scalar(value: Any) -> str:
    """One line of YAML, quoted where it has to be."""
    style = '"' if isinstance(value, str) and not value.isprintable() else None
    return yaml.safe_dump(
        [value], default_flow_style=True, default_style=style, width=math.inf, allow_unicode=True
    )[1:-2]

"""The text of the config that `init` writes."""

import math
import re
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
    ("actuals", "within"): "how long a prediction waits for its actual",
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
    "date_order", "segment_by", "score", "threshold", "actuals", "reference", "window",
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
        *(line for monitor in monitors for line in _monitor_lines(_spelled_out(monitor), dash=2)),
    ]
    return "\n".join(lines) + "\n"


def with_monitors(text: str, registry: dict[str, Any], *monitors: dict[str, Any]) -> str:
    """A config's text, with these after its last monitor. Nothing that it holds is changed."""
    top = yaml.compose(text, yaml.SafeLoader)
    assert top
    listed = next(value for key, value in top.value if key.value == "monitors")
    if listed.flow_style:
        at = text.index("[", listed.start_mark.index) + 1  # first, as an alias does not say where it ends
        return text[:at] + "".join(f"{_scalar(_written(monitor))}, " for monitor in monitors) + text[at:]
    first = re.compile(r"^( *)-", re.MULTILINE).search(text, text.rfind("\n", 0, listed.start_mark.index) + 1)
    dash, before = len(first[1]) if first else 0, text[: listed.end_mark.index].splitlines(keepends=True)
    while re.match(rf" {{0,{dash}}}#|\s*$", before[-1]):  # comments that belong to the next section
        before.pop()
    lines = [line for monitor in monitors for line in _monitor_lines(monitor, dash=dash)]
    lines += _lines({"schema_registry": registry} if registry else {}, "", indent=0)
    head, newline = "".join(before), "\r\n" if "\r\n" in text else "\n"
    return head + newline * (not head.endswith("\n")) + newline.join([*lines, ""]) + text[len(head) :]


def _spelled_out(monitor: dict[str, Any]) -> dict[str, Any]:
    """With the defaults that a newcomer is likeliest to change."""
    has_score = monitor["fields"].keys() & {"logits", "value", "alignment", "embeddings"}
    return (
        ({"score": {"kind": "logit_gap"}, "threshold": _THRESHOLD} if has_score else {}) | monitor | _DEFAULTS
    )


def _written(monitor: dict[str, Any]) -> dict[str, Any]:
    return {key: monitor[key] for key in _MONITOR_KEYS if monitor.get(key) not in (None, {}, [])}


def _monitor_lines(monitor: dict[str, Any], *, dash: int) -> list[str]:
    first, *rest = _lines(_written(monitor), "monitors", indent=dash + 2)
    return [f"{' ' * dash}- {first.lstrip()}", *rest]


def _lines(settings: dict[str, Any], section: str, *, indent: int) -> Iterator[str]:
    for key, value in settings.items():
        line = f"{' ' * indent}{_yaml(key)}:"
        if secret := SECRETS.get((section, key)):
            line += f" ${{{secret}}}"
        elif not isinstance(value, dict):
            line += f" {_scalar(value)}"
        comment = _COMMENTS.get((section, key))
        yield f"{line:{_COMMENT_COLUMN - 2}}  # {comment}" if comment else line
        if isinstance(value, dict):
            yield from _lines(value, key, indent=indent + 2)


def _scalar(value: Any) -> str:
    return _yaml(value).replace("${", "$${")


def _yaml(value: Any) -> str:
    """One line of YAML, quoted where it has to be."""
    style = '"' if isinstance(value, str) and not value.isprintable() else None
    return yaml.safe_dump(
        [value],
        default_flow_style=True,
        default_style=style,
        width=math.inf,
        sort_keys=False,
        allow_unicode=True,
    )[1:-2]

"""What stands around a model's outputs: requests to skip, and a time, an id, a version and a model's name."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from monitors.events import NO_TIME
from stream.basics.dates import DateOrder, DayOrMonthFirst, date_order_of
from stream.basics.errors import Failure
from stream.basics.faults import brief
from stream.basics.paths import HEADER, Path, is_plural, spell
from stream.basics.texts import text_of
from stream.basics.times import parse_time, parse_times
from stream.decoding.following import follow
from stream.sources.guessing.names import plain_name
from stream.sources.guessing.sample import Sample
from stream.sources.guessing.settings import Settings

_NAMES = {
    "time": "event_time event_timestamp prediction_time prediction_timestamp prediction_ts predicted_at "
    "scored_at timestamp timestamp_ms timestamp_utc ts ts_ms time time_ms datetime date_time inference_time "
    "request_time logged_at created_at created date index",
    "id": "id request_id event_id prediction_id uuid",
    "version": "model_version",
    "model": "model model_name",
}
_EARLIEST_MS = 10**11  # a smaller number is more likely a duration or a step


def responses(sample: Sample) -> tuple[dict[str, str], list[Any]]:
    """The `where` that leaves out the requests among CloudEvents, and the documents that pass it."""
    types = []
    for document, headers in zip(sample.documents, sample.headers, strict=True):
        named = [
            (f"{HEADER}.{name}", text_of(value)) for name, value in headers if plain_name(name) == "ce_type"
        ]
        if isinstance(document, dict) and "specversion" in document:
            named.append(("type", text_of(document.get("type"))))
        types.append(named[0] if named else ("", ""))
    if responses := [kind for kind in types if kind[1].endswith(".response")]:
        usual = Counter(responses).most_common()[0][0]
        return dict([usual]), [d for d, kind in zip(sample.documents, types, strict=True) if kind == usual]
    if types and all(kind.endswith(".request") for _, kind in types):
        raise Failure("every message is a request; have the server log its responses too")
    return {}, sample.documents


def plain_fields(documents: list[Any], outputs: Path, order: DateOrder | None) -> tuple[Settings, list[str]]:
    """The settings that name them, and why a field that is named like a time is not taken as one."""
    fields, notes = dict[str, Any](), []
    for role, path in _named(documents, outputs):
        if role not in fields:
            values = [follow(document, path) for document in documents]
            if role != "time" or (why := _why_no_time(values, order or date_order_of(values))) is None:
                fields[role] = path, values
            elif path[-1] != "index":  # that of a table from pandas is mostly a row's number
                notes.append(f"{brief(spell(path))} is not taken as the time: {why}")
    model, names = fields.pop("model", ((), []))
    segments = [spell(model)] if len(set(map(text_of, names)) - {""}) > 1 else []
    settings: Settings = {
        "fields": {role: spell(path) for role, (path, _) in fields.items()},
        "segment_by": segments,
    }
    if "time" not in fields:
        return settings, notes
    return settings | {"date_order": order or date_order_of(fields["time"][1])}, []


def _named(documents: list[Any], outputs: Path) -> Iterator[tuple[str, Path]]:
    """Fields with a role's usual names: beside the outputs, further out, and then in the metadata."""
    parents = [
        outputs[:depth] for depth in reversed(range(len(outputs))) if not any(map(is_plural, outputs[:depth]))
    ]
    for parent in parents:
        objects = [
            fields for document in documents[:20] if isinstance(fields := follow(document, parent), dict)
        ]
        pairs = [(key, value) for fields in objects for key, value in fields.items() if isinstance(key, str)]
        keys = {plain_name(key): key for key, value in pairs if _is_plain(value)}
        parents += {
            (*parent, key) for key, value in pairs if isinstance(value, dict) and "meta" in key.lower()
        }
        for role, names in _NAMES.items():
            yield from ((role, (*parent, keys[name])) for name in names.split() if name in keys)


def _is_plain(value: Any) -> bool:
    return not isinstance(value, dict | list | np.ndarray | None) and value != ""


def _why_no_time(values: list[Any], order: DateOrder | None) -> str | None:
    """None if they are times."""
    values = list(filter(_is_plain, values))
    times = parse_times(values, order)
    if 2 * np.count_nonzero(times > _EARLIEST_MS) >= len(values):
        return None
    try:
        parse_time(values[int((times == NO_TIME).argmax())], order)
    except DayOrMonthFirst:
        return None  # reading it asks which
    except ValueError as error:
        return str(error)
    return f"{brief(values[0])} is too small for a count of seconds since 1970; write it as a date"

"""pydantic's errors, retold with the key, what was found and what is allowed."""

import difflib
import re
from collections.abc import Iterator
from typing import Any, get_args

from pydantic import BaseModel
from pydantic_core import ErrorDetails

from stream.config.defaults import origin, with_defaults

SECRET = re.compile(r"passw|secret|token|url|webhook|header|auth|sasl|bootstrap", re.IGNORECASE)


def explain(mistakes: list[ErrorDetails], written: Any, model: type[BaseModel]) -> list[str]:
    """One line for each mistake in `written`."""
    return list(dict.fromkeys(_explain(details, written, model) for details in mistakes))


def _explain(details: ErrorDetails, written: Any, model: type[BaseModel]) -> str:
    path, found = _locate(details["loc"], with_defaults(written))
    path = origin(path, written)
    where = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).lstrip(".")
    if details["type"] == "extra_forbidden":
        allowed = _keys(model, details["loc"][:-1])
        close = difflib.get_close_matches(str(path[-1]).lower(), allowed, 1)
        guess = f"did you mean {close[0]}? " if close else ""
        return f"{where}: unknown key; {guess}allowed: {', '.join(allowed)}"
    if details["type"] == "missing":
        return f"{where or 'the config'} needs `{details['loc'][-1]}`"
    if details["type"] == "union_tag_not_found":
        return f"{where} needs a `kind`"
    rule = re.sub(r"^(Value error, |Input (?=should))| or instance of \w+", "", details["msg"])
    if details["type"] == "union_tag_invalid":
        where, found = f"{where}.kind", found.get("kind") if isinstance(found, dict) else found
        rule = f"should be one of {details['ctx']['expected_tags']}"
    if found is None:
        return f"{where}: is empty; give it a value or remove it"
    shown = (
        ""
        if isinstance(found, dict | list) or SECRET.search(where) or "://" in str(found)
        else f"found {found!r}; "
    )
    return f"{where}: {shown}{rule}" if where else rule


def _locate(loc: tuple[int | str, ...], written: Any) -> tuple[list[int | str], Any]:
    """The steps that exist in the file, which leaves out the names that pydantic gives a union's members."""
    path = []
    for step in loc:
        if step in (
            range(len(written)) if isinstance(written, list) else written if isinstance(written, dict) else ()
        ):
            path.append(step)
            written = written[step]
    return path, written


def _keys(model: type[BaseModel], loc: tuple[int | str, ...]) -> list[str]:
    models = [model]
    for step in loc:
        if fields := [
            m.model_fields[step] for m in models if isinstance(step, str) and step in m.model_fields
        ]:
            models = [inner for field in fields for inner in models_in(field.annotation)]
        else:
            kinds = [m for m in models if "kind" in m.model_fields]
            models = [m for m in kinds if step in get_args(m.model_fields["kind"].annotation)] or models
    return list(dict.fromkeys(field.alias or key for m in models for key, field in m.model_fields.items()))


def models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    """The settings models that a field can hold."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from models_in(argument)

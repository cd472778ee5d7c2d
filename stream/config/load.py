"""Read a config file, or say exactly what is wrong with it."""

import io
import os
import re
from collections.abc import Collection, Hashable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from stream.basics.errors import BadUsage
from stream.config.defaults import with_defaults
from stream.config.deployment import Config
from stream.config.mistakes import SECRET, explain

VARIABLE = re.compile(r"\$\$\{|\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}")
FREE_TEXT = ("labels", "where", "headers", "extensions")  # mappings whose values may be any text
MAX_BYTES, MAX_VALUES = 1 << 20, 100_000
_STAND_INS = {"kafka": None, "forward": None, "schema_registry": {"url": "http://localhost"}}


def load_config(path: Path, *, unused: Collection[str] = ("forward",), text: str | None = None) -> Config:
    """Files that the config names are taken from the config's own folder. `text` stands for its content.

    An `unused` section is left out if it lacks a variable, so that a command needs only its own secrets.
    """
    written = _parse(path, text)
    return _config(path, written, dict.fromkeys(_lacking(written, unused)))


def load_without_secrets(path: Path) -> tuple[Config, list[str]]:
    """A config that cannot connect, and the sections that lack a variable. Only their keys are checked."""
    written = _parse(path)
    lacking = _lacking(written, _STAND_INS)
    try:
        Config.model_validate({key: written[key] for key in lacking})
    except ValidationError as error:
        kinds = "extra_forbidden", "missing"
        if wrong := [each for each in error.errors() if each["loc"][0] in lacking and each["type"] in kinds]:
            raise _refusal(path, wrong, written) from None
    return _config(path, written, {key: _STAND_INS[key] for key in lacking}), lacking


def _lacking(written: dict[str, Any], sections: Collection[str]) -> list[str]:
    return [key for key in sections if not _can_fill(written.get(key))]


def _config(path: Path, written: dict[str, Any], replaced: dict[str, Any]) -> Config:
    """A section that is replaced by None is left out."""
    try:
        filled = _fill({k: part for k, part in (written | replaced).items() if part or k not in replaced})
        _anchor_files(filled, path.parent)
        return Config.model_validate(with_defaults(filled))
    except ValidationError as error:
        raise _refusal(path, error.errors(), written) from None
    except KeyError as missing:
        raise BadUsage(f"{path} uses ${{{missing.args[0]}}}, which is not set in the environment") from None


def _refusal(path: Path, mistakes: list[ErrorDetails], written: dict[str, Any]) -> BadUsage:
    """Mistakes are quoted as written, so that the value of a ${VAR} never shows."""
    return BadUsage(f"{path}: " + "\n  ".join(explain(mistakes, written, Config)))


class _Loader(yaml.SafeLoader):
    """YAML with no surprises: no key is lost to a repeat, and `no`, `1.10` and `0123` stay as typed."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(
                    problem=f"{key.value!r} is given twice", problem_mark=key.start_mark
                )
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def _as_typed(loader: _Loader, node: yaml.Node) -> object:
    value = (
        node.value
        if node.tag.endswith("timestamp")
        else yaml.SafeLoader.yaml_constructors[node.tag](loader, node)
    )
    return value if str(value).lower() == node.value.lower() else node.value


for _kind in ("bool", "int", "float", "timestamp"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_kind}", _as_typed)


def _parse(path: Path, content: str | None = None) -> dict[str, Any]:
    try:
        with path.open("rb") if content is None else io.BytesIO(content.encode()) as file:
            text = file.read(MAX_BYTES + 1)
        written = yaml.load(text, _Loader) if len(text) <= MAX_BYTES else None
        if len(text) > MAX_BYTES or _count(written) + _inherited_count(written) > MAX_VALUES:
            raise BadUsage(f"{path} is too large for a config (over 1 MiB, or {MAX_VALUES:,} values)")
    except FileNotFoundError:
        raise BadUsage(
            f"no config at {path}; name one with --config, or write one with `driftwire init`"
        ) from None
    except OSError as error:
        raise BadUsage(f"cannot read {path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        raise BadUsage(f"{path}{_syntax(error)}") from None
    except RecursionError:
        raise BadUsage(f"{path} is nested too deeply") from None
    except yaml.reader.ReaderError as error:
        raise BadUsage(f"{path} is not UTF-8 text (at byte {error.position}); save it as UTF-8") from None
    if not isinstance(written, dict):
        raise BadUsage(f"{path} must be a YAML mapping with a `monitors` list")
    if isinstance(defaults := written.get("defaults"), dict) and "name" in defaults:
        raise BadUsage(f"{path}: defaults.name: each monitor needs a name of its own")
    return written


def _count(value: Any) -> int:
    """Of its values, up to just past the limit."""
    return sum(islice(_values(value), MAX_VALUES + 1))


def _inherited_count(written: Any) -> int:
    monitors = written.get("monitors") if isinstance(written, dict) and "defaults" in written else None
    return _count(written["defaults"]) * len(monitors) if isinstance(monitors, list) else 0


def _values(value: Any) -> Iterator[bool]:
    """Once for each value, aliases spelled out."""
    yield True
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _values(item)


def _syntax(error: yaml.MarkedYAMLError) -> str:
    """The place and the problem. The error's own text would quote the line, which may hold a password."""
    mark, problem = error.problem_mark, str(error.problem)
    place = f", line {mark.line + 1}, column {mark.column + 1}" if mark else ""
    if "alias" in problem or "the tag" in problem:
        return f"{place}: put a value that starts with * or ! in quotes"
    hints = {"'\\t'": "; indent with spaces, not tabs", "got '{'": "; inside {} or [], put ${VAR} in quotes"}
    return f"{place}: {problem}" + "".join(hint for sign, hint in hints.items() if sign in problem)


def _fill(value: Any, name: object = "") -> Any:
    """Fill in variables after parsing, so that their values are never read as YAML. `name` is its key."""
    if isinstance(value, list):
        return [_fill(item, name) for item in value]
    if not isinstance(value, dict):
        return VARIABLE.sub(_variable, value) if isinstance(value, str) else value
    filled = {key: _fill(item, key) for key, item in value.items()}
    if name in FREE_TEXT:
        return {key: str(item).lower() if isinstance(item, bool) else item for key, item in filled.items()}
    for key, item in value.items():
        if isinstance(item, str) and (match := VARIABLE.fullmatch(item)):
            if filled[key] == match[2] == "":  # ${VAR:-} stands for a key that may be left out
                del filled[key]
            elif filled[key] == "null" and not SECRET.search(str(key)):
                filled[key] = None
    return filled


def _can_fill(value: Any) -> bool:
    try:
        _fill(value)
    except KeyError:
        return False
    return True


def _variable(match: re.Match[str]) -> str:
    name, default = match.groups()
    if name is None:
        return "${"
    return os.environ[name] if default is None else os.environ.get(name) or default


def _anchor_files(value: Any, folder: Path, parent: str = "") -> None:
    if isinstance(value, list):
        for item in value:
            _anchor_files(item, folder, parent)
    elif isinstance(value, dict):
        for key, item in value.items():
            is_file = parent in ("tls", "reference", "schema_registry") and str(key).endswith("file")
            if is_file and isinstance(item, str | int | float):
                value[key] = str(folder / os.path.expanduser(str(item))) if item != "" else None
            _anchor_files(item, folder, key)

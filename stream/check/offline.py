"""What can be said of a config, and of an edit to it, without a cluster or its secrets."""

from collections.abc import Iterator
from pathlib import Path

from monitors.words import counted
from stream.cluster.topics import requirements_text
from stream.config.deployment import Config
from stream.config.load import load_without_secrets
from stream.config.monitor import MonitorConfig
from stream.pipeline.references import file_references

_KEYS = {"kind": "score", "top_n": "score", "arrays": "fields", "predicted": "fields", "names": "classes"}


def check_offline(path: Path, deployed_path: Path | None) -> list[str]:
    config, lacking = load_without_secrets(path)
    for monitor in config.monitors:
        file_references(monitor)
    lines = [f"{section}: a variable is not set, so only its keys were checked" for section in lacking]
    if deployed_path:
        lines += _changes(load_without_secrets(deployed_path)[0], config)
    return [*lines, f"{path} is valid, with {counted(len(config.monitors), 'monitor')}. No topic was read."]


def _changes(old: Config, new: Config) -> Iterator[str]:
    if old.name != new.name:
        yield f"every monitor is reset: the name {new.name} makes a new deployment"
        return
    before, after = ({monitor.name: monitor for monitor in config.monitors} for config in (old, new))
    changes = {name: _change(before.get(name), after.get(name)) for name in after | before}
    yield from (f"{name}: {change}" for name, change in changes.items() if change)
    yield f"{counted(sum(not change for change in changes.values()), 'monitor')} unchanged"
    if set(requirements_text(new).split()) - set(requirements_text(old).split()):
        yield "the edit needs further topics or ACLs; `driftwire check --requirements` lists them"


def _change(old: MonitorConfig | None, new: MonitorConfig | None) -> str | None:
    if not new:
        return "removed; its incidents are resolved"
    if not old:
        return "new"
    if old.topic != new.topic or old.fingerprint != new.fingerprint:
        keys = [_KEYS.get(key, key) for key, value in new.scoring.items() if value != old.scoring[key]]
        edited = ", ".join(dict.fromkeys(["topic"] * (old.topic != new.topic) + keys))
        then = "starts again from its reference file" if new.reference.file else "learns a new reference"
        return f"reset by its {edited}; it resolves its incidents, and {then}"
    if new.reference.file and _file_name(old) != _file_name(new):
        return f"takes its reference from {_file_name(new)}"
    before, after = (each.model_dump(exclude={"reference": {"file"}}) for each in (old, new))
    if keys := [key for key, value in after.items() if value != before[key]]:
        return f"keeps its reference and incidents; edited: {', '.join(keys)}"
    return None


def _file_name(monitor: MonitorConfig) -> str:
    """Without its folder, since the deployed config may have been saved anywhere."""
    return Path(monitor.reference.file or "").name

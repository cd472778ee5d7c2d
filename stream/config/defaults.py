"""The `defaults` block: keys that every monitor inherits."""

from collections.abc import Sequence
from typing import Any

_WITH_KINDS = ("score", "threshold", "detector")


def with_defaults(config: dict[str, Any]) -> dict[str, Any]:
    """The config as written, with each monitor spelled out. What has the wrong type is left to be refused."""
    defaults, monitors = config.get("defaults"), config.get("monitors")
    if not isinstance(defaults, dict) or not isinstance(monitors, list):
        return config
    return config | {"monitors": [merged(defaults, monitor) for monitor in monitors]}


def merged(inherited: Any, own: Any, name: object = "") -> Any:
    """Mappings are merged key by key, unless the own one is empty or of another kind. All else is replaced.

    >>> merged({"labels": {"team": "a"}, "segment_by": ["x"]}, {"labels": {"tier": 1}, "segment_by": []})
    {'labels': {'team': 'a', 'tier': 1}, 'segment_by': []}
    """
    if not (isinstance(inherited, dict) and isinstance(own, dict) and own):
        return own
    if name in _WITH_KINDS and own.get("kind") not in (None, inherited.get("kind")):
        return own
    return inherited | {key: merged(inherited.get(key), value, key) for key, value in own.items()}


def origin(path: Sequence[int | str], config: dict[str, Any]) -> list[int | str]:
    """Where a value of the spelled-out config is written: under its monitor, or under `defaults`."""
    if len(path) < 3 or path[0] != "monitors":
        return list(path)
    own = config["monitors"][path[1]]
    for step in path[2:]:
        if isinstance(own, dict) and step not in own:
            return ["defaults", *path[2:]]
        own = own[step]
    return list(path)

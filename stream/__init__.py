"""Everything that moves bytes: config, decoding, Kafka, the merge, checkpoints, replay, commands, pages.

Subscribers need only `from stream import Alert, subscribe`.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from monitors.alert import Alert
    from stream.alerts.subscribe import subscribe

__all__ = ["Alert", "subscribe"]

# Loaded on first use, since every command imports this package.
_HOMES = {"Alert": "monitors.alert", "subscribe": "stream.alerts.subscribe"}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'stream' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)

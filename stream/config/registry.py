"""Where schemas come from."""

from monitors.strict import Strict


class RegistryConfig(Strict):
    url: str

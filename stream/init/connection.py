"""What the options of `init` say of the cluster and the registry."""

from dataclasses import dataclass
from pathlib import Path

from stream.init.properties import kafka_settings, read_properties, registry_settings
from stream.sources.guessing.settings import Settings


@dataclass(frozen=True)
class Connection:
    properties: Path | None
    servers: str | None
    registry_url: str | None

    @property
    def names_cluster(self) -> bool:
        return bool(self.properties or self.servers)

    def settings(self) -> tuple[Settings, Settings]:
        """The `kafka` and `schema_registry` sections. An option outranks the properties file."""
        given = read_properties(self.properties) if self.properties else {}
        options = {"bootstrap.servers": self.servers, "schema.registry.url": self.registry_url}
        given = {"bootstrap.servers": "localhost:9092"} | given | {k: v for k, v in options.items() if v}
        return kafka_settings(given), registry_settings(given) if "schema.registry.url" in given else {}

"""A client of the Confluent Schema Registry. It only reads."""

import ssl
from typing import Any
from urllib.parse import quote

import httpx

from stream.basics.errors import BadUsage
from stream.basics.faults import Unreadable
from stream.config.registry import RegistryConfig
from stream.decoding import RegistryUnavailable

_NOT_FOUND = (40401, 40402, 40403)  # the registry's own codes: no such subject, version or schema
Schema = dict[str, Any]


class Registry:
    def __init__(self, config: RegistryConfig) -> None:
        try:
            trusted = ssl.create_default_context(cafile=config.ca_file)
        except OSError as error:
            raise BadUsage(f"cannot use schema_registry.ca_file {config.ca_file}: {error}") from None
        self._url = config.url
        self._client = httpx.Client(
            base_url=config.url,
            auth=(config.username or "", config.password.get_secret_value()) if config.password else None,
            headers={"Authorization": f"Bearer {config.token.get_secret_value().strip()}"}
            if config.token
            else None,
            verify=trusted,
            timeout=5,
        )

    def schema(self, path: str) -> Schema:
        """The schema at a path. Protobuf comes as a serialized descriptor, which needs no compiler."""
        schema = self._get(path)
        return self._get(f"{path}?format=serialized") if schema.get("schemaType") == "PROTOBUF" else schema

    def with_references(self, schema: Schema) -> dict[str, Schema]:
        """The schemas that it refers to, by name, each after those that it needs. It comes last, under ""."""
        found: dict[str, Schema] = {}
        seen = set()

        def visit(name: str, schema: Schema) -> None:
            for reference in schema.get("references") or []:
                if reference["name"] not in seen:
                    seen.add(reference["name"])
                    subject = quote(reference["subject"], safe="")
                    visit(
                        reference["name"],
                        self.schema(f"/subjects/{subject}/versions/{reference['version']:d}"),
                    )
            found[name] = schema

        visit("", schema)
        return found

    def _get(self, path: str) -> Schema:
        try:
            response = self._client.get(path)
        except httpx.HTTPError as error:
            # A malformed header would be quoted, secret and all.
            cause = (
                "a malformed token"
                if isinstance(error, httpx.LocalProtocolError)
                else str(error) or "a timeout"
            )
            raise RegistryUnavailable(f"cannot reach the schema registry at {self._url}: {cause}") from None
        try:
            body = dict(response.json())
        except (ValueError, TypeError):
            body = {}
        if response.is_success and "schema" in body:
            return body
        if response.status_code == 404 and body.get("error_code") in _NOT_FOUND:
            raise Unreadable("unknown_schema", f"the schema registry has nothing at {path}")
        advice = "its credentials" if response.status_code in (401, 403) else "its url"
        raise RegistryUnavailable(
            f"the schema registry at {self._url} answered HTTP {response.status_code}; check {advice}"
        )

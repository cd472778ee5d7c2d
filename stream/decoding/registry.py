"""A client of the Confluent Schema Registry. It only reads."""

import re
import ssl
from contextlib import suppress
from typing import Any
from urllib.parse import quote
from uuid import UUID

import httpx

from stream.basics.errors import BadUsage
from stream.basics.faults import Unreadable
from stream.config.registry import RegistryConfig
from stream.decoding import RegistryUnavailable

_NOT_FOUND = (40401, 40402, 40403)  # the registry's own codes: no such subject, version or schema
_CONTEXT = re.compile(r":\.[^:]*:")  # as it opens a subject's name
Schema = dict[str, Any]


class _Declined(RegistryUnavailable):
    """The registry does not know a route or a parameter, or the login may not use it. Another may serve."""


class Registry:
    def __init__(self, config: RegistryConfig, topic: str | None = None) -> None:
        try:
            trusted = ssl.create_default_context(cafile=config.ca_file)
        except OSError as error:
            raise BadUsage(f"cannot use schema_registry.ca_file {config.ca_file}: {error}") from None
        self._url, self._subject = config.url, topic and f"{topic}-value"
        self._client = httpx.Client(
            base_url=config.url,
            auth=(config.username or "", config.password.get_secret_value()) if config.password else None,
            headers={"Authorization": f"Bearer {config.token.get_secret_value().strip()}"}
            if config.token
            else None,
            verify=trusted,
            timeout=5,
        )

    def by_id(self, id: int) -> Schema:
        """An id is unique only in its context, which the registry finds from the topic's subject."""
        path = f"/schemas/ids/{id}"
        if self._subject:
            with suppress(Unreadable, _Declined):  # the subject may be named otherwise
                return self._with_subject(self._schema(path, subject=self._subject), path)
        return self._schema(path)

    def by_guid(self, guid: UUID) -> Schema:
        return self._schema(f"/schemas/guids/{guid}")

    def latest(self) -> Schema | None:
        """That of the topic's subject, if it has the usual name."""
        with suppress(Unreadable, _Declined):
            return self._version(self._subject, "latest") if self._subject else None
        return None

    def with_references(self, schema: Schema) -> dict[str, Schema]:
        """The schemas that it refers to, by name, each after those that it needs. It comes last, under ""."""
        found: dict[str, Schema] = {}
        seen = set()

        def visit(name: str, schema: Schema, subject: str) -> None:
            for reference in schema.get("references") or []:
                if reference["name"] not in seen:
                    seen.add(reference["name"])
                    other = _in_context_of(subject, reference["subject"])
                    visit(
                        reference["name"], self._version(other, reference["version"], deleted="true"), other
                    )
            found[name] = schema

        visit("", schema, schema.get("subject") or "")
        return found

    def _version(self, subject: str, version: object, **query: str) -> Schema:
        return self._schema(
            f"/subjects/{quote(subject, safe='')}/versions/{quote(str(version), safe='')}", **query
        )

    def _with_subject(self, schema: Schema, path: str) -> Schema:
        """Its references need its context. An older registry tells that only when it is asked."""
        if schema.get("references") and not schema.get("subject"):
            with suppress(Unreadable, _Declined, LookupError, TypeError):
                return schema | {
                    "subject": self._get(f"{path}/versions", subject=self._subject)[0]["subject"]
                }
        return schema

    def _schema(self, path: str, **query: str) -> Schema:
        """Protobuf is asked for again as a serialized descriptor, which needs no compiler."""
        schema = self._get(path, **query)
        if isinstance(schema, dict) and schema.get("schemaType") == "PROTOBUF":
            with suppress(Unreadable, _Declined):
                schema = self._get(path, **query, format="serialized")
        if not isinstance(schema, dict) or "schema" not in schema:
            raise RegistryUnavailable(
                f"{self._url} answered HTTP 200 with no schema; check that it is a registry"
            )
        return schema

    def _get(self, path: str, **query: str | None) -> Any:
        try:
            response = self._client.get(path, params=query)
        except httpx.HTTPError as error:
            # A malformed header would be quoted, secret and all.
            cause = (
                "a malformed token"
                if isinstance(error, httpx.LocalProtocolError)
                else str(error) or "a timeout"
            )
            raise RegistryUnavailable(f"cannot reach the schema registry at {self._url}: {cause}") from None
        try:
            body = response.json()
        except ValueError:
            body = None
        if response.is_success:
            return body
        status, code = response.status_code, body.get("error_code") if isinstance(body, dict) else None
        if status == 404 and code in _NOT_FOUND:
            raise Unreadable("unknown_schema", f"the schema registry has nothing at {path}")
        advice = "its credentials" if status in (401, 403) else "its url"
        kind = _Declined if status in (400, 403, 404, 422, 501) else RegistryUnavailable
        raise kind(f"the schema registry at {self._url} answered HTTP {status}; check {advice}")


def _in_context_of(parent: str, subject: str) -> str:
    """
    >>> _in_context_of(":.prod:a", "b"), _in_context_of(":.prod:a", ":.:b"), _in_context_of("a", "b")
    (':.prod:b', ':.:b', 'b')
    """
    context = _CONTEXT.match(parent)
    return context[0] + subject if context and not _CONTEXT.match(subject) else subject
